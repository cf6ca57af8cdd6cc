"""Searches for the order of preference under which the skyline ends lowest.

This is "squeaky wheel" optimisation: place every block, move those that stick out at the top
towards the front, and place again. Effort is counted in blocks placed, never in time.
"""

from collections.abc import Callable, Sequence
from random import Random

from insitu.memory.packing.blocks import Block, Packing, peak_live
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
    return Packing(tuple(offsets), max(_tops(blocks, offsets), default=0))


def _search(blocks: Sequence[Block]) -> list[int]:
    bound = peak_live(blocks)
    attempts = []
    for preference in _FIRST_PREFERENCES:
        ranks = _ranks([preference(block) for block in blocks])
        offsets = place(blocks, ranks)
        size = max(_tops(blocks, offsets))
        if size == bound:
            return offsets
        attempts.append((size, offsets, ranks))

    best_size, offsets, ranks = min(attempts)
    best_offsets = offsets
    rounds = len(attempts)
    random = Random(0)
    while rounds < _rounds_worth_trying(len(blocks), waste=best_size / bound - 1):
        target = (bound + best_size) // 2
        reach = _MAX_PROMOTION * len(blocks) + 2
        pairs = zip(ranks, _tops(blocks, offsets), strict=True)
        ranks = _ranks([(random.random() * reach if top > target else 0) - n for n, top in pairs])
        offsets = place(blocks, ranks)
        size = max(_tops(blocks, offsets))
        if size < best_size:
            best_size, best_offsets = size, offsets
        rounds += 1
    return best_offsets


def _rounds_worth_trying(count: int, waste: float) -> float:
    """Falls to zero with the waste, since the bound is often out of reach."""
    share = min(1.0, waste / _WASTE_WORTH_FULL_EFFORT) ** 2
    return share * min(_MAX_PLACEMENTS / count, _MAX_ROUNDS_PER_BLOCK * count)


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


def _tops(blocks: Sequence[Block], offsets: Sequence[int]) -> list[int]:
    return [offset + block.size for block, offset in zip(blocks, offsets, strict=True)]
