"""Upstream's pipelines for the real models. None is the lowest on every model.

All may overwrite the function's arguments, which is what `--donate` allows insitu.
"""

from pathlib import Path

from benchmarks.commands import MLIR_OPT, ONE_SHOT, writing

BUFFERIZE = f"{ONE_SHOT} function-boundary-type-conversion=identity-layout-map"
_DECOMPOSE = Path(__file__).with_name("decompose_concat.mlir")
_FREE = ("--buffer-deallocation-pipeline", "--optimize-allocation-liveness")
_TUNED = (
    "--convert-tensor-to-linalg",
    f"--transform-preload-library=transform-library-paths={_DECOMPOSE}",
    "--transform-interpreter",
    "--eliminate-empty-tensors",
    "--linalg-fold-unit-extent-dims",
    "--linalg-generalize-named-ops",
    "--linalg-fold-unit-extent-dims",
    "--canonicalize",
    f"{BUFFERIZE} analysis-heuristic=top-down",
)
# Deallocation clones an argument that is returned, unless that result is dropped first.
_DROPPED = (
    "--symbol-privatize",
    *_TUNED,
    "--canonicalize",
    "--drop-equivalent-buffer-results",
    *_FREE,
)
_FUSE = "--linalg-fuse-elementwise-ops"

RECIPES = {
    "liveness": writing(MLIR_OPT, BUFFERIZE, *_FREE),
    "no-analysis": writing(MLIR_OPT, f"{BUFFERIZE} copy-before-write", *_FREE),
    "tuned": writing(MLIR_OPT, *_TUNED, *_FREE),
    "dropped": writing(MLIR_OPT, *_DROPPED),
    "fused": writing(MLIR_OPT, _FUSE, *_DROPPED),
    "generalized": writing(MLIR_OPT, "--linalg-generalize-named-ops", _FUSE, *_DROPPED),
}
"""Of some 35 that keep the signature, `tuned` has about the lowest mean peak and bytes copied."""
