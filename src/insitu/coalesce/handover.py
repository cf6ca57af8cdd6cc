"""Lets a memref that needs a buffer of its own take its tensor's, if nothing else has seen that.

    %sum = linalg.add ... outs(%empty)
    %m = bufferization.to_buffer %sum    // no copy
    return %m

Invariant: the buffer is a new one of the same block, and each tensor on the way has no other use.
"""

from dataclasses import replace

from insitu.analysis.problem import REQUESTED, Problem
from insitu.program.nodes import Cause, Operand, Reason, Turn


def hand_over_buffers(problem: Problem) -> Problem:
    takers = {
        source: allocation
        for source in (memref.source for memref in problem.flow.function.exposed)
        if source and source.reason == Reason(Cause.OWNERSHIP)
        if (allocation := _sole_allocation(source, problem))
    }
    if not takers:
        return problem
    new = {operand: reason for operand, reason in problem.new.items() if operand not in takers}
    # It must stay a new buffer, so it gets a reason: coalescing then proposes no other place.
    new.update({each: problem.new[each] or REQUESTED for each in takers.values()})
    return replace(problem, new=new, urgent=problem.urgent | takers.keys())


def _sole_allocation(use: Operand, problem: Problem) -> Operand | None:
    """The operand that allocates, behind a chain of updates in one block that nothing else uses."""
    flow = problem.flow
    while True:
        value = flow.value[use]
        source, view = flow.source[value], flow.view[value]
        if source is None or flow.uses[value] != [use] or value.block is not use.op.block:
            return None
        if source in problem.new and not source.unbufferized:
            return source if view is None or view.narrows else None
        if view is not None or problem.turn(source) is not Turn.NORMAL or source not in flow.writes:
            return None
        use = source
