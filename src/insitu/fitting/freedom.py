"""Tells which pure ops may be built anew further on, in strips, fused or a second time.

Invariant: what the program says beyond its values is kept: the memory that a materialization names,
memory spaces, and users' attributes.
"""

from bisect import bisect_left
from weakref import WeakKeyDictionary

from insitu.fitting.survey import Scene
from insitu.program.marks import marks_of
from insitu.program.nodes import Op, Value

_FENCES: WeakKeyDictionary[Scene, list[int]] = WeakKeyDictionary()


def may_rebuild(scene: Scene, op: Op, position: int) -> bool:
    """Whether the op may run at that position, with new tensors for its empty and filled ones."""
    blanks = [use.value for use in op.operands if scene.is_blank(use.value)]
    if scene.plan.options.must_infer_memory_space or any(map(_is_marked, blanks)):
        return False
    fences = _fences(scene)
    is_near = bisect_left(fences, scene.position(op)) == bisect_left(fences, position)
    return is_near and all(is_anywhere(scene, value) for value in (*op.results, *blanks))


def is_anywhere(scene: Scene, value: Value) -> bool:
    """Whether its memory is like that of a new tensor, and nothing else looks at it."""
    planned = scene.plan.functions[scene.function].types.get(value, value.type.fresh)
    return planned.space == value.type.fresh.space and value not in scene.function.seen


def _is_marked(blank: Value) -> bool:
    """Whether an op that makes it has an attribute, which would go with that op."""
    while blank.op is not None and not marks_of(blank.op):
        if blank.source is None:
            return False
        blank = blank.source.value
    return blank.op is not None


def _fences(scene: Scene) -> list[int]:
    """The positions of ops that must write some memory, where an earlier op's operand may lie."""
    if scene not in _FENCES:
        function = scene.function
        ops = function.ops if function.bridges or function.exposed else ()
        stores = (use for op in ops for use in op.operands if use.on_memref and use.writes)
        _FENCES[scene] = sorted({scene.position(use.op) for use in (*function.pinned, *stores)})
    return _FENCES[scene]
