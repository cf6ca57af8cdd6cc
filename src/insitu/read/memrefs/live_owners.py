"""Finds the memrefs that are live in each block of a region, and the edges on which each dies.

    ^a: %m = memref.alloc()
        cf.cond_br %c, ^use, ^skip    // %m dies on the edge to ^skip,
    ^use: memref.load %m[%i]          // and on each edge out of ^use

This is the usual backward dataflow. To list many memrefs in each of many blocks would be quadratic,
so the sets share what they have in common, and an edge costs only as much as dies on it.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush

from insitu.program.dominance import block_at
from insitu.program.nodes import Block
from insitu.read.memrefs.address_graph import Node
from insitu.support.graphs import predecessors

EMPTY, LEAF = 0, 1


class LiveOwners:
    """For owners that are defined outside an entry block. Its answers keep their order."""

    def __init__(self, owners: Sequence[Node], uses: Mapping[Node, Sequence[int]]) -> None:
        self._owners = owners
        sets = self._sets = _NumberSets(len(owners))
        self._defined: dict[Block, int] = {}
        self._live: dict[Block, int] = {}  # on entry
        for number, owner in enumerate(owners):
            home, single = owner.block, sets.single(number)
            assert home is not None
            self._defined[home] = sets.union(self._defined.get(home, EMPTY), single)
            for block in {block_at(home.region, point) for point in uses.get(owner, ())} - {home}:
                self._live[block] = sets.union(self._live.get(block, EMPTY), single)
        for entry in dict.fromkeys(block.region[0] for block in self._live):
            self._pass_back(entry.region)

    def on_entry(self, block: Block) -> list[Node]:
        """Those from other blocks that this one or a later one uses."""
        return self._listed(self._live.get(block, EMPTY))

    def dying(self, block: Block, after: Block | None) -> list[Node]:
        """On the edge from `block` to `after`, or else out of the region."""
        staying = self._live.get(after, EMPTY) if after else EMPTY
        held = (self._live.get(block, EMPTY), self._defined.get(block, EMPTY))
        return [owner for each in held for owner in self._listed(self._sets.minus(each, staying))]

    def _listed(self, numbers: int) -> list[Node]:
        return [self._owners[number] for number in self._sets.members(numbers)]

    def _pass_back(self, region: Sequence[Block]) -> None:
        """The last block that has changed goes first, so each loop settles before what precedes."""
        sets, live = self._sets, self._live
        before = predecessors(region, lambda block: block.successors)
        queued = {block for block in region if block in live}
        pending = sorted(-block.start for block in queued)
        while pending:
            block = block_at(region, -heappop(pending))
            queued.remove(block)
            for earlier in before.get(block, ()):
                known = live.get(earlier, EMPTY)
                passing = sets.minus(live[block], self._defined.get(earlier, EMPTY))
                live[earlier] = sets.union(known, passing)
                if live[earlier] != known and earlier not in queued:
                    queued.add(earlier)
                    heappush(pending, -earlier.start)


class _NumberSets:
    """Sets of the numbers below `count`, as binary tries. Each set is named by an integer.

    Equal tries have one name, so an operation visits only the parts in which its operands differ.
    """

    def __init__(self, count: int) -> None:
        self._depth = count.bit_length()
        self._halves = [(EMPTY, EMPTY), (EMPTY, EMPTY)]  # by name: the lower, and the upper
        self._names = {(EMPTY, EMPTY): EMPTY}

    def single(self, number: int) -> int:
        made = LEAF
        for bit in range(self._depth):
            made = self._named(EMPTY, made) if number >> bit & 1 else self._named(made, EMPTY)
        return made

    def union(self, one: int, other: int) -> int:
        if EMPTY in (one, other) or one == other:
            return one or other
        return self._named(*map(self.union, self._halves[one], self._halves[other]))

    def minus(self, one: int, other: int) -> int:
        if EMPTY in (one, other) or one == other:
            return EMPTY if one == other else one
        return self._named(*map(self.minus, self._halves[one], self._halves[other]))

    def members(self, name: int) -> Iterator[int]:
        """In rising order."""
        pending = [(name, 0)]
        while pending:
            name, high_bits = pending.pop()
            if name == LEAF:
                yield high_bits
            elif name != EMPTY:
                lower, upper = self._halves[name]
                pending += ((upper, 2 * high_bits + 1), (lower, 2 * high_bits))

    def _named(self, lower: int, upper: int) -> int:
        name = self._names.setdefault((lower, upper), len(self._halves))
        if name == len(self._halves):
            self._halves.append((lower, upper))
        return name
