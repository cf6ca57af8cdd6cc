"""Proves that a block computes the same with its ops in the order that was planned.

The other checks go by the Program, which was read in that order. This compares it with the text.

    cf.assert %in_bounds, "..."
    %x = tensor.extract %t[%i]        // pure, yet it must not rise above the assertion
"""

from itertools import accumulate

from insitu.check.faults import fault
from insitu.plan.result import FunctionPlan
from insitu.program.motion import Motion, Motions, owner_in
from insitu.program.nodes import Block, Function, Order
from insitu.support.bindings import IrOperation, ops_in
from insitu.support.errors import InsituError, place_of


def check_orders(plan: FunctionPlan, motions: Motions) -> None:
    function, reorders = plan.function, plan.edits.reorders
    if {at: edit.order for at, edit in reorders.items()} != function.orders:
        raise fault("the ops were planned in another order than they get", function.place)
    for block, edit in reorders.items():
        _check_order(block, edit.order, function, motions)


def _check_order(block: Block, order: Order, function: Function, motions: Motions) -> None:
    written, moved = list(ops_in(block.ir)), set(order.moved)
    now = {op: position for position, op in enumerate(order.ops)}
    if len(order.ops) != len(written) or any(op not in now for op in written):
        raise fault("the new order of a block does not have each of its ops once", function.place)
    if now[written[-1]] != len(written) - 1 or len(written) - 1 in moved:
        raise _misplaced(written[-1], "must end its block")
    staying = [now[op] for op in written if now[op] not in moved]
    if staying != sorted(staying):
        raise fault("the ops that are moved do not give the planned order", function.place)
    for op in written:
        users = (owner_in(use.owner.operation, now) for each in op.results for use in each.uses)
        if any(user is not None and user < now[op] for user in users):
            raise _misplaced(op, "comes after an op that uses it")
    last_effect = last_stop = -1
    latest = accumulate((now[op] for op in written), max)
    for op, furthest in zip(written, latest, strict=True):
        motion, position = motions.of(op, function), now[op]
        if position < last_stop:
            raise _misplaced(op, "rises above an op that may stop the program or change memory")
        if motion is not Motion.PURE and position < last_effect:
            raise _misplaced(op, "has an effect, and rises above another")
        if motion is Motion.FENCE and position < furthest:
            raise _misplaced(op, "may do anything, yet an op sinks below it")
        last_effect = last_effect if motion is Motion.PURE else position
        last_stop = position if motion >= Motion.STOP else last_stop


def _misplaced(op: IrOperation, problem: str) -> InsituError:
    return fault(f"'{op.name}' {problem}", place_of(op.location))
