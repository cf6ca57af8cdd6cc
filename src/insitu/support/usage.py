"""How many bytes are in memory over time."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate


class Usage:
    """The live bytes at each point where they grow."""

    def __init__(self, spans: Iterable[tuple[int, int, int]]) -> None:
        """Takes (start, end, bytes) for everything in memory."""
        spans = list(spans)
        self.points = sorted({start for start, _, _ in spans})
        changes = [0] * (len(self.points) + 1)
        for start, end, size in spans:
            changes[self.position(start)] += size
            changes[self.position(end)] -= size
        self.levels = list(accumulate(changes[:-1]))
        self.peak = max(self.levels, default=0)

    def most(self, first: int, last: int) -> int:
        """The highest level at which something starts from `first` to `last`, or else 0."""
        return max(self.levels[self.position(first) : self.position(last + 1)], default=0)

    def position(self, point: int) -> int:
        return bisect_left(self.points, point)
