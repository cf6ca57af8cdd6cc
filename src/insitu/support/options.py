"""Every setting of the bufferizer. Both commands and the API fill in this one dataclass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, get_args

from insitu.support.conventions import INSITU, UPSTREAM, Convention
from insitu.support.copy_ops import CopyOp
from insitu.support.errors import InsituError, Note
from insitu.support.hooks import Hooks

Heuristic = Literal["bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer"]
LayoutChoice = Literal["infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"]
BoundaryChoice = Literal["auto", LayoutChoice]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The defaults give a complete, safe program. docs/api.md describes each field."""

    donate: bool = False
    deallocate: bool = True
    verify: bool = False
    private_copies: bool = False
    copy_op: CopyOp = "memref.copy"

    # Memory planning.
    recompute_fills: bool = True
    overwrite_inputs: bool = True
    disjoint_windows: bool = True
    forward_destinations: bool = True
    strided_views: bool = True
    all_strided_views: bool = False
    fold_constants: bool = True
    reorder: bool = True
    reuse_buffers: bool = True
    arena: bool = False
    out_params: bool = False
    workspace: bool | Literal["global"] = False
    print_assertions: bool = False
    stack_limit: int = 64 * 1024

    # These have the names and meanings of the options of `--one-shot-bufferize`.
    allow_unknown_ops: bool = False
    analysis_fuzzer_seed: int = 0
    analysis_heuristic: Heuristic = "bottom-up"
    buffer_alignment: int = 64
    bufferize_function_boundaries: bool = True
    check_parallel_regions: bool = True
    copy_before_write: bool = False
    dialect_filter: tuple[str, ...] = ()
    dump_alias_sets: bool = False
    function_boundary_type_conversion: BoundaryChoice = "auto"
    must_infer_memory_space: bool = False
    no_analysis_func_filter: tuple[str, ...] = ()
    print_conflicts: bool = False
    test_analysis_only: bool = False
    unknown_type_conversion: LayoutChoice = "fully-dynamic-layout-map"
    use_encoding_for_memory_space: bool = False

    hooks: Hooks | None = None
    extensions: tuple[type, ...] = ()  # subclasses of `insitu.Extension`

    def __post_init__(self) -> None:
        for message, way_out in chain(self._wrong_values(), self._clashes()):
            raise InsituError(message, notes=[Note(way_out)])

    def _wrong_values(self) -> Iterator[tuple[str, str]]:
        """Each as a message and its way out."""
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in get_args(choices):
                message = f"'{getattr(self, name)}' is not a value of {name.replace('_', '-')}"
                yield message, f"choose from {', '.join(get_args(choices))}"
        if self.buffer_alignment not in _ALIGNMENTS:
            message = f"{self.buffer_alignment} is not a value of buffer-alignment"
            yield message, "give a power of two up to 2**32, or 0 for none"
        if self.stack_limit < 0:
            message = f"{self.stack_limit} is not a value of stack-limit"
            yield message, "give a number of bytes, or 0 to keep every buffer on the heap"
        if self.workspace not in (False, True, "global"):
            message = f"'{self.workspace}' is not a value of workspace"
            yield message, "choose from true, false, global"

    def _clashes(self) -> Iterator[tuple[str, str]]:
        """Each pair of options that do not go together, as a message and its way out."""
        if self.dialect_filter and self.deallocate:
            message = "buffers cannot be freed while a dialect filter hides some control flow"
            yield message, "turn deallocate off, and free once all dialects are bufferized"
        has_own_signatures = self.deallocate and self.bufferize_function_boundaries
        if (self.out_params or self.workspace) and not has_own_signatures:
            name = "out-params" if self.out_params else "workspace"
            message = f"{name} changes the signatures that insitu gives functions"
            yield message, "turn deallocate and bufferize-function-boundaries on, or drop it"
        if self.arena and not self.deallocate:
            message = "arena needs deallocate: buffers share an arena by when they are freed"
            yield message, "turn deallocate on, or drop arena"
        if self.all_strided_views and not self.strided_views:
            yield "all-strided-views needs strided-views", "turn that on, or drop all-strided-views"
        if self.must_infer_memory_space and self.use_encoding_for_memory_space:
            message = "must-infer-memory-space and use-encoding-for-memory-space exclude each other"
            yield message, "drop one of the two"

    @cached_property
    def convention(self) -> Convention:
        return INSITU if self.deallocate else UPSTREAM

    @property
    def names_identity_layouts(self) -> bool:
        """Whether even private functions keep to the identity layout, as bare pointers need."""
        return self.function_boundary_type_conversion == "identity-layout-map"

    @cached_property
    def plans_memory(self) -> bool:
        """Whether buffers lie in an arena, a workspace or out params."""
        return self.arena or self.out_params or bool(self.workspace)

    @property
    def has_arenas(self) -> bool:
        return self.arena or bool(self.workspace)

    @property
    def has_no_heap(self) -> bool:
        return self.out_params and bool(self.workspace)

    def copies_before_writes(self, function_name: str) -> bool:
        return self.copy_before_write or function_name in self.no_analysis_func_filter


_ALIGNMENTS = frozenset({0, *(2**power for power in range(33))})
_CHOICES = {
    "analysis_heuristic": Heuristic,
    "copy_op": CopyOp,
    "function_boundary_type_conversion": BoundaryChoice,
    "unknown_type_conversion": LayoutChoice,
}

# The options that go beyond upstream's analysis. Each is off in the drop-in and in reference runs.
OPTIMISATIONS = (
    *("recompute_fills", "overwrite_inputs", "disjoint_windows", "forward_destinations"),
    *("strided_views", "fold_constants", "reorder", "reuse_buffers"),
)

UPSTREAM_CONVENTIONS: dict[str, Any] = {
    **dict.fromkeys(OPTIMISATIONS, False),
    "stack_limit": 0,
    "donate": True,
    "deallocate": False,
    "bufferize_function_boundaries": False,
    "function_boundary_type_conversion": "infer-layout-map",
}
"""The keywords under which insitu behaves as `mlir-opt --one-shot-bufferize` does."""
