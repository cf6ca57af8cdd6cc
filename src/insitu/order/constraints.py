"""Makes a step for each op of a block, and links it to the steps that it has to follow.

Invariant: any order of the steps in which each follows its `before` computes what the block does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from insitu.order.meter import Step
from insitu.program.motion import Motion, Motions, with_nested
from insitu.program.nodes import Block, Function, Op
from insitu.support.bindings import IrOperation, IrValue, ops_in


class Constrained(NamedTuple):
    """Each list is in the order that the block was read in, which numbers the steps."""

    steps: Sequence[Step]
    ops: Sequence[IrOperation]
    makers: Sequence[Sequence[Step]]  # of the values that each op uses
    motions: Sequence[Motion]
    step_of: Mapping[Op, Step]  # One op, such as a vector.mask, may have several nodes.


def constrain_steps(block: Block, function: Function, motions: Motions) -> Constrained:
    ops = list(ops_in(block.ir))
    if order := function.orders.get(block):
        ops = [ops[number] for number in order.numbers]
    steps = [Step(number) for number in range(len(ops))]
    made: dict[IrValue, Step] = {}
    makers, kinds = [], []
    for op, step in zip(ops, steps, strict=True):
        held = with_nested(op)
        makers.append([maker for each in held for maker in map(made.get, each.operands) if maker])
        kinds.append(Motion.FENCE if step is steps[-1] else motions.of_all(held, function))
        step.follow(makers[-1])
        made.update(dict.fromkeys(op.results, step))
    _order_effects(steps, kinds)
    return Constrained(steps, ops, makers, kinds, _steps_of_nodes(block, ops, steps))


def _order_effects(steps: Sequence[Step], motions: Sequence[Motion]) -> None:
    effect: list[Step] = []  # the last one, if there is any
    stop: list[Step] = []  # likewise
    since_fence: list[Step] = []
    for step, motion in zip(steps, motions, strict=True):
        step.follow(stop)
        if motion is Motion.FENCE:
            step.follow(since_fence)
            since_fence = []
        if motion is not Motion.PURE:
            step.follow(effect)
            effect, stop = [step], [step] if motion >= Motion.STOP else stop
        since_fence.append(step)


def _steps_of_nodes(
    block: Block, ops: Sequence[IrOperation], steps: Sequence[Step]
) -> dict[Op, Step]:
    """Walks both lists in step, since hashing an op takes as long as it has operands."""
    found, number = {}, 0
    for node in block.ops:
        op = op_of(node)
        while ops[number] != op:
            number += 1
        found[node] = steps[number]
    return found


def op_of(node: Op) -> IrOperation:
    """The op of its block that it stands for."""
    op = node.anchor
    while op.block != node.block.ir:
        op = op.parent
    return op
