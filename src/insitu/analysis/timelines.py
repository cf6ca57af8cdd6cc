"""An index of one buffer class's writes and live ranges, to find those that meet in time.

It only saves time: a search gives all that may meet, and perhaps some that do not.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator

from insitu.analysis.liveness import LiveRange
from insitu.program.memory_regions import Root

MOST_ROOTS = 8


class Timeline:
    """Writes and ranges, indexed to find those of one kind that meet one of the other."""

    __slots__ = ("grids", "negated_ranks")

    def __init__(self) -> None:
        # Negated, because the default order goes backwards and a list grows cheaply at its end.
        self.negated_ranks: list[int] = []
        # A range is filed in a grid with cells about as long as itself, so in two cells at most.
        self.grids: dict[int, dict[int, list[LiveRange]]] = {}

    def add_range(self, live: LiveRange) -> None:
        shift = (live.end - live.first).bit_length() & ~1
        cells = self.grids.setdefault(shift, {})
        for cell in range(live.first >> shift, ((live.end - 1) >> shift) + 1):
            cells.setdefault(cell, []).append(live)

    def add_write(self, rank: int) -> None:
        insort(self.negated_ranks, -rank)

    def absorb(self, other: "Timeline") -> None:
        for negated in other.negated_ranks:
            insort(self.negated_ranks, negated)
        for shift, cells in other.grids.items():
            for cell, ranges in cells.items():
                self.grids.setdefault(shift, {}).setdefault(cell, []).extend(ranges)

    def writes_in(self, live: LiveRange) -> Iterator[int]:
        negated = self.negated_ranks
        for position in range(bisect_left(negated, 1 - live.end), len(negated)):
            if -negated[position] < live.first:
                break
            yield -negated[position]

    def ranges_near(self, rank: int) -> Iterator[LiveRange]:
        for shift, cells in self.grids.items():
            yield from cells.get(rank >> shift, ())


class Index:
    """A class's accesses. Ranges that have suspects, and the writes to their roots, go by root.

    Such a range and a write to its own root then never find each other here.
    """

    __slots__ = ("by_root", "loose", "ranges", "writes")

    def __init__(self) -> None:
        self.writes = self.ranges = 0  # how many of the class's it holds
        self.loose = Timeline()
        self.by_root: dict[Root, Timeline] = {}

    def to_file(self, root: Root | None) -> Timeline:
        if root is None:
            return self.loose
        if root not in self.by_root:
            if len(self.by_root) == MOST_ROOTS:  # Each search goes through them all.
                self.loose.absorb(self.by_root.pop(next(iter(self.by_root))))
            self.by_root[root] = Timeline()
        return self.by_root[root]
