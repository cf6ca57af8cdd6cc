"""vector: transfers, gathers and scatters, alone or under a vector.mask."""

from insitu.dialects.common import splat_attribute
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.program.indices import Index, is_at_most, upper_bound
from insitu.program.marks import SEGMENTS
from insitu.program.models import PATCH, READ_ONCE, SHAPE_ONLY
from insitu.program.nodes import Constraint, Splat
from insitu.program.sweeps import covers
from insitu.program.views import Slice
from insitu.read.index_reader import dense_slice
from insitu.support.bindings import IrType, IrValue, items
from insitu.support.editing import attributes_of, producer_of

MASKS = ("vector.create_mask", "vector.constant_mask")
TRANSFER = "in_bounds permutation_map"

declare("vector.*", Role.NONE, movable=True)
declare("vector.print", Role.INSPECT, movable=False)
declare("vector.type_cast", Role.SHIFT)
declare("vector.expandload vector.gather vector.load vector.maskedload", Role.ACCESS)
declare("vector.compressstore vector.maskedstore vector.scatter", Role.ACCESS, writes=0)
declare("vector.store vector.transfer_write", Role.ACCESS, writes=1)


def describe_access(op: Op, reader: Reader) -> None:
    """A masked op is replaced together with its mask."""
    if op.anchor.parent.name == "vector.mask":
        op.anchor = op.anchor.parent


def describe_read(op: Op, reader: Reader) -> None:
    describe_access(op, reader)
    if reader.options.disjoint_windows:
        op.operands[0].window = window_of(op, op.anchor.results[0].type, reader)


def describe_write(op: Op, reader: Reader) -> None:
    describe_access(op, reader)
    (destination,), (result,), vector = op.operands, op.results, op.inputs[0]
    window = window_of(op, vector.type, reader)
    by_window = reader.options.disjoint_windows
    written = window and _unmasked_part(op, window, reader)
    if written is not window and not by_window:
        return  # Upstream looks into no mask.
    op.stores = _splat_in(vector, op, reader)
    if written and covers(written.box, reader.indices.sizes(destination.value)):
        destination.reads, result.splat = False, op.stores
    elif by_window:
        destination.window, destination.skips = window, (written,) if written else ()


def window_of(op: Op, vector: IrType, reader: Reader) -> Slice | None:
    """The elements that a transfer may touch. Unless it is in bounds, some lie past the end."""
    assert op.ir is not None
    tensor, ir = op.operands[0], reader.ir
    if vector.scalable or vector.element_type != tensor.value.type.plain.element:
        return None
    sizes = [1] * len(tensor.value.type.shape or ())
    for dim, size in zip(
        op.ir.attributes["permutation_map"].value.results, vector.shape, strict=True
    ):
        if isinstance(dim, ir.AffineDimExpr):
            sizes[dim.position] = size
    offsets = map(reader.indices.index, op.inputs[tensor.index + 1 :][: len(sizes)])
    return dense_slice([*offsets], sizes, tuple(sizes))


def _unmasked_part(op: Op, window: Slice, reader: Reader) -> Slice | None:
    """What a write is sure to reach. Of a mask, only a leading corner of the vector is known."""
    assert op.ir is not None
    if op.ir is op.anchor and not op.ir.attributes[SEGMENTS][3]:
        return window
    maker = producer_of(op.inputs[-1] if op.ir is op.anchor else op.anchor.operands[0])
    dims = [dim.position for dim in op.ir.attributes["permutation_map"].value.results]
    if maker is None or maker.name not in MASKS or dims != sorted(dims) or not dims:
        return None
    is_constant = maker.name == "vector.constant_mask"
    corner = maker.attributes["mask_dim_sizes"] if is_constant else maker.operands
    sizes: list[Index] = [span.size for span in window.box]
    for dim, size in zip(dims, items(corner), strict=True):
        count = size if is_constant else reader.indices.index(size)
        if not is_at_most(upper_bound(count), sizes[dim]):
            return None
        sizes[dim] = count
    shape = tuple(size if isinstance(size, int) else None for size in sizes)
    return dense_slice([span.offset for span in window.box], sizes, shape)


def _splat_in(vector: IrValue, op: Op, reader: Reader) -> Splat | None:
    """The one scalar that all elements of the vector are, if that is known."""
    maker, element = producer_of(vector), op.results[0].type.plain.element
    if maker is not None and maker.name == "vector.broadcast":
        (scalar,) = maker.operands
        if scalar.type != element:
            return None
        return Splat(op, reader.definition(scalar)[0], scalar, is_scheduled=True)
    is_constant = maker is not None and maker.name == "arith.constant"
    attribute = splat_attribute(maker, element, reader) if is_constant else None
    return None if attribute is None else Splat(op, 0, None, attribute, is_scheduled=True)


def describe_indexed(op: Op, reader: Reader) -> None:
    """On a memref, a gather or scatter counts elements of memory, so that must be contiguous."""
    describe_access(op, reader)
    if reader.options.convention.is_self_contained:
        op.operands[0].demand = op.operands[0].value.type.plain


@model("vector.transfer_read", {0: READ_ONCE}, describe_read, role=Role.ACCESS, by_vectors=True)
@model("vector.transfer_write", {1: PATCH}, describe_write, own_attributes=TRANSFER)
@model("vector.gather", describe=describe_indexed)
@model("vector.scatter", effects={0: PATCH}, describe=describe_indexed)
def lower_access(op: Op, b: Rewriter) -> None:
    assert op.ir is not None
    types = [] if op.results else op.ir.results.types
    operands = b.operands(op)
    if op.ir is op.anchor:
        new = b.create(op.name, operands, types, b.attributes(op))
    else:
        marks = attributes_of(op.anchor)
        new = b.create("vector.mask", items(op.anchor.operands), types, marks, regions=1)
        with b.inside(b.new_block(new)):
            masked = b.create(op.name, operands, types, b.attributes(op))
            b.create("vector.yield", items(masked.results))
    if types:
        b.replace(op.anchor.result, new.result)


def describe_mask(op: Op, reader: Reader) -> None:
    """The masked op is read as if it stood before the mask, and its lowering makes the new mask."""
    known = len(op.block.ops)
    reader.read_ops(op.anchor.regions[0].blocks[0], op.block)
    inner = op.block.ops[known:]
    op.detail = inner
    for result, yielded in zip(op.results, inner[-1].operands if inner else (), strict=False):
        operand = reader.hidden_operand(op, yielded.value)
        operand.reads, operand.constraint = False, Constraint.IN_PLACE
        reader.alias(operand, result)


@model("vector.mask", describe=describe_mask, scalar_body=True, closed_body=True)
def lower_mask(op: Op, b: Rewriter) -> None:
    if not op.detail:
        b.keep()


@model("vector.yield", effects={0: SHAPE_ONLY}, describe=describe_access)
def lower_yield(op: Op, b: Rewriter) -> None:
    """Builds nothing: the op is erased with its vector.mask."""
