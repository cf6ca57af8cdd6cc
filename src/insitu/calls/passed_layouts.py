"""Foresees the layouts that calls pass to each private function, before any body is analysed.

    %w = tensor.extract_slice %t[%i, 0] [4, 16] [1, 1] : tensor<64x64xf32> to tensor<4x16xf32>
    call @kernel(%w)    // takes strided<[64, 1], offset: ?>

It follows layouts forward over the module as if every operand were in place, and joins those that
meet. Where a plan copies an operand after all, `Copied` makes room for that in the next one.

Invariant: a wrong guess costs a copy or a stride, and never a wrong result.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from insitu.program.nodes import Constraint, Function, Operand, Origin, Value
from insitu.program.strides import with_room_for
from insitu.program.types import BufferType
from insitu.program.views import CAST, Memref, Slice
from insitu.support.graphs import closure

Layouts = dict[Value, BufferType]


class Copied(NamedTuple):
    """What earlier plans have shown of the operands that are not in place."""

    layouts: Mapping[Value, BufferType] = {}  # an argument must take this as well
    is_any: bool = False  # every argument must take a new buffer


def passed_layouts(
    functions: list[Function], foreign: Callable[[Function, Value], BufferType], copied: Copied
) -> Layouts:
    """For the arguments that are passed something else than a plain buffer, and can use that.

    `foreign` gives the layout of a value that arrives by some convention.
    """
    flexible = {
        argument
        for function in functions
        if function.has_known_callers and function.is_called and function.blocks
        for argument in function.blocks[0].arguments
        if argument.type.shape is not None and foreign(function, argument) == argument.type.plain
        if not function.parameters[argument.index].requested_layout
    }
    if not flexible or not any(_may_be_strided(v, f) for f in functions for v in f.values):
        return {}
    ways = _Ways(functions, flexible, foreign)
    seeds = {each: each.type.plain for each in flexible if copied.is_any} | {**copied.layouts}
    layouts = ways.follow(seeds)
    # One copy in the caller that passes a window is better than one for every caller.
    if rigid := flexible & closure(ways.misfits(layouts), ways.before):
        flexible -= rigid
        layouts = _Ways(functions, flexible, foreign).follow(seeds)
    return {v: layout for v, layout in layouts.items() if v in flexible and _has_strides(layout)}


def _has_strides(layout: BufferType) -> bool:
    return layout.strides is not None


def _may_be_strided(value: Value, function: Function) -> bool:
    if value.type.layout is not None:
        return True
    if value.origin is Origin.ARGUMENT:
        return function.parameters[value.index].requested_layout is not None
    return isinstance(value.view, Slice | Memref)


class _Ways:
    """Where each operand's buffer goes, within its function and through calls and returns."""

    def __init__(
        self,
        functions: list[Function],
        flexible: set[Value],
        foreign: Callable[[Function, Value], BufferType],
    ) -> None:
        self._flexible = flexible
        self._onward: dict[Operand, list[Value]] = {}  # beyond its targets
        self._passed_by: dict[Value, list[Operand]] = {}
        self._demands: dict[Operand, BufferType] = {}  # of the callees that are not flexible
        self._pinned = {operand for function in functions for operand in function.pinned}
        received: dict[tuple[Function | None, int], list[Value]] = {}
        for function in functions:
            for call in function.calls:
                callee = function.callee(call)
                arguments = callee.blocks[0].arguments if callee and callee.blocks else []
                entry = {argument.index: argument for argument in arguments}
                for operand in (each for each in call.operands if not each.on_memref):
                    argument = entry.get(operand.index)
                    if argument in flexible:
                        self._onward[operand] = [argument]
                        self._passed_by.setdefault(argument, []).append(operand)
                    elif callee and argument:
                        self._demands[operand] = foreign(callee, argument)
                    else:
                        self._demands[operand] = operand.value.type.plain
                for result in call.results if callee and callee.has_known_callers else ():
                    received.setdefault((callee, result.index), []).append(result)
        for function in functions:
            for operand in (operand for op in function.returns for operand in op.operands):
                self._onward[operand] = received.get((function, operand.index), [])
            for value in function.values:
                if value.mirrors:
                    self._onward.setdefault(value.mirrors, []).append(value)
        led_to = {value for values in self._onward.values() for value in values}
        self._starts = {
            value: start
            for function in functions
            for value in function.values
            if value not in led_to and (start := _own_layout(value, function, foreign))
        }

    def follow(self, seeds: Mapping[Value, BufferType]) -> Layouts:
        """A layout only ever loses a static number, so each value is visited a few times."""
        layouts = self._starts | {v: layout for v, layout in seeds.items() if v in self._flexible}
        pending, waiting = deque(layouts), set(layouts)
        while pending:
            value = pending.popleft()
            waiting.remove(value)
            for use in value.uses:
                for target in (*use.targets, *self._onward.get(use, ())):
                    if target in self._starts:
                        continue
                    known = layouts.get(target)
                    layouts[target] = self._joined(known, use, layouts[value], target)
                    if layouts[target] != known and target not in waiting:
                        waiting.add(target)
                        pending.append(target)
        return layouts

    def _joined(
        self, known: BufferType | None, use: Operand, given: BufferType, target: Value
    ) -> BufferType:
        plain = target.type.plain
        view = target.view if target.source is use and target.view else CAST
        is_foreign = given.is_opaque or plain.is_opaque
        arriving = plain if is_foreign else view.layout(given, plain.shape) or plain
        if target not in self._flexible:
            return arriving if known is None else known.joined(arriving)
        if use in self._pinned and _has_strides(arriving):  # It can never be copied to fit.
            return plain.any_layout(plain.shape)
        return with_room_for(known or arriving, arriving)

    def misfits(self, layouts: Layouts) -> Iterable[Value]:
        """The values that some op could take only as a copy."""
        for value, layout in layouts.items():
            for use in value.uses if _has_strides(layout) else ():
                demand = use.demand or self._demands.get(use)
                views = (t.view.layout(layout, t.type.shape) for t in use.targets if t.view)
                if (demand and not layout.fits(demand)) or None in views:
                    yield value

    def before(self, value: Value) -> Iterable[Value]:
        operands = [value.source] if value.source else value.incoming
        return [operand.value for operand in (*operands, *self._passed_by.get(value, ()))]


def _own_layout(
    value: Value, function: Function, foreign: Callable[[Function, Value], BufferType]
) -> BufferType | None:
    """None if it follows from that of other values."""
    source, plain = value.source, value.type.plain
    if source is None:
        return None if value.origin is Origin.PHI else _or_plain(foreign(function, value), plain)
    if source.constraint in (Constraint.FRESH, Constraint.OWN):
        return _or_plain(value.type.fresh, plain)
    return _or_plain(value.view.type, plain) if isinstance(value.view, Memref) else None


def _or_plain(layout: BufferType, plain: BufferType) -> BufferType:
    """No stride makes room for another memory space, or for a layout that has no strides."""
    return layout._replace(spelling=None) if layout.fits(plain.any_layout(plain.shape)) else plain
