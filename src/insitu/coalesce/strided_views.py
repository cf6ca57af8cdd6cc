"""Proposes that a transpose or broadcast be a view of its source, so that the op need not run.

The candidate is the op's input. The op keeps its own destination until layouts are settled, and
writes its result there if the candidate is refused.

Invariant: unless the options ask for every view, none has a layout that slows a reader. That is
tested here as if the source were contiguous, and again once its layout is known.
"""

from dataclasses import replace
from itertools import islice

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.problem import Candidate, Problem
from insitu.coalesce.readers import readers_of
from insitu.program.chains import Step, chain
from insitu.program.nodes import HIDDEN, Operand, Origin, Value
from insitu.support.limits import SEARCH, give_up


def propose_views(problem: Problem) -> Problem:
    flow, options = problem.flow, problem.options
    ops = [op for op in flow.ops if op.permutes]
    ops = [op for op in ops if op.destination and problem.is_fresh(op.destination)]
    if not (ops and options.strided_views):
        return problem
    targets, source, view = flow.targets.plus({}), flow.source.plus({}), flow.view.plus({})
    flow = replace(flow, targets=targets, source=source, view=view)
    before = flow.links(lambda _, operand: operand not in problem.new)
    candidates = {}
    for op in ops:
        operand, result = op.operands[0], op.results[0]
        if _is_borrowed(flow.value[operand], before) or (uses := _reads_of(result, flow)) is None:
            continue
        takes = None if options.all_strided_views else readers_of(result, uses, problem).take
        assert op.permutes is not None
        if takes is None or takes(op.permutes.layout(operand.value.type.plain, result.type.shape)):
            targets[operand], source[result], view[result] = (result,), operand, op.permutes
            candidates[operand] = Candidate(result, takes=takes)
    return replace(problem, flow=flow, candidates={**problem.candidates, **candidates})


def _is_borrowed(value: Value, before: Step) -> bool:
    """Whether it may lie in a memref of the input, which other memrefs may change under a view."""
    *nearer, head = islice(chain(value, before), SEARCH.view_users + 1)
    if len(nearer) == SEARCH.view_users:
        give_up("view_users")
    return len(nearer) == SEARCH.view_users or head.origin is Origin.MEMREF


def _reads_of(result: Value, flow: Dataflow) -> list[Operand] | None:
    """The uses of it and of its views, if all of them only read and can work on any layout."""
    pending, uses = [result], []
    for _ in range(SEARCH.view_users):
        for use in flow.uses[pending.pop()]:
            is_passed_on = use.inserted_at or use.op.edges or use.index == HIDDEN
            if is_passed_on or use in flow.writes or use in flow.demand:
                return None
            uses.append(use)
            pending += flow.targets[use]
        if not pending:
            return uses
    give_up("view_users")
    return None
