"""A depth-first search that fills an arena of a given capacity from the bottom up.

A section's *floor* is the lowest offset that any of its waiting blocks can still take. A *valley*
is a run of sections with level floors, between higher ones. Each step takes one section of a valley
and decides which block lies on its floor, or that none does. A section whose waiting blocks no
longer fit above its floor is a dead end.

A block always goes above every placed block that it meets, so they cannot overlap. All else here
only steers the search, which may miss a packing that exists.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.memory.packing.blocks import Block
from insitu.memory.packing.sections import section_set

Integers = NDArray[np.int64]

# Above every offset. Twice as much still fits in 64 bits.
_SKY = 1 << 61
# How much more a block is preferred for each wall of its valley that it touches, and for each that
# it also brings its top level with. Both keep the skyline in few pieces.
_TOUCHING = 3
_LEVEL = 30
# A section with room to spare counts as having a choice more for each such share of the capacity.
_SPARE_PER_CHOICE = 0.02
_MAX_SPARE_CHOICES = 3


class Placement(NamedTuple):
    block: int
    offset: int


class Taste(NamedTuple):
    """What makes one run differ from another."""

    preferences: list[float]  # for each block; the highest is tried first
    tolerance: int  # heights that are no further apart count as level


class Outcome(NamedTuple):
    """The most blocks that were placed, from the bottom up, and the section that stopped them."""

    placements: list[Placement]
    stuck_at: int | None


class _State(NamedTuple):
    lowest: Integers  # for each block, the least offset left to it; `_SKY` once it is placed
    waiting: Integers  # for each section, the bytes not yet placed


class _Valley(NamedTuple):
    start: int
    end: int
    left_wall: int
    right_wall: int

    @property
    def sections(self) -> int:
        """Those of the walls too, since they decide which blocks fit."""
        return section_set(max(self.start - 1, 0), self.end + 1)


@dataclass(slots=True)
class _Choice:
    state: _State
    section: int
    ceiling: int  # the highest offset that counts as lying on the section's floor
    reasons: int  # the sections that gave these options, and that made those tried fail
    # Blocks, the best last. None leaves the floor empty.
    untried: list[int | None] = field(default_factory=list)
    taken: int | None = None
    changed: int = 0  # the sections that the option taken has changed


class Descent:
    """Searches for offsets of `blocks`, whose lifetimes count sections.

    `steps` counts the work done. `trouble` and `blame` count the dead ends of each section and of
    each block; the caller may let them fade.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.spans = [section_set(block.start, block.end) for block in blocks]
        self._starts, self._ends, self._sizes = np.array(
            [[b.start for b in blocks], [b.end for b in blocks], [b.size for b in blocks]], np.int64
        )
        sections = np.arange(self._ends.max())
        self._live = (self._starts <= sections[:, None]) & (sections[:, None] < self._ends)
        self._meets = (self._starts[:, None] < self._ends) & (self._starts < self._ends[:, None])
        # The blocks of all sections in one array, so that one call finds every floor.
        self._owners, self._members = map(np.ascontiguousarray, np.nonzero(self._live))
        self._firsts = np.searchsorted(self._owners, sections)
        self._loads = np.add.reduceat(self._sizes[self._members], self._firsts)
        self.steps = 0
        self.trouble = np.zeros(len(sections))
        self.blame = np.zeros(len(blocks))

    def run(self, capacity: int, kept: list[Placement], taste: Taste, dead_ends: int) -> Outcome:
        """Places the other blocks above those `kept`, and gives up after so many `dead_ends`."""
        state: _State | None = self._after(kept)
        choices: list[_Choice] = []
        deepest, outcome = -1, Outcome(kept, 0)
        while state is not None and dead_ends:
            self.steps += 1
            lowest = state.lowest[self._members]
            floors = np.minimum.reduceat(lowest, self._firsts)
            spare = np.where(state.waiting, capacity - floors - state.waiting, _SKY)
            tightest = int(spare.argmin())
            if spare[tightest] == _SKY:
                return Outcome(kept + _placements(choices), None)
            if spare[tightest] >= 0:
                ceilings = floors + np.minimum(spare, taste.tolerance)
                options = np.add.reduceat(lowest <= ceilings[self._owners], self._firsts)
                leeway = np.minimum(spare / (_SPARE_PER_CHOICE * capacity), _MAX_SPARE_CHOICES)
                ease = (options + leeway) / (1 + self.trouble)
                section, valley = _hardest(floors, ease, taste.tolerance)
                choice = _Choice(state, section, int(ceilings[section]), valley.sections)
                choice.untried = [None] if spare[section] else []
                choice.untried += self._ranked(choice, valley, taste)
                choices.append(choice)
                state = self._advance(choices, conflict=None)
                continue
            dead_ends -= 1
            if len(choices) > deepest:
                deepest, outcome = len(choices), Outcome(kept + _placements(choices), tightest)
            stranded = self._live[tightest] & (state.lowest < _SKY)
            self.blame[stranded] += 1 / np.count_nonzero(stranded)
            self.trouble[tightest] += 1
            state = self._advance(choices, conflict=_basin(floors.tolist(), tightest))
        return outcome

    def _ranked(self, choice: _Choice, valley: _Valley, taste: Taste) -> list[int]:
        """The blocks that can lie on the floor, the best last."""

        def appeal(index: int) -> float:
            block, value = self.blocks[index], taste.preferences[index]
            top = int(choice.state.lowest[index]) + block.size
            if block.start == valley.start:
                value *= _LEVEL if abs(top - valley.left_wall) <= taste.tolerance else _TOUCHING
            if block.end == valley.end:
                value *= _LEVEL if abs(top - valley.right_wall) <= taste.tolerance else _TOUCHING
            return value

        ranked = sorted(self._resting(choice).tolist(), key=appeal)
        # Of equal blocks, one stands for all.
        return [*{self.blocks[index]: index for index in ranked}.values()]

    def _advance(self, choices: list[_Choice], conflict: int | None) -> _State | None:
        """Takes the next option, going back past the choices that have no part in `conflict`."""
        while choices:
            choice = choices[-1]
            if conflict is None or conflict & choice.changed:
                choice.reasons |= conflict or 0
                if choice.untried and (state := self._take(choice)):
                    return state
                conflict = choice.reasons
            choices.pop()
        return None

    def _take(self, choice: _Choice) -> _State | None:
        index = choice.taken = choice.untried.pop()
        if index is None:
            return self._leave_empty(choice)
        choice.changed = self.spans[index]
        state = _State(choice.state.lowest.copy(), choice.state.waiting.copy())
        self._place(state, index, int(state.lowest[index]))
        return state

    def _leave_empty(self, choice: _Choice) -> _State | None:
        """The section's lowest block must then rest on a waiting block from outside the section."""
        lowest, waiting = choice.state
        resting = self._resting(choice)
        start, end = int(self._starts[resting].min()), int(self._ends[resting].max())
        inside = self._live[choice.section]
        supports = (self._starts < end) & (start < self._ends) & ~inside
        floor = (lowest + self._sizes)[supports].min(initial=_SKY)
        if floor == _SKY:
            return None
        choice.changed = section_set(start, end)
        return _State(np.maximum(lowest, inside * floor), waiting)

    def _resting(self, choice: _Choice) -> NDArray[np.intp]:
        return np.nonzero(self._live[choice.section] & (choice.state.lowest <= choice.ceiling))[0]

    def _after(self, placements: list[Placement]) -> _State:
        state = _State(np.zeros_like(self._sizes), self._loads.copy())
        for index, offset in placements:
            self._place(state, index, offset)
        return state

    def _place(self, state: _State, index: int, offset: int) -> None:
        block = self.blocks[index]
        top = np.int64(offset + block.size)
        np.maximum(state.lowest, top, out=state.lowest, where=self._meets[index])
        state.lowest[index] = _SKY
        state.waiting[block.start : block.end] -= block.size


def _hardest(floors: Integers, ease: NDArray[np.float64], tolerance: int) -> tuple[int, _Valley]:
    """The section of least ease in any valley, and that valley."""
    is_step = abs(floors[1:] - floors[:-1]) > tolerance
    edges = [0, *(is_step.nonzero()[0] + 1).tolist(), len(floors)]
    walled, eases = [_SKY, *floors.tolist(), _SKY], ease.tolist()
    least, start, end = min(
        (min(eases[start:end]), start, end)
        for start, end in pairwise(edges)
        if walled[start] > walled[start + 1] and walled[end] < walled[end + 1]
    )
    return eases.index(least, start, end), _Valley(start, end, walled[start], walled[end + 1])


def _basin(floors: list[int], section: int) -> int:
    """The sections around this one, as far as the first higher floor on each side."""
    first = last = section
    while first > 0 and floors[first] <= floors[section]:
        first -= 1
    while last < len(floors) - 1 and floors[last] <= floors[section]:
        last += 1
    return section_set(first, last + 1)


def _placements(choices: list[_Choice]) -> list[Placement]:
    return [
        Placement(c.taken, int(c.state.lowest[c.taken])) for c in choices if c.taken is not None
    ]
