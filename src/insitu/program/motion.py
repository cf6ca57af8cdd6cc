"""Tells how far an op of the input can be moved, or lets others move past it.

Invariant: an op is pure only if it and all that it holds or calls is declared `movable`, and none
of that is given a memref.
"""

from collections.abc import Sequence
from enum import IntEnum, auto

from insitu.program.models import REGISTRY, is_return_like, traits_of
from insitu.program.nodes import Function
from insitu.program.side_effects import Role
from insitu.support.bindings import IrOperation
from insitu.support.editing import all_ops, is_memref


class Motion(IntEnum):
    """Ops that are not pure keep their order among themselves."""

    PURE = auto()  # It does nothing but give its results.
    EFFECT = auto()  # Pure ops pass it both ways.
    STOP = auto()  # It may stop the program, so no op rises above it. A pure one may sink below.
    FENCE = auto()  # No op passes it.


class Motions:
    """For the ops of one module."""

    def __init__(self) -> None:
        self._of_names: dict[str, tuple[Motion, str]] = {}  # and the attribute with the callee
        self._of_callees: dict[Function, Motion] = {}
        self._bridged: dict[int, bool] = {}  # by scope

    def of(self, op: IrOperation, function: Function) -> Motion:
        return self.of_all(with_nested(op), function)

    def of_all(self, ops: Sequence[IrOperation], function: Function) -> Motion:
        """For an op of `function`, listed with all that it holds.

        A tensor that lies in the input's memory is read when its op runs, so effects pin it.
        """
        if len(ops) == 1:  # The reader has seen every value that it could be given.
            motion = self._own(ops[0], function, sees_memrefs=bool(function.memrefs))
        else:
            motion = max(self._own(each, function) for each in ops)
        return Motion.FENCE if motion is not Motion.PURE and self._is_bridged(function) else motion

    def _is_bridged(self, function: Function) -> bool:
        """Whether tensors meet memrefs anywhere in its module. Calls may pass either on."""
        if id(function.scope) not in self._bridged:
            self._bridged[id(function.scope)] = any(map(_has_bridge, function.scope.values()))
        return self._bridged[id(function.scope)] or _has_bridge(function)

    def _own(self, op: IrOperation, function: Function, *, sees_memrefs: bool = True) -> Motion:
        name = op.name
        if name not in self._of_names:
            self._of_names[name] = _declared(name), traits_of(name).callee
        motion, callee = self._of_names[name]
        if "library_call" in op.attributes:
            return Motion.FENCE
        if len(op.successors):  # A branch may go round for ever.
            return max(motion, Motion.STOP)
        if (
            motion is Motion.PURE
            and sees_memrefs
            and any(is_memref(each.type) for each in op.operands)
        ):
            motion = Motion.EFFECT
        return max(motion, self._of_call(op, callee, function)) if callee else motion

    def _of_call(self, call: IrOperation, attribute: str, function: Function) -> Motion:
        attributes = call.attributes
        name = getattr(attributes[attribute], "value", None) if attribute in attributes else None
        callee = function.scope.get(name) if isinstance(name, str) else None
        return self._of_callee(callee) if callee and function.converts_calls else Motion.FENCE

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
                # A call that has no node, as in a linalg op's body, may lead back here.
                self._of_callees[function] = Motion.FENCE
                self._of_callees[function] = self._of_body(function)
            pending.pop()
        return self._of_callees[callee]

    def _of_body(self, function: Function) -> Motion:
        ops = all_ops(function.ir)[:-1]
        running = (op for op in ops if not is_return_like(op.name))
        return max((self._own(op, function) for op in running), default=Motion.PURE)


def _declared(name: str) -> Motion:
    traits, model = traits_of(name), REGISTRY.find(name)
    role = traits.side_effects.role
    if role is Role.UNKNOWN or (role is Role.CALL and not traits.callee):
        return Motion.FENCE
    if traits.side_effects.may_stop:
        return Motion.STOP
    return Motion.PURE if traits.movable and not (model and model.is_users) else Motion.EFFECT


def _has_bridge(function: Function) -> bool:
    return bool(function.bridges or function.exposed or function.materializations)


def with_nested(op: IrOperation) -> list[IrOperation]:
    return all_ops(op) if len(op.regions) else [op]
