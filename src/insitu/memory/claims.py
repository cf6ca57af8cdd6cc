"""Counts what keeps each buffer of a block alive: its own uses, and those who borrow it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from insitu.graph.nodes import Block, Buffer


@dataclass(slots=True, eq=False)
class Claim:
    """Keeps memory alive: a buffer that may be owned, or only what it has borrowed.

    A claim holds the loans at its own depth. Those further out last as long as the op around it.
    """

    buffer: Buffer | None
    tick: int
    depth: int = -1  # of the block that holds it; for a loan, of the innermost lender
    loans: Sequence[Claim] = ()
    holders: int = 0
    uses: list[int] = field(default_factory=list)  # ticks, sorted
    last_yield: int = 0  # when an edge last passes it to another buffer

    def lenders(self) -> Sequence[Claim]:
        """What one must hold in order to borrow this."""
        return self.loans if self.buffer is None else (self,)


Claims = dict[Claim, None]  # an ordered set


def with_lenders(claims: Iterable[Claim], depth: int) -> Claims:
    """`claims`, and all that they keep alive at `depth`."""
    reached = dict.fromkeys(claims)
    pending = [claim for claim in reached if claim.loans]
    while pending:
        for loan in pending.pop().loans:
            if loan.depth >= depth and loan not in reached:
                reached[loan] = None
                pending.append(loan)
    return reached


def live_on_entry(blocks: list[Block], claims: Mapping[Buffer, Claim]) -> dict[Block, Claims]:
    """For each block of a region, the region's own buffers that are used there or later."""
    live: dict[Block, Claims] = {block: {} for block in blocks}
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    starts = [block.start for block in blocks]
    for block in blocks:
        for successor in block.successors:
            before[successor].append(block)
    for home in blocks:
        for claim in filter(None, map(claims.get, _born_in(home))):
            pending = [blocks[bisect_right(starts, tick) - 1] for tick in claim.uses]
            while pending:
                block = pending.pop()
                if block is not home and claim not in live[block]:
                    live[block][claim] = None
                    pending += before[block]
    return live


def _born_in(block: Block) -> list[Buffer]:
    buffers = [slot.buffer for slot in block.arguments if slot.buffer.value is slot]
    for op in block.ops:
        buffers += [operand.buffer for operand in op.operands if operand.buffer.site is operand]
        buffers += [result.buffer for result in op.results if result.buffer.value is result]
    return buffers


class Holdings:
    """The claims that one block must end, each when nothing holds it any more."""

    def __init__(self, block: Block, depth: int, entering: Iterable[Claim], later: list[Claims]):
        self.depth = depth
        self.alive = with_lenders(entering, depth)
        self.last_use: dict[Claim, int] = {}
        self._block = block
        self._later = later
        self._deaths: list[tuple[int, int, Claim]] = []
        # Holders are counted afresh, since the last block walked need not lead to this one.
        for claim in self.alive:
            claim.holders = 0
        for claim in self.alive:
            for loan in claim.loans:
                loan.holders += loan.depth >= depth
        for claim in entering:
            claim.holders += 1
            self._schedule(claim)

    def begin(self, claim: Claim) -> None:
        claim.depth, claim.holders = self.depth, 0
        pending = [claim]
        while pending:
            held = pending.pop()
            held.holders += 1
            if held.holders == 1:
                self.alive[held] = None
                pending += [loan for loan in held.loans if loan.depth >= self.depth]
        self._schedule(claim)

    def _schedule(self, claim: Claim) -> None:
        if not any(claim in live for live in self._later):
            position = bisect_right(claim.uses, self._block.end)
            last = self.last_use[claim] = claim.uses[position - 1] if position else 0
            heappush(self._deaths, (last, len(self.last_use), claim))

    def dying(self, tick: int) -> list[Claim]:
        """The claims whose own uses end by `tick`. Each is reported once."""
        found = []
        while self._deaths and self._deaths[0][0] <= tick:
            found.append(heappop(self._deaths)[2])
        return found

    def release(self, dying: list[Claim], gone: Claims) -> list[Buffer]:
        """The buffers to free when `dying` are let go. Those in `gone` have another owner now."""
        freed = []
        for claim in dying:  # It grows as lenders are let go in turn.
            claim.holders -= 1
            if claim.holders == 0:
                del self.alive[claim]
                dying += [loan for loan in claim.loans if loan.depth >= self.depth]
                if claim.buffer is not None and claim not in gone:
                    freed.append(claim.buffer)
        return freed
