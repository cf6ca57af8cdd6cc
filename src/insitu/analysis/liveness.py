"""The live ranges of a function's values. They depend on no decision.

Ranges are measured in writes, not points: a range holds the ranks of the writes that happen while
its value is still to be read. Most values see none, and so need no range.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from insitu.program.memory_regions import Location, contains, enclosing
from insitu.program.nodes import POINTS_PER_OP, Flow, Function, Operand, Origin, Priority, Value
from insitu.program.views import Slice
from insitu.support.limits import SEARCH

FOR_EVER = 1 << 62
# Gaps only save time, so short ones, and those far above a read, are not looked for.
MIN_GAP = 8


class Holes(NamedTuple):
    """Windows that a read skips, because they are overwritten before anything looks at them.

    %a = tensor.insert_slice %x into %t[0] [4] [1]    // reads %t but for [0, 4) and [4, 8)
    %b = tensor.insert_slice %y into %a[4] [4] [1]

    A chain shares one table, filled from its end; each link owns the first `owned` entries.
    """

    table: dict[Location, int]
    owned: int
    nearest: list[Location]

    def hold(self, window: Location, stable_before: int) -> bool:
        """Whether `window` lies in a hole whose symbols are all defined before `stable_before`."""
        return any(
            self.table.get(outer, FOR_EVER) < self.owned and outer.known_from < stable_before
            for outer in enclosing(window)
        ) or any(
            hole.known_from < stable_before and contains(hole, window) for hole in self.nearest
        )


@dataclass(slots=True, eq=False)
class LiveRange:
    value: Value
    first: int  # the rank of the first write inside
    end: int  # and of the first one after it
    reads: list[tuple[int, Operand]]  # sorted by the point until which each needs the value
    location: Location
    holes: Holes | None = None


class Liveness:
    def __init__(self, function: Function, *, by_window: bool) -> None:
        self._by_window = by_window
        writes = [operand for op in function.ops for operand in op.operands if operand.writes]
        writes.sort(key=lambda write: write.op.point)
        self.writes = writes
        self.rank = {write: rank for rank, write in enumerate(writes)}
        self._points = [write.op.point for write in writes]
        self._holes = _find_holes(function, by_window)
        self._written = {} if by_window else _contents_points(function)

    def ranges_of(self, value: Value) -> list[LiveRange]:
        if value.undefined or value.origin is Origin.MEMREF:
            return []
        points = self._points
        first = bisect_right(points, value.point)
        defined = self._written.get(value, value.point)
        ranges: list[LiveRange] = []
        whole: list[tuple[int, Operand]] = []
        if value.escapes:
            whole.append((FOR_EVER, value.source or value.uses[0]))
        for use in value.uses:
            if not use.needed:
                continue
            op = use.op
            until = op.block.lasts_until(op.point, defined)
            if use.writes and until == op.point and not use.on_memref:
                until -= 1  # Its own write cannot hurt it, and `rival_range` covers the others.
            if first == len(points) or until < points[first]:
                continue
            holes = self._holes.get(use)
            location = _read_location(use) if self._by_window else value.location
            if holes is None and location is value.location:
                whole.append((until, use))
            else:
                end = bisect_right(points, until)
                ranges.append(LiveRange(value, first, end, [(until, use)], location, holes))
        if whole:
            whole.sort(key=itemgetter(0))
            end = bisect_right(points, whole[-1][0])
            for low, high in _gaps(value, whole) if end - first > MIN_GAP else ():
                before, after = bisect_right(points, low), bisect_right(points, high)
                if after - before > MIN_GAP:
                    if first < before:
                        ranges.append(LiveRange(value, first, before, whole, value.location))
                    first = after
            if first < end:
                ranges.append(LiveRange(value, first, end, whole, value.location))
        return ranges

    def rival_range(self, write: Operand, rank: int) -> LiveRange | None:
        """Keeps the other writes of an op out of the buffer that `write` works in."""
        points, point = self._points, write.op.point
        if (rank and points[rank - 1] == point) or (
            rank + 1 < len(points) and points[rank + 1] == point
        ):
            first, end = bisect_left(points, point), bisect_right(points, point)
            return LiveRange(write.value, first, end, [(point, write)], write.location)
        return None


def _gaps(value: Value, reads: list[tuple[int, Operand]]) -> Iterator[tuple[int, int]]:
    """Points in branches that lead to no read. The conflict test would excuse each write there.

    scf.if %c { ... a gap ... } else { tensor.extract %t }
    """
    previous, last = value.point, reads[-1][0]
    for until, read in reads:
        block, gap = read.op.block, None
        for _ in range(SEARCH.gap_depth if until <= read.op.point else 0):
            parent, entry = block.parent, block.region[0].start
            if parent is None or entry <= previous:
                break
            if (
                parent.flow is Flow.BRANCH
                and last < parent.end
                and entry > parent.start + POINTS_PER_OP
            ):
                gap = (max(previous, parent.start), entry)
            block = parent.block
        if gap:
            yield gap
        previous = until


def _read_location(use: Operand) -> Location:
    if use.targets and isinstance(view := use.targets[0].view, Slice):
        return view.locate(use.value.location)
    return use.value.location


def _contents_points(function: Function) -> dict[Value, int]:
    """When the contents of each view in a loop were written.

    If windows are not told apart, a loop cannot both read and overwrite a view of a tensor from
    outside. Knowing that at the view puts the copy at the write, where upstream has it.
    """
    points: dict[Value, int] = {}
    for value in function.values:
        source = value.source
        is_view = source is not None and not source.writes and source.priority is Priority.NORMAL
        if source and is_view and value.block.loop and not source.on_memref:
            points[value] = points.get(source.value, source.value.point)
    return points


def _find_holes(function: Function, through_chains: bool) -> dict[Operand, Holes]:
    found: dict[Operand, Holes] = {}
    for op in reversed(function.ops):
        for operand in op.operands:
            if not operand.skips and (operand.reads or not found):
                continue
            later = _later_holes(operand, found) if through_chains else None
            if not operand.skips:
                if later is not None and not operand.writes:
                    found[operand] = later
                continue
            table = later.table if later else {}
            nearest = [skip.locate(operand.value.location, None) for skip in operand.skips]
            for hole in nearest:
                table.setdefault(hole, len(table))
            found[operand] = Holes(table, len(table), nearest)
    return found


def _later_holes(operand: Operand, found: dict[Operand, Holes]) -> Holes | None:
    """The holes of the only read of the operand's result, if that read is sure to come next."""
    if len(operand.targets) != 1 or operand.targets[0].source is not operand:
        return None
    only = None
    for use in operand.targets[0].uses:
        if use.needed:
            if only is not None or use.op.block is not operand.op.block:
                return None
            only = use
    return found.get(only) if only else None
