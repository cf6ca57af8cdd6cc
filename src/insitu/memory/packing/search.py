"""Packs in three stages, each slower than the last, and stops once more work is not worth it.

First the skyline places the blocks in a few fixed orders, which meets the lower bound on most
programs. Then comes "squeaky wheel" optimisation: move the blocks that stick out at the top towards
the front, and place again. Last, `repair` searches with backtracking. Effort is counted in work
done, never in time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from random import Random

from insitu.memory.packing.blocks import Block, Packing, peak_live, tops
from insitu.memory.packing.sections import in_sections
from insitu.memory.packing.skyline import place

_FIRST_PREFERENCES: tuple[Callable[[Block], tuple[int, int]], ...] = (
    lambda block: (block.end - block.start, block.size),
    lambda block: (block.size, block.end - block.start),
    lambda block: (block.size * (block.end - block.start), block.size),
)
_MAX_PLACEMENTS = 600_000
_MAX_ROUNDS_PER_BLOCK = 8
# The whole effort is spent only on a packing that is this far above the lower bound.
_WASTE_WORTH_FULL_EFFORT = 0.12
# The furthest that a block moves in one round, as a share of all blocks.
_MAX_PROMOTION = 0.3
# Where backtracking follows, it makes better use of the time.
_ROUNDS_BEFORE_BACKTRACKING = 40

_MAX_STEPS = 180_000
_MAX_STEPS_PER_PAIR_OF_BLOCKS = 8
# A step takes twice as long when the sections hold this many blocks between them.
_ENTRIES_PER_STEP = 10_000
# All steps are spent only while the waste is both this share of the bound and this many bytes.
_WASTE_WORTH_ALL_STEPS = 0.03
_BYTES_WORTH_ALL_STEPS = 24 * 1024
# With fewer steps, loading NumPy takes longer than the search, or the search has too few tries.
_MIN_STEPS = 2_000
_MIN_STEPS_PER_BLOCK = 10
# Backtracking takes space quadratic in the blocks, and counts bytes in 64 bits.
_MAX_BLOCKS_TO_BACKTRACK = 2_000
_MAX_BYTES_TO_BACKTRACK = 2**60


def pack(blocks: Sequence[Block], alignment: int) -> Packing:
    """Offsets that are multiples of `alignment`, in an arena as small as bounded effort finds."""
    if alignment < 1:
        raise ValueError(f"the alignment must be positive, got {alignment}")
    # A block that is empty or never live meets no other, and stays at offset 0.
    indices = [i for i, block in enumerate(blocks) if block.size and block.start < block.end]
    indices.sort(key=lambda i: blocks[i].start)
    offsets = [0] * len(blocks)
    if indices:
        found = _search([_padded(blocks[i], alignment) for i in indices])
        for index, offset in zip(indices, found, strict=True):
            offsets[index] = offset
    return Packing(tuple(offsets), max(tops(blocks, offsets), default=0))


def _search(blocks: Sequence[Block]) -> list[int]:
    bound = peak_live(blocks)
    attempts = []
    for preference in _FIRST_PREFERENCES:
        ranks = _ranks([preference(block) for block in blocks])
        offsets = place(blocks, ranks)
        size = max(tops(blocks, offsets))
        if size == bound:
            return offsets
        attempts.append((size, offsets, ranks))

    size, offsets, ranks = min(attempts)
    if len(blocks) <= _MAX_BLOCKS_TO_BACKTRACK and size <= _MAX_BYTES_TO_BACKTRACK:
        cut = in_sections(blocks)
        steps = partial(_steps_worth_taking, len(cut), sum(b.end - b.start for b in cut), bound)
        too_few = max(_MIN_STEPS, _MIN_STEPS_PER_BLOCK * len(blocks))
        if steps(size) > too_few:
            offsets = _promote(blocks, bound, offsets, ranks, _ROUNDS_BEFORE_BACKTRACKING)
            size = max(tops(blocks, offsets))
            if steps(size) <= too_few:
                return offsets
            from insitu.memory.packing.repair import improve  # Late: it loads NumPy.

            return improve(cut, size, steps) or offsets
    return _promote(blocks, bound, offsets, ranks, inf)


def _promote(
    blocks: Sequence[Block], bound: int, offsets: list[int], ranks: list[int], max_rounds: float
) -> list[int]:
    """The best offsets that the squeaky wheel finds, starting from those that `ranks` gave."""
    best_size, best_offsets = max(tops(blocks, offsets)), offsets
    rounds = len(_FIRST_PREFERENCES)
    random = Random(0)
    while rounds < min(max_rounds, _rounds_worth_trying(len(blocks), best_size / bound - 1)):
        target = (bound + best_size) // 2
        reach = _MAX_PROMOTION * len(blocks) + 2
        pairs = zip(ranks, tops(blocks, offsets), strict=True)
        ranks = _ranks([(random.random() * reach if top > target else 0) - n for n, top in pairs])
        offsets = place(blocks, ranks)
        size = max(tops(blocks, offsets))
        if size < best_size:
            best_size, best_offsets = size, offsets
        rounds += 1
    return best_offsets


def _rounds_worth_trying(count: int, waste: float) -> float:
    """Falls to zero with the waste, since the bound is often out of reach."""
    share = min(1.0, waste / _WASTE_WORTH_FULL_EFFORT) ** 2
    return share * min(_MAX_PLACEMENTS / count, _MAX_ROUNDS_PER_BLOCK * count)


def _steps_worth_taking(count: int, entries: int, bound: int, size: int) -> float:
    """Falls steeply with the waste, so that a module of many functions seldom pays for any."""
    share = min(1.0, (size / bound - 1) / _WASTE_WORTH_ALL_STEPS)
    worth = min(share * share * share * share, (size - bound) / _BYTES_WORTH_ALL_STEPS)
    affordable = _MAX_STEPS / (1 + entries / _ENTRIES_PER_STEP)
    return worth * min(affordable, _MAX_STEPS_PER_PAIR_OF_BLOCKS * count * count)


def _ranks(priorities: Sequence[float] | Sequence[tuple[int, int]]) -> list[int]:
    """Each item's position when the highest priority comes first."""
    ranks = [0] * len(priorities)
    order = sorted(range(len(priorities)), key=priorities.__getitem__, reverse=True)
    for rank, index in enumerate(order):
        ranks[index] = rank
    return ranks


def _padded(block: Block, alignment: int) -> Block:
    padding = -block.size % alignment
    return Block(block.start, block.end, block.size + padding) if padding else block
