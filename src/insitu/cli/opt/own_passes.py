"""The passes that insitu runs itself, and the guard that keeps MLIR's versions from running."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from insitu import passes
from insitu.cli.opt.scripts import uses_in_scripts
from insitu.cli.opt.syntax import Pass, parse_options, passes_in_options
from insitu.cli.process import UsageError
from insitu.support.bindings import IrOperation
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.options import UPSTREAM_CONVENTIONS, Options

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
_CONVENTIONS: dict[str, dict[str, Any]] = {
    "one-shot-bufferize": UPSTREAM_CONVENTIONS,
    "insitu-bufferize": {},
}


def _bufferize_keywords(written: Pass) -> dict[str, Any]:
    keywords = _CONVENTIONS[written.name] | parse_options(written, _BUFFERIZE_DEFAULTS)
    keywords.pop("allow_return_allocs_from_loops", None)  # No such loop is ever refused.
    return keywords


def deallocates(written: Pass) -> bool | None:
    """Whether the pass places frees as it bufferizes. None if it does not bufferize."""
    if written.name not in _CONVENTIONS:
        return None
    options = Options(**_bufferize_keywords(written))
    return None if options.test_analysis_only else options.deallocate


def _bufferize(written: Pass) -> Step:
    keywords = _bufferize_keywords(written)
    try:
        Options(**keywords)
    except InsituError as error:
        raise UsageError(error.message, notes=error.notes) from None
    return lambda op: _api().bufferize(op, **keywords)


def _api() -> Any:
    import insitu.api.steps as api  # Late, so that --help and a wrong flag answer at once.

    return api


def _with_keywords(function: Callable[..., None], written: Pass) -> Step:
    return partial(function, **parse_options(written, function.__kwdefaults__ or {}))


OWN_PASSES: dict[str, Callable[[Pass], Step]] = {
    "one-shot-bufferize": _bufferize,
    "insitu-bufferize": _bufferize,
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
    for word in passes_in_options(written):
        if word in OWN_PASSES:
            raise UsageError(
                f"{word} cannot run inside the options of {written.name}",
                notes=[Note("make it a step of the pipeline itself")],
            )


def refuse_bufferizing_transforms(root: IrOperation) -> None:
    """Refuses a transform script that would run one of the passes which insitu replaces."""
    for _, op in uses_in_scripts(root, OWN_PASSES, _BUFFERIZING_TRANSFORMS):
        raise InsituError(
            f"'{op.name}' would run MLIR's bufferization, not insitu's",
            place_of(op.location),
            [Note("take it out of the script, and name the pass after --transform-interpreter")],
        )
