"""Tells for how long a row of windows stays within one region, however deep they nest in it.

Invariant: it goes only by what each window was taken from (`MemoryRegion.within`). So a window that
is said to be within a region is, and another may be too.
"""

from collections.abc import Sequence
from functools import cached_property

from insitu.program.memory_regions import MemoryRegion

NOWHERE = range(0)


class Containment:
    """Numbers the regions so that those within each one have a range of numbers."""

    def __init__(self, windows: Sequence[MemoryRegion]) -> None:
        self._windows = windows
        inner: dict[MemoryRegion | None, list[MemoryRegion]] = {}
        seen: set[MemoryRegion] = set()
        for window in windows:
            region: MemoryRegion | None = window
            while region is not None and region not in seen:
                seen.add(region)
                outer = region.within[0] if region.within else None
                inner.setdefault(outer, []).append(region)
                region = outer
        order, pending = [], [*inner.get(None, ())]
        while pending:
            order.append(pending.pop())
            pending += inner.get(order[-1], ())
        self._numbers: dict[MemoryRegion, range] = {}
        for number in reversed(range(len(order))):
            below = inner.get(order[number])
            end = self._numbers[below[0]].stop if below else number + 1
            self._numbers[order[number]] = range(number, end)

    def holds_others(self, region: MemoryRegion) -> bool:
        """Whether some window is a part of it, and not all."""
        return len(self._numbers.get(region, NOWHERE)) > 1

    def first_outside(self, region: MemoryRegion, position: int) -> int:
        """The position of the first window from `position` on that is not within `region`."""
        numbers, level = self._numbers[region], 0
        while level >= 0:
            lows, highs = self._extremes[level]
            block = position >> level
            if block < len(lows) and lows[block] in numbers and highs[block] in numbers:
                position += 1 << level
                level += block & 1
            else:
                level -= 1
        return position

    @cached_property
    def _extremes(self) -> list[tuple[list[int], list[int]]]:
        """The least and the greatest number in each block of 1, 2, 4, ... windows."""
        numbers = (self._numbers.get(window) for window in self._windows)
        lows = highs = [each.start if each else -1 for each in numbers]
        levels = [(lows, highs)]
        while lows:
            lows, highs = [*map(min, lows[::2], lows[1::2])], [*map(max, highs[::2], highs[1::2])]
            levels.append((lows, highs))
        return levels
