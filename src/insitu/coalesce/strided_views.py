"""Proposes that a transpose or broadcast be a view of its source, so that the op need not run.

The candidate is the op's input. The op keeps its own destination until layouts are settled, and
writes its result there if the candidate is refused.

Invariant: but for those that are asked for, no view has a layout that slows a reader. That is
tested here as if the source were contiguous, and again once its layout is known.
"""

from dataclasses import replace
from itertools import islice

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.problem import Candidate, Problem
from insitu.coalesce.folding import NO_FOLDS, Folds
from insitu.coalesce.readers import readers_of
from insitu.program.chains import Step, chain
from insitu.program.nodes import HIDDEN, Operand, Origin, Value
from insitu.support.limits import SEARCH, give_up


def propose_views(problem: Problem, folds: Folds = NO_FOLDS) -> Problem:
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
        head = _head_of(flow.value[operand], before)
        if head is None or head.origin is Origin.MEMREF:  # A store could change it under the view.
            continue
        if (uses := _reads_of(result, flow)) is None:
            continue
        # A weight with no data cannot be folded, and should not cost a buffer for that.
        weight = head.op.detail if head.op and head.op.model.traits.constant else None
        is_wanted = options.all_strided_views or (weight is not None and folds.lacks_data(weight))
        takes = None if is_wanted else readers_of(result, uses, problem).take
        assert op.permutes is not None
        if takes is None or takes(op.permutes.layout(operand.value.type.plain, result.type.shape)):
            targets[operand], source[result], view[result] = (result,), operand, op.permutes
            candidates[operand] = Candidate(result, takes=takes)
    return replace(problem, flow=flow, candidates={**problem.candidates, **candidates})


def _head_of(value: Value, before: Step) -> Value | None:
    """The value that brings the memory which this one lies in. None if that is too far back."""
    *nearer, head = islice(chain(value, before), SEARCH.view_users + 1)
    if len(nearer) == SEARCH.view_users:
        give_up("view_users")
        return None
    return head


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
