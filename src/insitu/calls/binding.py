"""Makes a function's Dataflow: what its nodes say, and what its callees' summaries promise.

The reader cannot know the second. It takes a call to read its operands and to return unrelated
tensors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from insitu.analysis.dataflow import Dataflow, Handed, Overlay
from insitu.calls.signatures import Signature, boundary_layout
from insitu.calls.summaries import ResultSummary, Summary, unseen_summary
from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Reason, Value
from insitu.program.types import BufferType
from insitu.program.views import CAST, Returned
from insitu.support.options import Options

_USES, *_UNCHANGED = map(Overlay.of, ("uses", "targets", "source", "view", "reads"))


class Interfaces(NamedTuple):
    """All that a function's callers know of it."""

    signatures: Mapping[Function, Signature]
    summaries: dict[Function, Summary]  # It grows as functions are planned.
    options: Options


def bind_calls(
    function: Function, ops: Sequence[Op], values: Sequence[Value], known: Interfaces
) -> Dataflow:
    value = {operand: operand.value for op in ops for operand in op.operands}
    writes = {operand for operand in value if operand.writes}
    demand = {operand: operand.demand for operand in value if operand.demand}
    read_only, incoming, group, handed = {*known.signatures[function].read_only}, {}, {}, {}
    for each in (each for each in values if each.source is None):
        if each.incoming:
            incoming[each] = each.incoming
        if each.alias_group:
            group[each] = each.alias_group
        if each.read_only:
            read_only.add(each)
    targets, source, view, reads = (t.plus({}) if function.calls else t for t in _UNCHANGED)
    for call in function.calls:
        operands = arguments_of(call)
        summary, layouts = _callee_of(call, function, known)
        for index, operand in operands.items():
            demand[operand] = layouts[index]
            reads[operand] = index in summary.reads
            if index in summary.writes:
                writes.add(operand)
        leaders: dict[int, Value] = {}  # of the alias groups
        for result in call.results:
            promised = summary.results[result.index]
            if promised.equivalent is not None:
                same = source[result] = operands[promised.equivalent]
                targets[same] = (*targets[same], result)
                view[result] = returned_view(promised, same, result, known.options)
                continue
            layout = CAST.layout(promised.layout, result.type.shape)
            handed[result] = Handed(layout, promised.ownership, promised.may_be_new)
            if promised.read_only:
                read_only.add(result)
            if promised.alias_group is not None:
                group[result] = leaders.setdefault(promised.alias_group, result)
            if group.get(result, result) is result and promised.aliases:
                incoming[result] = [operands[argument] for argument in sorted(promised.aliases)]
                targets.update({each: (*targets[each], result) for each in incoming[result]})
            elif group.get(result) in incoming:
                incoming[result] = incoming[group[result]]
    links = (value, targets, _USES, source, view, reads, writes, read_only, incoming, group)
    return Dataflow(function, ops, values, *links, demand, function.pinned, handed, {})


def arguments_of(call: Op) -> dict[int, Operand]:
    """By the number of each parameter. An indirect call's first operand is its callee."""
    return {o.index - (call.detail is None): o for o in call.operands if o.index != HIDDEN}


def _callee_of(
    call: Op, caller: Function, known: Interfaces
) -> tuple[Summary, Mapping[int, BufferType]]:
    if callee := caller.callee(call):
        return known.summaries[callee], known.signatures[callee].layouts
    options = known.options
    layouts = {n: boundary_layout(o.value.type, options) for n, o in arguments_of(call).items()}
    results = {result.index: result.type for result in call.results}
    summary = unseen_summary(dict.fromkeys(layouts, "read-write"), results, options)
    may_be_constant = not options.convention.hands_over_results
    promised = {n: each._replace(read_only=may_be_constant) for n, each in summary.results.items()}
    return replace(summary, results=promised), layouts


def copies_at_boundaries(flow: Dataflow, known: Interfaces) -> dict[Operand, Reason]:
    """The operands of returns and calls that must be copied if results are not handed over."""
    constants = known.signatures[flow.function].copied
    copies = {operand: Reason(Cause.READ_ONLY, operand.value) for operand in constants}
    for call in () if known.options.convention.hands_over_results else flow.function.calls:
        # The results of a function with no body may show an argument's old contents.
        callee = flow.function.callee(call)
        if callee and not callee.blocks and any(flow.uses[result] for result in call.results):
            written = (each for each in call.operands if each in flow.writes and flow.targets[each])
            copies.update(dict.fromkeys(written, Reason(Cause.REQUESTED)))
    return copies


def returned_view(
    promised: ResultSummary, operand: Operand, result: Value, options: Options
) -> Returned | None:
    """How a result shows the operand that it is. None if the operand's own memref will serve."""
    is_same = not promised.reshaped and result.type is operand.value.type
    if is_same and options.convention.tailors_private_functions:
        return None
    return Returned(promised.layout, promised.reshaped)
