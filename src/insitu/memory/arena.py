"""Packs a function's temporaries into one row of bytes for each memory space.

Under a workspace, the body of a parallel loop is packed likewise, and each iteration gets its own
part of the function's row.

Invariant: every offset follows from the function's arguments, so it can be computed on entry.
"""

from collections.abc import Sequence
from typing import NamedTuple

from insitu.memory.buffers import Assignment
from insitu.memory.frames import Frame
from insitu.memory.lifetimes import Lifetime, usage_over
from insitu.memory.lodgers import Lodger, Lodgers
from insitu.memory.storage import (
    Home,
    Homeless,
    Homes,
    Source,
    Span,
    Storage,
    alignment_of,
    row_of_bytes,
)
from insitu.program.formulas import HUGE, Size, aligned, product
from insitu.program.models import traits_of
from insitu.program.nodes import Function
from insitu.program.types import BufferType
from insitu.support.graphs import closure
from insitu.support.options import Options
from insitu.support.partition import grouped

# A result takes the temporaries in if it is this much of the peak, and they are more than the rest.
DOMINANT = 0.5
WORTH_SAVING = 0.05


def dominant_result(
    assigned: Assignment, lives: list[Lifetime], types: dict[Lifetime, BufferType]
) -> Lifetime | None:
    """A result so large that an arena beside it would mostly be waste.

    A network's logits are made last, when the layers' temporaries are dead. Those fit where the
    logits will be.
    """
    function = assigned.flow.function
    if len(function.returns) != 1:
        return None
    returned = set(map(assigned.buffer_of, function.returns[0].operands))
    results = [life for life in types if life.buffer in returned and life.is_moved]
    results = [life for life in results if types[life].space is None and life.block.loop is None]
    results = [life for life in results if types[life].strides is None]
    largest = max(results, key=lambda life: life.bytes or 0, default=None)
    if largest is None:
        return None
    peak = usage_over(lives).peak
    temporaries = [life for life in types if not life.is_moved]
    beside = usage_over(temporaries).peak + sum(result.bytes or 0 for result in results)
    is_dominant = (largest.bytes or 0) >= DOMINANT * peak and len(function.blocks) == 1
    return largest if is_dominant and beside > (1 + WORTH_SAVING) * peak else None


def empty_workspace(function: Function) -> Storage:
    return Storage(None, row_of_bytes(0, None, function.ir), 0, None, Source.WORKSPACE)


class _Packed(NamedTuple):
    """The lodgers of one frame in one memory space."""

    lodgers: Sequence[Lodger]
    offsets: Sequence[Size]  # of each slot that has no home yet
    size: Size
    holder: Lodger | None  # for all iterations together, in the frame around
    result: Lifetime | None


class Arenas:
    """Those of one function."""

    def __init__(self, function: Function, lodgers: Lodgers, options: Options) -> None:
        self._function, self._lodgers, self._options = function, lodgers, options
        self._alignment = alignment_of(options)
        self._trips: dict[Frame, list[Size] | None] = {}
        self._room = HUGE

    def admits(self, lodger: Lodger) -> bool:
        """If not, it notes why."""
        size = lodger.bytes if isinstance(lodger.bytes, int) else 0
        needed = len(lodger.spans) * (size + 2 * self._alignment)
        if lodger.frame.outer is not None and self._trips_of(lodger.frame) is None:
            self._lodgers.turn_away(lodger, Homeless.CONCURRENT)
        elif needed > self._room // 2:  # A result may lie below all the rest.
            self._lodgers.turn_away(lodger, Homeless.LARGE)
        else:
            self._room -= needed
            return True
        return False

    def _trips_of(self, frame: Frame) -> list[Size] | None:
        """An arena that served all iterations at once would be larger than what they need."""
        if frame not in self._trips:
            loop, outer = frame.entry.parent, frame.outer
            assert loop is not None and outer is not None
            is_counted = self._options.workspace and traits_of(loop.name).parallel
            is_counted = is_counted and (outer.outer is None or self._trips_of(outer) is not None)
            self._trips[frame] = self._lodgers.sizes.trips(loop) if is_counted else None
        return self._trips[frame]

    def fill(
        self, lodgers: Sequence[Lodger], source: Source, result: Lifetime | None, homes: Homes
    ) -> None:
        """`result` is to lie at the start of the default space's arena, if it can."""
        for lodger in lodgers:
            self._lodgers.guard(lodger)
        by_frame = grouped(lodgers, lambda lodger: lodger.frame)
        frames = closure(list(by_frame), lambda frame: [frame.outer] if frame.outer else [])
        packed: list[_Packed] = []
        for frame in sorted(frames, key=lambda frame: -frame.entry.start):
            by_space = grouped(by_frame[frame], lambda lodger: lodger.space)
            for space in sorted(by_space, key=lambda space: "" if space is None else str(space.ir)):
                below = result if space is None and frame.outer is None else None
                packed.append(self._pack(by_space[space], below))
                if holder := packed[-1].holder:
                    by_frame.setdefault(holder.frame, []).append(holder)
        for each in reversed(packed):
            self._settle(each, source, homes)

    def _pack(self, lodgers: Sequence[Lodger], result: Lifetime | None) -> _Packed:
        from insitu.memory.packing.stacking import pack_formulas

        slots = [(span, each.bytes) for each in lodgers for span in each.spans[len(each.homes) :]]
        spans, sizes = [span for span, _ in slots], [size for _, size in slots]
        fixed, frame = [size for size in sizes if isinstance(size, int)], lodgers[0].frame
        offsets: Sequence[Size]
        if result is not None and len(fixed) == len(sizes):
            offsets, size = _pack_above(result, spans, fixed, self._alignment)
            return _Packed(lodgers, offsets, size, None, result)
        offsets, most = pack_formulas(spans, sizes, self._alignment)
        if frame.outer is None or (loop := frame.entry.parent) is None:
            return _Packed(lodgers, offsets, most, None, None)
        most = aligned(most, self._alignment)
        all_trips = product(most, *self._trips[frame] or ())
        holder = Lodger((), frame.outer, lodgers[0].space, all_trips, [(loop.start, loop.end + 1)])
        return _Packed(lodgers, offsets, most, holder, None)

    def _settle(self, packed: _Packed, source: Source, homes: Homes) -> None:
        lodgers, offsets, size, holder, result = packed
        row, frame = row_of_bytes(size, lodgers[0].space, self._function.ir), lodgers[0].frame
        if holder is None:
            storage = Storage(None, row, size, result.buffer if result else None, source)
        else:
            trips = tuple(self._trips[frame] or ())
            storage = Storage(
                frame.entry, row, size, None, Source.ITERATION, trips, holder.homes[0]
            )
        homes.storages.append(storage)
        if result is not None:
            homes.inside[result.buffer] = Home(storage, 0)
        places = (Home(storage, offset) for offset in offsets)
        for lodger in lodgers:
            lodger.homes += [next(places) for _ in lodger.spans[len(lodger.homes) :]]
            self._lodgers.settle(lodger, homes)


def _pack_above(
    result: Lifetime, spans: Sequence[Span], sizes: Sequence[int], alignment: int
) -> tuple[list[int], int]:
    """The result lies at offset 0, and whatever is live beside it lies above all the rest."""
    from insitu.memory.packing import Block, pack

    blocks = [Block(*span, size) for span, size in zip(spans, sizes, strict=True)]
    early = pack([block for block in blocks if block.end <= result.start], alignment)
    late = pack([block for block in blocks if block.end > result.start], alignment)
    floor = -(-max(early.size, result.bytes or 0) // alignment) * alignment
    below, above = iter(early.offsets), iter(late.offsets)
    offsets = [next(below) if b.end <= result.start else floor + next(above) for b in blocks]
    return offsets, floor + late.size
