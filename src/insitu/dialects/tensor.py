"""tensor: ops that read, update or view an existing tensor. The rest are in `tensor_builders`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from insitu.dialects.common import keeping_marks
from insitu.dialects.declare import Op, Reader, Rewriter, Role, Scalar, declare, model
from insitu.dialects.result_sizes import collapsed_size, expanded_size
from insitu.program.chains import chain
from insitu.program.index_ops import constant_of
from insitu.program.marks import marks_of
from insitu.program.models import PATCH, READ_ONCE, SHAPE_ONLY, update
from insitu.program.nodes import Constraint, Flow, Operand, Splat, Value
from insitu.program.size_terms import DimOf, ElementOf, Term
from insitu.program.strides import why_not_allocatable
from insitu.program.types import SLICE_LISTS, Shape, element_count, mixed_lists
from insitu.program.views import CAST, Collapse, Expand, Reshape, Slice, View
from insitu.read.index_reader import dense_slice
from insitu.read.reader import appended
from insitu.rewriting.builder import AT_MOST, NOT_EQUAL, Mixed
from insitu.rewriting.view_ops import restride, subview
from insitu.support.bindings import IrOperation, IrValue, bindings_of, items
from insitu.support.limits import SEARCH, give_up

SLICE = " ".join(SLICE_LISTS)

declare("tensor.*", Role.NONE, movable=True)
declare("tensor.yield", Role.TERMINATE, scalar=True)
declare("tensor.collapse_shape", own_attributes="reassociation")
declare("tensor.expand_shape", own_attributes="reassociation static_output_shape")
declare("tensor.collapse_shape", result_size=collapsed_size)
declare("tensor.expand_shape", result_size=expanded_size)
declare("tensor.reshape", result_size=lambda op, dim: ElementOf(op.operands[1], dim))
declare("tensor.cast", result_element=lambda op, position: ElementOf(op.operands[0], position))


def element_of(op: Op, reader: Reader) -> Slice | None:
    """Only in a loop, where trips go over a tensor, does it pay to tell elements apart."""
    loop = op.block.parent
    if not (loop and loop.flow is Flow.LOOP and reader.options.disjoint_windows):
        return None
    offsets = [reader.indices.index(index) for index in op.inputs[op.operands[0].index + 1 :]]
    return dense_slice(offsets, [1] * len(offsets), (1,) * len(offsets))


def describe_insert(op: Op, reader: Reader) -> None:
    destination = op.operands[-1]
    if element_count(destination.value.type.shape or ()) == 1 and reader.options.disjoint_windows:
        destination.reads = False
    elif element := element_of(op, reader):
        destination.window, destination.skips, scalar = element, (element,), op.inputs[0]
        op.stores = Splat(op, reader.definition(scalar)[0], scalar, is_scheduled=True)


def describe_extract(op: Op, reader: Reader) -> None:
    op.operands[0].window = element_of(op, reader)


def extracted(op: IrOperation, _position: int) -> Term | None:
    tensor, *indices = op.operands
    return None if indices[1:] else ElementOf(tensor, indices[0] if indices else 0)


def rank_of(op: IrOperation, _position: int) -> Term | None:
    type_ = op.operands[0].type
    return int(type_.rank) if type_.has_rank else None


def inserted(op: IrOperation, position: int) -> Term | None:
    scalar, tensor, *indices = op.operands
    at = constant_of(indices[0], bindings_of(op)) if indices else 0
    return None if at is None else scalar if at == position else ElementOf(tensor, position)


@model("tensor.extract", {0: READ_ONCE}, describe_extract, result_element=extracted)
@model("tensor.rank", effects={0: SHAPE_ONLY}, result_element=rank_of)
def lower_query(op: Op, b: Rewriter) -> None:
    old = op.anchor.result
    name = "memref.load" if op.name == "tensor.extract" else op.name.replace("tensor", "memref")
    b.replace(old, b.create(name, b.operands(op), (old.type,), b.attributes(op)).result)


@model("tensor.insert", effects={1: PATCH}, describe=describe_insert, result_element=inserted)
def lower_insert(op: Op, b: Rewriter) -> None:
    b.create("memref.store", b.operands(op), (), b.attributes(op))


def describe_dim(op: Op, reader: Reader) -> None:
    """Notes the size if that can be computed with no buffer to ask."""
    value, dim = op.operands[0].value, reader.indices.index(op.inputs[1])
    if isinstance(dim, int) and 0 <= dim < len(value.type.shape or ()) and not marks_of(op):
        op.detail = reader.indices.size(value, dim)
        if op.detail is not None:
            reader.function.size_queries = appended(reader.function.size_queries, op)
        else:
            reader.indices.index(op.anchor.result)  # From here on, the size has a name.


@model("tensor.dim", effects={0: SHAPE_ONLY}, describe=describe_dim, computes=Scalar.SIZE)
def lower_dim(op: Op, b: Rewriter) -> None:
    if op.operands[0] in b.edits.dropped:
        b.replace(op.anchor.result, b.index(b.compute(op.detail)))
    else:
        lower_query(op, b)


def describe_insertion(op: Op, reader: Reader) -> Operand:
    source, destination = op.operands
    assert op.ir is not None
    window = reader.indices.slice(op.ir, op.ir.operands[2:], source.value.type)
    op.destination, op.detail = destination, window
    is_plain = len(window.shape) == len(window.sizes) and all(s == 1 for s in window.strides)
    is_all = is_plain and is_update_of(source.value, destination.value)
    source.inserted_at = destination.window = CAST if is_all else window
    return destination


def is_update_of(value: Value, older: Value) -> bool:
    """If so the two have one shape, even where that is dynamic."""
    updates = chain(value, lambda new: new.source.value if new.source and not new.view else None)
    for steps, before in enumerate(updates):
        if before is older:
            return True
        if steps == SEARCH.update_chain:
            give_up("update_chain")
            break
    return False


def describe_insert_slice(op: Op, reader: Reader) -> None:
    destination, sizes = describe_insertion(op, reader), op.detail.sizes
    is_as_large = sizes == destination.value.type.shape and None not in sizes
    if destination.window is CAST or (is_as_large and not op.detail.may_overlap):
        destination.reads = False
    else:
        destination.skips = (op.detail,)


def describe_parallel_insert_slice(op: Op, reader: Reader) -> None:
    op.anchor = op.anchor.parent
    if op.operands[1].value.mirrors is None:
        reader.leave_on_tensors(op, is_error=False)
        return
    destination = describe_insertion(op, reader)
    destination.reads, destination.writes = False, True
    destination.constraint = Constraint.IN_PLACE


@model("tensor.parallel_insert_slice", None, describe_parallel_insert_slice, own_attributes=SLICE)
@model("tensor.insert_slice", {1: PATCH}, describe_insert_slice, own_attributes=SLICE)
def lower_insert_slice(op: Op, b: Rewriter) -> None:
    source, destination = op.operands
    window = partial(subview_of, op, b, destination, op.detail, 2)
    if marks_of(op):  # The subview carries them, so it is built even if nothing is copied.
        memref = window()
        b.insert(source, lambda: memref)
    else:
        b.insert(source, window)
    if op.ir is not op.anchor:
        b.erase(op.ir)


def subview_of(op: Op, b: Rewriter, operand: Operand, window: Slice, first: int) -> IrValue:
    """The memref.subview that a slice op names, with its dynamic operands from `first` on."""
    columns = mixed_lists((window.offsets, window.sizes, window.strides), op.inputs[first:])
    return subview(b, b.buffer(operand), b.type_of(operand), window.dims, *columns, **marks_of(op))


@contextmanager
def for_each_gathered(
    op: Op, b: Rewriter, picked: list[int], part: IrValue, part_shape: Shape, rank: int
) -> Iterator[tuple[list[IrValue], list[Mixed]]]:
    """Builds loops over the gathered or scattered part; gives its indices and the whole's.

    `picked` are the dimensions of the whole for which the op's last operand holds the index.
    """
    indices = op.operands[op.arity - 1]
    batch = len(indices.value.type.shape or ()) - 1
    with b.loops(b.sizes(part, part_shape)) as counters:
        inner = iter(counters[batch:])
        keeps_unit_dims = len(counters) == batch + rank
        position: list[Mixed] = []
        for dim in range(rank):
            counter = next(inner) if keeps_unit_dims or dim not in picked else None
            if dim in picked:
                counter = b.load(b.buffer(indices), [*counters[:batch], picked.index(dim)])
                if counter.type != b.index_type:
                    counter = b.value("arith.index_cast", b.index_type, counter)
            position.append(counter)
        yield counters, position


def gathered_size(op: IrOperation, dim: int) -> Term:
    source, indices = op.operands
    batch, rank = indices.type.rank - 1, source.type.rank
    dropped = () if op.result.type.rank == batch + rank else items(op.attributes["gather_dims"])
    kept = [DimOf(source, n) for n in range(rank) if n not in dropped]
    return DimOf(indices, dim) if dim < batch else kept[dim - batch]


@model("tensor.gather", result_size=gathered_size, own_attributes="gather_dims unique")
@keeping_marks
def lower_gather(op: Op, b: Rewriter) -> None:
    source, indices, _ = op.operands
    whole, shape = source.value.type.shape or (), op.results[0].type.shape or ()
    sizes = b.sizes(b.buffer(indices), (indices.value.type.shape or ())[:-1])
    picked = items(op.anchor.attributes["gather_dims"])
    keeps_unit_dims = len(shape) == len(sizes) + len(whole)
    for dim, size in enumerate(b.sizes(b.buffer(source), whole)):
        if keeps_unit_dims or dim not in picked:
            sizes.append(1 if dim in picked else size)
    part = b.result_buffer(op, sizes=b.dynamic(sizes, shape))
    with for_each_gathered(op, b, picked, part, shape, len(whole)) as (at, position):
        b.store(b.load(b.buffer(source), position), part, at)


@model("tensor.scatter", effects={1: update()}, own_attributes="scatter_dims unique")
@keeping_marks
def lower_scatter(op: Op, b: Rewriter) -> None:
    source, destination, _ = op.operands
    picked = items(op.anchor.attributes["scatter_dims"])
    part, shape = b.buffer(source), source.value.type.shape or ()
    rank = len(destination.value.type.shape or ())
    with for_each_gathered(op, b, picked, part, shape, rank) as (at, position):
        b.store(b.load(part, at), b.buffer(destination), position)


# The ops whose result is a view of their operand.


def show(op: Op, reader: Reader, view: View) -> None:
    source, result = op.operands[0], op.results[0]
    source.reads = False
    reader.alias(source, result, view)
    if result.type.plain.space != source.value.type.plain.space:  # Its encoding names another.
        source.demand = source.value.type.plain._replace(space=result.type.plain.space)
    if view is CAST and result.type.layout and source.value.type.shape is not None:
        wanted = result.type.layout._replace(shape=source.value.type.shape)
        source.demand = source.demand if why_not_allocatable(wanted) else wanted


def describe_extract_slice(op: Op, reader: Reader) -> None:
    show(op, reader, reader.indices.slice(op.anchor, op.anchor.operands[1:], op.results[0].type))


@model("tensor.extract_slice", describe=describe_extract_slice, pure=True, own_attributes=SLICE)
def lower_extract_slice(op: Op, b: Rewriter) -> None:
    (result,) = op.results
    assert isinstance(result.view, Slice)
    if op in b.edits.assertions:
        assert_elements_apart(b, result.view)
    b.define(result, subview_of(op, b, op.operands[0], result.view, 1))


def assert_elements_apart(b: Rewriter, window: Slice) -> None:
    for span in window.box:
        if span.may_overlap:
            size, stride = b.index(b.compute(span.size)), b.index(b.compute(span.stride))
            tests = [b.compare(NOT_EQUAL, stride, 0), b.compare(AT_MOST, size, 1)]
            b.assert_any(tests, "a window that is written in place has a stride of 0")


@model("tensor.cast", describe=lambda op, reader: show(op, reader, CAST), pure=True)
@keeping_marks
def lower_cast(op: Op, b: Rewriter) -> None:
    b.define(op.results[0], b.cast(b.buffer(op.operands[0]), b.type_of(op.results[0])))


def describe_regrouping(op: Op, reader: Reader) -> None:
    reassociation, memo = op.anchor.attributes["reassociation"], reader.types.memo
    if reassociation not in memo:
        memo[reassociation] = [[dim.value for dim in items(g)] for g in items(reassociation)]
    kind = Collapse if op.name == "tensor.collapse_shape" else Expand
    show(op, reader, kind(memo[reassociation]))


@model("tensor.collapse_shape tensor.expand_shape", describe=describe_regrouping, pure=True)
def lower_regrouping(op: Op, b: Rewriter) -> None:
    (result,) = op.results
    source, inferred = b.type_of(op.operands[0]), b.type_of(result)
    if source.strides == (1,) and source.offset == 0:  # MLIR takes this for the identity layout.
        inferred = inferred.contiguous(inferred.shape)
    name, types = op.name.replace("tensor", "memref"), (b.memref_type(inferred),)
    memref = b.create(name, b.operands(op), types, b.attributes(op)).result
    b.define(result, memref if inferred is b.type_of(result) else b.cast(memref, b.type_of(result)))


@model("tensor.reshape", describe=lambda op, reader: show(op, reader, Reshape()), pure=True)
@keeping_marks
def lower_reshape(op: Op, b: Rewriter) -> None:
    source, result = op.operands[0], op.results[0]
    if b.type_of(result).strides is None:
        types = (b.memref_type(b.type_of(result)),)
        b.define(result, b.create("memref.reshape", b.operands(op), types, b.attributes(op)).result)
    else:
        b.define(result, restride(b, b.buffer(source), b.type_of(source), b.type_of(result)))
