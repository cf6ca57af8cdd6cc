"""Which blocks of a region come on every path to which others."""

from insitu.graph.nodes import Block


class Dominance:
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
        self._sizes = dict.fromkeys(blocks, 1)
        for block in reversed(blocks[1:]):
            self._sizes[parents[block]] += self._sizes[block]
        self._numbers, taken = {entry: 0}, dict.fromkeys(blocks, 1)
        for block in blocks[1:]:
            parent = parents[block]
            self._numbers[block] = self._numbers[parent] + taken[parent]
            taken[parent] += self._sizes[block]

    def strictly_dominates(self, early: Block, late: Block) -> bool:
        return 0 < self._numbers[late] - self._numbers[early] < self._sizes[early]


def _common(one: Block, other: Block, parents: dict[Block, Block]) -> Block:
    while one is not other:
        one, other = (parents[one], other) if one.start > other.start else (one, parents[other])
    return one
