"""Measures windows along axes, so that an index can tell them apart without comparing each pair.

    %t[%i + 8] [4] [1]     // reaches from 8 to 11 on the axis that starts at %i
    %t[3 * %n] [%n] [1]    // from 3 to 3 on the axis that counts in %n
    %t[5] [4] [16]         // from 5 to 5 on the axis of remainders by 16

Invariant: two windows whose reaches along one axis do not meet are disjoint, while their symbols
keep their values. Two that are also in one *lane* of a loop are disjoint across its trips.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from insitu.program.indices import FAR, Index, Symbol, add, known_from, split, upper_bound
from insitu.program.memory_regions import MemoryRegion, span_misses_later_trips, with_steadier
from insitu.program.products import FEW, ShortSpan, expanded, few_tiles, slope
from insitu.program.windows import Span, Trips
from insitu.support.limits import SEARCH


class Axis(NamedTuple):
    """A way to number the indices of one dimension of `frame`."""

    frame: MemoryRegion
    dim: int
    origin: Hashable
    unit: Index = 1
    modulus: int = 0  # if set, only the remainder counts


class Reach(NamedTuple):
    first: int
    last: int
    span: Span  # of the window, in that dimension
    lanes: dict[Symbol, int | None]  # by a loop's counter, once `lane_of` has worked one out


class Tile(NamedTuple):
    """The span of `unit` indices that starts at `origin + number * unit`."""

    origin: Index
    unit: Index
    number: int


Reaches = dict[Axis, Reach]


def reaches_of(window: MemoryRegion) -> Reaches:
    """Those of the window and of the nearest around it, with the most telling first."""
    found: list[tuple[Axis, Reach]] = []
    for _ in range(SEARCH.view_depth):
        frame = window.frame
        if frame is None:
            break
        for each in with_steadier(window):
            own = [
                axis for n, span in enumerate(each.box or ()) for axis in _measure(frame, n, span)
            ]
            found[:0] = sorted(own, key=_vagueness) if own[1:] else own
        window = frame
    return dict(found)


def _vagueness(measured: tuple[Axis, Reach]) -> tuple[bool, bool, int]:
    """Symbols may differ from one window to the next, and long reaches tend to meet."""
    axis, reach = measured
    return bool(axis.origin), not axis.modulus, reach.last - reach.first


def _measure(frame: MemoryRegion, dim: int, span: Span) -> Iterator[tuple[Axis, Reach]]:
    offset, size, stride = span
    terms, first = split(offset)
    if not isinstance(stride, int) or not 0 < stride < FAR or abs(first) > FAR // 4:
        return
    if stride > 1:
        yield Axis(frame, dim, terms, 1, stride), Reach(first % stride, first % stride, span, {})
    most = size if isinstance(size, int) else upper_bound(size)
    if isinstance(most, int):
        is_all = not terms and frame.shape is not None and most == frame.shape[dim]
        if not is_all and 0 < most * stride < FAR // 4:
            yield Axis(frame, dim, terms), Reach(first, first + (most - 1) * stride, span, {})
    elif tile := as_tile(span):
        origin, unit, count = tile
        # Tiles that are far apart get different axes, since their distance may wrap.
        stretch = 0 if isinstance(span, ShortSpan) else count // (few_tiles() + 1)
        yield Axis(frame, dim, (origin, stretch), unit), Reach(count, count, span, {})


def as_tile(span: Span) -> Tile | None:
    """None unless its size is only known at run time."""
    if span.stride != 1 or isinstance(unit := expanded(span.size), int):
        return None
    start = expanded(span.offset)
    count = _count(start, unit)
    return Tile(add(start, unit, -count), unit, count)


def _count(index: Index, unit: Index) -> int:
    """How many times `unit` is in `index`, going by its first symbol."""
    terms, constant = split(unit)
    if not terms:
        return split(index)[1] // constant
    return dict(split(index)[0]).get(terms[0][0], 0) // terms[0][1]


def varies_from(axis: Axis, reach: Reach) -> int:
    """The last point at which something that moves the axis is defined."""
    symbols = known_from(reach.span.offset, 0 if axis.unit == 1 else reach.span.size)
    return max(axis.frame.known_from, symbols)


def lane_of(reaches: Reaches, frame: MemoryRegion, trips: Trips) -> Hashable:
    """Names a stretch of `frame` that holds the window, and that each trip leaves behind for good.

    scf.for %i = 0 to %n step 8 {     // [%i, %i + 8) is a lane,
      ... %t[%i] [4] [1] ...          // and both of these are in it
      ... %t[%i + 4] [4] [1] ...
    """
    counter = trips.counter
    if counter is None or frame.known_from >= trips.start:
        return None
    for axis, reach in reaches.items():
        if axis.frame is frame and not axis.modulus:
            if counter not in reach.lanes:
                reach.lanes[counter] = _lane_along(axis, reach, trips)
            if (lane := reach.lanes[counter]) is not None:
                return axis, lane
    return None


def _lane_along(axis: Axis, reach: Reach, trips: Trips) -> int | None:
    """Lanes are as wide as one trip's move, and numbered from the origin of the axis."""
    counter, step = trips.counter, trips.step
    if counter is None or not isinstance(step, int):
        return None
    move = add(0, slope(reach.span.offset, counter, trips.start) or 0, step)
    width = _count(move, axis.unit)
    is_whole = width != 0 and add(move, axis.unit, -width) == 0
    if not is_whole or (axis.unit != 1 and abs(width) > FEW // 2):
        return None
    lane = reach.first // abs(width)
    is_inside = lane == reach.last // abs(width)
    return lane if is_inside and span_misses_later_trips(reach.span, trips) else None
