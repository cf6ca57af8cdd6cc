"""A changing set of intervals of integers, which finds those that meet another.

Invariant: an interval is kept at the level of the smallest aligned block of 2^level numbers that
holds it. [5, 6] has level 2, for the block [4, 7]. So every interval crosses the middle of its
block, and a number in the upper half meets it just if the interval ends there or later.
"""

from bisect import bisect_left, insort

Interval = tuple[int, int]  # the first number and the last

_SIGN = 1 << 64  # makes every number positive, and keeps blocks aligned


class Intervals:
    __slots__ = ("_levels",)

    def __init__(self) -> None:
        # Each level is sorted by the first numbers, and once more, turned round, by the last.
        self._levels: dict[int, tuple[list[Interval], list[Interval]]] = {}

    def add(self, first: int, last: int) -> None:
        level = _level(first, last)
        by_first, by_last = self._levels.get(level) or self._levels.setdefault(level, ([], []))
        insort(by_first, (first, last))
        insort(by_last, (last, first))

    def remove(self, first: int, last: int) -> None:
        level = _level(first, last)
        by_first, by_last = self._levels[level]
        del by_first[bisect_left(by_first, (first, last))]
        del by_last[bisect_left(by_last, (last, first))]
        if not by_first:
            del self._levels[level]

    def meeting(self, first: int, last: int) -> list[Interval]:
        found: list[Interval] = []
        for level, (by_first, by_last) in self._levels.items():
            size = 1 << level
            start = first - (first + _SIGN) % size
            if 2 * (first - start) >= size:
                # `first` is in the upper half of its block, whose intervals all begin below it.
                start += size
                ends = by_last[bisect_left(by_last, (first,)) : bisect_left(by_last, (start,))]
                found += [(low, high) for high, low in ends]
            found += by_first[bisect_left(by_first, (start,)) : bisect_left(by_first, (last + 1,))]
        return found


def _level(first: int, last: int) -> int:
    return ((first + _SIGN) ^ (last + _SIGN)).bit_length()
