"""tensor: the dialect's traits, and the ops that read or update an existing tensor.

The others are in `tensor_views`, `tensor_builders` and `tensor_gather`.
"""

from functools import partial

from insitu.dialects.declare import Op, Reader, Rewriter, Role, Scalar, declare, model
from insitu.dialects.result_sizes import collapsed_size, expanded_size
from insitu.program.chains import chain
from insitu.program.index_ops import constant_of
from insitu.program.marks import marks_of
from insitu.program.models import PATCH, READ_ONCE, SHAPE_ONLY
from insitu.program.nodes import Constraint, Flow, Operand, Splat, Value
from insitu.program.size_terms import ElementOf, Term
from insitu.program.types import SLICE_LISTS, element_count, mixed_lists
from insitu.program.views import CAST, Slice
from insitu.read.index_reader import dense_slice
from insitu.read.reader import appended
from insitu.rewriting.view_ops import subview
from insitu.support.bindings import IrOperation, IrValue, bindings_of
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


def element_window(op: Op, reader: Reader) -> Slice | None:
    """The one element that an insert or extract touches, if the op stands directly in a loop.

    Only there, where trips go over a tensor, does it pay to tell elements apart.
    """
    loop = op.block.parent
    if not (loop and loop.flow is Flow.LOOP and reader.options.disjoint_windows):
        return None
    offsets = [reader.indices.index(index) for index in op.inputs[op.operands[0].index + 1 :]]
    return dense_slice(offsets, [1] * len(offsets), (1,) * len(offsets))


def describe_insert(op: Op, reader: Reader) -> None:
    destination = op.operands[-1]
    if element_count(destination.value.type.shape or ()) == 1 and reader.options.disjoint_windows:
        destination.reads = False
    elif element := element_window(op, reader):
        destination.window, destination.skips, scalar = element, (element,), op.inputs[0]
        op.stores = Splat(op, reader.definition(scalar)[0], scalar, is_scheduled=True)


def describe_extract(op: Op, reader: Reader) -> None:
    op.operands[0].window = element_window(op, reader)


def extracted_element(op: IrOperation, _position: int) -> Term | None:
    tensor, *indices = op.operands
    return None if indices[1:] else ElementOf(tensor, indices[0] if indices else 0)


def rank_of(op: IrOperation, _position: int) -> Term | None:
    type_ = op.operands[0].type
    return int(type_.rank) if type_.has_rank else None


def inserted_element(op: IrOperation, position: int) -> Term | None:
    scalar, tensor, *indices = op.operands
    at = constant_of(indices[0], bindings_of(op)) if indices else 0
    if at is None:
        return None
    return scalar if at == position else ElementOf(tensor, position)


@model("tensor.extract", {0: READ_ONCE}, describe_extract, result_element=extracted_element)
@model("tensor.rank", effects={0: SHAPE_ONLY}, result_element=rank_of)
def lower_query(op: Op, b: Rewriter) -> None:
    old = op.anchor.result
    name = "memref.load" if op.name == "tensor.extract" else op.name.replace("tensor", "memref")
    b.replace(old, b.create(name, b.operands(op), (old.type,), b.attributes(op)).result)


@model(
    "tensor.insert", effects={1: PATCH}, describe=describe_insert, result_element=inserted_element
)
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
    """Notes the window that the source goes to, and gives the destination operand."""
    source, destination = op.operands
    assert op.ir is not None
    window = reader.indices.slice(op.ir, op.ir.operands[2:], source.value.type)
    op.destination, op.detail = destination, window
    is_plain = len(window.shape) == len(window.sizes) and all(s == 1 for s in window.strides)
    is_all = is_plain and is_update_of(source.value, destination.value)
    source.inserted_at = destination.window = CAST if is_all else window
    return destination


def is_update_of(value: Value, older: Value) -> bool:
    """Whether `value` comes from `older` by updates alone, so that both have one shape."""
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
    if op.ir is not op.anchor:  # A parallel insertion: the terminator around it stays.
        b.erase(op.ir)


def subview_of(op: Op, b: Rewriter, operand: Operand, window: Slice, first: int) -> IrValue:
    """The memref.subview that a slice op names, with its dynamic operands from `first` on."""
    columns = mixed_lists((window.offsets, window.sizes, window.strides), op.inputs[first:])
    return subview(b, b.buffer(operand), b.type_of(operand), window.dims, *columns, **marks_of(op))
