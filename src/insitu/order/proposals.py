"""Proposes an order for each block of a function, and a more timid one where that did not pay.

Invariant: every proposal is legal. Whether it is any better is only estimated.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import IntEnum, auto
from itertools import accumulate

from insitu.order.early_reads import Wish, reads_first
from insitu.order.lowest import lowest_order
from insitu.order.meter import Step, levels_of
from insitu.order.tracing import Traced, Tracer
from insitu.program.nodes import Block, Order
from insitu.support.bindings import IrBlock

Orders = dict[IrBlock, Order]


class Tactic(IntEnum):
    """What is done in a block. Each is tried if the one before made the plan worse."""

    ALL = auto()
    SAFE_READS_AND_PEAK = auto()  # no read goes first if that seems to raise the block's peak
    PEAK = auto()
    SAFE_READS = auto()
    NOTHING = auto()


class Proposer:
    def __init__(self, tracer: Tracer, traced: Mapping[Block, Traced]) -> None:
        self._tracer = tracer
        self._blocks = {block.ir: block for block in traced}
        self._tactics = dict.fromkeys(self._blocks, Tactic.ALL)
        self._futile: set[Hashable] = set()  # the keys of wishes that were granted in vain
        self._granted: dict[IrBlock, list[tuple[Wish, bool]]] = {}  # and whether each is safe
        self.orders: Orders = {}
        for block, each in traced.items():
            self._propose(block, each)

    def withdraw(self, remaining: set[Hashable]) -> bool:
        """Takes back the early reads whose clash remains. Tells whether there were any."""
        is_changed = False
        for block in list(self.orders):
            keys = {wish.key for wish, _ in self._granted[block]}
            if futile := keys & remaining:
                self._futile |= futile
                is_changed |= self._propose_again(block)
        return is_changed

    def retreat(self, suspects: Iterable[IrBlock]) -> None:
        """Goes on to the next tactic that makes a difference. With no suspect, in every block."""
        for block in [each for each in suspects if each in self.orders] or list(self.orders):
            is_changed = False
            while not is_changed:
                self._tactics[block] = Tactic(self._tactics[block] + 1)
                is_changed = self._propose_again(block)

    def _propose_again(self, block: IrBlock) -> bool:
        """Granted wishes have become constraints, so it starts from new steps."""
        if self._tactics[block] is not Tactic.ALL:
            self._futile |= {wish.key for wish, is_safe in self._granted[block] if not is_safe}
        before = self.orders.pop(block, None)
        if self._tactics[block] is not Tactic.NOTHING:
            self._propose(self._blocks[block], self._tracer.trace(self._blocks[block]))
        return self.orders.get(block) != before

    def _propose(self, block: Block, traced: Traced) -> None:
        tactic = self._tactics[block.ir]
        wishes = [each for each in traced.wishes if each.key not in self._futile]
        order: Sequence[Step] = traced.steps
        self._granted[block.ir] = []
        if wishes and tactic is not Tactic.PEAK:
            order, granted = reads_first(order, wishes)
            self._granted[block.ir] = _judged(granted, order, traced.peak)
        if tactic is not Tactic.SAFE_READS:
            order = lowest_order(order)
        numbers = [step.number for step in order]
        if moved := out_of_turn(numbers):
            self.orders[block.ir] = Order(numbers, moved)


def _judged(
    granted: list[tuple[Wish, int]], order: list[Step], peak: int
) -> list[tuple[Wish, bool]]:
    """A wish is safe if no step from its write to its last read now rises above the old peak."""
    is_high = [False] * len(order)
    for step, level in zip(order, levels_of(order), strict=True):
        is_high[step.number] = level > peak
    before = [0, *accumulate(is_high)]
    return [(wish, before[last + 1] <= before[wish.write.number]) for wish, last in granted]


def out_of_turn(numbers: Sequence[int]) -> list[int]:
    """The fewest positions to leave out, for the other numbers to rise."""
    ends: list[int] = []  # for each length, the position where the best rising run of it ends
    previous: list[int | None] = []
    for position, number in enumerate(numbers):
        length = bisect_left(ends, number, key=numbers.__getitem__)
        previous.append(ends[length - 1] if length else None)
        ends[length : length + 1] = [position]
    moved, last = set(range(len(numbers))), ends[-1] if ends else None
    while last is not None:
        moved.remove(last)
        last = previous[last]
    return sorted(moved)
