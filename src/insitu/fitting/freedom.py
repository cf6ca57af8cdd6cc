"""Tells which pure ops may be built anew further on, in strips, fused or a second time.

Invariant: what the program says beyond its values is kept: the memory that a materialization names,
memory spaces, and users' attributes.
"""

from bisect import bisect_left
from weakref import WeakKeyDictionary

from insitu.fitting.survey import Profile
from insitu.program.marks import marks_of
from insitu.program.nodes import Op, Value

_FENCES: WeakKeyDictionary[Profile, list[int]] = WeakKeyDictionary()


def may_rebuild(profile: Profile, op: Op, position: int) -> bool:
    """Whether the op may run at that position, with new tensors for its empty and filled ones."""
    blanks = [use.value for use in op.operands if profile.is_blank(use.value)]
    if profile.plan.options.must_infer_memory_space or any(map(_is_marked, blanks)):
        return False
    fences = _fences(profile)
    passes_no_fence = bisect_left(fences, profile.position(op)) == bisect_left(fences, position)
    return passes_no_fence and all(
        has_plain_memory(profile, value) for value in (*op.results, *blanks)
    )


def has_plain_memory(profile: Profile, value: Value) -> bool:
    """Whether its memory is like that of a new tensor, and nothing else looks at it."""
    planned = profile.plan.functions[profile.function].types.get(value, value.type.fresh)
    return planned.space == value.type.fresh.space and value not in profile.function.seen


def _is_marked(blank: Value) -> bool:
    """Whether an op that makes it has an attribute, which would go with that op."""
    while blank.op is not None and not marks_of(blank.op):
        if blank.source is None:
            return False
        blank = blank.source.value
    return blank.op is not None


def _fences(profile: Profile) -> list[int]:
    """The positions of ops that must write some memory, where an earlier op's operand may lie."""
    if profile not in _FENCES:
        function = profile.function
        ops = function.ops if function.bridges or function.exposed else ()
        stores = (use for op in ops for use in op.operands if use.on_memref and use.writes)
        _FENCES[profile] = sorted({profile.position(use.op) for use in (*function.pinned, *stores)})
    return _FENCES[profile]
