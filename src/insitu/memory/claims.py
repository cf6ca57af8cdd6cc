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
from collections.abc import Collection, Iterable, Sequence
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
    # It outlasts every block of its region that starts before this point (see `live_claims`).
    rests_until: int = 0
    last_yield: int = 0  # when an edge last passes it to a phi that has a buffer of its own

    def is_held_by(self, block: Block) -> bool:
        """Whether the block has to end it: it is not from further out, and does not rest there."""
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


class Holdings:
    """The claims that one block must end, each when nothing holds it any more."""

    def __init__(self, block: Block, entering: Collection[Claim], later: list[Claims]) -> None:
        self.block, self.depth = block, block.depth
        self.alive: Claims = {}
        self.last_use: dict[Claim, int] = {}
        self._later = later  # what is live on entry to each successor
        self._deaths: list[tuple[int, int, Claim]] = []  # a heap
        if entering:
            self._take_over([claim for claim in entering if claim.rests_until <= block.start])

    def _take_over(self, entering: list[Claim]) -> None:
        """Holders are counted afresh, since the last block walked need not lead to this one."""
        block = self.block
        self.alive = with_lenders(entering, block)
        for claim in self.alive:
            claim.holders = 0
        for claim in self.alive:
            for loan in claim.loans:
                loan.holders += loan.is_held_by(block)
        for claim in entering:
            claim.holders += 1
            self._schedule(claim)

    def begin(self, claim: Claim) -> None:
        claim.depth, claim.holders, self.alive[claim] = self.depth, 1, None
        pending = [*claim.loans]
        while pending:
            lender = pending.pop()
            if lender.is_held_by(self.block):
                lender.holders += 1
                if lender.holders == 1:
                    self.alive[lender] = None
                    pending += lender.loans
        self._schedule(claim)

    def begin_resting(self, claim: Claim) -> int:
        """No block counts such a claim among its lenders' holders, so they rest as long.

        Gives the number of lenders that this concerns.
        """
        claim.depth, claim.holders, count = self.depth, 0, 0
        pending = list(claim.loans)
        while pending:
            lender = pending.pop()
            if lender.depth >= self.depth and lender.rests_until < claim.rests_until:
                lender.rests_until = claim.rests_until
                self.alive.pop(lender, None)
                pending += lender.loans
                count += 1
        return count

    def _schedule(self, claim: Claim) -> None:
        """Notes when its own uses end, unless they go on in a later block."""
        for live in self._later:
            if claim in live:
                return
        position = bisect_right(claim.uses, self.block.end)
        last = self.last_use[claim] = claim.uses[position - 1] if position else 0
        heappush(self._deaths, (last, len(self.last_use), claim))

    def dying(self, point: int) -> list[Claim]:
        """The claims whose own uses end by `point`. Each is reported once."""
        found = []
        while self._deaths and self._deaths[0][0] <= point:
            if (claim := heappop(self._deaths)[2]).rests_until <= self.block.start:
                found.append(claim)
        return found

    def release(self, dying: list[Claim], gone: Claims) -> list[Buffer]:
        """The buffers to free when `dying` are let go. Those in `gone` have another owner now."""
        freed = []
        for claim in dying:  # It grows as lenders are let go in turn.
            claim.holders -= 1
            if claim.holders == 0 and claim.rests_until <= self.block.start:
                del self.alive[claim]
                if claim.loans:
                    dying += [loan for loan in claim.loans if loan.is_held_by(self.block)]
                if claim.buffer is not None and claim not in gone:
                    freed.append(claim.buffer)
        return freed
