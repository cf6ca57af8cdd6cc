"""Counts what keeps each buffer of a block alive: its own uses, and those who borrow it.

    %a = ...                                 // a claim on a new buffer
    %r = arith.select %c, %a, %argument      // a claim with no buffer, and a loan from %a
    tensor.extract %a[%i]                    // the last use of %a, but %r still holds it
    tensor.extract %r[%i]                    // %r ends, then its loan, and so %a is freed

Invariant: a claim's `holders` counts its own remaining uses as one, and each live claim that
borrows from it as one more. Its buffer is freed when that count falls to 0.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from insitu.program.nodes import Block, Buffer


@dataclass(slots=True, eq=False)
class Claim:
    """Keeps memory alive: a buffer that may be owned, or only what it has borrowed.

    Only loans from the same block are counted. A lender further out needs no counting, since a use
    inside an op's regions already keeps it until that op ends.
    """

    buffer: Buffer | None
    point: int
    depth: int = -1  # of the block that holds it; for a loan, of the innermost lender
    loans: Sequence[Claim] = ()  # the claims whose memory it may point into
    is_owned: bool = False  # on every path
    holders: int = 0
    uses: list[int] = field(default_factory=list)  # points, sorted
    rests_until: int = 0  # It outlasts every block of its region that starts before this point.
    last_yield: int = 0  # when an edge last passes it to a phi that has a buffer of its own

    def is_held_by(self, block: Block) -> bool:
        return self.depth >= block.depth and self.rests_until <= block.start

    def lenders(self) -> Sequence[Claim]:
        """What one must hold in order to borrow this."""
        return self.loans if self.buffer is None else (self,)


Claims = dict[Claim, None]  # an ordered set

FEW_LENDERS = 4


def bundled(lenders: Iterable[Claim], point: int) -> Sequence[Claim]:
    """Each lender once. Many become one loan, so that borrowing from a borrower stays cheap."""
    distinct = tuple(dict.fromkeys(lenders))
    if len(distinct) <= FEW_LENDERS:
        return distinct
    return (Claim(None, point, max(lender.depth for lender in distinct), distinct),)


def with_lenders(claims: Iterable[Claim], block: Block) -> Claims:
    """`claims`, and all that they keep alive of what `block` answers for."""
    reached = dict.fromkeys(claims)
    pending = [claim for claim in reached if claim.loans]
    while pending:
        for loan in pending.pop().loans:
            if loan.is_held_by(block) and loan not in reached:
                reached[loan] = None
                pending.append(loan)
    return reached


def live_on_entry(
    blocks: list[Block], born_in: Callable[[Block], list[Claim]]
) -> dict[Block, Claims]:
    """For each block of a region, the region's own buffers that are used there or later.

    Listing a buffer in each block that it merely outlasts would be quadratic. So it *rests*, and is
    in no list, up to the last *gate* before its last use. A gate is a block that every path passes
    just once, so no path before it can be one on which the buffer dies.
    """
    live: dict[Block, Claims] = {block: {} for block in blocks}
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    starts = [block.start for block in blocks]
    for block in blocks:
        for successor in block.successors:
            before[successor].append(block)
    gates = _gates(blocks)
    exits = [block.end for block in blocks if not block.successors] + [blocks[-1].end]
    for home in blocks:
        next_exit = exits[bisect_right(exits, home.start)]
        for claim in born_in(home):
            if not claim.uses:
                continue
            gate = gates[bisect_right(gates, min(claim.uses[-1], next_exit)) - 1]
            is_made_once = home.loop is blocks[0].loop
            if gate > home.end and is_made_once and claim.is_owned:
                claim.rests_until = gate
            pending = [blocks[bisect_right(starts, point) - 1] for point in claim.uses]
            while pending:
                block = pending.pop()
                is_listed = block is not home and block.start >= claim.rests_until
                if is_listed and claim not in live[block]:
                    live[block][claim] = None
                    pending += before[block]
    return live


def _gates(blocks: list[Block]) -> list[int]:
    """The starts of the blocks that are in no loop, and that no edge jumps over."""
    gates, reach = [], 0
    for block in blocks:
        if reach <= block.start and block.loop is blocks[0].loop:
            gates.append(block.start)
        reach = max([reach, *(successor.start for successor in block.successors)])
    return gates


class Holdings:
    """The claims that one block must end, each when nothing holds it any more."""

    def __init__(self, block: Block, entering: Iterable[Claim], later: list[Claims]):
        self.depth = block.depth
        self.alive = with_lenders(entering, block)
        self.last_use: dict[Claim, int] = {}
        self._block = block
        self._later = later  # what is live on entry to each successor
        self._deaths: list[tuple[int, int, Claim]] = []
        # Holders are counted afresh, since the last block walked need not lead to this one.
        for claim in self.alive:
            claim.holders = 0
        for claim in self.alive:
            for loan in claim.loans:
                loan.holders += loan.is_held_by(block)
        for claim in entering:
            claim.holders += 1
            self._schedule(claim)

    def begin(self, claim: Claim) -> None:
        claim.depth, claim.holders = self.depth, 0
        if not claim.is_held_by(self._block):
            return
        pending = [claim]
        while pending:
            held = pending.pop()
            held.holders += 1
            if held.holders == 1:
                self.alive[held] = None
                pending += [loan for loan in held.loans if loan.is_held_by(self._block)]
        self._schedule(claim)

    def _schedule(self, claim: Claim) -> None:
        if not any(claim in live for live in self._later):
            position = bisect_right(claim.uses, self._block.end)
            last = self.last_use[claim] = claim.uses[position - 1] if position else 0
            heappush(self._deaths, (last, len(self.last_use), claim))

    def dying(self, point: int) -> list[Claim]:
        """The claims whose own uses end by `point`. Each is reported once."""
        found = []
        while self._deaths and self._deaths[0][0] <= point:
            found.append(heappop(self._deaths)[2])
        return found

    def release(self, dying: list[Claim], gone: Claims) -> list[Buffer]:
        """The buffers to free when `dying` are let go. Those in `gone` have another owner now."""
        freed = []
        for claim in dying:  # It grows as lenders are let go in turn.
            claim.holders -= 1
            if claim.holders == 0:
                del self.alive[claim]
                dying += [loan for loan in claim.loans if loan.is_held_by(self._block)]
                if claim.buffer is not None and claim not in gone:
                    freed.append(claim.buffer)
        return freed
