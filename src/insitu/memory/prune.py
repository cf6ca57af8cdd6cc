"""Leaves out pure ops whose buffers nothing uses, such as a fill that every user repeats."""

from dataclasses import replace

from insitu.analysis.placement import Start
from insitu.coalesce.folding import with_folded_ops
from insitu.coalesce.targets import schedule_added
from insitu.memory.typed import Typed
from insitu.program.marks import marks_of
from insitu.program.nodes import Op, Operand


def prune(typed: Typed) -> Typed:
    """Also moves each op that planning added to the first of its users that is left."""
    flow = with_folded_ops(typed.flow)
    omitted = {op for op, recipe in flow.folded.items() if recipe is None}
    repeated: set[Op] = set()  # A user's attributes go on each repetition of these.

    def is_live(use: Operand) -> bool:
        return use.op not in omitted and typed.touches_value(use)

    def is_unused(op: Op) -> bool:
        if any(operand in flow.writes and typed.keeps_buffer(operand) for operand in op.operands):
            return False  # The buffer may be one that the caller or the input's own ops can see.
        uses = (use for v in op.results for use in flow.uses[v] if flow.value.get(use) is v)
        return bool(op.results) and not any(map(is_live, uses))

    for op in reversed(flow.ops) if typed.problem.options.recompute_fills else ():
        if op.model.traits.pure and is_unused(op) and (op in repeated or not marks_of(op)):
            omitted.add(op)
            continue
        for operand in op.operands:
            if typed.starts.get(operand) is Start.FILL:
                repeated.add(typed.problem.contents.splats[flow.named(operand)].op)
    kept = schedule_added(flow, is_live)
    if kept is flow and not omitted:
        return typed
    # An omitted op may still point at an added one that is gone, and so at no buffer.
    gone = {op.results[0] for op in set(flow.added).difference(kept.added)}
    stranded = {use: None for use, value in kept.value.items() if value in gone} if gone else {}
    return replace(typed, flow=kept, omitted=omitted, new={**stranded, **typed.new})
