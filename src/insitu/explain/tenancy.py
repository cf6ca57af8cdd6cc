"""Lists the *tenants* of each arena, workspace and out param: the buffers that lie in it."""

from collections.abc import Mapping
from typing import NamedTuple

from insitu.explain.holders import Label, Labels
from insitu.memory.lodgers import bytes_for
from insitu.memory.storage import Home, Storage
from insitu.plan.result import Plan
from insitu.program.formulas import Size, product
from insitu.program.lengths import tensor_in
from insitu.program.nodes import Block, Function, Operand
from insitu.program.types import element_bytes


class Tenant(NamedTuple):
    """A buffer at an offset in some storage, over the program points [start, end)."""

    start: int
    end: int
    offset: Size
    size: Size
    label: Label


Tenants = Mapping[Storage, list[Tenant]]


def tenants_of(plan: Plan, function: Function, labels: Labels) -> Tenants:
    planned, sizes = plan.functions[function], plan.capacities(function)
    edits = planned.edits
    found: dict[Storage, list[Tenant]] = {each: [] for each in edits.storages.get(None, ())}

    def add(home: Home, start: int, end: int, size: Size | None, label: Label) -> None:
        if home.storage in found:
            found[home.storage].append(Tenant(start, end, home.offset, size or 0, label))

    if not found:
        return found
    for life in planned.lifetimes():
        buffer = life.buffer
        if home := edits.home_of(buffer):
            if isinstance(buffer, Operand):
                alloc = edits.allocs[buffer]
                size = bytes_for(alloc.type, tensor_in(buffer, alloc.part), sizes)
                if home.storage.is_result and alloc.type.offset and isinstance(size, int):
                    # It is a window of the out param, and begins at the offset in its type.
                    shift = alloc.type.offset * (element_bytes(alloc.type.element) or 0)
                    home, size = Home(home.storage, shift), size - shift
            else:
                size = bytes_for(edits.supplies[buffer].out.type, buffer, sizes)
            if size and buffer.op and not home.storage.is_result:
                size = sizes.where_run(buffer.op.block, size)
            add(home, life.start, life.end, size, labels.of_buffer(buffer))
    for pool in (pool for listed in edits.pools.values() for pool in listed):
        for number, slot in enumerate(pool.slots):
            if slot.home:
                name, type_, place = labels.of_buffer(pool.members[0])
                label = Label(f"slot {number} for {name}", type_, place)
                add(slot.home, *slot.span, slot.room, label)
    for call, _, home, size in (lend for listed in edits.lends.values() for lend in listed):
        if home and call not in edits.leases:
            add(home, call.start, call.start + 1, size, labels.of_maker(call))
    for at, homes, room, span, *_ in (each for listed in edits.leases.values() for each in listed):
        label = labels.of_buffer(at) if isinstance(at, Operand) else labels.of_maker(at)
        for home in homes:
            add(home, *span, room, label)
    for body, parts in edits.storages.items():
        for part in parts:
            if isinstance(body, Block) and (loop := body.parent) and part.home:
                label = Label(f"the iterations of {loop.name}", "", loop.place)
                add(part.home, loop.start, loop.end + 1, product(part.bytes, *part.sizes), label)
    return found
