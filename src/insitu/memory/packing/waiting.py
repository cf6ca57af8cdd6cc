"""The blocks not yet placed, indexed to find a preferred one whose lifetime lies in an interval.

A set of blocks is an integer with a bit for each, the most preferred highest, so a query is two
ANDs and a `bit_length`. Such masks take quadratic space, so blocks are grouped by start time.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import or_

from insitu.memory.packing.blocks import Block

_GROUP_SIZE = 1024
# A query settles for the best block of this many groups, so its cost does not grow with the input.
_GROUPS_COMPARED = 4


class _Group:
    __slots__ = ("ending_by", "ends", "members", "starting_from", "starts", "waiting")

    def __init__(self, blocks: Sequence[Block], first: int, ranks: Sequence[int]) -> None:
        indices = range(first, min(first + _GROUP_SIZE, len(blocks)))
        self.members = sorted(indices, key=ranks.__getitem__, reverse=True)
        bits = {index: 1 << bit for bit, index in enumerate(self.members)}
        by_end = sorted(indices, key=lambda index: blocks[index].end)
        self.starts = [blocks[index].start for index in indices]
        self.ends = [blocks[index].end for index in by_end]
        self.starting_from = [*accumulate((bits[i] for i in reversed(indices)), or_, initial=0)]
        self.starting_from.reverse()
        self.ending_by = [*accumulate((bits[i] for i in by_end), or_, initial=0)]
        self.waiting = self.ending_by[-1]


class WaitingBlocks:
    """`blocks` are sorted by start time. A lower rank is preferred."""

    def __init__(self, blocks: Sequence[Block], ranks: Sequence[int]) -> None:
        self._ranks = ranks
        self._groups = [_Group(blocks, i, ranks) for i in range(0, len(blocks), _GROUP_SIZE)]
        self._index_groups()

    def take_within(self, start: int, end: int) -> int | None:
        """Removes a block that is live only within [start, end) and returns its index."""
        best = None
        compared = 0
        first = bisect_left(self._last_starts, start)
        for position in range(first, bisect_right(self._earliest_ends, end)):
            group = self._groups[position]
            fitting = (
                group.waiting
                & group.starting_from[bisect_left(group.starts, start)]
                & group.ending_by[bisect_right(group.ends, end)]
            )
            if fitting:
                bit = fitting.bit_length() - 1
                candidate = (self._ranks[group.members[bit]], position, bit)
                if best is None or candidate < best:
                    best = candidate
                compared += 1
                if compared == _GROUPS_COMPARED:
                    break
        if best is None:
            return None
        _, position, bit = best
        group = self._groups[position]
        group.waiting ^= 1 << bit
        if not group.waiting:
            del self._groups[position]
            self._index_groups()
        return group.members[bit]

    def _index_groups(self) -> None:
        self._last_starts = [group.starts[-1] for group in self._groups]
        # The earliest end in each group or any later one, which makes the list sorted.
        self._earliest_ends = [*accumulate((g.ends[0] for g in reversed(self._groups)), min)][::-1]
