"""Which blocks of a region come on every path to which others."""

from bisect import bisect_right
from collections.abc import Sequence

from insitu.program.nodes import Block


class Dominance:
    """Works out each region when it is first asked about."""

    def __init__(self) -> None:
        self._trees: dict[Block, _Tree] = {}

    def strictly_dominates(self, early: Block, late: Block) -> bool:
        """For two blocks of one region."""
        entry = early.region[0]
        if entry not in self._trees:
            self._trees[entry] = _Tree(entry)
        tree = self._trees[entry]
        return 0 < tree.numbers[late] - tree.numbers[early] < tree.sizes[early]

    def covers(self, block: Block, point: int) -> bool:
        """Whether the point is in the block, or in one that it dominates."""
        region = block.region
        if not block.end < point <= region[-1].end:
            return block.start <= point <= block.end
        return self.strictly_dominates(block, block_at(region, point))


def block_at(region: Sequence[Block], point: int) -> Block:
    return region[bisect_right(region, point, key=lambda block: block.start) - 1]


class _Tree:
    """By the algorithm of Cooper, Harvey and Kennedy. A region lists dominators first."""

    def __init__(self, entry: Block) -> None:
        blocks = entry.region
        parents = {entry: entry}
        is_settled = False
        while not is_settled:
            is_settled = True
            for block in blocks:
                for successor in block.successors:
                    known = parents.get(successor)
                    parent = parents[successor] = _common(known or block, block, parents)
                    is_settled &= parent is known
        # Numbered so that the blocks which one dominates follow it directly.
        self.sizes = dict.fromkeys(blocks, 1)
        for block in reversed(blocks[1:]):
            self.sizes[parents[block]] += self.sizes[block]
        self.numbers, taken = {entry: 0}, dict.fromkeys(blocks, 1)
        for block in blocks[1:]:
            parent = parents[block]
            self.numbers[block] = self.numbers[parent] + taken[parent]
            taken[parent] += self.sizes[block]


def _common(one: Block, other: Block, parents: dict[Block, Block]) -> Block:
    while one is not other:
        one, other = (parents[one], other) if one.start > other.start else (one, parents[other])
    return one
