"""Saves allocations on the heap: reuses dead buffers, and hoists them out of loops.

Invariant: two buffers share memory only if their lifetimes do not meet.
"""

from bisect import bisect_left
from functools import cached_property
from operator import attrgetter

from insitu.memory.buffers import Assignment
from insitu.memory.families import has_marks
from insitu.memory.lifetimes import Lifetime, usage_over
from insitu.memory.pools import loops_around
from insitu.memory.storage import Home, Homes, Storage
from insitu.program.nodes import Block, Buffer, Function, Op, Operand
from insitu.program.strides import allocated_bytes
from insitu.program.types import BufferType, element_count
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped
from insitu.support.usage import Usage


def fixed_types(lives: list[Lifetime], assigned: Assignment) -> dict[Lifetime, BufferType]:
    """Of those that take part. Each is told the bytes that its strides reach."""
    types = {life: type_ for life in lives if (type_ := _fixed_type(life, assigned))}
    for life, type_ in types.items():
        if type_.strides is not None:
            life.bytes = allocated_bytes(type_)
    return types


def _fixed_type(life: Lifetime, assigned: Assignment) -> BufferType | None:
    """The type of an allocation that any memory of that type could stand in for."""
    operand = life.buffer
    if not isinstance(operand, Operand) or life.bytes is None or operand.op.is_exit:
        return None
    type_ = assigned.new_type(operand)
    is_usual = type_.strides is None or type_ == assigned.new_tensor(operand).layout
    return type_ if is_usual and not has_marks(operand) else None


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
    # A function's result may hold any shape of its size. Only the arena repays the reshape.
    kinds = {
        life: (life.block, _flattened(life, type_) if only_into_results else type_)
        for life, type_ in types.items()
    }
    dead = grouped((life for life in types if life.is_local), kinds.__getitem__)  # by their ends
    headroom = _Headroom(function, lives)
    for life in sorted(types, key=attrgetter("start"), reverse=True):
        if only_into_results and not (life.is_moved or life.buffer in homes.reused):
            continue
        alike = dead.get(kinds[life])
        while alike and alike[-1].end > life.start:
            alike.pop()
        if alike and (only_into_results or headroom.keep(alike[-1], life.start)):
            before = homes.reuses[life.buffer] = alike.pop().buffer
            homes.reused.add(before)


def _flattened(life: Lifetime, type_: BufferType) -> BufferType:
    if life.block.parent is None and life.bytes and type_.shape and not type_.strides:
        return type_.contiguous((element_count(type_.shape),))
    return type_


class _Headroom:
    """The bytes that are free below a function's peak, over time."""

    def __init__(self, function: Function, lives: list[Lifetime]) -> None:
        self._lives = lives
        # What calls and dynamic sizes need is unknown, so nothing is kept idle across them.
        unsized = [life.start for life in lives if life.bytes is None]
        self._barriers = sorted(unsized + [call.start for call in function.calls])

    @cached_property
    def _usage(self) -> Usage:
        return usage_over(self._lives)

    def keep(self, dead: Lifetime, until: int) -> bool:
        """Keeps a dead buffer in memory up to a point, if there is room. Tells whether there is."""
        usage, barriers = self._usage, self._barriers
        first, end = usage.position(dead.end), usage.position(until)
        if end - first > SEARCH.idle_allocations:
            give_up("idle_allocations")
            return False
        if bisect_left(barriers, dead.end) < bisect_left(barriers, until):
            return False
        if first < end:
            levels = [level + (dead.bytes or 0) for level in usage.levels[first:end]]
            if max(levels) > usage.peak:
                return False
            usage.levels[first:end] = levels
        return True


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
