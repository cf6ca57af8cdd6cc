"""Derives a function's summary from its decisions.

Invariant: the summary says no less than the body does, so a caller that allows for it is safe.
"""

from collections.abc import Iterable
from functools import reduce

from insitu.calls.signatures import boundary_layout
from insitu.calls.summaries import ResultSummary, Summary, as_argument, indices, unseen_summary
from insitu.memory.buffers import Assignment, joined
from insitu.memory.ownership import Ending, Owners
from insitu.program.memory_regions import MemoryRegion, Regions
from insitu.program.nodes import Buffer, Function, Operand, Origin, Ownership, Value
from insitu.program.types import BufferType
from insitu.program.views import Cast, Returned
from insitu.support.graphs import closure
from insitu.support.options import Options

Endings = dict[int, Ending]
_FOREIGN = (Origin.MEMREF, Origin.TENSOR)
_CONSTANT = (Origin.CONSTANT, Origin.RETURNED)  # if they are read-only


def returned_operands(function: Function) -> dict[int, list[Operand]]:
    returned: dict[int, list[Operand]] = {index: [] for index in function.result_types}
    for op in function.returns:
        for operand in op.edges[0].operands:
            returned[operand.index].append(operand)
    return returned


def whole_argument(buffer: Buffer, region: MemoryRegion, regions: Regions) -> Value | None:
    """The argument that this region of this buffer is all of, if there is one."""
    if isinstance(buffer, Operand) or buffer.origin is not Origin.ARGUMENT:
        return None
    return buffer if region.whole is regions[buffer] else None


def summarize(assigned: Assignment) -> tuple[Summary, Endings]:
    """The summary before anything is freed, and what each result must be when it is returned."""
    flow, function = assigned.flow, assigned.flow.function
    if not function.converts_signature:
        return Summary(), {}
    if not function.blocks:
        accesses = {index: each.declared_access for index, each in function.parameters.items()}
        summary = unseen_summary(accesses, function.result_types, assigned.problem.options)
        tied = {
            n: ResultSummary(summary.results[n].layout, tie) for n, tie in function.ties.items()
        }
        return Summary(summary.reads, summary.writes, {**summary.results, **tied}), {}

    def may_be(buffer: Buffer) -> Iterable[Buffer]:
        arriving = flow.incoming.get(buffer, ()) if isinstance(buffer, Value) else ()
        return map(assigned.buffer_of, arriving)

    arguments = function.blocks[0].arguments
    in_place = (o for o in flow.writes if o not in assigned.new and o in flow.value)
    written = closure(set(map(assigned.buffer_of, in_place)), may_be)
    reads = indices(*[each.index for each in arguments if each in assigned.problem.contents.read])
    writes = indices(*[each.index for each in arguments if each in written])
    results, endings = _results(assigned) if function.result_types else ({}, {})
    return Summary(reads, writes, results), endings


def _results(assigned: Assignment) -> tuple[dict[int, ResultSummary], Endings]:
    regions, returned = assigned.problem.regions, returned_operands(assigned.flow.function)
    results, endings = {}, {}
    donated: set[int] = set()
    for index, operands in returned.items():
        layout = _layout(assigned, index, operands)
        same = {whole_argument(assigned.buffer_of(o), regions[o], regions) for o in operands}
        whole = same.pop() if len(same) == 1 else None
        if whole is not None and _may_return(assigned, whole, operands, donated):
            reshaped = any(regions[operand] is not regions[whole] for operand in operands)
            results[index] = as_argument(layout, whole.index, reshaped)
            endings[index] = Ending.ARGUMENT
        else:
            results[index], endings[index] = ResultSummary(layout), Ending.FRESH
    if Ending.FRESH in endings.values():
        _add_aliases(assigned, returned, results, endings)
    return results, endings


def _add_aliases(
    assigned: Assignment,
    returned: dict[int, list[Operand]],
    results: dict[int, ResultSummary],
    endings: Endings,
) -> None:
    """Says of each result that is not just an argument what memory it may be."""
    flow, function, buffer_of = assigned.flow, assigned.flow.function, assigned.buffer_of
    rivals = [(buffer_of(each[0]), buffer_of(o)) for each in returned.values() for o in each[1:]]
    group_of = joined([*assigned.sharers(), *rivals]).find
    arguments: dict[Buffer, list[int]] = {}
    for argument in function.blocks[0].arguments:
        arguments.setdefault(group_of(argument), []).append(argument.index)
    aliases = {group: indices(*numbers) for group, numbers in arguments.items()}
    borrowed = {group_of(value) for value in flow.values if value.origin in _FOREIGN}
    read_only = {group_of(value) for value in flow.read_only if value.origin in _CONSTANT}
    read_only |= {group_of(op.results[0]) for op in flow.folded}
    if not assigned.problem.options.convention.hands_over_results:
        read_only |= borrowed
    elif assigned.problem.options.names_identity_layouts:
        # A memref is returned as a bare pointer to its allocation, and a global has none.
        borrowed |= read_only
    new = {group_of(buffer_of(operand)) for operand in assigned.new if operand in flow.value}
    new |= {group_of(value) for value, handed in flow.handed.items() if handed.may_be_new}
    members: dict[Buffer, list[int]] = {}
    for index, operands in returned.items():
        if operands and endings[index] is Ending.FRESH:
            members.setdefault(group_of(buffer_of(operands[0])), []).append(index)
    # Only callers that are all known, and not yet planned, can take whatever comes.
    is_free = function.has_known_callers and not function.recursive
    for group, numbers in members.items():
        sharing = (aliases.get(group, indices()), numbers[0] if numbers[1:] else None)
        for index in numbers:
            layout, marks = results[index].layout, (group in read_only, group in new)
            results[index] = ResultSummary(layout, None, False, *sharing, *marks)
            fits = all(assigned.type_of(operand).fits(layout) for operand in returned[index])
            if is_free and fits and group not in borrowed:
                endings[index] = Ending.ANY


def _may_return(
    assigned: Assignment, argument: Value, operands: list[Operand], donated: set[int]
) -> bool:
    """Whether the function's convention lets a result be this argument's buffer."""
    function, options = assigned.flow.function, assigned.problem.options
    if not options.convention.hands_over_results:
        return True
    fits = all(assigned.type_of(o).fits(boundary_layout(o.value.type, options)) for o in operands)
    if function.has_known_callers:
        return fits or not options.names_identity_layouts
    if function.address_taken or argument in assigned.flow.read_only or argument.index in donated:
        return False
    donated.add(argument.index)
    return fits


def _layout(assigned: Assignment, index: int, operands: list[Operand]) -> BufferType:
    function, options = assigned.flow.function, assigned.problem.options
    type_ = function.result_types[index]
    if options.convention.tailors_private_functions:
        is_inferred = function.is_private and not options.names_identity_layouts
        layouts = [*map(assigned.type_of, operands)]
    else:
        is_asked = options.function_boundary_type_conversion == "infer-layout-map"
        is_inferred = is_asked and not function.recursive
        layouts = [_before_cast(operand, assigned) for operand in operands]
    if not operands or not is_inferred or function.address_taken or type_.layout:
        return boundary_layout(type_, options)
    if options.convention.tailors_private_functions:
        return reduce(BufferType.joined, layouts)
    return layouts[0] if len(set(layouts)) == 1 else layouts[0].any_layout(type_.shape)


def _before_cast(operand: Operand, assigned: Assignment) -> BufferType:
    """Upstream's signatures look through a cast that ends in a fully dynamic layout."""
    layout, value = assigned.type_of(operand), assigned.flow.value[operand]
    source, view = assigned.flow.source[value], assigned.flow.view[value]
    if operand not in assigned.new and source and layout == layout.any_layout(layout.shape):
        if isinstance(view, Returned):
            return view.type
        if isinstance(view, Cast):
            return assigned.type_of(source)
    return layout


def promises(
    function: Function, summary: Summary, endings: Endings, options: Options
) -> tuple[Endings, dict[int, BufferType]]:
    """What each result must be when it is returned, and in which layout."""
    if function.recursive:  # Its callers within the group rely on the summary as it stands.
        endings = {
            index: Ending.FRESH if result.equivalent is None else Ending.ARGUMENT
            for index, result in summary.results.items()
            if endings.get(index) is not Ending.DELIVERED
        } | {index: each for index, each in endings.items() if each is Ending.DELIVERED}
    layouts = {index: result.layout for index, result in summary.results.items()}
    for index, ending in endings.items():
        if ending is Ending.FRESH:
            layouts[index] = fresh_result(function, index, options).layout
    return endings, layouts


def with_ownership(summary: Summary, endings: Endings, owners: Owners) -> Summary:
    """The summary once the function's frees are settled."""
    function, options = owners.assignment.flow.function, owners.assignment.problem.options
    if not options.convention.frees_buffers or all(e is Ending.ARGUMENT for e in endings.values()):
        return summary
    results = dict(summary.results)
    for index, operands in returned_operands(function).items():
        owned = set(map(owners.arriving, operands))
        if endings[index] is Ending.FRESH:
            results[index] = fresh_result(function, index, options)
        elif endings[index] is Ending.ANY:
            ownership = owned.pop() if len(owned) == 1 else Ownership.SOMETIMES
            results[index] = results[index]._replace(ownership=ownership)
    leaders: dict[int, int] = {}  # A fresh result has left its alias group, and may have led it.
    for index, result in results.items():
        if result.alias_group is not None:
            leader = leaders.setdefault(result.alias_group, index)
            results[index] = result._replace(alias_group=leader)
    return Summary(summary.reads, summary.writes, results)


def fresh_result(function: Function, index: int, options: Options) -> ResultSummary:
    layout = boundary_layout(function.result_types[index], options)
    return ResultSummary(layout, ownership=Ownership.ALWAYS)
