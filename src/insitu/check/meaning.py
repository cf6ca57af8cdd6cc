"""Checks that the plan drops nothing that an op says beside its values: a space, or a mark."""

from insitu.check.cells import is_recomputed
from insitu.check.faults import fault
from insitu.program.nodes import Function, Op, Value


def check_meaning(function: Function) -> None:
    redone = {
        operand.named.fill.op
        for op in function.ops
        for operand in op.operands
        if operand.named.fill and is_recomputed(operand) and not op.elided
    }
    for op in function.ops:
        # An op that only rearranges is also left out where it would copy onto itself.
        may_vanish = op.permutes is not None or op.as_view or (op.elided and op not in redone)
        if may_vanish and (mark := _mark_on(op)):
            raise fault(f"'{op.name}' may be left out, and its '{mark}' with it", op.place)
        if not op.elided and any(map(_is_in_wrong_space, op.results)):
            message = f"the result of '{op.name}' is not in the memory space of its encoding"
            raise fault(message, op.place)


def _mark_on(op: Op) -> str | None:
    """No attribute of an op's own has a dialect's prefix, but for one that caches."""
    names = [] if op.ir is None else list(op.ir.attributes)
    marks = (n for n in names if n == "library_call" or ("." in n and "memoized" not in n))
    return next(marks, None)


def _is_in_wrong_space(result: Value) -> bool:
    """Only the first such value counts: the input may itself put a tensor in another space."""
    source, wanted = result.source, result.type.plain.space
    if source is None or source.on_memref or source.demand or result.layout.space == wanted:
        return False
    before = source.named
    if before.ir is None:
        return wanted is not None and (source.like is None or _is_as_encoded(source.like))
    return _is_as_encoded(before) and (wanted is not None or before.type.plain.space is not None)


def _is_as_encoded(value: Value) -> bool:
    return value.layout.space == value.type.plain.space
