"""Chooses which block lies above which, so that the stack is low for several sets of sizes at once.

Blocks go in one by one. Each takes the place, among those that it meets, where the tallest pile
through it is lowest. The blocks of piles that end up too tall then go in earlier the next time.

Invariant: effort is counted in steps, never in time.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from operator import add, gt, sub
from random import Random

Span = tuple[int, int]
Shares = tuple[float, ...]  # for each set of sizes, a part of its peak

GOOD_ENOUGH = 1.02
_STEPS = 150_000  # for all rounds but the first
_STEPS_PER_BLOCK = 200  # in one round; more are needed only where hundreds are live at once
_ROUNDS = 60
_SMALL = 0.05
LEAST_SHARE = 1e-7  # Rounding could lose a smaller one, and with it the order of the levels.


def score(heights: Shares) -> float:
    """Mostly the worst, so that no set of sizes is given up for the others."""
    return (3 * max(heights) + sum(heights) / len(heights)) / 4


def orders(spans: Sequence[Span], sizes: Sequence[Shares]) -> Iterator[tuple[float, list[int]]]:
    """Orders from the bottom up, each with its score, for as long as the effort lasts."""
    count, allowance = len(spans), _STEPS_PER_BLOCK * len(spans) + _STEPS
    meets = _meetings(spans, allowance)
    if meets is None:
        return
    firsts = _first_turns(spans, [*map(max, sizes)], meets)
    steps, random = 0, Random(0)
    best: tuple[float, list[int], list[float]] | None = None
    for round_ in range(_ROUNDS):
        if round_ < len(firsts) or best is None:
            turns = firsts[round_]
        else:
            turns = _promoted(best[1], [pile > (1 + best[0]) / 2 for pile in best[2]], random)
        stack = _Stack(sizes, meets)
        for block in turns:
            stack.insert(block)
            if stack.steps > allowance:
                return
        piles = [*map(stack.pile_through, range(count))]
        found = score(tuple(map(max, *piles, piles[0])))
        yield found, sorted(range(count), key=stack.level)
        if best is None or found <= best[0]:
            best = found, turns, [*map(max, piles)]
        if (steps := steps + stack.steps) > _STEPS:
            return


def _first_turns(
    spans: Sequence[Span], sizes: Sequence[float], meets: Sequence[Sequence[int]]
) -> list[list[int]]:
    """Large blocks first. Like ones go in order of time, so a chain takes turns at two ends."""
    keys: list[Callable[[int], tuple[float, int]]] = [
        lambda n: (-round(sizes[n], 1), spans[n][0]),
        lambda n: (sizes[n] < _SMALL, spans[n][0]),
        lambda n: (sizes[n] < _SMALL, -spans[n][1]),
        lambda n: (-sizes[n] * len(meets[n]), n),
    ]
    return [sorted(range(len(spans)), key=key) for key in keys]


def _promoted(turns: list[int], is_too_tall: Sequence[bool], random: Random) -> list[int]:
    moved = {
        block: n * random.random() if is_too_tall[block] else n for n, block in enumerate(turns)
    }
    return sorted(turns, key=moved.__getitem__)


def _meetings(spans: Sequence[Span], most: int) -> list[list[int]] | None:
    """For each block, those that are live with it."""
    meets: list[list[int]] = [[] for _ in spans]
    live: list[int] = []
    for block in sorted(range(len(spans)), key=spans.__getitem__):
        live = [other for other in live if spans[other][1] > spans[block][0]]
        if (most := most - 2 * len(live)) < 0:
            return None
        meets[block] += live
        for other in live:
            meets[other].append(block)
        live.append(block)
    return meets


def _higher(one: Shares, other: Shares) -> Shares:
    return tuple([a if a > b else b for a, b in zip(one, other, strict=False)])


class _Stack:
    def __init__(self, sizes: Sequence[Shares], meets: Sequence[Sequence[int]]) -> None:
        self._sizes, self._meets, self.steps = sizes, meets, 0
        # The tallest pile from the floor up to each block, and from it to the ceiling, with it.
        self._down: dict[int, Shares] = {}
        self._up: dict[int, Shares] = {}
        self._below: dict[int, list[int]] = {}
        self._above: dict[int, list[int]] = {}

    def level(self, block: int) -> float:
        """Larger than that of each block below it."""
        return sum(self._down[block]) - sum(self._up[block])

    def pile_through(self, block: int) -> Shares:
        return tuple(map(sub, map(add, self._down[block], self._up[block]), self._sizes[block]))

    def insert(self, block: int) -> None:
        size, down, up = self._sizes[block], self._down, self._up
        others = sorted(filter(down.__contains__, self._meets[block]), key=self.level)
        nothing = (0.0,) * len(size)
        floors = [*accumulate(map(down.__getitem__, others), _higher, initial=nothing)]
        roofs = [*accumulate(map(up.__getitem__, reversed(others)), _higher, initial=nothing)][::-1]
        costs = [  # The power makes the worst set of sizes count most.
            round(sum([(a + b + c) ** 8 for a, b, c in zip(floor, size, roof, strict=False)]), 9)
            for floor, roof in zip(floors, roofs, strict=True)
        ]
        place = costs.index(min(costs))
        self._below[block], self._above[block] = others[:place], others[place:]
        for other in others[:place]:
            self._above[other].append(block)
        for other in others[place:]:
            self._below[other].append(block)
        down[block], up[block] = (tuple(map(add, size, each[place])) for each in (floors, roofs))
        self.steps += 2 * len(others) + 1
        self._spread(block, down, self._above)
        self._spread(block, up, self._below)

    def _spread(self, block: int, piles: dict[int, Shares], onward: dict[int, list[int]]) -> None:
        pending, queued = deque([block]), {block}
        while pending:
            queued.remove(each := pending.popleft())
            self.steps += len(onward[each])
            for other in onward[each]:
                pile = tuple(map(add, piles[each], self._sizes[other]))
                if any(map(gt, pile, piles[other])):
                    piles[other] = _higher(pile, piles[other])
                    if other not in queued:
                        queued.add(other)
                        pending.append(other)
