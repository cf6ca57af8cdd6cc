"""Tells why a read still stands behind the write that would clobber it, or a place behind its part.

Invariant: it goes by the same constraints as the search for an order.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from insitu.order.choosing import open_blocks
from insitu.order.clashes import Clash, is_tie, side_by_side
from insitu.order.constraints import Constrained, constrain_steps
from insitu.order.meter import Step
from insitu.plan.result import FunctionPlan
from insitu.program.motion import Motion, Motions
from insitu.program.nodes import Block
from insitu.support.bindings import IrOperation
from insitu.support.limits import SEARCH

OTHER_READS = 8  # of the same tensor that are looked at


class Why(Enum):
    RESULT = auto()  # The read needs what the write gives.
    EFFECT = auto()  # An op with an effect holds them in this order.
    UPDATE = auto()  # The read overwrites the tensor too.
    BLOCK = auto()  # They stand in no block that is reordered.
    LIMIT = auto()
    COST = auto()  # It could go first, but the plan would be no better.


class Hindrance(NamedTuple):
    why: Why
    op: IrOperation | None = None  # the read that needs the result, or the op with the effect


class Hindrances:
    """For the copies of one function."""

    def __init__(self, plan: FunctionPlan, motions: Motions) -> None:
        self._plan, self._motions = plan, motions
        self._open = set(open_blocks(plan.function))
        self._blocks: dict[Block, Constrained] = {}
        self._allowance = SEARCH.early_read_work * 1024 + 16 * len(plan.ops)

    def of(self, clash: Clash | None) -> Hindrance:
        """There is no clash if the two ops do not stand side by side."""
        block = clash.write.block if clash else None
        if clash is None or block not in self._open or block.depth > SEARCH.reordered_depth:
            return Hindrance(Why.BLOCK)
        if is_tie(clash, self._plan):
            return Hindrance(Why.UPDATE)
        if block not in self._blocks:
            self._blocks[block] = constrain_steps(block, self._plan.function, self._motions)
        steps = self._blocks[block]
        late = (step for each in _with_other_reads(clash) for step in each.late_steps(steps))
        found = (self._between(steps, steps.step_of[clash.write], step) for step in late)
        hindrance = next(filter(None, found), None)
        limits = {"early_read_work", "order_rounds"}.intersection(self._plan.limits_reached)
        return hindrance or Hindrance(Why.LIMIT if limits or self._allowance < 0 else Why.COST)

    def _between(self, block: Constrained, write: Step, read: Step) -> Hindrance | None:
        if self._path(write, read, lambda step: block.makers[step.number]):
            return Hindrance(Why.RESULT, block.ops[read.number])
        path = self._path(write, read, lambda step: step.before)
        effects = (step for step in path if block.motions[step.number] is not Motion.PURE)
        strongest = max(effects, key=lambda step: block.motions[step.number], default=None)
        return Hindrance(Why.EFFECT, block.ops[strongest.number]) if strongest else None

    def _path(
        self, first: Step, last: Step, before: Callable[[Step], Iterable[Step]]
    ) -> list[Step]:
        following: dict[Step, Step | None] = {last: None}
        pending = [last]
        while pending and first not in following and self._allowance >= 0:
            for earlier in before(step := pending.pop()):
                self._allowance -= 1
                if earlier.number >= first.number and earlier not in following:
                    following[earlier] = step
                    pending.append(earlier)
        path = [first] if first in following else []
        while path and (later := following[path[-1]]):
            path.append(later)
        return path


def _with_other_reads(clash: Clash) -> Iterable[Clash]:
    """A reason names one read, but a write to the whole tensor meets all that are later."""
    yield clash
    for use in clash.at.value.uses[-OTHER_READS:] if clash.is_whole else ():
        pair = side_by_side(clash.write, use.op) if use.reads else None
        if pair and pair[0] is clash.write:
            yield clash._replace(read=pair[1])
