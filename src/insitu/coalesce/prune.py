"""Leaves out pure ops whose buffers nothing uses, such as a fill that every user redoes."""

from insitu.program.marks import marks_of
from insitu.program.nodes import Contents, Function, Op


def prune(function: Function) -> None:
    redone: set[Op] = set()  # A user's attributes go on each repetition of these.
    for op in reversed(function.ops):
        if op.model.pure and _is_unused(op) and (op in redone or not marks_of(op)):
            op.elided = True
            continue
        for operand in op.operands:
            if operand.contents is Contents.RECOMPUTE and operand.named.fill is not None:
                redone.add(operand.named.fill.op)


def _is_unused(op: Op) -> bool:
    if any(operand.writes and operand.keeps_buffer for operand in op.operands):
        return False  # The buffer may be one that the caller or the input's own ops can see.
    return bool(op.results) and not any(result.live_uses() for result in op.results)
