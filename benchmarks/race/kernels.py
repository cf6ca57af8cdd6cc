"""The kernels, and how each side bufferizes them. A kernel's folder says how it is lowered.

| `plain` | Full-size parts of the models, with their weights as arguments |
| `scheduled` | Matmuls that the transform dialect has tiled, fused, packed, padded or vectorized |
| `loops` | JAX's `scan` and `fori_loop`, lowered to linalg |
| `tiled-models` | Tiny models with their ops tiled |
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from benchmarks.arrays import Arrays
from benchmarks.commands import INSITU, MLIR_OPT, output_of, piped, writing
from benchmarks.recipes import BUFFERIZE, RECIPES

_CLEAN = ("--canonicalize", "--cse", "--canonicalize")
# What users of upstream run on tiled code, to get its allocations out of the loops.
_FOR_LOOPS = writing(
    MLIR_OPT,
    *("--eliminate-empty-tensors", f"{BUFFERIZE} allow-return-allocs-from-loops"),
    *(*_CLEAN, "--buffer-hoisting"),
    *("--buffer-loop-hoisting", "--promote-buffers-to-stack=max-alloc-size-in-bytes=65536"),
    "--buffer-deallocation-pipeline",
)


def kernels(only: Collection[str] = ()) -> list[Path]:
    paths = sorted(Path(__file__).with_name("inputs").glob("*/*.mlir"))
    return [path for path in paths if not only or path.stem in only]


def is_plain(kernel: Path) -> bool:
    return kernel.parent.name == "plain"


def arguments_of(text: str) -> Arrays:
    """For a kernel's public function, which has static shapes."""
    module, random = ir.Module.parse(text, ir.Context()), np.random.default_rng(0)
    function = next(op for op in module.body if "private" not in str(op.sym_visibility))

    def argument(type_: ir.ShapedType) -> NDArray[Any]:
        if str(type_.element_type) != "f32":
            return np.ones(type_.shape, np.int64)
        return (random.random(type_.shape, np.float32) - 0.5) * 0.2

    return [argument(type_) for type_ in function.type.inputs]


def by_insitu(kernel: Path) -> str:
    return piped(output_of(writing(INSITU, "bufferize", "--donate", "--verify"), kernel), *_CLEAN)


def by_upstream(kernel: Path) -> str:
    return output_of(RECIPES["tuned"] if is_plain(kernel) else _FOR_LOOPS, kernel)
