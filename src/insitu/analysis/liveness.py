"""The live ranges of a function's values. They depend on no decision.

Invariant: every write that may come between a value's definition and a read of it is inside one of
that value's ranges.

Ranges are measured in writes, not points. The writes are sorted, each has its position as its
*rank*, and a range is an interval of ranks. Most values see no write, and so need no range.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from operator import attrgetter, itemgetter
from typing import NamedTuple

from insitu.analysis.problem import Problem
from insitu.program.chains import Heads
from insitu.program.meetings import NEAREST_HOLES
from insitu.program.memory_regions import MemoryRegion, contains, enclosing
from insitu.program.nodes import POINTS_PER_OP, Flow, Operand, Origin, Turn, Value
from insitu.program.views import Slice
from insitu.support.limits import SEARCH

FOR_EVER = 1 << 62
# Gaps only save time, so short ones, and those far above a read, are not looked for.
MIN_GAP = 8
_POINT = attrgetter("op.point")

Read = tuple[int, Operand]  # a use, after the point until which it needs its value


class Holes(NamedTuple):
    """Windows that a read skips, because they are overwritten before anything looks at them.

    %a = tensor.insert_slice %x into %t[0] [4] [1]    // reads %t but for [0, 4) and [4, 8)
    %b = tensor.insert_slice %y into %a[4] [4] [1]

    A chain shares one table, filled from its end; each link owns the first `owned` entries.
    """

    table: dict[MemoryRegion, int]
    owned: int
    nearest: list[MemoryRegion]
    listed: list[MemoryRegion]  # the table's keys

    def next_ones(self) -> list[MemoryRegion]:
        """Those that are overwritten first."""
        return [*self.nearest[:1], *self.listed[max(self.owned - NEAREST_HOLES, 0) : self.owned]]

    def hold(self, window: MemoryRegion, stable_before: int) -> bool:
        """Whether `window` lies in a hole whose symbols are all defined before `stable_before`."""
        for outer in enclosing(window):
            is_hole = self.table.get(outer.whole, FOR_EVER) < self.owned
            if is_hole and outer.known_from < stable_before:
                return True
        holes = dict.fromkeys([*self.nearest, *self.next_ones()])
        return any(hole.known_from < stable_before and contains(hole, window) for hole in holes)


@dataclass(slots=True, eq=False)
class LiveRange:
    value: Value
    first: int  # the rank of the first write inside
    end: int  # and of the first one after it
    reads: list[Read]  # sorted by their points
    region: MemoryRegion  # the part of the value that those reads look at
    holes: Holes | None = None


class Liveness:
    def __init__(self, problem: Problem) -> None:
        flow = self._flow = problem.flow
        self._problem, self._contents, self._regions = problem, problem.contents, problem.regions
        self._by_window, self._vacancies = problem.options.disjoint_windows, problem.vacancies
        # A write to a buffer that is sure to be new can destroy nothing.
        writes = [each for each in flow.value if each in flow.writes and each not in problem.new]
        writes.sort(key=_POINT)
        self.writes, self.written = writes, [*map(problem.written, writes)]
        self.rank = dict(zip(writes, count()))
        points = self._points = [*map(_POINT, writes)]
        self.rivalled: set[int] = set()  # the ranks of the writes whose op has several
        for rank in range(1, len(points)):
            if points[rank - 1] == points[rank]:
                self.rivalled.update((rank - 1, rank))
        # If windows are not told apart, a loop cannot both read and overwrite a view of a tensor
        # from outside. Dating the view from that tensor puts the copy where upstream has it.
        self._shown = (
            None if self._by_window else Heads(flow.links(partial(_is_view_in_loop, problem)))
        )

    def ranges_of(self, value: Value) -> list[LiveRange]:
        if value in self._vacancies:
            return self._ranges_of_global(value)
        points = self._points
        first = bisect_right(points, value.point)
        if (
            first == len(points)
            or value in self._contents.undefined
            or value.origin is Origin.MEMREF
        ):
            return []
        late = self._reads_past(value, points[first])
        return self._ranges_for(value, first, late) if late else []

    def _reads_past(self, value: Value, point: int) -> list[Read]:
        """Those that need the value at `point` or later."""
        flow, needed = self._flow, self._contents.needed
        defined = (value if self._shown is None else self._shown[value]).point
        reads = [(FOR_EVER, value.source or value.uses[0])] if value.escapes else []
        for use in flow.uses[value]:
            if use in needed:
                op = use.op
                until = op.block.lasts_until(op.point, defined) if op.block.loop else op.point
                if until == op.point and use in flow.writes and not use.on_memref:
                    until -= 1  # Its own write cannot hurt it, and `rival_range` covers the others.
                if until >= point:
                    reads.append((until, use))
        return reads

    def _ranges_for(self, value: Value, first: int, reads: list[Read]) -> list[LiveRange]:
        """A read of a part gets a range of its own. The reads of the whole value share theirs."""
        points, region = self._points, self._regions[value]
        ranges: list[LiveRange] = []
        whole: list[Read] = []
        for until, use in reads:
            if until == FOR_EVER:  # It escapes, so anything may look at all of it.
                whole.append((until, use))
                continue
            holes = self._holes.get(use)
            part = self._read_part(use) if self._by_window else region
            if holes is None and part is region:
                whole.append((until, use))
            else:
                end = bisect_right(points, until)
                ranges.append(LiveRange(value, first, end, [(until, use)], part, holes))
        if whole:
            whole.sort(key=itemgetter(0))
            end = bisect_right(points, whole[-1][0])
            for low, high in _gaps(value, whole) if end - first > MIN_GAP else ():
                before, after = bisect_right(points, low), bisect_right(points, high)
                if after - before > MIN_GAP:
                    if first < before:
                        ranges.append(LiveRange(value, first, before, whole, region))
                    first = after
            if first < end:
                ranges.append(LiveRange(value, first, end, whole, region))
        return ranges

    def _ranges_of_global(self, memory: Value) -> list[LiveRange]:
        """Its contents may be looked at whenever it is not vacant."""
        stretches, bridges = self._vacancies[memory]
        ends = [point for stretch in stretches for point in (stretch.start, stretch.stop)]
        ranks = [bisect_left(self._points, point) for point in (0, *ends, FOR_EVER)]
        reads, region = [(FOR_EVER, bridges[0])], self._regions[memory]
        pairs = zip(ranks[::2], ranks[1::2], strict=True)
        return [LiveRange(memory, first, end, reads, region) for first, end in pairs if first < end]

    @cached_property
    def _holes(self) -> dict[Operand, Holes]:
        return _find_holes(self._problem)

    def _read_part(self, use: Operand) -> MemoryRegion:
        region = self._regions[self._flow.value[use]]
        view = use.targets[0].view if use.targets else use.window
        return region.through(view) if isinstance(view, Slice) else region

    def rival_range(self, rank: int) -> LiveRange:
        """Keeps the other writes of an op out of the buffer that this one works in."""
        points, point, write = self._points, self._points[rank], self.writes[rank]
        value, region = self._flow.value[write], self._regions[write]
        first, end = bisect_left(points, point), bisect_right(points, point)
        return LiveRange(value, first, end, [(point, write)], region)


def _gaps(value: Value, reads: list[Read]) -> Iterator[tuple[int, int]]:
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
            is_later_branch = parent.flow is Flow.BRANCH and entry > parent.start + POINTS_PER_OP
            if is_later_branch and last < parent.end:
                gap = (max(previous, parent.start), entry)
            block = parent.block
        if gap:
            yield gap
        previous = until


def _is_view_in_loop(problem: Problem, value: Value, source: Operand) -> bool:
    is_view = source not in problem.flow.writes and problem.turn(source) is Turn.NORMAL
    return is_view and value.block.loop is not None and not source.on_memref


def _find_holes(problem: Problem) -> dict[Operand, Holes]:
    """Goes backwards, so that each use inherits the holes of the read that its result leads to."""
    flow, is_chained = problem.flow, problem.options.disjoint_windows
    found: dict[Operand, Holes] = {}
    for op in reversed(flow.ops):
        for operand in op.operands:
            if not operand.skips and (not found or flow.reads[operand] or operand in flow.writes):
                continue
            later = _later_holes(operand, found, problem) if is_chained else None
            if not operand.skips:
                if later is not None:
                    found[operand] = later
                continue
            table, listed = (later.table, later.listed) if later else ({}, [])
            nearest = [*map(problem.regions[flow.value[operand]].through, operand.skips)]
            for hole in nearest:
                if table.setdefault(whole := hole.whole, len(table)) == len(listed):
                    listed.append(whole)
            found[operand] = Holes(table, len(table), nearest, listed)
    return found


def _later_holes(operand: Operand, found: dict[Operand, Holes], problem: Problem) -> Holes | None:
    """The holes of the only read of the operand's result, if that read is sure to come next."""
    flow, targets = problem.flow, problem.flow.targets[operand]
    if len(targets) != 1 or flow.source[targets[0]] is not operand:
        return None
    only = None
    for use in flow.uses[targets[0]]:
        if use in problem.contents.needed:
            if only is not None or use.op.block is not operand.op.block:
                return None
            only = use
    return found.get(only) if only else None
