"""Proves that a block computes the same with its ops in the order that was planned.

The other checks go by the Program, which was read in that order. This compares it with the text.

    cf.assert %in_bounds, "..."
    %x = tensor.extract %t[%i]        // pure, yet it must not rise above the assertion
"""

from collections.abc import Sequence
from itertools import accumulate

from insitu.check.faults import fault
from insitu.plan.result import FunctionPlan
from insitu.program.motion import Motion, Motions
from insitu.program.nodes import Function, Order
from insitu.support.bindings import IrOperation, ops_in
from insitu.support.editing import all_ops
from insitu.support.errors import InsituError, place_of

Placed = Sequence[tuple[IrOperation, int]]  # each op as it is written, with its new position


def check_orders(plan: FunctionPlan, motions: Motions) -> None:
    function, reorders = plan.function, plan.edits.reorders
    if {at: edit.order for at, edit in reorders.items()} != function.orders:
        raise fault("the ops were planned in another order than they get", function.place)
    for block, edit in reorders.items():
        placed = _placed(list(ops_in(block.ir)), edit.order, function)
        _check_operands(placed)
        _check_effects(placed, function, motions)


def _placed(written: list[IrOperation], order: Order, function: Function) -> Placed:
    numbers, moved, last = order.numbers, set(order.moved), len(written) - 1
    if sorted(numbers) != list(range(len(written))):
        raise fault("the new order of a block does not have each of its ops once", function.place)
    if numbers[last] != last or last in moved:
        raise _misplaced(written[last], "must end its block")
    staying = [number for position, number in enumerate(numbers) if position not in moved]
    if staying != sorted(staying) or list(order.moved) != sorted(moved):
        raise fault("the ops that are moved do not give the planned order", function.place)
    return list(zip(written, sorted(range(len(written)), key=numbers.__getitem__), strict=True))


def _check_operands(placed: Placed) -> None:
    defined = {result: (op, position) for op, position in placed for result in op.results}
    for user, position in placed:
        for operand in (operand for each in all_ops(user) for operand in each.operands):
            if operand in defined and defined[operand][1] > position:
                raise _misplaced(defined[operand][0], "comes after an op that uses it")


def _check_effects(placed: Placed, function: Function, motions: Motions) -> None:
    last_effect = last_stop = -1
    latest = accumulate((position for _, position in placed), max)
    for (op, position), furthest in zip(placed, latest, strict=True):
        motion = motions.of(op, function)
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
