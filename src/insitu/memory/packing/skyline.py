"""Places blocks from the bottom of the arena up, always on the lowest ledge of the skyline.

The skyline gives, for each time, the offset below which no more blocks go. A block rests on one
ledge for its whole lifetime and raises it, so blocks that are live together cannot overlap.
"""

from collections.abc import Sequence
from heapq import heappop, heappush

from insitu.memory.packing.blocks import Block
from insitu.memory.packing.waiting import WaitingBlocks


class _Skyline:
    """Ledges tile the time axis, and no two neighbours have the same height."""

    def __init__(self, start: int, end: int) -> None:
        self._starting_at: dict[int, tuple[int, int, int]] = {}
        self._ending_at: dict[int, tuple[int, int, int]] = {}
        self._by_height: list[tuple[int, int, int]] = []
        self.add(0, start, end)

    def add(self, height: int, start: int, end: int) -> None:
        left, right = self._ending_at.get(start), self._starting_at.get(end)
        if left and left[0] == height:
            del self._ending_at[start]
            start = left[1]
        if right and right[0] == height:
            del self._starting_at[end]
            end = right[2]
        ledge = self._starting_at[start] = self._ending_at[end] = (height, start, end)
        heappush(self._by_height, ledge)

    def pop_lowest(self) -> tuple[int, int, int]:
        while True:
            _, start, end = ledge = heappop(self._by_height)
            # A ledge that was merged into a wider one stays in the heap until it surfaces here.
            if self._starting_at.get(start) is ledge:
                del self._starting_at[start], self._ending_at[end]
                return ledge

    def lower_neighbour_height(self, start: int, end: int) -> int:
        left, right = self._ending_at.get(start), self._starting_at.get(end)
        if left and (not right or left < right):
            return left[0]
        return self._starting_at[end][0]


def place(blocks: Sequence[Block], ranks: Sequence[int]) -> list[int]:
    """Offsets for non-empty `blocks`, sorted by start. Of those that fit, a low rank goes first."""
    waiting = WaitingBlocks(blocks, ranks)
    skyline = _Skyline(blocks[0].start, max(block.end for block in blocks))
    offsets = [0] * len(blocks)
    for _ in blocks:
        height, start, end = skyline.pop_lowest()
        while (index := waiting.take_within(start, end)) is None:
            # Nothing fits, so give the space up to make a wider ledge.
            skyline.add(skyline.lower_neighbour_height(start, end), start, end)
            height, start, end = skyline.pop_lowest()
        block = blocks[index]
        offsets[index] = height
        skyline.add(height + block.size, block.start, block.end)
        if start < block.start:
            skyline.add(height, start, block.start)
        if block.end < end:
            skyline.add(height, block.end, end)
    return offsets
