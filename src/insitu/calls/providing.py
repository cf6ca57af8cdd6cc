"""Chooses which results of a function get an out param, before its frees are placed.

Invariant: a caller can tell the sizes of each out param from those of the arguments.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from insitu.calls.summaries import ResultSummary, Summary
from insitu.calls.summarize import Endings, fresh_result
from insitu.memory.arena import empty_workspace
from insitu.memory.buffers import Assignment
from insitu.memory.capacities import Capacities
from insitu.memory.ownership import Ending
from insitu.memory.provisions import Provisions, Shape, is_public, why_fixed
from insitu.memory.storage import Source, Storage
from insitu.program.formulas import product
from insitu.program.nodes import Buffer, Function, Operand, Origin, Value
from insitu.program.types import element_bytes
from insitu.support.errors import InsituError, Note
from insitu.support.graphs import closure
from insitu.support.options import Options


def provide(
    assigned: Assignment, summary: Summary, endings: Endings, sizes: Capacities
) -> tuple[Provisions, Summary, Endings]:
    """A public function's workspace is empty so far, which is all that a recursive one may need."""
    function, options = assigned.flow.function, assigned.problem.options
    found = {index: _shape_of(function, index, sizes) for index in summary.results}
    shapes = {index: shape for index, shape in found.items() if isinstance(shape, tuple)}
    outs, held, allocated, results = {}, {}, {}, dict(summary.results)
    is_promised = options.out_params and is_public(function) and bool(results)
    why = why_fixed(function)
    if is_promised and why:
        raise _fixed(function, "out params", why)
    for index, result in summary.results.items():
        fresh, shape = fresh_result(function, index, options), found[index]
        if (
            is_promised
            and result.equivalent is not None
            and _is_plain_alias(function, index, result)
        ):
            held[index] = result.equivalent
        elif not isinstance(shape, tuple):
            if is_promised:
                raise _unsized(function, index, shape)
        elif is_promised or (
            not is_public(function)
            and not why
            and _is_new(function, index, result, endings, options)
        ):
            outs[index], results[index] = _storage(fresh, shape, Source.OUT_PARAM), fresh
        elif endings.get(index) is Ending.FRESH and _comes_from_loop(assigned, index):
            allocated[index], results[index] = _storage(fresh, shape, Source.RESULT), fresh
    provisions = Provisions(outs, held, (), shapes, allocated, sizes.returned_integers())
    is_entry = function.converts_signature and not (function.is_private or function.is_kernel)
    if options.workspace is True and is_entry and function.blocks:
        if why:
            raise _fixed(function, "a workspace", why)
        provisions = provisions._replace(workspaces=[empty_workspace(function)])
    delivered = dict.fromkeys(provisions.delivered if function.blocks else (), Ending.DELIVERED)
    return provisions, Summary(summary.reads, summary.writes, results), {**endings, **delivered}


def _storage(result: ResultSummary, shape: Shape, source: Source) -> Storage:
    size = product(element_bytes(result.layout.element) or 0, *shape)
    return Storage(None, result.layout, size, None, source, shape)


def _returned(function: Function, index: int) -> Iterator[Operand]:
    for op in function.returns:
        operands = op.edges[0].operands
        yield operands[bisect_left(operands, index, key=lambda operand: operand.index)]


def _comes_from_loop(assigned: Assignment, index: int) -> bool:
    """Whether the result takes turns with temporaries, which then need not lie on the heap."""
    flow, options = assigned.flow, assigned.problem.options

    def arrivals(buffer: Buffer) -> Iterable[Buffer]:
        if isinstance(buffer, Operand) or buffer.origin is not Origin.PHI:
            return ()
        return map(assigned.buffer_of, flow.incoming.get(buffer, ()))

    returned = map(assigned.buffer_of, _returned(flow.function, index))
    buffers = closure(list(returned), arrivals) if options.arena or options.workspace else ()
    made = (
        each.op for each in buffers if isinstance(each, Operand) or each.origin is not Origin.PHI
    )
    return any(op is not None and op.block.loop for op in made)


def _unsized(function: Function, index: int, tensor: Value | None) -> InsituError:
    way_out = "return a tensor of its largest size, and the sizes in use as scalars"
    problem = "its sizes do not follow from those of the arguments"
    if function.recursive:
        problem = "its sizes are dynamic, and its function is recursive"
        way_out = "turn the recursion into a loop, or give the result static sizes"
    message = f"result {index} of @{function.name} can have no out param: {problem}"
    return InsituError(message, (tensor and tensor.place) or function.place, [Note(way_out)])


def _fixed(function: Function, wanted: str, why: str) -> InsituError:
    way_out = Note("make it private, and call it from a public function of its own")
    message = f"@{function.name} cannot take {wanted}, since {why}"
    return InsituError(message, function.place, [way_out])


def _is_plain_alias(function: Function, index: int, result: ResultSummary) -> bool:
    """Whether a caller can tell the result from the argument that it is, by their types alone."""
    assert result.equivalent is not None
    types = (function.result_types[index], function.parameters[result.equivalent].type)
    is_plain = all(each.is_static and each.layout is None for each in types)
    return not result.reshaped or (is_plain and result.layout.strides is None)


def _is_new(
    function: Function, index: int, result: ResultSummary, endings: Endings, options: Options
) -> bool:
    """Whether an out param costs no copy, or else is the only way to keep it off the heap."""
    if result.equivalent is not None:
        return False
    if function.recursive or endings[index] is Ending.FRESH:
        return True
    is_alone = not (result.aliases or result.read_only or result.alias_group is not None)
    is_whole = result.layout == function.result_types[index].fresh
    return result.may_be_new and (bool(options.workspace) or (is_alone and is_whole))


def _shape_of(function: Function, index: int, sizes: Capacities) -> Shape | Value | None:
    """What a caller can know of the result's sizes, or else the tensor that stands in the way."""
    type_ = function.result_types[index]
    if type_.shape is not None and None not in type_.shape:
        return tuple(size or 0 for size in type_.shape)
    first = None
    for operand in _returned(function, index):
        shape = None if type_.shape is None or function.recursive else sizes.shape(operand.value)
        if shape is None or shape != (first := first or shape):
            return operand.value
    return first
