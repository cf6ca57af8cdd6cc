"""The passes that insitu runs itself, and the guards that keep MLIR's versions from running.

No pipeline reaches MLIR's own bufferization: one that would, through a pass's options, is refused.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import insitu.api.steps as steps
import insitu.passes as passes
from insitu.fitting.entry import fit_root, size_in
from insitu.schedules.scripts import may_run, named_in_options
from insitu.schedules.syntax import TRUTHS, Pass, parse_options
from insitu.support.bindings import IrOperation
from insitu.support.errors import Note, UsageError, as_usage_errors
from insitu.support.options import UPSTREAM_CONVENTIONS, Options

Step = Callable[[IrOperation], object]

_BUFFERIZE_DEFAULTS = {
    field.name: field.default
    for field in fields(Options)
    if field.name not in ("hooks", "extensions", "private_copies")
} | {"allow_return_allocs_from_loops": True, "may_have_parallel_regions": True}
_BUFFERIZE_DEFAULTS["workspace"] = ""  # It is read as text, since it may be "global".
SPARSE_PIPELINES = ("sparsification-and-bufferization", "sparsifier")
# The two bufferize passes, each with the options in which it differs from the defaults.
CONVENTIONS: dict[str, dict[str, Any]] = {
    "one-shot-bufferize": UPSTREAM_CONVENTIONS,
    "insitu-bufferize": {},
}
_ON_MODULES: dict[str, Callable[..., None]] = {
    "drop-equivalent-buffer-results": passes.drop_equivalent_buffer_results,
    "buffer-results-to-out-params": passes.buffer_results_to_out_params,
}
_SMALL_PASSES: dict[str, Callable[..., None]] = {
    "eliminate-empty-tensors": passes.eliminate_empty_tensors,
    "empty-tensor-to-alloc-tensor": passes.empty_tensor_to_alloc_tensor,
    **_ON_MODULES,
}
_FIT = "insitu-fit"
OWN_PASSES = (*CONVENTIONS, *_SMALL_PASSES, _FIT)


def own_step(written: Pass, anchor: str, has_frees: bool | None) -> tuple[Step, bool | None]:
    """The step that runs one of our passes, and what `has_frees` is after it.

    `has_frees` says whether the passes so far place frees. It is None until one bufferizes.
    """
    if written.name in (*_ON_MODULES, _FIT) and anchor not in ("builtin.module", "any"):
        way_out = Note(f"move it out of {anchor}(...)")
        raise UsageError(f"{written.name} runs on a module, not on {anchor}", notes=[way_out])
    if function := _SMALL_PASSES.get(written.name):
        defaults = function.__kwdefaults__ or {}
        known = {"deallocate": has_frees} if "deallocate" in defaults else {}
        return partial(function, **known | parse_options(written, defaults)), has_frees
    if written.name == _FIT:
        return _fit_step(given_options(written, size="min")), has_frees
    keywords = CONVENTIONS[written.name] | given_options(written)
    options = _options(keywords)
    if not options.test_analysis_only:
        has_frees = has_frees or options.deallocate
    return partial(steps.bufferize, **keywords), has_frees


def _options(keywords: dict[str, Any]) -> Options:
    with as_usage_errors():
        return Options(**keywords)


def _fit_step(keywords: dict[str, Any]) -> Step:
    """The peak is that of `insitu-bufferize` with the other options."""
    text = keywords.pop("size", "min")
    if (size := size_in(text)) is None:
        way_out = Note("give a size such as size=4096 or size=2MiB, or size=min")
        raise UsageError(f"'{text}' is not a value of size", notes=[way_out])
    return partial(fit_root, size=size, options=_options(keywords))


def given_options(written: Pass, **more_defaults: Any) -> dict[str, Any]:
    """The fields of `Options` that a pass sets itself."""
    given = parse_options(written, _BUFFERIZE_DEFAULTS | more_defaults)
    given.pop("allow_return_allocs_from_loops", None)  # No such loop is ever refused.
    if "may_have_parallel_regions" in given:  # Its name in later versions of MLIR.
        given["check_parallel_regions"] = given.pop("may_have_parallel_regions")
    if "workspace" in given:
        given["workspace"] = TRUTHS.get(given["workspace"].lower(), given["workspace"])
    return given


def refuse_hidden_bufferization(written: Pass) -> None:
    """Refuses a pass of MLIR's that would run one of those which insitu replaces."""
    for name in SPARSE_PIPELINES:
        if may_run(written, [name]):
            message = f"{name} bufferizes sparse tensors, which insitu does not"
            raise UsageError(message, notes=[Note("run this step with mlir-opt")])
    for name in named_in_options(written, OWN_PASSES):
        way_out = Note("make it a step of the pipeline itself")
        raise UsageError(f"{name} cannot run inside the options of {written.name}", notes=[way_out])
