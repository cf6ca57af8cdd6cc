"""Narrows down which writes each live range of a tiled tensor has to be compared with.

Invariant: it depends on no decision. A write to the root of a range that has *suspects*, and that
is not among them, is harmless to that range. A range to which every write is harmless is left out.
"""

from bisect import bisect_left
from collections.abc import Iterable
from functools import partial
from itertools import dropwhile

from insitu.analysis.conflicts import Conflicts
from insitu.analysis.liveness import Liveness, LiveRange
from insitu.analysis.problem import Problem
from insitu.program.meetings import FEW_WRITES, Meetings, Watch
from insitu.program.memory_regions import Root
from insitu.program.nodes import Value


class Suspects:
    def __init__(self, problem: Problem, liveness: Liveness, conflicts: Conflicts) -> None:
        self.writes: dict[LiveRange, dict[int, None]] = {}  # by their ranks, in order
        self.ranges: dict[int, list[LiveRange]] = {}  # the same, the other way round
        self.roots: set[Root] = set()  # of those ranges
        self._problem, self._liveness, self._conflicts = problem, liveness, conflicts
        self._left: dict[Value, list[LiveRange]] = {}
        self._rivals: dict[int, LiveRange] = {}
        ranks: dict[Root, list[int]] = {each.root: [] for each in liveness.written if each.frame}
        for rank, written in enumerate(liveness.written if ranks else ()):
            if written.root in ranks:
                ranks[written.root].append(rank)
        values: dict[Root, list[Value]] = {r: [] for r in ranks if len(ranks[r]) > FEW_WRITES}
        for value in problem.flow.values if values else ():
            if (root := problem.regions[value].root) in values:
                values[root].append(value)
        for root, found in values.items():
            self._narrow(root, ranks[root], found)

    def ranges_of(self, value: Value) -> list[LiveRange]:
        """Those that some write may harm. The list is the caller's, who asks only once."""
        left = self._left.pop(value, None)
        return self._liveness.ranges_of(value) if left is None else left

    def rival_range(self, rank: int) -> LiveRange | None:
        return self._rivals.get(rank) or self._liveness.rival_range(rank)

    def _narrow(self, root: Root, ranks: list[int], values: list[Value]) -> None:
        meetings = Meetings([self._liveness.written[rank] for rank in ranks])
        by_window = self._problem.options.disjoint_windows
        watches: list[tuple[LiveRange, range, Watch]] = []
        rivals: list[tuple[LiveRange, Watch]] = []
        for value in values:
            left = self._left[value] = []
            for live in self._liveness.ranges_of(value):
                if live.end - live.first <= FEW_WRITES:
                    if not all(map(partial(self._is_harmless, live), range(live.first, live.end))):
                        left.append(live)
                    continue
                own = _among(ranks, live)
                holes = live.holes.next_ones() if live.holes else ()
                window, block = live.region if by_window else None, live.reads[0][1].op.block
                is_long = len(own) > FEW_WRITES
                if is_long and (watch := meetings.watch(own, window, holes, value.point, block)):
                    watches.append((live, own, watch))
                else:
                    left.append(live)
        for rank in ranks if by_window else ():  # One op may write many tiles.
            rival = self._liveness.rival_range(rank)
            if rival and len(own := _among(ranks, rival)) > FEW_WRITES:
                block = rival.reads[0][1].op.block
                if watch := meetings.watch(own, rival.region, (), rival.value.point, block):
                    self._rivals[rank] = rival
                    rivals.append((rival, watch))
        meetings.sweep()
        for rival, watch in rivals:
            if watch.met is not None:
                self._note(rival, map(ranks.__getitem__, watch.met))
        for live, own, watch in watches:
            if watch.met is not None:
                met = map(ranks.__getitem__, watch.met)
                suspects = [*dropwhile(partial(self._is_harmless, live), met)]
                if not suspects and len(own) == live.end - live.first:
                    continue
                self._note(live, suspects)
            self._left[live.value].append(live)

    def _note(self, live: LiveRange, suspects: Iterable[int]) -> None:
        self.roots.add(live.region.root)
        self.writes[live] = dict.fromkeys(suspects)
        for rank in self.writes[live]:
            self.ranges.setdefault(rank, []).append(live)

    def _is_harmless(self, live: LiveRange, rank: int) -> bool:
        write, written = self._liveness.writes[rank], self._liveness.written[rank]
        return self._conflicts.clobbered_read(write, written, live) is None


def _among(ranks: list[int], live: LiveRange) -> range:
    """The positions of the `ranks` that are inside the range."""
    return range(bisect_left(ranks, live.first), bisect_left(ranks, live.end))
