"""Looks for an access to the input's memory that the plan does not know of.

This is a second opinion on `insitu.read.memrefs`, by another method: each memref gets the set of
objects that it may point into, and a callee is run anew for each way in which its arguments
overlap. It follows only what known ops show, and drops what goes past its limits. So all that it
finds is real, but it may miss an access that the planner, which assumes the worst, has allowed for.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from insitu.check.faults import fault
from insitu.program.nodes import Function, Site, Value
from insitu.program.side_effects import Role, is_written
from insitu.support.bindings import IrValue
from insitu.support.errors import Note, place_of
from insitu.support.limits import SEARCH

# An object is an allocation's memref, a global's name, or the number of something that was passed.
Objects = frozenset[Hashable]
NONE: Objects = frozenset()
PASSED_ON = (Role.COMPUTE, Role.VIEW, Role.SHIFT, Role.POINTER)
WINDOWS = ("memref.subview", "memref.view")
ALLOCATING = (Role.ALLOCATE, Role.REALLOCATE, Role.STACK, Role.EXPOSE)
TOUCHING = (Role.ACCESS, Role.BORROW, Role.DEREFERENCE, Role.UNKNOWN, Role.FREE, Role.REALLOCATE)


@dataclass(slots=True)
class Effects:
    """Of one op, or of one run of a function."""

    used: Objects = NONE
    written: Objects = NONE
    freed: Objects = NONE
    results: dict[int, Objects] = field(default_factory=dict)
    stored: dict[Hashable, Objects] = field(default_factory=dict)  # by the memref that holds them


def check_aliases(functions: list[Function]) -> None:
    runs = _Runs()
    for function in functions:
        if function.sites and function.blocks:
            count = len(function.blocks[0].ir.arguments)
            runs.of(function, tuple(frozenset([number]) for number in range(count)))


class _Runs:
    def __init__(self) -> None:
        self._known: dict[Function, dict[tuple[Objects, ...], Effects]] = {}
        self._depth = 0

    def of(self, function: Function, arguments: tuple[Objects, ...]) -> Effects:
        known = self._known.setdefault(function, {})
        if arguments not in known:
            if max(len(known), self._depth) > SEARCH.checked_contexts:
                return Effects()
            known[arguments] = Effects()  # for a recursive call
            self._depth += 1
            known[arguments] = _Run(function, arguments, self).checked()
            self._depth -= 1
        return known[arguments]


class _Run:
    def __init__(self, function: Function, arguments: tuple[Objects, ...], runs: _Runs) -> None:
        self._function, self._runs = function, runs
        self._objects: dict[IrValue, Objects] = {}
        addresses = {memref for memref, _ in function.memrefs} | {*function.pointers.values()}
        for argument, objects in zip(function.blocks[0].ir.arguments, arguments, strict=False):
            if argument in addresses:
                self._objects[argument] = objects
        self._partial: set[IrValue] = set()  # each is only part of an object, or only at times
        self._total = Effects()
        self._effects: list[tuple[Site, Effects]] = []
        has_loops = any(site.block.loop for site in function.sites)
        for _ in range(2 if has_loops else 1):  # The second time, a loop's edges have brought more.
            self._effects = [(site, e) for site in function.sites if (e := self._step(site))]

    def _of(self, value: IrValue) -> Objects:
        return self._objects.get(value, NONE)

    def _add(self, value: IrValue, objects: Objects) -> None:
        if objects:
            self._objects[value] = _joined([self._of(value), objects])

    def _store(self, holders: Objects, objects: Objects) -> None:
        stored = self._total.stored
        stored.update({holder: _joined([stored.get(holder, NONE), objects]) for holder in holders})

    def _step(self, site: Site) -> Effects | None:
        role, op = site.effects.role, site.ir
        if role in ALLOCATING:
            self._add(op.result, frozenset([op.result]))
        elif role is Role.GLOBAL:
            self._add(op.result, frozenset([op.attributes["name"].value]))
        elif role is Role.VARIABLE:
            named = frozenset([str(op.attributes["global"]).removeprefix("@")])
            return Effects(named, NONE if site.effects.writes is None else named)
        operands = [self._of(value) for value in op.operands]
        if role is Role.CALL:
            return self._call(site, operands)
        if not any(operands):
            return None
        if role in PASSED_ON:
            for number, result in enumerate(op.results):
                if op.name in WINDOWS or not self._partial.isdisjoint(op.operands):
                    self._partial.add(result)
                is_view = role is not Role.COMPUTE
                self._add(result, _joined(operands[number : number + 1] if is_view else operands))
        elif role is Role.RETURN:
            results = self._total.results
            results.update({n: _joined([results.get(n, NONE), o]) for n, o in enumerate(operands)})
        elif role in (Role.CONTROL, Role.TERMINATE):
            self._follow_edges(site, operands)
        if role not in TOUCHING:
            return None
        if site.ir.name in ("memref.store", "affine.store") and operands[0]:
            self._store(operands[1], operands[0])
            return Effects(operands[1], operands[1])
        if site.ir.name in ("memref.load", "affine.load"):
            self._add(op.result, _joined(self._total.stored.get(o, NONE) for o in operands[0]))
        freed = _joined(operands) if role in (Role.FREE, Role.REALLOCATE) else NONE
        written = _joined(
            o for n, o in enumerate(operands) if o and is_written(op, site.effects, n)
        )
        return Effects(_joined(operands), written | freed, freed)

    def _follow_edges(self, site: Site, operands: list[Objects]) -> None:
        owner = site.op if site.effects.role is Role.CONTROL else site.block.parent
        for edge in site.op.edges if site.op else ():
            for block in edge.destinations:
                targets = block.ir.arguments if block else owner.anchor.results if owner else ()
                for target, index in zip(
                    reversed(list(targets)), reversed(edge.span), strict=False
                ):
                    self._add(target, operands[index])
                    self._partial.update([target] if operands[index] else [])

    def _call(self, site: Site, operands: list[Objects]) -> Effects | None:
        callee = self._function.scope.get(site.callee) if isinstance(site.callee, str) else None
        if callee is None or not callee.blocks:
            return None
        # The callee knows a global by its name, and any other object by a number.
        ours: list[Hashable] = []
        numbers: dict[tuple[Hashable, tuple[IrValue, ...]], int] = {}

        def there(found: Hashable, memref: IrValue) -> Hashable:
            # Two windows of an object, or two that a loop swaps, need not meet at this call.
            key = (found, (memref,) if memref in self._partial else ())
            if isinstance(found, str) and not key[1]:
                return found
            if key not in numbers:
                numbers[key] = len(ours)
                ours.append(found)
            return numbers[key]

        pairs = zip(operands, site.ir.operands, strict=True)
        passed = tuple(frozenset(there(o, memref) for o in objects) for objects, memref in pairs)
        found = self._runs.of(callee, passed)

        def here(objects: Objects) -> Objects:
            return frozenset(
                ours[o] if isinstance(o, int) else o if isinstance(o, str) else (site.point, o)
                for o in objects
            )

        for number, objects in found.results.items():
            self._add(site.ir.results[number], here(objects))
        for holder, objects in found.stored.items():
            self._store(here(frozenset([holder])), here(objects))
        return Effects(here(found.used), here(found.written), here(found.freed))

    def checked(self) -> Effects:
        function, total = self._function, self._total
        shown: dict[Hashable, Value] = {}  # the value of the graph that stands for each object
        for memref in function.exposed:
            if not memref.escapes:
                shown[memref.ir] = memref
                if any(memref.ir in objects for objects in total.results.values()):
                    raise fault("this memref is returned, but its buffer is not", memref.place)
        for operand, memory, _, _ in function.bridges:
            for found in [memory] if isinstance(memory, str) else self._of(memory):
                if shown.setdefault(found, operand.value) is not operand.value:
                    message = "two tensors may lie in one memory, which the plan takes for two"
                    raise fault(message, operand.op.place)
        bridges = {bridge.operand.op for bridge in function.bridges}
        for site, effects in self._effects if shown else ():
            for found in effects.used if site.op not in bridges else ():
                if found in shown:
                    _require_access(site, shown[found], found, effects)
        all_ = [effects for _, effects in self._effects]
        total.used = _joined(_of_others(effects.used) for effects in all_)
        total.written = _joined(_of_others(effects.written) for effects in all_)
        total.freed = _joined(_of_others(effects.freed) for effects in all_)
        return total


def _require_access(site: Site, memory: Value, found: Hashable, effects: Effects) -> None:
    is_buffer = memory.ir is not None
    is_read_only = is_buffer and memory.op and "read_only" in memory.op.anchor.attributes
    if is_buffer and site.point < memory.point:
        return  # A memref of memrefs holds it only later.
    accesses = [o for o in site.op.operands if o.value is memory] if site.op else []
    if is_buffer and found in effects.freed:
        problem = "frees the buffer of a tensor"
    elif found in effects.written and not is_read_only and not any(o.writes for o in accesses):
        problem = "may write memory that a tensor lies in"
    elif is_buffer and not accesses:
        problem = "uses the buffer of a tensor"
    else:
        return
    notes = [Note("the memref is taken here", memory.place)] if is_buffer else []
    message = f"'{site.ir.name}' {problem}, and the plan does not allow for that"
    raise fault(message, place_of(site.ir.location), *notes)


def _of_others(objects: Objects) -> Objects:
    """Those that a caller knows."""
    return frozenset(found for found in objects if isinstance(found, int | str))


def _joined(sets: Iterable[Objects]) -> Objects:
    joined = NONE
    for objects in sets:
        if len(joined) <= SEARCH.checked_objects:
            joined |= frozenset(islice(objects, SEARCH.checked_objects + 1))
    return joined
