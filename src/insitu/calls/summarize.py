"""Derives a function's summary from its decisions."""

from collections import Counter

from insitu.analysis.locate import join_sharers
from insitu.calls.signatures import boundary_layout
from insitu.calls.summaries import ResultSummary, Summary
from insitu.memory.layouts import buffer_type
from insitu.memory.ownership import arriving_ownership
from insitu.program.nodes import Buffer, Ending, Function, Operand, Origin, Ownership, Value
from insitu.program.types import BufferType
from insitu.program.views import Cast, Returned
from insitu.support.options import Options
from insitu.support.partition import Partition


def returned_operands(function: Function) -> dict[int, list[Operand]]:
    returned: dict[int, list[Operand]] = {index: [] for index in function.result_types}
    for op in function.returns:
        for operand in op.operands:
            if operand.index in returned:
                returned[operand.index].append(operand)
    return returned


def equivalent_argument(operand: Operand) -> Value | None:
    """The argument whose whole buffer the operand is."""
    argument = operand.buffer.value
    if argument is None or argument.origin is not Origin.ARGUMENT:
        return None
    return argument if operand.location.whole is argument.location else None


def summarize(function: Function, options: Options) -> tuple[Summary, dict[int, Ending]]:
    """The summary before anything is freed, and what each result must be when it is returned."""
    arguments = function.blocks[0].arguments
    reads = frozenset(argument.index for argument in arguments if argument.is_read)
    written = _written_buffers(function)
    writes = frozenset(argument.index for argument in arguments if argument.buffer in written)
    if not function.result_types:
        return Summary(reads, writes), {}
    returned = returned_operands(function)
    sharing = _sharing(function, returned)
    aliases: dict[Buffer, set[int]] = {}
    read_only: set[Buffer] = set()
    borrowed: set[Buffer] = set()
    new = {sharing.find(o.buffer) for op in function.ops for o in op.operands if not o.in_place}
    for value in function.values:
        if value.origin is Origin.ARGUMENT:
            aliases.setdefault(sharing.find(value.buffer), set()).add(value.index)
        elif value.origin in (Origin.MEMREF, Origin.TENSOR):
            borrowed.add(sharing.find(value.buffer))
        elif value.read_only and value.buffer.site is None:
            read_only.add(sharing.find(value.buffer))
        if value.may_be_new:
            new.add(sharing.find(value.buffer))
    frozen = {group: frozenset(indices) for group, indices in aliases.items()}
    results, endings = {}, {}
    groups: dict[int, Buffer] = {}
    donated: set[int] = set()
    for index, operands in returned.items():
        result = ResultSummary(_layout(function, index, operands, options))
        group = sharing.find(operands[0].buffer) if operands else None
        if group is not None:
            is_lent = group in borrowed and not options.convention.hands_over_results
            is_read_only = group in read_only or is_lent
            result = result._replace(aliases=frozen.get(group, frozenset()), read_only=is_read_only)
            result = result._replace(may_be_new=group in new)
        same = {equivalent_argument(operand) for operand in operands}
        argument = same.pop() if len(same) == 1 else None
        if argument is not None and _may_return(function, argument, operands, donated, options):
            reshaped = any(operand.location is not argument.location for operand in operands)
            aliased = frozenset([argument.index])
            result = ResultSummary(
                result.layout, argument.index, reshaped, aliased, may_be_new=False
            )
        elif group is not None:
            groups[index] = group
        results[index] = result
        endings[index] = _ending(function, result, operands, group in borrowed)
    leaders = {group: index for index, group in reversed(groups.items())}
    counts = Counter(groups.values())
    for index, group in groups.items():
        if counts[group] > 1:
            results[index] = results[index]._replace(twin=leaders[group])
    return Summary(reads, writes, results), endings


def _written_buffers(function: Function) -> set[Buffer]:
    pending = [o.buffer for op in function.ops for o in op.operands if o.writes and o.in_place]
    written: set[Buffer] = set()
    while pending:
        buffer = pending.pop()
        if buffer not in written:
            written.add(buffer)
            if buffer.value is not None:
                pending += [operand.buffer for operand in buffer.value.incoming]
    return written


def _sharing(function: Function, returned: dict[int, list[Operand]]) -> Partition[Buffer]:
    sharing: Partition[Buffer] = Partition()
    join_sharers(function, sharing)
    for operands in returned.values():
        for operand in operands[1:]:
            sharing.join(operands[0].buffer, operand.buffer)
    return sharing


def _may_return(
    function: Function,
    argument: Value,
    operands: list[Operand],
    donated: set[int],
    options: Options,
) -> bool:
    """Whether the function's convention lets a result be this argument's buffer."""
    if not options.convention.hands_over_results or function.has_known_callers:
        return True
    if function.address_taken or argument.read_only or argument.index in donated:
        return False
    donated.add(argument.index)
    return all(buffer_type(o).fits(boundary_layout(o.value.type, options)) for o in operands)


def _ending(
    function: Function, result: ResultSummary, operands: list[Operand], is_borrowed: bool
) -> Ending:
    if result.equivalent is not None:
        return Ending.ARGUMENT
    is_free = function.has_known_callers and not function.recursive
    fits = all(buffer_type(operand).fits(result.layout) for operand in operands)
    return Ending.ANY if is_free and fits and operands and not is_borrowed else Ending.FRESH


def _layout(
    function: Function, index: int, operands: list[Operand], options: Options
) -> BufferType:
    type_ = function.result_types[index]
    if options.convention.tailors_private_functions:
        is_inferred, layout_of = function.is_private, buffer_type
    else:
        is_asked = options.function_boundary_type_conversion == "infer-layout-map"
        is_inferred, layout_of = is_asked and not function.recursive, _before_cast
    if not operands or not is_inferred or function.address_taken:
        return boundary_layout(type_, options)
    layouts = [layout_of(operand) for operand in operands]
    if all(layout == layouts[0] for layout in layouts):
        return layouts[0]
    return layouts[0].any_layout(type_.shape)


def _before_cast(operand: Operand) -> BufferType:
    """Upstream's signatures look through a cast that ends in a fully dynamic layout."""
    layout, value = buffer_type(operand), operand.value
    if operand.in_place and value.source and layout == layout.any_layout(layout.shape):
        if isinstance(value.view, Returned):
            return value.view.type
        if isinstance(value.view, Cast):
            return buffer_type(value.source)
    return layout


def with_ownership(
    function: Function, summary: Summary, endings: dict[int, Ending], options: Options
) -> Summary:
    """The summary once the function's frees are settled."""
    results = dict(summary.results)
    for index, operands in returned_operands(function).items():
        owned = {arriving_ownership(operand) for operand in operands}
        if endings[index] is Ending.FRESH:
            results[index] = fresh_result(function, index, options)
        elif endings[index] is Ending.ANY:
            ownership = owned.pop() if len(owned) == 1 else Ownership.SOMETIMES
            results[index] = results[index]._replace(ownership=ownership)
    for index, result in results.items():  # A fresh result is nobody's twin.
        if result.twin is not None and results[result.twin].twin is None:
            twins = [other for other in results if results[other].twin == result.twin]
            results.update({other: results[other]._replace(twin=index) for other in twins})
    return Summary(summary.reads, summary.writes, results)


def fresh_result(function: Function, index: int, options: Options) -> ResultSummary:
    layout = boundary_layout(function.result_types[index], options)
    return ResultSummary(layout, ownership=Ownership.ALWAYS)
