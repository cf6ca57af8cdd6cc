"""Leaves out pure ops whose buffers nothing uses, such as a fill that every user redoes."""

from insitu.graph.nodes import Function, Op


def prune(function: Function) -> None:
    for op in reversed(function.ops):
        if op.model.pure and _is_unused(op):
            op.elided = True


def _is_unused(op: Op) -> bool:
    if any(operand.writes and operand.keeps_buffer for operand in op.operands):
        return False  # The buffer may be one that the caller or the input's own ops can see.
    return bool(op.results) and not any(result.live_uses() for result in op.results)
