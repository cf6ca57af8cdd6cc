"""Proposes an order for each block of a function, and a more timid one where that did not pay.

Invariant: every proposal is legal. Whether it is any better is only estimated.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from itertools import accumulate

from insitu.order.clashes import Clash, clashes_in, hopeful_clashes
from insitu.order.constraints import op_of
from insitu.order.early_reads import Wish, reads_first
from insitu.order.lowest import lowest_order
from insitu.order.meter import Step, levels_of
from insitu.order.tracing import Traced, Tracer
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Block, Order
from insitu.support.bindings import IrBlock, IrOperation
from insitu.support.partition import grouped

Orders = dict[IrBlock, Order]


class Tactic(IntEnum):
    """What is done in a block. Each is tried if the one before made the plan worse."""

    ALL = auto()
    SAFE_READS_AND_PEAK = auto()  # no read goes first if that seems to raise the block's peak
    PEAK = auto()
    SAFE_READS = auto()
    NOTHING = auto()


@dataclass(slots=True)
class _Course:
    """What has been tried in one block. Steps go by their numbers, as each trace has new ones."""

    block: Block
    ops: Sequence[IrOperation]
    tactic: Tactic = Tactic.ALL
    granted: list[tuple[Wish, bool]] = field(default_factory=list)  # and whether each is safe
    asked: set[tuple[int, int]] = field(default_factory=set)  # each write and read of a wish
    later: list[tuple[Hashable, int, int]] = field(default_factory=list)  # from later plans

    def add_new(self, clashes: Sequence[Clash]) -> set[Hashable]:
        """Wishes for those that are met for the first time, and gives their keys."""
        numbers = {op: number for number, op in enumerate(self.ops)}
        nodes = {node for clash in clashes for node in (clash.write, clash.read)}
        number = {node: numbers[op_of(node)] for node in nodes}
        pairs = ((each.at.key, number[each.write], number[each.read]) for each in clashes)
        new = [(key, write, read) for key, write, read in pairs if (write, read) not in self.asked]
        self.later += new
        return {key for key, _, _ in new}


class Proposer:
    def __init__(self, tracer: Tracer, traced: Mapping[Block, Traced]) -> None:
        self._tracer = tracer
        self._courses = {block.ir: _Course(block, each.ops) for block, each in traced.items()}
        self._futile: set[Hashable] = set()  # the keys of wishes that were granted in vain
        self.orders: Orders = {}
        for block, each in traced.items():
            self._propose(self._courses[block.ir], each)

    def revise(self, plan: FunctionPlan) -> bool:
        """Learns from the plan of the last proposal. Tells whether that changes it.

        A plan names one read for each copy, so with that read ahead it may name another. If it
        does not, and the clash remains, the early read is taken back.
        """
        remaining = {clash.at.key for clash in clashes_in(plan)}
        reads = (clash for clash in hopeful_clashes(plan, only_copies=True) if clash.reason)
        by_block = grouped(reads, lambda clash: clash.write.block.ir)
        is_changed = False
        for block in list(self.orders):
            course = self._courses[block]
            is_bold = course.tactic is Tactic.ALL and block in by_block
            new = course.add_new(by_block[block]) - self._futile if is_bold else set()
            futile = {wish.key for wish, _ in course.granted} & remaining - new
            if futile or new:
                self._futile |= futile
                is_changed |= self._propose_again(course)
        return is_changed

    def retreat(self, suspects: Iterable[IrBlock]) -> None:
        """Goes on to the next tactic that makes a difference. With no suspect, in every block."""
        for block in [each for each in suspects if each in self.orders] or list(self.orders):
            course, is_changed = self._courses[block], False
            while not is_changed:
                course.tactic = Tactic(course.tactic + 1)
                is_changed = self._propose_again(course)

    def _propose_again(self, course: _Course) -> bool:
        """Granted wishes have become constraints, so it starts from new steps."""
        if course.tactic is not Tactic.ALL:
            self._futile |= {wish.key for wish, is_safe in course.granted if not is_safe}
        before = self.orders.pop(course.block.ir, None)
        if course.tactic is not Tactic.NOTHING:
            self._propose(course, self._tracer.trace(course.block))
        return self.orders.get(course.block.ir) != before

    def _propose(self, course: _Course, traced: Traced) -> None:
        order = traced.steps
        later = (Wish(key, order[write], [order[read]]) for key, write, read in course.later)
        wishes = [*traced.wishes, *later]
        course.asked.update((w.write.number, read.number) for w in wishes for read in w.needed)
        wishes = [each for each in wishes if each.key not in self._futile]
        course.granted = []
        if wishes and course.tactic is not Tactic.PEAK:
            order, granted = reads_first(order, wishes)
            course.granted = _judged(granted, order, traced.peak)
        if course.tactic is not Tactic.SAFE_READS:
            order = lowest_order(order)
        numbers = [step.number for step in order]
        if moved := out_of_turn(numbers):
            self.orders[course.block.ir] = Order(numbers, moved)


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
