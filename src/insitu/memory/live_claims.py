"""Lists, for each block of a region, the region's own buffers that are used there or later.

Listing a buffer in each block that it merely outlasts would be quadratic. So it *rests*, and is in
no list, up to the last *gate* before its last use. A gate is a block that every path passes just
once, so no path before it can be one on which the buffer dies.

Where many buffers meet many ways out, even their frees would be quadratic. Such a buffer is
*deferred*: it rests up to its last use, and the paths that miss that leave it to the return.

    %a = ...                       // noted in a cell on the stack
    cf.cond_br %c, ^out, ^on       // nothing is freed on the way out,
    ^out: return                   // since all returns end in one block that empties the cells

A claim's lenders rest as long as it does, and wake with it. For a chain of borrowers, one in each
block, that too would be quadratic. So past an allowance a borrower rests beyond its last use, up to
the last gate before a way out, and the chain behind it is freed there.

Invariant: a buffer that is not deferred is listed in each block, past its rest, where it is live.
"""

from bisect import bisect_left, bisect_right
from functools import cached_property
from math import inf

from insitu.memory.claims import Claim, Claims
from insitu.program.nodes import Block
from insitu.support.graphs import predecessors
from insitu.support.limits import SEARCH, give_up

EDGES_PER_FREE = 16  # A free adds to the output, so it counts as this many edges.


class LiveClaims:
    """Those of one region. It is told of each claim as that begins, before any later block."""

    def __init__(self, blocks: list[Block]) -> None:
        self.on_entry: dict[Block, Claims] = {block: {} for block in blocks}
        self._blocks, self._starts = blocks, [block.start for block in blocks]
        self._before = predecessors(blocks, lambda block: block.successors)
        self._gates = self._find_gates(inf)
        self._exits = [block.end for block in blocks if not block.successors] + [blocks[-1].end]
        self._allowance = SEARCH.live_edges * len(blocks)
        self.lender_allowance = SEARCH.resting_lenders * len(blocks)

    def add(self, claim: Claim, home: Block, *, may_defer: bool) -> bool:
        """Tells whether it is deferred."""
        self.lender_allowance += SEARCH.resting_lenders
        if not claim.uses or claim.uses[-1] <= home.end:
            return False
        is_made_once = home.loop is self._blocks[0].loop
        next_exit = self._exits[bisect_right(self._exits, home.start)]
        gate = self._last_gate(min(claim.uses[-1], next_exit))
        if gate > home.end and is_made_once:
            if self.lender_allowance < 0 and claim.loans and not may_defer:
                give_up("resting_lenders")
                gate = self._last_gate(next_exit)
                self.on_entry[self._block_at(gate)][claim] = None
            claim.rests_until = gate
        ends = self._ends_if_deferred(claim) if may_defer and is_made_once else []
        listed = self._live_in(claim, home, is_limited=bool(ends))
        if listed is None:
            give_up("live_edges")
            claim.rests_until = ends[0].start
        for block in ends if listed is None else listed:
            self.on_entry[block][claim] = None
        return listed is None

    def _live_in(self, claim: Claim, home: Block, *, is_limited: bool) -> set[Block] | None:
        """None if its edges and its frees are more than the region can still afford."""
        self._allowance += SEARCH.live_edges * is_limited
        listed: set[Block] = set()
        arriving, leaving = 0, 0 if claim.rests_until else len(home.successors)
        pending = [self._block_at(point) for point in claim.uses]
        while pending:
            block = pending.pop()
            if block is home or block.start < claim.rests_until or block in listed:
                continue
            listed.add(block)
            before = self._before[block] if block.start > claim.rests_until else []
            arriving, leaving = arriving + len(before), leaving + len(block.successors)
            if is_limited and arriving > self._allowance:
                break
            pending += before
        if not is_limited:
            return listed
        cost = arriving + EDGES_PER_FREE * max(leaving - arriving, 0)
        is_affordable = cost <= self._allowance
        self._allowance = max(self._allowance - (cost if is_affordable else arriving), 0)
        return listed if is_affordable else None

    def _ends_if_deferred(self, claim: Claim) -> list[Block]:
        """The block of its last use, and the next where the paths around that one meet again."""
        last = self._block_at(claim.uses[-1])
        position = bisect_left(self._near_gates, last.start)
        after = [self._block_at(start) for start in self._near_gates[position : position + 1]]
        return [last, *after] if last.loop is self._blocks[0].loop else after

    def _last_gate(self, point: int) -> int:
        return self._gates[bisect_right(self._gates, point) - 1]

    def _block_at(self, point: int) -> Block:
        return self._blocks[bisect_right(self._starts, point) - 1]

    @cached_property
    def _near_gates(self) -> list[int]:
        """An edge that jumps far is taken for a way out."""
        return self._find_gates(SEARCH.live_edges)

    def _find_gates(self, furthest: float) -> list[int]:
        """The starts of the blocks that are in no loop, and that no edge jumps over.

        An edge that jumps over more than `furthest` blocks does not count.
        """
        numbers = {block: number for number, block in enumerate(self._blocks)}
        gates, reach = [], 0
        for block, number in numbers.items():
            if reach <= number and block.loop is self._blocks[0].loop:
                gates.append(block.start)
            for successor in block.successors:
                if reach < numbers[successor] <= number + furthest:
                    reach = numbers[successor]
        return gates
