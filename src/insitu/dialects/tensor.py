"""tensor: ops that read or update the elements of an existing tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from insitu.dialects.common import keeping_marks
from insitu.dialects.declare import declare, model
from insitu.program.chains import chain
from insitu.program.marks import marks_of
from insitu.program.models import Effect, update
from insitu.program.nodes import Constraint, Op, Operand, Value
from insitu.program.side_effects import Role
from insitu.program.traits import Scalar
from insitu.program.types import SLICE_LISTS, Shape
from insitu.program.views import CAST, Slice
from insitu.read.reader import Reader, appended
from insitu.rewriting.builder import Mixed
from insitu.rewriting.rewriter import Rewriter
from insitu.rewriting.view_ops import subview
from insitu.support.bindings import IrValue, items
from insitu.support.limits import SEARCH, give_up

SHAPE_ONLY = Effect(reads=False)
PATCH = Effect(writes=True, result=0, passes=True)
SLICE = " ".join(SLICE_LISTS)

declare("tensor.*", Role.NONE)
declare("tensor.yield", Role.TERMINATE, scalar=True)
declare("tensor.dim", computes=Scalar.SIZE)
declare("tensor.extract_slice tensor.insert_slice", own_attributes=SLICE)
declare("tensor.parallel_insert_slice", own_attributes=SLICE)
declare("tensor.collapse_shape", own_attributes="reassociation")
declare("tensor.expand_shape", own_attributes="reassociation static_output_shape")
declare("tensor.concat", own_attributes="dim")
declare("tensor.pad", own_attributes="static_low static_high nofold")
declare("ub.poison", Role.NONE, own_attributes="value")


@model("tensor.extract")
@model("tensor.rank", effects={0: SHAPE_ONLY})
def lower_query(op: Op, b: Rewriter) -> None:
    old = op.anchor.result
    name = "memref.load" if op.name == "tensor.extract" else op.name.replace("tensor", "memref")
    b.replace(old, b.create(name, b.operands(op), (old.type,), b.attributes(op)).result)


@model("tensor.insert", effects={1: PATCH})
def lower_insert(op: Op, b: Rewriter) -> None:
    b.create("memref.store", b.operands(op), (), b.attributes(op))


def describe_dim(op: Op, reader: Reader) -> None:
    """Notes the size if that can be computed with no buffer to ask."""
    value, dim = op.operands[0].value, reader.indices.index(op.inputs[1])
    if isinstance(dim, int) and 0 <= dim < len(value.type.shape or ()) and not marks_of(op):
        op.detail = reader.indices.size(value, dim)
        if op.detail is not None:
            reader.function.size_queries = appended(reader.function.size_queries, op)


@model("tensor.dim", effects={0: SHAPE_ONLY}, describe=describe_dim)
def lower_dim(op: Op, b: Rewriter) -> None:
    if op.operands[0] in b.edits.dropped:
        b.replace(op.anchor.result, b.index(b.compute(op.detail)))
    else:
        lower_query(op, b)


def describe_insertion(op: Op, reader: Reader) -> Operand:
    source, destination = op.operands
    assert op.ir is not None
    window = reader.indices.slice(op.ir, op.inputs[2:], source.value.type)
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


@model("tensor.parallel_insert_slice", describe=describe_parallel_insert_slice)
@model("tensor.insert_slice", effects={1: PATCH}, describe=describe_insert_slice)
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
    whole = b.type_of(operand)
    dynamic = iter(op.inputs[first:])
    columns = [
        [next(dynamic) if static is None else static for static in column]
        for column in (window.offsets, window.sizes, window.strides)
    ]
    return subview(b, b.buffer(operand), whole, window.dims, *columns, **marks_of(op))


@contextmanager
def for_each_gathered(
    op: Op,
    b: Rewriter,
    dims_name: str,
    indices: Operand,
    part: IrValue,
    part_shape: Shape,
    rank: int,
) -> Iterator[tuple[list[IrValue], list[Mixed]]]:
    """Builds loops over the gathered or scattered part; gives its indices and the whole's."""
    picked = items(op.anchor.attributes[dims_name])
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


@model("tensor.gather", own_attributes="gather_dims unique")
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
    with for_each_gathered(op, b, "gather_dims", indices, part, shape, len(whole)) as (
        at,
        position,
    ):
        b.store(b.load(b.buffer(source), position), part, at)


@model("tensor.scatter", effects={1: update()}, own_attributes="scatter_dims unique")
@keeping_marks
def lower_scatter(op: Op, b: Rewriter) -> None:
    source, destination, indices = op.operands
    part, shape = b.buffer(source), source.value.type.shape or ()
    rank = len(destination.value.type.shape or ())
    with for_each_gathered(op, b, "scatter_dims", indices, part, shape, rank) as (at, position):
        b.store(b.load(part, at), b.buffer(destination), position)
