"""Finds the pairs of ops whose order costs a plan a copy or a buffer.

    %new = tensor.insert %x into %t[%i]    // the *write*, which gets a copy
    %old = tensor.extract %t[%j]           // the *read*

Invariant: the two ops of a clash stand in one block, and the write comes first. Either may only
hold the op that accesses the tensor.
"""

from collections.abc import Iterator
from typing import NamedTuple

from insitu.coalesce.obstacles import Obstacle
from insitu.order.constraints import Constrained
from insitu.order.meter import Step
from insitu.plan.copies import own_operand
from insitu.plan.edits import CopyInto
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Cause, Op, Operand, Reason
from insitu.support.limits import SEARCH

LATE_PLACES = (Obstacle.LATE_WINDOW, Obstacle.LATE_DESTINATION)
_CONFLICTS = (Obstacle.REFUSED, Obstacle.NEEDED)
NEAR = 8  # ops that the quick test looks at


class Clash(NamedTuple):
    at: Operand  # that is copied, or gets a new buffer
    write: Op
    read: Op
    # None if `read` inserts what `write` makes, in a place that is not known in time.
    reason: Reason | None

    @property
    def is_whole(self) -> bool:
        """Whether the write may hit any element, so that every later read is in its way."""
        return self.reason is not None and _updates_all(self.at)

    def late_steps(self, block: Constrained) -> list[Step]:
        """Those that would have to go before the write: the read, or what tells the place."""
        write, read = block.step_of[self.write], block.step_of[self.read]
        if self.reason is not None:
            return [read]
        sources = (use.value.op for use in self.read.operands if use.is_inserted())
        parts = {block.step_of.get(op) for op in sources if op}
        return [s for s in block.makers[read.number] if s.number > write.number and s not in parts]


def clashes_in(plan: FunctionPlan, *, only_copies: bool = False) -> Iterator[Clash]:
    edits = plan.edits
    new = (edits.copies if only_copies else edits.allocs).values()
    found = [clash_of(own_operand(each.at), each.reason) for each in new]
    found += (insertion_clash(each, plan) for each in edits.insertions.values())
    return (_past_view(clash, plan) for clash in found if clash)


def _past_view(clash: Clash, plan: FunctionPlan) -> Clash:
    """A transpose or broadcast that is a view reads nothing itself. Its last user does."""
    uses = clash.read.results[0].uses if clash.reason and clash.read in plan.edits.views else ()
    pair = side_by_side(clash.write, uses[-1].op) if uses else None
    return clash._replace(read=pair[1]) if pair and pair[0] is clash.write else clash


def insertion_clash(copy: CopyInto, plan: FunctionPlan) -> Clash | None:
    source, _, obstacle, reason = copy
    buffer = plan.buffer_of(source)
    if obstacle in LATE_PLACES and isinstance(buffer, Operand) and buffer.op.ir:
        pair = side_by_side(buffer.op, source.op)
        return Clash(source, *pair, None) if pair else None
    return clash_of(own_operand(source), reason) if obstacle in _CONFLICTS else None


def hopeful_clashes(plan: FunctionPlan, *, only_copies: bool = False) -> Iterator[Clash]:
    """Those that pass a quick test, on the nodes alone."""
    clashes = clashes_in(plan, only_copies=only_copies)
    return (each for each in clashes if not (_needs_write(each) or is_tie(each, plan)))


def clash_of(at: Operand, reason: Reason | None) -> Clash | None:
    if not (reason and reason.cause is Cause.CONFLICT and reason.write and reason.read):
        return None
    first = min((op for op in (at.op, reason.write.op) if op.ir), key=_start, default=None)
    pair = side_by_side(first, reason.read.op) if first and reason.read.op.ir else None
    return Clash(at, *pair, reason) if pair else None


def _start(op: Op) -> int:
    return op.start


def side_by_side(first: Op, second: Op) -> tuple[Op, Op] | None:
    """The ops themselves, or those that hold them, if they stand in one block in this order."""
    while first.block is not second.block:
        if first.block.depth >= second.block.depth and first.block.parent:
            first = first.block.parent
        elif second.block.parent:
            second = second.block.parent
        else:
            return None
        if min(first.block.depth, second.block.depth) > SEARCH.reordered_depth:
            return None
    return (first, second) if first.start < second.start else None


def _needs_write(clash: Clash) -> bool:
    if clash.reason is None:
        destination = clash.read.destination
        return destination is not None and _is_made_from([destination], clash.write)
    is_last = clash.read is clash.read.block.ops[-1] and clash.read.is_exit
    return is_last or _is_made_from(clash.read.operands, clash.write)


def is_tie(clash: Clash, plan: FunctionPlan) -> bool:
    """Whether a later update has the buffer, so that one of the two needs a copy in any order."""
    if not (clash.reason and clash.reason.read and clash.is_whole):
        return False
    for use in (clash.reason.read, *clash.at.value.uses[-NEAR:]):
        if _updates_all(use) and plan.edits.keeps_buffer(use):
            pair = side_by_side(clash.write, use.op)
            if pair and pair[0] is clash.write:
                return True
    return False


def _updates_all(operand: Operand) -> bool:
    is_part = operand.window is not None and bool(operand.op.operands[1:])
    return operand.writes and operand.reads and not is_part and operand.value.view is None


def _is_made_from(operands: list[Operand], maker: Op) -> bool:
    pending = operands[:NEAR]
    for _ in range(NEAR):
        op = pending.pop().value.op if pending else None
        if op is maker:
            return True
        if op is not None and op.start > maker.start:
            pending += op.operands[:NEAR]
    return False
