"""Narrows down which writes each live range of a tiled tensor has to be compared with.

    %a = tensor.extract_slice %t[0] [4] [1]
    ...                                        // a thousand writes to other tiles of %t
    %b = linalg.fill ... outs(%near)           // to [2, 6): the one *suspect* of %a
    tensor.extract %a[%i]

Invariant: it depends on no decision. A write to the root of a range that has suspects, and that
is not among them, is harmless to that range. A range to which every write is harmless is left out.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import dropwhile

from insitu.analysis.conflicts import Conflicts
from insitu.analysis.liveness import Liveness, LiveRange
from insitu.analysis.problem import Problem
from insitu.program.meetings import FEW_WRITES, Meetings, Watch
from insitu.program.memory_regions import Root
from insitu.program.nodes import Value

_Watched = tuple[LiveRange, bool, Watch]  # and whether writes to other roots fall in the range


class Suspects:
    def __init__(self, problem: Problem, liveness: Liveness, conflicts: Conflicts) -> None:
        self.writes: dict[LiveRange, dict[int, None]] = {}  # by their ranks, in order
        self.ranges: dict[int, list[LiveRange]] = {}  # the same, the other way round
        self.roots: set[Root] = set()  # of those ranges
        self._problem, self._liveness, self._conflicts = problem, liveness, conflicts
        self._left: dict[Value, list[LiveRange]] = {}  # the ranges that some write may harm
        self._rivals: dict[int, LiveRange] = {}  # the rival ranges that are watched
        if len(liveness.writes) > FEW_WRITES:
            self._narrow_all()

    def ranges_of(self, value: Value) -> list[LiveRange]:
        """Those that some write may harm. The list is the caller's, who asks only once."""
        left = self._left.pop(value, None)
        return self._liveness.ranges_of(value) if left is None else left

    def rival_range(self, rank: int) -> LiveRange:
        return self._rivals.get(rank) or self._liveness.rival_range(rank)

    def _narrow_all(self) -> None:
        """Takes each root that has many writes, some of them to a window."""
        problem, written = self._problem, self._liveness.written
        ranks: dict[Root, list[int]] = {each.root: [] for each in written if each.frame}
        for rank, region in enumerate(written if ranks else ()):
            if region.root in ranks:
                ranks[region.root].append(rank)
        values: dict[Root, list[Value]] = {r: [] for r in ranks if len(ranks[r]) > FEW_WRITES}
        for value in problem.flow.values if values else ():
            if (root := problem.regions[value].root) in values:
                values[root].append(value)
        for root, found in values.items():
            self._narrow(ranks[root], found)

    def _narrow(self, ranks: list[int], values: list[Value]) -> None:
        """Sweeps over the writes to one root, which have these `ranks`."""
        meetings = Meetings([self._liveness.written[rank] for rank in ranks])
        watched = [each for value in values for each in self._watch(value, ranks, meetings)]
        rivals = [*self._watch_rivals(ranks, meetings)]
        meetings.sweep()
        for rival, watch in rivals:
            if watch.met is not None:
                self._note(rival, map(ranks.__getitem__, watch.met))
        for live, has_other_roots, watch in watched:
            if watch.met is not None:
                met = map(ranks.__getitem__, watch.met)
                suspects = [*dropwhile(partial(self._is_harmless, live), met)]
                if not suspects and not has_other_roots:
                    continue
                self._note(live, suspects)
            self._left[live.value].append(live)

    def _watch(self, value: Value, ranks: list[int], meetings: Meetings) -> Iterator[_Watched]:
        """Watches its long ranges. A short one is compared with each write at once."""
        left = self._left[value] = []
        by_window = self._problem.options.disjoint_windows
        for live in self._liveness.ranges_of(value):
            inside = range(live.first, live.end)
            if len(inside) <= FEW_WRITES:
                if not all(map(partial(self._is_harmless, live), inside)):
                    left.append(live)
                continue
            own = _among(ranks, live)
            holes = live.holes.next_ones() if live.holes else ()
            window, block = live.region if by_window else None, live.reads[0][1].op.block
            is_long = len(own) > FEW_WRITES
            if is_long and (watch := meetings.watch(own, window, holes, value.point, block)):
                yield live, len(own) < len(inside), watch
            else:
                left.append(live)

    def _watch_rivals(
        self, ranks: list[int], meetings: Meetings
    ) -> Iterator[tuple[LiveRange, Watch]]:
        """One op may write many tiles, each of which has to be clear of the others."""
        rivalled = self._liveness.rivalled if self._problem.options.disjoint_windows else set()
        for rank in filter(rivalled.__contains__, ranks):
            rival = self._liveness.rival_range(rank)
            if len(own := _among(ranks, rival)) > FEW_WRITES:
                block = rival.reads[0][1].op.block
                if watch := meetings.watch(own, rival.region, (), rival.value.point, block):
                    self._rivals[rank] = rival
                    yield rival, watch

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
