"""Follows aliases forward, to give each value its location and, once decided, its buffer.

Both walks face one question at a slot: does the same thing arrive along every edge? A loop's slot
cannot be asked until its body is done, so a first walk finds those that are *steady*, and a second
starts them from what they get on entry.
"""

from collections.abc import Callable, Hashable
from typing import TypeVar

from insitu.program.memory_regions import Location, Root
from insitu.program.nodes import Buffer, Function, Operand, Origin, Ownership, Priority, Value
from insitu.support.partition import Partition

Thing = TypeVar("Thing", bound=Hashable)


def is_loop_slot(value: Value) -> bool:
    return value.origin is Origin.SLOT and value.incoming[-1].op.start > value.tick


def _steady_slots(
    slots: list[Value],
    held: Callable[[Value], Thing],
    passed: Callable[[Operand], Thing],
    can_keep: Callable[[Value, Thing], bool],
) -> set[Value]:
    same: Partition[Thing] = Partition()
    steady = set()
    for slot in sorted(slots, key=lambda slot: slot.incoming[-1].op.start):
        leader = slot.incoming[0].targets[0]
        if leader is not slot and is_loop_slot(leader) and leader not in steady:
            continue  # A loop's result goes the way of its block argument.
        own = same.find(held(slot))
        arriving = {same.find(passed(operand)) for operand in slot.incoming} - {own}
        if len(arriving) == 1 and can_keep(slot, thing := arriving.pop()):
            same.join(thing, own)
            steady.add(slot)
    return steady


def _arrives(slot: Value, steady: set[Value], passed: Callable[[Operand], Thing]) -> Thing | None:
    """What a slot holds, if that is one thing along all its edges."""
    first = slot.incoming[0]
    leader = first.targets[0]  # A loop's result goes the way of its block argument.
    if is_loop_slot(leader) or is_loop_slot(slot):
        return passed(first) if (slot if is_loop_slot(slot) else leader) in steady else None
    thing = passed(first)
    return thing if all(passed(operand) is thing for operand in slot.incoming) else None


def _is_in_scope(tick: int, slot: Value) -> bool:
    """Whether what is defined at `tick` is still visible where `slot` is."""
    owner = slot.op
    if owner is None:
        owner = slot.block.parent
        if owner is None or slot.incoming[0].op.block.successors:
            return True
    return tick <= owner.start


def _walk(
    function: Function,
    visit: Callable[[set[Value]], None],
    held: Callable[[Value], Thing],
    passed: Callable[[Operand], Thing],
    can_keep: Callable[[Value, Thing], bool],
) -> None:
    visit(set())
    slots = [value for value in function.values if value.origin is Origin.SLOT]
    if any(map(is_loop_slot, slots)):
        steady = _steady_slots(slots, held, passed, can_keep)
        if any(map(is_loop_slot, steady)):
            visit(steady)


def _operand_location(operand: Operand) -> Location:
    if operand.priority is not Priority.NEVER or operand.nominal:
        return operand.value.location
    location = operand.location
    if location is None or location.root.site is not operand:
        root = Root(operand.op.start, site=operand)
        location = operand.location = Location(root, operand.value.type.shape)
    return location


def _can_keep_location(slot: Value, location: Location) -> bool:
    return _is_in_scope(location.root.tick, slot)


def locate(function: Function) -> None:
    """Sets the location of every value and operand."""

    def visit(steady: set[Value]) -> None:
        for value in function.values:
            source = value.source or value.mirrors
            if source is not None:
                location = _operand_location(source)
                view = value.view
                value.location = view.locate(location, value.type.shape) if view else location
                continue
            if value.origin is Origin.SLOT:
                same = _arrives(value, steady, _operand_location)
                if same is not None and _can_keep_location(value, same):
                    value.location = same
                    continue
            value.location = Location(_new_root(value), value.type.shape)

    _walk(function, visit, lambda value: value.location, _operand_location, _can_keep_location)
    for op in function.ops:
        for operand in op.operands:
            operand.location = _operand_location(operand)


def _new_root(value: Value) -> Root:
    shared = bool(value.incoming) or value.twin is not None or value.origin is Origin.TENSOR
    if value.origin is Origin.RETURNED and not shared and not value.read_only:
        return Root(value.tick)
    return Root(value.tick, value, may_be_any=shared)


def buffer_for(operand: Operand) -> Buffer:
    if operand.in_place or operand.nominal:
        return operand.value.buffer
    buffer = operand.buffer
    if buffer is None or buffer.site is not operand:
        location = (operand.narrowed_to or operand).location
        if operand.op.permutes is not None and operand.targets:
            location = operand.targets[0].location
        buffer = operand.buffer = Buffer(operand.op.start, location, operand)
        buffer.ownership = Ownership.ALWAYS
    return buffer


def _is_on_edge(buffer: Buffer) -> bool:
    """Whether the buffer is made on a branch's edge, where only a slot can receive it."""
    return buffer.site is not None and bool(buffer.site.op.edges) and not buffer.site.op.regions


def _can_keep_buffer(slot: Value, buffer: Buffer) -> bool:
    keeps_location = slot.location.root.value is not slot
    return keeps_location and _is_in_scope(buffer.tick, slot) and not _is_on_edge(buffer)


def assign_buffers(function: Function) -> None:
    """Sets the buffer of every value and operand, from which operands are in place."""
    own: dict[Value, Buffer] = {}

    def visit(steady: set[Value]) -> None:
        for value in function.values:
            source = value.source or value.mirrors
            if source is not None:
                value.buffer = buffer_for(source)
                continue
            if value.origin is Origin.SLOT:
                same = _arrives(value, steady, buffer_for)
                if same is not None and _can_keep_buffer(value, same):
                    value.buffer = same
                    continue
            if value not in own:
                kept = value.buffer is not None and value.buffer.value is value
                made = Buffer(value.tick, value.location, None, value, value.ownership)
                own[value] = value.buffer if kept else made
            value.buffer = own[value]

    _walk(function, visit, lambda value: value.buffer, buffer_for, _can_keep_buffer)
    for op in function.ops:
        for operand in op.operands:
            operand.buffer = buffer_for(operand)


def join_sharers(function: Function, sharing: Partition[Buffer]) -> None:
    """Joins each slot or result with the buffers that it may be."""
    for value in function.values:
        if value.buffer.value is value:
            if value.twin is not None:
                sharing.join(value.twin.buffer, value.buffer)
            for operand in value.incoming if value.twin in (None, value) else ():
                sharing.join(value.buffer, operand.buffer)
