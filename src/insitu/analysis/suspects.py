"""Narrows down which writes each long live range of a tiled tensor has to be compared with.

Invariant: it depends on no decision. A write to the root of a range that has *suspects*, and that
is not among them, is harmless to that range.
"""

from bisect import bisect_left

from insitu.analysis.liveness import Liveness, LiveRange
from insitu.analysis.problem import Problem
from insitu.program.meetings import FEW_WRITES, NEAREST_HOLES, Meetings, Watch
from insitu.program.memory_regions import Root


class Suspects:
    def __init__(self, problem: Problem, liveness: Liveness) -> None:
        self.writes: dict[LiveRange, dict[int, None]] = {}  # by their ranks, in order
        self.ranges: dict[int, list[LiveRange]] = {}  # the same, the other way round
        self.roots: set[Root] = set()  # of those ranges
        self._problem, self._liveness = problem, liveness
        ranks: dict[Root, list[int]] = {each.root: [] for each in liveness.written if each.frame}
        for rank, written in enumerate(liveness.written if ranks else ()):
            if written.root in ranks:
                ranks[written.root].append(rank)
        ranges: dict[Root, list[LiveRange]] = {r: [] for r in ranks if len(ranks[r]) > FEW_WRITES}
        for value in problem.flow.values if ranges else ():
            if (root := problem.regions[value].root) in ranges:
                ranges[root] += liveness.ranges_of(value)
        for root, found in ranges.items():
            self._narrow(root, ranks[root], found)

    def _narrow(self, root: Root, ranks: list[int], ranges: list[LiveRange]) -> None:
        meetings = Meetings([self._liveness.written[rank] for rank in ranks])
        by_window = self._problem.options.disjoint_windows
        watches: list[tuple[LiveRange, Watch]] = []
        for live in (live for live in ranges if live.end - live.first > FEW_WRITES):
            inside = range(bisect_left(ranks, live.first), bisect_left(ranks, live.end))
            if len(inside) > FEW_WRITES:
                holes = live.holes.next_ones(NEAREST_HOLES) if live.holes else ()
                window, block = live.region if by_window else None, live.reads[0][1].op.block
                if watch := meetings.watch(inside, window, holes, live.value.point, block):
                    watches.append((live, watch))
        meetings.sweep()
        for live, watch in watches:
            if watch.met is not None:
                self.roots.add(root)
                self.writes[live] = {ranks[position]: None for position in watch.met}
                for rank in self.writes[live]:
                    self.ranges.setdefault(rank, []).append(live)
