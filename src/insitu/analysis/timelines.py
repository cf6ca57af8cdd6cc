"""An index of one buffer class's writes and live ranges, to find those that meet in time.

It only saves time: a search gives all that may meet, and perhaps some that do not.
"""

from bisect import bisect_left
from collections.abc import Iterator

from insitu.analysis.liveness import LiveRange
from insitu.program.memory_regions import MemoryRegion

# A frame with many tiles, and the group of those that a window is in (`insitu.program.tiles`).
Bucket = tuple[MemoryRegion, int] | None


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
    """A class's accesses. Those to the tiles of one frame are also filed by bucket.

    An access to a tile need then only be compared with its own bucket and with the `loose` ones.
    """

    __slots__ = ("buckets", "frame", "loose", "ranges", "tiled", "writes")

    def __init__(self) -> None:
        self.writes = self.ranges = 0  # how many of the class's it holds
        self.loose = Timeline()
        self.frame: MemoryRegion | None = None
        self.tiled = Timeline()
        self.buckets: dict[int, Timeline] = {}

    def to_file(self, bucket: Bucket) -> tuple[Timeline, ...]:
        if bucket is None:
            return (self.loose,)
        if bucket[0] is not self.frame:  # Only the latest frame keeps its buckets.
            self.loose.negated_ranks += self.tiled.negated_ranks
            self.loose.negated_ranks.sort()
            for shift, cells in self.tiled.grids.items():
                for cell, ranges in cells.items():
                    self.loose.grids.setdefault(shift, {}).setdefault(cell, []).extend(ranges)
            self.frame, self.tiled, self.buckets = bucket[0], Timeline(), {}
        if bucket[1] not in self.buckets:
            self.buckets[bucket[1]] = Timeline()
        return self.tiled, self.buckets[bucket[1]]

    def to_search(self, bucket: Bucket) -> tuple[Timeline, ...]:
        if self.frame is None:
            return (self.loose,)
        if bucket is None or bucket[0] is not self.frame:
            return self.loose, self.tiled
        return (self.loose, self.buckets[bucket[1]]) if bucket[1] in self.buckets else (self.loose,)
