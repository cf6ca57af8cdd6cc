"""Leaves out pure ops whose buffers nothing uses, such as a fill that every user repeats."""

from dataclasses import replace
from operator import attrgetter

from insitu.analysis.placement import Start
from insitu.coalesce.folding import with_folded_ops
from insitu.coalesce.targets import schedule_added
from insitu.memory.typed import Typed
from insitu.program.marks import marks_of
from insitu.program.nodes import Op, Operand
from insitu.support.partition import grouped


def prune(typed: Typed) -> Typed:
    """Also moves each op that planning added to the first of its users that is left."""
    flow = with_folded_ops(typed.flow)
    omitted = {op for op, recipe in flow.folded.items() if recipe is None}
    repeated: set[Op] = set()  # A user's attributes go on each repetition of these.

    def is_live(use: Operand) -> bool:
        return use.op not in omitted and typed.touches_value(use)

    def is_unused(op: Op) -> bool:
        for result in op.results:
            for use in flow.uses[result]:
                if flow.value.get(use) is result and is_live(use):
                    return False
        # A buffer that it writes may be one that the caller or the input's own ops can see.
        is_seen = any(each in flow.writes and typed.keeps_buffer(each) for each in op.operands)
        return bool(op.results) and not is_seen

    filled = [operand for operand, start in typed.starts.items() if start is Start.FILL]
    filled_by_op = grouped(filled, attrgetter("op"))
    for op in reversed(flow.ops) if typed.problem.options.recompute_fills else ():
        if op.model.traits.pure and is_unused(op) and (op in repeated or not marks_of(op)):
            omitted.add(op)
        elif op in filled_by_op:
            splats = typed.problem.contents.splats
            repeated.update(splats[flow.named(operand)].op for operand in filled_by_op[op])
    kept = schedule_added(flow, is_live)
    if kept is flow and not omitted:
        return typed
    # An omitted op may still point at an added one that is gone, and so at no buffer.
    gone = {op.results[0] for op in set(flow.added).difference(kept.added)}
    stranded = {use: None for use, value in kept.value.items() if value in gone} if gone else {}
    return replace(typed, flow=kept, omitted=omitted, new={**stranded, **typed.new})
