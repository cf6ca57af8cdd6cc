"""Saves allocations on the heap: reuses dead buffers, and hoists them out of loops.

Invariant: two buffers share memory only if their lifetimes do not meet.
"""

from bisect import bisect_left

from insitu.memory.buffers import Assignment
from insitu.memory.families import plain_type
from insitu.memory.lifetimes import Lifetime
from insitu.memory.pools import loops_around
from insitu.memory.storage import Home, Homes, Storage
from insitu.program.nodes import Block, Buffer, Function, Op, Operand
from insitu.program.strides import allocated_bytes
from insitu.program.types import BufferType, element_count
from insitu.support.limits import SEARCH, give_up
from insitu.support.usage import Usage


def fixed_types(lives: list[Lifetime], assigned: Assignment) -> dict[Lifetime, BufferType]:
    """Of those that take part. Each is told the bytes that its strides reach."""
    types = {life: type_ for life in lives if (type_ := _fixed_type(life, assigned))}
    for life, type_ in types.items():
        life.bytes = life.bytes if type_.strides is None else allocated_bytes(type_)
    return types


def _fixed_type(life: Lifetime, assigned: Assignment) -> BufferType | None:
    """The type of an allocation that any memory of that type could stand in for."""
    operand = life.buffer
    if not isinstance(operand, Operand) or life.bytes is None or operand.op.is_exit:
        return None
    return plain_type(operand, assigned, or_layout=assigned.new_tensor(operand).layout)


def reuse(
    function: Function,
    lives: list[Lifetime],
    types: dict[Lifetime, BufferType],
    homes: Homes,
    *,
    only_into_results: bool,
) -> None:
    """Each buffer takes over the last one like it that died, if keeping that one costs no peak.

    Beside an arena, whatever a result can hold before its time makes the arena smaller.
    """
    usage = Usage((life.start, life.end, life.bytes or 0) for life in lives)
    # What calls and dynamic sizes need is unknown, so nothing is kept idle across them.
    barriers = [life.start for life in lives if life.bytes is None]
    barriers = sorted(barriers + [call.start for call in function.calls])
    dead: dict[tuple[Block, BufferType], list[Lifetime]] = {}

    def kind(life: Lifetime) -> tuple[Block, BufferType]:
        """A function's result may hold any shape of its size. Only the arena repays the reshape."""
        type_ = types[life]
        if only_into_results and life.block.parent is None and type_.shape and not type_.strides:
            type_ = type_.contiguous((element_count(type_.shape),)) if life.bytes else type_
        return life.block, type_

    for life in types:
        if life.is_local:
            dead.setdefault(kind(life), []).append(life)
    for life in sorted(types, key=lambda life: -life.start):
        if only_into_results and not (life.is_moved or life.buffer in homes.reused):
            continue
        pool = dead.get(kind(life), [])
        while pool and pool[-1].end > life.start:
            pool.pop()
        if not pool:
            continue
        before = pool[-1]
        if not only_into_results:
            idle = slice(usage.position(before.end), usage.position(life.start))
            if idle.stop - idle.start > SEARCH.idle_allocations:
                give_up("idle_allocations")
                continue
            levels = [level + (life.bytes or 0) for level in usage.levels[idle]]
            crosses = bisect_left(barriers, before.end) < bisect_left(barriers, life.start)
            if crosses or max(levels, default=0) > usage.peak:
                continue
            usage.levels[idle] = levels
        homes.reuses[life.buffer] = pool.pop().buffer
        homes.reused.add(before.buffer)


def hoist(types: dict[Lifetime, BufferType], homes: Homes) -> None:
    """A buffer that each trip allocates and frees is made once, with those that it has reused."""
    known: dict[Block, tuple[Op, ...]] = {}
    for life, type_ in types.items():
        buffer: Buffer | None = life.buffer
        is_last = buffer not in homes.reused and buffer not in homes.inside
        if life.is_local and is_last and (loops := loops_around(life.block, known)):
            homes.storages.append(Storage(loops[0], type_, life.bytes or 0))
            while buffer is not None:
                homes.inside[buffer] = Home(homes.storages[-1], 0)
                homes.reused.discard(buffer)
                buffer = homes.reuses.pop(buffer, None)
