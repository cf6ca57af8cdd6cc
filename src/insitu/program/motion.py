"""Tells how far an op of the input can be moved, or lets others move past it.

Invariant: an op is pure only if it and all that it holds or calls is declared `movable`, and none
of that is given a memref.
"""

from enum import IntEnum, auto

from insitu.program.models import traits_of
from insitu.program.nodes import Function
from insitu.program.side_effects import Role
from insitu.support.bindings import IrOperation
from insitu.support.editing import all_ops, is_memref

_OUT_OF_SIGHT = (Role.UNKNOWN, Role.CALL)


class Motion(IntEnum):
    """Ops that are not pure keep their order among themselves."""

    PURE = auto()  # It does nothing but give its results.
    EFFECT = auto()  # Pure ops pass it both ways.
    STOP = auto()  # It may stop the program, so no op rises above it. A pure one may sink below.
    FENCE = auto()  # No op passes it.


class Motions:
    """For the ops of one module."""

    def __init__(self) -> None:
        self._of_callees: dict[Function, Motion] = {}

    def of(self, op: IrOperation, function: Function) -> Motion:
        """A tensor that lies in the input's memory is read when its op runs, so effects pin it."""
        motion = max(self._own(each, function) for each in _with_nested(op))
        is_pinned = function.bridges or function.exposed or function.materializations
        return Motion.FENCE if is_pinned and motion is not Motion.PURE else motion

    def _own(self, op: IrOperation, function: Function) -> Motion:
        traits = traits_of(op.name)
        if traits.callee and traits.side_effects.role is Role.CALL:
            name = getattr(op.attributes[traits.callee], "value", None)
            callee = function.scope.get(name) if isinstance(name, str) else None
            motion = self._of_callee(callee) if callee and function.converts_calls else Motion.FENCE
        elif traits.side_effects.role in _OUT_OF_SIGHT:
            motion = Motion.FENCE
        elif traits.side_effects.may_stop or len(op.successors):  # A branch may go round for ever.
            motion = Motion.STOP
        else:
            motion = Motion.PURE if traits.movable and not _is_external(op) else Motion.EFFECT
        has_memref = motion is Motion.PURE and any(is_memref(each.type) for each in op.operands)
        return Motion.EFFECT if has_memref else motion

    def _of_callee(self, callee: Function) -> Motion:
        # Its own callees go first, on a stack: a chain of calls may be thousands deep.
        pending = [callee]
        while pending:
            function = pending[-1]
            if function.recursive or not function.blocks:
                self._of_callees[function] = Motion.FENCE
            if function not in self._of_callees:
                inner = filter(None, map(function.callee, function.calls))
                if waiting := [each for each in inner if each not in self._of_callees]:
                    pending += waiting
                    continue
                self._of_callees[function] = self._of_body(function)
            pending.pop()
        return self._of_callees[callee]

    def _of_body(self, function: Function) -> Motion:
        returns = {op.ir for op in function.returns}
        ops = (op for op in all_ops(function.ir)[:-1] if op not in returns)
        return max((self._own(op, function) for op in ops), default=Motion.PURE)


def _with_nested(op: IrOperation) -> list[IrOperation]:
    return all_ops(op) if len(op.regions) and not traits_of(op.name).scalar_body else [op]


def _is_external(op: IrOperation) -> bool:
    return "library_call" in op.attributes


def owner_in(op: IrOperation, ops: dict[IrOperation, int]) -> int | None:
    """The number of the op itself, or of the one among `ops` that holds it."""
    while op is not None and op not in ops:
        op = op.parent
    return ops.get(op)
