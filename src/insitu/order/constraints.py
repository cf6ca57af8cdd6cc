"""Adds to a block's steps what the Program leaves out: ops on scalars, and all effects.

Invariant: any order of the steps in which each follows its `before` computes what the block does.
"""

from collections.abc import Sequence

from insitu.order.meter import Step
from insitu.program.motion import Motion, Motions, owner_in
from insitu.program.nodes import Block, Function
from insitu.support.bindings import IrOperation, ops_in
from insitu.support.partition import grouped


def constrain_steps(
    block: Block, traced: Sequence[Step], function: Function, motions: Motions
) -> dict[Step, IrOperation]:
    """The steps in the order of the text. An op that holds other nodes has several: see `own`."""
    numbers = {op: number for number, op in enumerate(ops_in(block.ir))}
    of_op = grouped(traced, lambda step: owner_in(step.op.ir, numbers))
    groups = [of_op.get(number) or [Step(None)] for number in range(len(numbers))]
    own = [group[-1] for group in groups]  # Where this step goes, the op goes.
    operands: list[list[Step]] = [group[:-1] for group in groups]
    for op, step in zip(numbers, own, strict=True):
        for use in (use for result in op.results for use in result.uses):
            if (user := owner_in(use.owner.operation, numbers)) is not None:
                operands[user].append(step)
    effect: list[Step] = []  # the last one, if there is any
    stop: list[Step] = []  # likewise
    since_fence: list[Step] = []
    for op, step, used in zip(numbers, own, operands, strict=True):
        motion = Motion.FENCE if step is own[-1] else motions.of(op, function)
        step.follow([*used, *stop])
        if motion is not Motion.PURE:
            step.follow([*effect, *(since_fence if motion is Motion.FENCE else ())])
            effect, stop = [step], [step] if motion >= Motion.STOP else stop
        since_fence = [] if motion is Motion.FENCE else since_fence
        since_fence.append(step)
    return {step: op for op, group in zip(numbers, groups, strict=True) for step in group}
