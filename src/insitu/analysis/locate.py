"""Follows aliases forward, to give each value its location and, once decided, its buffer.

Both walks face one question at a phi: does the same thing arrive along every edge? A loop's phi
cannot be asked until its body is done, so a first walk finds those that are *trivial*, and a second
starts them from what they get on entry.
"""

from collections.abc import Callable, Hashable
from typing import TypeVar

from insitu.program.memory_regions import Location, Root
from insitu.program.nodes import Buffer, Function, Operand, Origin, Ownership, Priority, Value
from insitu.support.partition import Partition

Thing = TypeVar("Thing", bound=Hashable)


def is_loop_phi(value: Value) -> bool:
    return value.origin is Origin.PHI and value.incoming[-1].op.start > value.point


def _trivial_phis(
    phis: list[Value],
    held: Callable[[Value], Thing],
    passed: Callable[[Operand], Thing],
    can_keep: Callable[[Value, Thing], bool],
) -> set[Value]:
    same: Partition[Thing] = Partition()
    trivial = set()
    for phi in sorted(phis, key=lambda phi: phi.incoming[-1].op.start):
        leader = phi.incoming[0].targets[0]
        if leader is not phi and is_loop_phi(leader) and leader not in trivial:
            continue  # A loop's result goes the way of its block argument.
        own = same.find(held(phi))
        arriving = {same.find(passed(operand)) for operand in phi.incoming} - {own}
        if len(arriving) == 1 and can_keep(phi, thing := arriving.pop()):
            same.join(thing, own)
            trivial.add(phi)
    return trivial


def _arrives(phi: Value, trivial: set[Value], passed: Callable[[Operand], Thing]) -> Thing | None:
    """What a phi holds, if that is one thing along all its edges."""
    first = phi.incoming[0]
    leader = first.targets[0]  # A loop's result goes the way of its block argument.
    if is_loop_phi(leader) or is_loop_phi(phi):
        return passed(first) if (phi if is_loop_phi(phi) else leader) in trivial else None
    thing = passed(first)
    return thing if all(passed(operand) is thing for operand in phi.incoming) else None


def _is_in_scope(point: int, phi: Value) -> bool:
    """Whether what is defined at `point` is still visible where `phi` is."""
    owner = phi.op
    if owner is None:
        owner = phi.block.parent
        if owner is None or phi.incoming[0].op.block.successors:
            return True
    return point <= owner.start


def _walk(
    function: Function,
    visit: Callable[[set[Value]], None],
    held: Callable[[Value], Thing],
    passed: Callable[[Operand], Thing],
    can_keep: Callable[[Value, Thing], bool],
) -> None:
    visit(set())
    phis = [value for value in function.values if value.origin is Origin.PHI]
    if any(map(is_loop_phi, phis)):
        trivial = _trivial_phis(phis, held, passed, can_keep)
        if any(map(is_loop_phi, trivial)):
            visit(trivial)


def _operand_location(operand: Operand) -> Location:
    if operand.priority is not Priority.NEVER or operand.unbufferized:
        return operand.value.location
    location = operand.location
    if location is None or location.root.site is not operand:
        root = Root(operand.op.start, site=operand)
        location = operand.location = Location(root, operand.value.type.shape)
    return location


def _can_keep_location(phi: Value, location: Location) -> bool:
    return _is_in_scope(location.root.point, phi)


def locate(function: Function) -> None:
    """Sets the location of every value and operand."""

    def visit(trivial: set[Value]) -> None:
        for value in function.values:
            source = value.source or value.mirrors
            if source is not None:
                location = _operand_location(source)
                view = value.view
                value.location = view.locate(location, value.type.shape) if view else location
                continue
            if value.origin is Origin.PHI:
                same = _arrives(value, trivial, _operand_location)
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
        return Root(value.point)
    return Root(value.point, value, may_be_any=shared)


def buffer_for(operand: Operand) -> Buffer:
    if operand.in_place or operand.unbufferized:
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
    """Whether the buffer is made on a branch's edge, where only a phi can receive it."""
    return buffer.site is not None and bool(buffer.site.op.edges) and not buffer.site.op.regions


def _can_keep_buffer(phi: Value, buffer: Buffer) -> bool:
    keeps_location = phi.location.root.value is not phi
    return keeps_location and _is_in_scope(buffer.point, phi) and not _is_on_edge(buffer)


def assign_buffers(function: Function) -> None:
    """Sets the buffer of every value and operand, from which operands are in place."""
    own: dict[Value, Buffer] = {}

    def visit(trivial: set[Value]) -> None:
        for value in function.values:
            source = value.source or value.mirrors
            if source is not None:
                value.buffer = buffer_for(source)
                continue
            if value.origin is Origin.PHI:
                same = _arrives(value, trivial, buffer_for)
                if same is not None and _can_keep_buffer(value, same):
                    value.buffer = same
                    continue
            if value not in own:
                kept = value.buffer is not None and value.buffer.value is value
                made = Buffer(value.point, value.location, None, value, value.ownership)
                own[value] = value.buffer if kept else made
            value.buffer = own[value]

    _walk(function, visit, lambda value: value.buffer, buffer_for, _can_keep_buffer)
    for op in function.ops:
        for operand in op.operands:
            operand.buffer = buffer_for(operand)


def join_sharers(function: Function, sharing: Partition[Buffer]) -> None:
    """Joins each phi or result with the buffers that it may be."""
    for value in function.values:
        if value.buffer.value is value:
            if value.twin is not None:
                sharing.join(value.twin.buffer, value.buffer)
            for operand in value.incoming if value.twin in (None, value) else ():
                sharing.join(value.buffer, operand.buffer)
