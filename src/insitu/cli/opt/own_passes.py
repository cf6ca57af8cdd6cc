"""The passes that insitu runs itself, and the guard that keeps MLIR's versions from running."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from insitu import passes
from insitu.bindings import IrOperation, bindings_of
from insitu.cli.opt.syntax import Pass, parse_options
from insitu.cli.process import UsageError
from insitu.errors import InsituError, Note, place_of
from insitu.options import UPSTREAM_CONVENTIONS, Options

Step = Callable[[IrOperation], object]

_BUFFERIZE_DEFAULTS = {
    **{
        field.name: field.default
        for field in fields(Options)
        if field.name not in ("hooks", "extensions", "private_copies")
    },
    "allow_return_allocs_from_loops": True,
}
_SPARSE_PIPELINES = ("sparsification-and-bufferization", "sparsifier")
_BUFFERIZING_TRANSFORMS = (
    "transform.bufferization.one_shot_bufferize",
    "transform.bufferization.eliminate_empty_tensors",
)


def _bufferize(conventions: dict[str, Any], written: Pass) -> Step:
    keywords = conventions | parse_options(written, _BUFFERIZE_DEFAULTS)
    keywords.pop("allow_return_allocs_from_loops", None)  # No such loop is ever refused.
    try:
        Options(**keywords)
    except InsituError as error:
        raise UsageError(error.message, notes=error.notes) from None
    return lambda op: _api().bufferize(op, **keywords)


def _api() -> Any:
    import insitu.api as api  # Late, so that --help and a wrong flag answer at once.

    return api


def _with_keywords(function: Callable[..., None], written: Pass) -> Step:
    return partial(function, **parse_options(written, function.__kwdefaults__ or {}))


OWN_PASSES: dict[str, Callable[[Pass], Step]] = {
    "one-shot-bufferize": partial(_bufferize, UPSTREAM_CONVENTIONS),
    "insitu-bufferize": partial(_bufferize, {}),
    "eliminate-empty-tensors": partial(_with_keywords, passes.eliminate_empty_tensors),
    "empty-tensor-to-alloc-tensor": partial(_with_keywords, passes.empty_tensor_to_alloc_tensor),
    "drop-equivalent-buffer-results": partial(
        _with_keywords, passes.drop_equivalent_buffer_results
    ),
    "buffer-results-to-out-params": partial(_with_keywords, passes.buffer_results_to_out_params),
}

MODULE_PASSES = ("drop-equivalent-buffer-results", "buffer-results-to-out-params")


def refuse_hidden_bufferization(written: Pass) -> None:
    """Refuses a pass of MLIR's that would run one of those which insitu replaces."""
    if written.name in _SPARSE_PIPELINES:
        raise UsageError(
            f"{written.name} bufferizes sparse tensors, which insitu does not",
            notes=[Note("run this step with mlir-opt")],
        )
    for word in re.findall(r"[\w./-]+", written.options):
        if word in OWN_PASSES:
            raise UsageError(
                f"{word} cannot run inside the options of {written.name}",
                notes=[Note("make it a step of the pipeline itself")],
            )


def refuse_bufferizing_transforms(root: IrOperation) -> None:
    """Refuses a transform script that would run one of the passes which insitu replaces."""
    advance = bindings_of(root).WalkResult.ADVANCE
    found = []

    def visit(op: IrOperation) -> Any:
        applies_pass = op.name == "transform.apply_registered_pass"
        if op.name in _BUFFERIZING_TRANSFORMS or (
            applies_pass and op.attributes["pass_name"].value in OWN_PASSES
        ):
            found.append(op)
        return advance

    root.walk(visit)
    if found:
        raise InsituError(
            f"'{found[0].name}' would run MLIR's bufferization, not insitu's",
            place_of(found[0].location),
            [Note("take it out of the script, and name the pass after --transform-interpreter")],
        )
