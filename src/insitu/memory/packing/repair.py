"""Lowers an arena by many short searches, each of which repairs the place where the last stuck.

A long search stays lost under one early mistake. So each is cut short, the blocks around its dead
end are taken out, and the next goes on from there under another order of preference.
"""

from collections.abc import Callable, Sequence
from math import ceil, sqrt
from random import Random

from insitu.memory.packing.blocks import Block, peak_live, tops
from insitu.memory.packing.descent import Descent, Outcome, Placement, Taste
from insitu.memory.packing.sections import section_set

_DEAD_ENDS_PER_TRY = 15
_SHARE_FROM_SCRATCH = 0.02
_SHARE_DOWN_TO_THE_GROUND = 0.2
# As shares of the capacity. Sizes that add up exactly need none, and all others need some.
_TOLERANCES = (0, 0.002, 0.006, 0.02)
# What is left of a section's trouble and of a block's blame after each try.
_TROUBLE_KEPT = 0.7
_BLAME_KEPT = 0.9
# A try that placed less than the best is dropped, but lowers the bar by this share of all blocks.
_CONCESSION = 0.005
# Setting up a try takes as long as one step for each so many blocks.
_BLOCKS_PER_STEP = 8
# A rising capacity gains this share of the best packing's waste, after so many steps.
_RISE = 0.04
_STEPS_PER_RISE = 300
# A falling capacity asks for this share of the waste to go.
_FALL = 0.2


def improve(blocks: Sequence[Block], size: int, steps: Callable[[int], float]) -> list[int] | None:
    """Offsets that need less than `size` bytes, if any are found. Lifetimes count sections.

    `steps` gives the work that is worth doing in all, while the best packing has a certain size.
    Three attempts share it, since no capacity suits every problem. One stays at the lower bound,
    where mistakes show soonest. One starts there and rises, so it keeps a tight base. One asks
    for a little less than the best so far.
    """
    bound, random = peak_live(blocks), Random(0)
    _, rising, falling = attempts = [_Attempt(blocks, bound, random) for _ in range(3)]
    best = None
    next_rise = _STEPS_PER_RISE
    while size > bound and sum(attempt.steps for attempt in attempts) < steps(size):
        falling.aim_at(size - ceil(_FALL * (size - bound)))
        if rising.steps >= next_rise:
            rising.aim_at(rising.capacity + ceil(_RISE * (size - bound)))
            next_rise = rising.steps + _STEPS_PER_RISE
        if rising.capacity >= size:
            rising.aim_at(bound)
        if offsets := min(attempts, key=lambda attempt: attempt.steps).try_once():
            best, size = offsets, max(tops(blocks, offsets))
    return best


class _Attempt:
    """The search for a packing within one capacity. Lifetimes count sections."""

    def __init__(self, blocks: Sequence[Block], capacity: int, random: Random) -> None:
        self.capacity = capacity
        self._descent = Descent(blocks)
        self._random = random
        self._areas = [(block.end - block.start) * block.size for block in blocks]
        lengths = [block.end - block.start for block in blocks]
        between = [(block.end - block.start) * sqrt(sqrt(block.size)) for block in blocks]
        self._orders: list[Sequence[float]] = [lengths, lengths, between, self._areas]
        self._best = Outcome([], None)
        self._bar = 0.0

    @property
    def steps(self) -> int:
        return self._descent.steps

    def aim_at(self, capacity: int) -> None:
        if capacity < self.capacity:
            self._best, self._bar = Outcome([], None), 0.0
        self.capacity = capacity

    def try_once(self) -> list[int] | None:
        """The offsets, if this try places every block."""
        descent, random = self._descent, self._random
        descent.steps += len(descent.blocks) // _BLOCKS_PER_STEP
        descent.trouble *= _TROUBLE_KEPT
        descent.blame *= _BLAME_KEPT
        pairs = zip(random.choice(self._orders), descent.blame.tolist(), strict=True)
        preferences = [value * (1 + blame) * (1 + random.random()) for value, blame in pairs]
        taste = Taste(preferences, int(self.capacity * random.choice(_TOLERANCES)))
        kept = [] if random.random() < _SHARE_FROM_SCRATCH else self._kept()
        outcome = descent.run(self.capacity, kept, taste, _DEAD_ENDS_PER_TRY)
        if outcome.stuck_at is None:
            return [offset for _, offset in sorted(outcome.placements)]
        placed = sum(self._areas[index] for index, _ in outcome.placements) / sum(self._areas)
        if placed >= self._bar:
            self._best, self._bar = outcome, placed
        else:
            self._bar -= _CONCESSION
        return None

    def _kept(self) -> list[Placement]:
        """The best try, without the blocks of a window at its dead end and all that lie on them."""
        placements, section = self._best
        if section is None:
            return []
        blocks, spans, random = self._descent.blocks, self._descent.spans, self._random
        count = len(self._descent.trouble)
        reach = count >> random.randrange(count.bit_length())
        start, end = section - random.randint(0, reach), section + 1 + random.randint(0, reach)
        window = section_set(max(start, 0), end)
        level = 0.0
        if random.random() >= _SHARE_DOWN_TO_THE_GROUND:
            offsets = (offset for index, offset in placements if spans[index] >> section & 1)
            level = random.random() * max(offsets, default=0)
        kept, cleared = [], 0
        for placement in placements:
            block, span = blocks[placement.block], spans[placement.block]
            passes_through = block.start < start and end < block.end
            is_inside = span & window and placement.offset + block.size > level
            if span & cleared or (is_inside and not passes_through):
                cleared |= span
            else:
                kept.append(placement)
        return kept
