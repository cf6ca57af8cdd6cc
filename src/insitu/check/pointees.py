"""Follows the memory behind a memref to every op that may get it, through callees too.

This is a second opinion on `insitu.read.memrefs.tenures`. It goes forwards from each start, along
the uses of values. It knows a few kinds of use, and any other loses the memory.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.program.models import traits_of
from insitu.program.nodes import Function, Op, Program, Site
from insitu.program.side_effects import Role
from insitu.read.memrefs.call_graph import PRINTERS
from insitu.support.bindings import IrValue
from insitu.support.editing import is_memref, producer_of
from insitu.support.graphs import predecessors

_VIEWS = (Role.VIEW, Role.SHIFT)
_KEEP_NOTHING = (
    *(Role.INSPECT, Role.BORROW, Role.ALLOCATE, Role.REALLOCATE, Role.FREE, Role.ACCESS),
    *(Role.COMPUTE, Role.POINTER, *_VIEWS),
)


class Holder(NamedTuple):
    value: IrValue
    is_box: bool = False  # The memory is behind one of its elements.


class Port(NamedTuple):
    position: int
    is_box: bool = False


Parameter = tuple[Function, Port]


@dataclass(slots=True)
class Outcome:
    """What a caller needs to know."""

    is_lost: bool = False
    is_lent: bool = False  # to a function with no body
    # One free that may get it of each kind, by whether the plan leaves that out. To keep them all
    # would be quadratic along a chain of calls.
    frees: dict[bool, Op] = field(default_factory=dict)
    results: set[Port] = field(default_factory=set)
    boxes: set[int] = field(default_factory=set)  # the arguments that it may be stored in


class Reach(NamedTuple):
    outcome: Outcome
    holders: list[Holder]
    uses: list[Site]


class Pointees:
    """For a whole program. `forgone` has the frees that its plan leaves out."""

    def __init__(self, program: Program, forgone: Container[Op]) -> None:
        self._forgone = forgone
        self.functions = [each for group in program.groups for each in group if each.blocks]
        self._graphs = {function: _Graph(function) for function in self.functions}
        self._outcomes: dict[Parameter, Outcome] = {}
        self._asked: set[Parameter] = set()  # the outcomes that have been looked up
        called = (each for each in reversed(self.functions) if each.is_called)
        holders = {(each, port): holder for each in called for port, holder in arguments_of(each)}
        pending = dict.fromkeys(holders)
        askers: dict[Parameter, dict[Parameter, None]] = {}
        while pending:
            parameter, _ = pending.popitem()
            self._asked.clear()
            outcome = self.follow(parameter[0], [holders[parameter]]).outcome
            for asked in self._asked:
                askers.setdefault(asked, {})[parameter] = None
            known = self._outcomes.get(parameter, Outcome())
            outcome.frees |= known.frees  # Each stays, so that recursion comes to rest.
            if outcome != known:
                self._outcomes[parameter] = outcome
                pending.update(askers.get(parameter, {}))

    def follow(self, function: Function, starts: Iterable[Holder]) -> Reach:
        graph, reach = self._graphs[function], Reach(Outcome(), list(starts), [])
        seen = set(reach.holders)
        for holder in reach.holders:
            found = [Holder(later, holder.is_box) for later in graph.onward.get(holder.value, ())]
            found += graph.earlier_boxes(holder.value, reach.outcome) if holder.is_box else ()
            for site, position in graph.uses.get(holder.value, ()):
                reach.uses.extend([site] * (not holder.is_box))
                found += self._step(function, holder, site, position, reach.outcome)
            reach.holders.extend(each for each in dict.fromkeys(found) if each not in seen)
            seen.update(found)
        return reach

    def _step(
        self, function: Function, holder: Holder, site: Site, position: int, outcome: Outcome
    ) -> Iterator[Holder]:
        role, op = site.effects.role, site.ir
        if role is Role.CALL:
            yield from self._call(function, site, position, holder.is_box, outcome)
        elif role is Role.RETURN and site.block.parent is None:
            outcome.results.add(Port(position, holder.is_box))
        elif role in (Role.CONTROL, Role.TERMINATE):
            edges = site.op.edges if site.op else ()
            outcome.is_lost |= not any(position in edge.span for edge in edges)
        elif role is Role.DEREFERENCE:
            outcome.is_lost |= position != len(op.operands) - 1
        elif role not in _KEEP_NOTHING:
            outcome.is_lost = True
        elif role is Role.ACCESS:
            outcome.is_lost |= not is_memref(holder.value.type)
            boxes = [each for each in op.operands if each != holder.value and _is_box(each)]
            yield from (Holder(box, is_box=True) for box in boxes)
            if holder.is_box or not _is_box(holder.value):
                yield from (Holder(each) for each in op.results if is_memref(each.type))
        elif holder.is_box and role in (Role.ALLOCATE, Role.REALLOCATE):
            yield Holder(op.result, is_box=True)
        elif role in (Role.FREE, Role.REALLOCATE) and site.op and not holder.is_box:
            outcome.frees.setdefault(site.op in self._forgone, site.op)

    def _call(
        self, function: Function, site: Site, position: int, is_box: bool, outcome: Outcome
    ) -> Iterator[Holder]:
        first, results = 0 if isinstance(site.callee, str) else 1, site.ir.results
        for callee in callees_of(function, site):
            if callee is None or not callee.blocks:
                outcome.is_lost |= is_box or (callee is None and not first)
                outcome.is_lent |= not str(site.callee).startswith(PRINTERS)
                yield from (Holder(each) for each in results if is_memref(each.type))
                continue
            self._asked.add(parameter := (callee, Port(position - first, is_box)))
            there = self._outcomes.get(parameter, Outcome())
            outcome.is_lost |= there.is_lost
            outcome.is_lent |= there.is_lent
            outcome.frees = there.frees | outcome.frees
            yield from (Holder(results[n], is_boxed) for n, is_boxed in sorted(there.results))
            yield from (Holder(site.ir.operands[first + n], True) for n in sorted(there.boxes))


def callees_of(function: Function, call: Site) -> list[Function | None]:
    """None is one that the module does not show."""
    if isinstance(call.callee, str):
        return [function.scope.get(call.callee)]
    taken = (each for each in function.scope.values() if each.address_taken)
    return [each for each in taken if (each.type,) == call.callee] or [None]


def arguments_of(function: Function) -> Iterator[tuple[Port, Holder]]:
    for position, value in enumerate(function.blocks[0].ir.arguments):
        if is_memref(value.type) or position in function.pointers:
            for is_box in (False, True)[: 1 + _is_box(value)]:
                yield Port(position, is_box), Holder(value, is_box)


def _is_box(value: IrValue) -> bool:
    return is_memref(value.type) and is_memref(value.type.element_type)


class _Graph:
    """The uses of a function's values, and the steps that keep an address as it is."""

    def __init__(self, function: Function) -> None:
        self.uses: dict[IrValue, list[tuple[Site, int]]] = {}
        self.onward: dict[IrValue, list[IrValue]] = {}
        self._arguments = {value: n for n, value in enumerate(function.blocks[0].ir.arguments)}
        for site in function.sites:
            for position, value in enumerate(site.ir.operands):
                self.uses.setdefault(value, []).append((site, position))
            for value, later in _steps(site):
                self.onward.setdefault(value, []).append(later)
        self._before = predecessors(self.onward, self.onward.__getitem__)

    def earlier_boxes(self, box: IrValue, outcome: Outcome) -> list[Holder]:
        """What is stored in a memref is also in those that it comes from."""
        maker = producer_of(box)
        role = None if maker is None else traits_of(maker.name).side_effects.role
        if box in self._arguments:
            outcome.boxes.add(self._arguments[box])
        elif box not in self._before and role not in (Role.ALLOCATE, Role.STACK):
            outcome.is_lost = True
        return [Holder(each, is_box=True) for each in self._before.get(box, ())]


def _steps(site: Site) -> Iterator[tuple[IrValue, IrValue]]:
    role, op = site.effects.role, site.ir
    if role in (Role.COMPUTE, Role.POINTER):
        yield from ((value, result) for value in op.operands for result in op.results)
    elif role in _VIEWS:
        yield from zip(op.operands, op.results, strict=False)
    elif role in (Role.CONTROL, Role.TERMINATE) and site.op:
        owner = site.op if role is Role.CONTROL else site.block.parent
        for edge in site.op.edges:
            passed = [op.operands[index] for index in reversed(edge.span)]
            for block in edge.destinations:
                ends = block.ir.arguments if block else owner.anchor.results if owner else ()
                yield from zip(passed, reversed(list(ends)), strict=False)
