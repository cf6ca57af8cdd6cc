"""tensor: ops that make a new tensor."""

from collections.abc import Sequence
from itertools import product

from insitu.bindings import IrValue
from insitu.dialects.common import move_blocks
from insitu.graph.models import model
from insitu.graph.nodes import Fill, Op, Operand
from insitu.graph.read import Reader, items
from insitu.graph.read_indices import static_slice
from insitu.graph.read_types import extents
from insitu.memory.layouts import buffer_type
from insitu.rewriting.builder import Mixed
from insitu.rewriting.rewriter import Rewriter
from insitu.rewriting.views import subview


def describe_empty(op: Op, reader: Reader) -> None:
    if not op.results[0].type.is_static and not op.arity:
        raise reader.error(op, "this tensor has no size", "use a tensor.empty, with its sizes")
    reader.allocate(op, op.results[0]).writes = False
    op.results[0].sizes = op.inputs


@model("tensor.empty", "ub.poison", describe=describe_empty, pure=True)
def lower_empty(op: Op, b: Rewriter) -> None:
    b.result_buffer(op, sizes=op.inputs)


def describe_splat(op: Op, reader: Reader) -> None:
    (result,) = op.results
    scalar, *result.sizes = op.inputs
    result.fill = Fill(op, reader.definition(scalar)[0], scalar)


@model("tensor.splat", describe=describe_splat, pure=True)
def lower_splat(op: Op, b: Rewriter) -> None:
    b.fill(op.inputs[0], b.result_buffer(op, sizes=op.inputs[1:]), b.attributes(op))


@model("tensor.from_elements")
def lower_from_elements(op: Op, b: Rewriter) -> None:
    memref, shape = b.result_buffer(op), [size or 0 for size in op.results[0].type.shape or ()]
    indices = [b.index(index) for index in range(max(shape, default=0) if op.arity else 0)]
    for element, position in zip(
        op.inputs, product(*(indices[:size] for size in shape)), strict=True
    ):
        b.store(element, memref, position)


@model("tensor.generate")
def lower_generate(op: Op, b: Rewriter) -> None:
    generate_into(op, b, b.result_buffer(op, sizes=op.inputs), **b.attributes(op))


def generate_into(op: Op, b: Rewriter, memref: IrValue, **attributes: object) -> None:
    """Turns the op's body, from indices to an element, into a linalg.generic over `memref`."""
    body, rank = op.anchor.regions[0].blocks[0], len(op.results[0].type.shape or ())
    generic = b.generic([], [memref], rank, **attributes)
    move_blocks(op.anchor.regions[0], generic.regions[0])
    outer, end = b.ip, items(body.operations)[-1]
    b.ip = b.ir.InsertionPoint(end)
    b.create("linalg.yield", [end.operands[0]])
    b.erase(end)
    b.ip = b.ir.InsertionPoint.at_block_begin(body)
    for dim in range(rank):
        b.replace(body.arguments[dim], b.value("linalg.index", b.index_type, dim=b.integer(dim)))
        b.clean_up(lambda: body.erase_argument(0))
    body.add_argument(op.results[0].type.plain.element, b.loc)
    b.ip = outer


def assemble(op: Op, reader: Reader) -> Operand:
    """The result is put together in a new buffer, beside the first operand."""
    op.destination = reader.allocate(op, op.results[0])
    op.destination.like = op.operands[0].value
    return op.destination


def window_of(b: Rewriter, op: Op, offsets: Sequence[Mixed], sizes: Sequence[Mixed]) -> IrValue:
    assert op.destination is not None
    whole, type_ = b.buffer(op.destination), buffer_type(op.destination)
    return subview(b, whole, type_, None, offsets, sizes, [1] * len(sizes))


def static_sizes(operand: Operand) -> list[int] | None:
    type_ = operand.value.type
    return [size or 0 for size in type_.shape or ()] if type_.is_static else None


def describe_concat(op: Op, reader: Reader) -> None:
    parts = [(part, static_sizes(part)) for part in op.operands]
    assemble(op, reader)
    if not op.results[0].type.is_static or any(sizes is None for _, sizes in parts):
        return
    dim, offset = op.anchor.attributes["dim"].value, 0
    for part, sizes in parts:
        assert sizes is not None
        part.lands = static_slice([offset * (axis == dim) for axis in range(len(sizes))], sizes)
        offset += sizes[dim]


@model("tensor.concat", describe=describe_concat)
def lower_concat(op: Op, b: Rewriter) -> None:
    dim, parts = op.anchor.attributes["dim"].value, op.operands[:-1]
    sizes = [sizes_of(b, part) for part in parts]
    offsets: list[Mixed] = [0]
    for part_sizes in sizes:
        offsets.append(b.add(offsets[-1], part_sizes[dim]))
    total = [*sizes[0][:dim], offsets.pop(), *sizes[0][dim + 1 :]]
    b.result_buffer(op, sizes=b.dynamic(total, op.results[0].type.shape or ()))
    for part, part_sizes, offset in zip(parts, sizes, offsets, strict=True):
        start = [offset if axis == dim else 0 for axis in range(len(total))]
        land_at(b, op, part, start, part_sizes)


def sizes_of(b: Rewriter, operand: Operand) -> list[Mixed]:
    static = static_sizes(operand)
    return (
        b.sizes(b.buffer(operand), operand.value.type.shape or ()) if static is None else [*static]
    )


def land_at(b: Rewriter, op: Op, part: Operand, start: list[Mixed], sizes: list[Mixed]) -> None:
    if 0 not in (part.value.type.shape or ()):  # MLIR refuses an empty window at the very end.
        b.land(part, lambda: window_of(b, op, start, sizes))


def describe_pad(op: Op, reader: Reader) -> None:
    source = op.operands[0]
    assemble(op, reader)
    op.detail = constant_padding(op, reader)
    low, sizes = extents(items(op.anchor.attributes["static_low"])), static_sizes(source)
    if op.detail and sizes is not None and op.results[0].type.is_static and op.arity == 1:
        source.lands = static_slice([offset or 0 for offset in low], sizes)


def constant_padding(op: Op, reader: Reader) -> Fill | None:
    body = op.regions[0][0].ir
    *others, end = (inner.operation for inner in items(body.operations))
    scalar = end.operands[0]
    if not others and not (isinstance(scalar.owner, reader.ir.Block) and scalar.owner == body):
        return Fill(op, 0, scalar)
    if len(others) == 1 and others[0].name == "arith.constant" and others[0].results[0] == scalar:
        return Fill(op, 0, None, others[0].attributes["value"])
    return None


@model("tensor.pad", describe=describe_pad)
def lower_pad(op: Op, b: Rewriter) -> None:
    source, dynamic = op.operands[0], iter(op.inputs[1:])
    low, high = (
        [next(dynamic) if width is None else width for width in extents(op.anchor.attributes[name])]
        for name in ("static_low", "static_high")
    )
    sizes = sizes_of(b, source)
    total = [
        b.add(b.add(before, size), after)
        for before, size, after in zip(low, sizes, high, strict=True)
    ]
    memref = b.result_buffer(op, sizes=b.dynamic(total, op.results[0].type.shape or ()))
    if op.detail is None:
        generate_into(op, b, memref)
    elif not source.is_settled:
        b.fill(b.scalar_of(op.detail, memref), memref)
    else:
        fill_border(op, b, b.scalar_of(op.detail, memref), low, sizes, total)
    land_at(b, op, source, low, sizes)


def fill_border(
    op: Op, b: Rewriter, scalar: IrValue, low: list[int], sizes: list[int], total: list[int]
) -> None:
    """Fills all but the interior, which may hold the source already: two slabs a dimension."""
    for dim, end in enumerate(before + size for before, size in zip(low, sizes, strict=True)):
        for start, width in ((0, low[dim]), (end, total[dim] - end)):
            offsets = [*low[:dim], start, *[0] * (len(low) - dim - 1)]
            extent = [*sizes[:dim], width, *total[dim + 1 :]]
            if 0 not in extent:
                b.fill(scalar, window_of(b, op, offsets, extent))
