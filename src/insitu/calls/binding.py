"""Gives each call the effects that its callee's summary promises.

The reader cannot know those: it takes a call to read its operands and to return unrelated tensors.
"""

from collections.abc import Mapping
from dataclasses import replace

from insitu.analysis.dataflow import Dataflow, Handed
from insitu.calls.signatures import Signature, boundary_layout
from insitu.calls.summaries import ResultSummary, Summary, unseen_summary
from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Reason, Value
from insitu.program.types import BufferType
from insitu.program.views import CAST, Returned
from insitu.support.options import Options


def bind_calls(
    flow: Dataflow,
    signatures: Mapping[Function, Signature],
    summaries: Mapping[Function, Summary],
    options: Options,
) -> Dataflow:
    calls = [call for call in flow.function.calls if call.operands or call.results]
    if not calls:
        return flow
    reads, writes, read_only = {*flow.reads}, {*flow.writes}, {*flow.read_only}
    targets, source, view = dict(flow.targets), dict(flow.source), dict(flow.view)
    incoming, group, demand = dict(flow.incoming), dict(flow.alias_group), dict(flow.demand)
    handed: dict[Value, Handed] = {}
    for call in calls:
        operands = arguments_of(call)
        summary, layouts = _callee_of(call, flow.function, signatures, summaries, options)
        reads.difference_update(o for index, o in operands.items() if index not in summary.reads)
        writes.update(operands[index] for index in summary.writes)
        demand.update((operand, layouts[index]) for index, operand in operands.items())
        results = {result.index: result for result in call.results}
        shared: dict[int, list[Operand]] = {}  # by alias group, the operands that it may be
        for index, result in results.items():
            promised = summary.results[index]
            if promised.equivalent is not None:
                same = source[result] = operands[promised.equivalent]
                targets[same] = (*targets[same], result)
                view[result] = returned_view(promised, same, result, options)
                continue
            layout = CAST.layout(promised.layout, result.type.shape)
            handed[result] = Handed(layout, promised.ownership, promised.may_be_new)
            read_only.update([result] if promised.read_only else [])
            leader = index
            if promised.alias_group is not None:
                leader, group[result] = promised.alias_group, results[promised.alias_group]
            if leader not in shared:
                shared[leader] = [operands[argument] for argument in sorted(promised.aliases)]
                targets.update({each: (*targets[each], result) for each in shared[leader]})
            if shared[leader]:
                incoming[result] = shared[leader]
    flow = replace(flow, reads=reads, writes=writes, read_only=read_only, demand=demand)
    flow = replace(flow, targets=targets, source=source, view=view)
    return replace(flow, incoming=incoming, alias_group=group, handed=handed)


def arguments_of(call: Op) -> dict[int, Operand]:
    """By the number of each parameter. An indirect call's first operand is its callee."""
    return {o.index - (call.detail is None): o for o in call.operands if o.index != HIDDEN}


def _callee_of(
    call: Op,
    caller: Function,
    signatures: Mapping[Function, Signature],
    summaries: Mapping[Function, Summary],
    options: Options,
) -> tuple[Summary, Mapping[int, BufferType]]:
    if callee := caller.callee(call):
        return summaries[callee], signatures[callee].layouts
    layouts = {n: boundary_layout(o.value.type, options) for n, o in arguments_of(call).items()}
    results = {result.index: result.type for result in call.results}
    summary = unseen_summary(dict.fromkeys(layouts, "read-write"), results, options)
    may_be_constant = not options.convention.hands_over_results
    promised = {n: each._replace(read_only=may_be_constant) for n, each in summary.results.items()}
    return replace(summary, results=promised), layouts


def copies_for_unseen_callees(flow: Dataflow, options: Options) -> dict[Operand, Reason]:
    """Where no convention says so, such a callee's results may show an argument's old contents."""
    unseen = (call for call in flow.function.calls if _has_no_body(flow.function.callee(call)))
    return {
        operand: Reason(Cause.REQUESTED)
        for call in (() if options.convention.hands_over_results else unseen)
        if any(flow.uses[result] for result in call.results)
        for operand in call.operands
        if operand in flow.writes and flow.targets[operand]
    }


def _has_no_body(callee: Function | None) -> bool:
    return callee is not None and not callee.blocks


def returned_view(
    promised: ResultSummary, operand: Operand, result: Value, options: Options
) -> Returned | None:
    """How a result shows the operand that it is. None if the operand's own memref will serve."""
    is_same = not promised.reshaped and result.type is operand.value.type
    if is_same and options.convention.tailors_private_functions:
        return None
    return Returned(promised.layout, promised.reshaped)
