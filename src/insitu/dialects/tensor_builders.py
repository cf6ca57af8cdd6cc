"""tensor: ops that make a new tensor."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import insitu.dialects.tensor  # noqa: F401  (declares the dialect's traits)
from insitu.dialects.arith import describe_elementwise, map_elements
from insitu.dialects.common import keeping_marks, move_blocks, take_space
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.program.indices import Index, add, split
from insitu.program.marks import marks_of
from insitu.program.nodes import Cause, Operand, Splat, Value
from insitu.program.size_terms import DimOf, Sum, Term
from insitu.program.types import DYNAMIC, mixed_lists, static_lists
from insitu.read.index_reader import dense_slice
from insitu.rewriting.view_ops import subview
from insitu.support.bindings import IrOperation, IrValue, items
from insitu.support.limits import SEARCH, give_up
from insitu.support.op_builder import UNSIGNED_LESS, Mixed

Window = Sequence[tuple[Mixed, Mixed]]  # the start and the size in each dimension
WIDTHS = ("static_low", "static_high")
PAD = "static_low static_high nofold"

declare("tensor.generate tensor.pad", has_stack=True)


def describe_empty(op: Op, reader: Reader) -> None:
    (result,) = op.results
    operand = reader.allocate(op, result)
    operand.writes = False
    if result.type.is_static or op.arity:
        result.sizes = op.inputs
    else:
        operand.value.extents = _sizes_for_poison(result)
    if marks_of(op):  # The user's attributes go on its allocation, so it must have one.
        operand.needs_own_buffer(Cause.REQUESTED)


def _sizes_for_poison(poison: Value) -> list[Index]:
    """Sizes for a poison tensor of dynamic shape: the largest that any cast of it claims.

    Its sizes are poison too, so any would do, but a cast must find the room that it claims.
    """
    assert poison.ir is not None
    shape = poison.type.shape or ()
    users = (use.owner.operation for use in poison.ir.uses)
    claimed = [getattr(u.result.type, "shape", ()) for u in users if u.name == "tensor.cast"]
    return [max(0, n or 0, *(each[dim] for each in claimed if each)) for dim, n in enumerate(shape)]


@model(
    "ub.poison",
    describe=describe_empty,
    role=Role.NONE,
    pure=True,
    movable=True,
    own_attributes="value",
)
@model("tensor.empty", describe=describe_empty, pure=True)
def lower_empty(op: Op, b: Rewriter) -> None:
    memref = b.result_buffer(op, sizes=op.inputs)
    for name, attribute in marks_of(op).items():
        memref.owner.attributes[name] = attribute


def describe_splat(op: Op, reader: Reader) -> None:
    (result,) = op.results
    scalar, *result.sizes = op.inputs
    result.splat = Splat(op, reader.definition(scalar)[0], scalar)


@model("tensor.splat", describe=describe_splat, pure=True)
def lower_splat(op: Op, b: Rewriter) -> None:
    b.fill(op.inputs[0], b.result_buffer(op, sizes=op.inputs[1:]), b.attributes(op))


def listed_element(op: IrOperation, position: int) -> Term | None:
    return op.operands[position] if position < len(op.operands) else None


@model("tensor.from_elements", result_element=listed_element)
@keeping_marks
def lower_from_elements(op: Op, b: Rewriter) -> None:
    memref, shape = b.result_buffer(op), [size or 0 for size in op.results[0].type.shape or ()]
    indices = [b.index(index) for index in range(max(shape, default=0) if op.arity else 0)]
    positions = product(*(indices[:size] for size in shape))
    for element, position in zip(op.inputs, positions, strict=True):
        b.store(element, memref, position)


@model("tensor.bitcast", describe=describe_elementwise)
@keeping_marks
def lower_bitcast(op: Op, b: Rewriter) -> None:
    wanted = op.results[0].type.plain.element
    signless = b.ir.IntegerType.get_signless(wanted.width)

    def convert(scalars: list[IrValue]) -> list[IrValue]:
        (scalar,) = scalars
        for type_ in (signless, wanted):  # arith takes no integer that has a sign.
            signed = not all(getattr(t, "is_signless", True) for t in (scalar.type, type_))
            if scalar.type != type_:
                name = "builtin.unrealized_conversion_cast" if signed else "arith.bitcast"
                scalar = b.value(name, type_, scalar)
        return [scalar]

    map_elements(op, b, convert)


def describe_generate(op: Op, reader: Reader) -> None:
    op.results[0].sizes = op.inputs


@model("tensor.generate", describe=describe_generate)
def lower_generate(op: Op, b: Rewriter) -> None:
    generate_into(op, b, b.result_buffer(op, sizes=op.inputs))


def generate_into(op: Op, b: Rewriter, memref: IrValue, skipped: Window | None = None) -> None:
    """Turns the op's body, from indices to an element, into a linalg.generic over `memref`.

    The body does not run in the window `skipped`, where it might trap or read out of bounds.
    """
    body, rank = op.anchor.regions[0].blocks[0], len(op.results[0].type.shape or ())
    element, outer = op.results[0].type.plain.element, b.ip
    generic = b.generic([], [memref], rank, **(b.attributes(op) if skipped is None else {}))
    if skipped is None:
        move_blocks(op.anchor.regions[0], generic.regions[0])
        body.add_argument(element, b.loc)
        b.ip = b.ir.InsertionPoint.at_block_begin(body)
    else:
        b.ip = b.ir.InsertionPoint(b.new_block(generic, [element]))
    indices = [b.value("linalg.index", b.index_type, dim=b.integer(dim)) for dim in range(rank)]
    for dim, index in enumerate(indices):
        b.replace(body.arguments[dim], index)
        b.clean_up(lambda: body.erase_argument(0))
    if skipped is not None:
        branch = b.create("scf.if", [_is_within(b, indices, skipped)], [element], regions=2)
        b.create("linalg.yield", [branch.result])
        with b.inside(b.new_block(branch)):
            b.create("scf.yield", [generic.regions[0].blocks[0].arguments[0]])
        move_blocks(op.anchor.regions[0], branch.regions[1])
    end = items(body.operations)[-1]
    b.ip = b.ir.InsertionPoint(end)
    b.create("linalg.yield" if skipped is None else "scf.yield", [end.operands[0]])
    b.erase(end)
    b.ip = outer


def _is_within(b: Rewriter, indices: list[IrValue], window: Window) -> IrValue:
    is_within = b.bit(True)
    for index, (start, size) in zip(indices, window, strict=True):
        # An index before the start wraps round to a large number.
        past_start = b.value("arith.subi", b.index_type, index, b.index(start))
        fits = b.compare(UNSIGNED_LESS, past_start, size)
        is_within = b.value("arith.andi", b.bit_type, is_within, fits)
    return is_within


def allocate_result(op: Op, reader: Reader) -> Operand:
    """A concat or pad is put together in a new buffer, in its first operand's memory space."""
    op.destination = reader.allocate(op, op.results[0])
    take_space(op.destination, op.operands[0])
    return op.destination


def window_of(b: Rewriter, op: Op, offsets: Sequence[Mixed], sizes: Sequence[Mixed]) -> IrValue:
    assert op.destination is not None
    whole, type_ = b.buffer(op.destination), b.type_of(op.destination)
    return subview(b, whole, type_, None, offsets, sizes, [1] * len(sizes))


def known_sizes(operand: Operand, reader: Reader) -> list[Index] | None:
    rank = len(operand.value.type.shape or ())
    sizes = [reader.indices.size(operand.value, dim) for dim in range(rank)]
    return None if None in sizes else [size for size in sizes if size is not None]


def set_sizes(op: Op, sizes: Sequence[Index]) -> None:
    """Notes the result's sizes, so that its buffer can be made early and the parts built in it."""
    assert op.destination is not None
    if not op.results[0].type.is_static:
        op.results[0].extents = op.destination.value.extents = sizes


def describe_concat(op: Op, reader: Reader) -> None:
    """Where all sizes are known ahead of the op, each part is told its window in the result."""
    parts = [(part, sizes) for part in op.operands if (sizes := known_sizes(part, reader))]
    allocate_result(op, reader)
    if len(parts) < op.arity:
        return
    dim, first = op.anchor.attributes["dim"].value, parts[0][1]
    start: list[Index] = [0] * len(first)
    windows = []
    for part, sizes in parts:
        windows.append(dense_slice(start, sizes, part.value.type.shape or ()))
        start[dim] = add(start[dim], sizes[dim])
        if len(split(start[dim])[0]) > SEARCH.index_terms:
            give_up("index_terms")
            return
    for (part, _), window in zip(parts, windows, strict=True):
        part.inserted_at = window
    set_sizes(op, [*first[:dim], start[dim], *first[dim + 1 :]])


def joined_size(op: IrOperation, dim: int) -> Sum:
    sizes = [DimOf(part, dim) for part in op.operands]
    return Sum(sizes if dim == op.attributes["dim"].value else sizes[:1])


declare("tensor.concat", result_size=joined_size)


@model("tensor.concat", describe=describe_concat, assembles=True, own_attributes="dim")
@keeping_marks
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
        b.insert(part, partial(window_of, b, op, start, part_sizes))


def sizes_of(b: Rewriter, operand: Operand) -> list[Mixed]:
    shape = operand.value.type.shape or ()
    return b.sizes(b.buffer(operand), shape) if None in shape else list(shape)


def describe_pad(op: Op, reader: Reader) -> None:
    source = op.operands[0]
    low, high = (items(op.anchor.attributes[name]) for name in WIDTHS)
    if any(width < 0 and width != DYNAMIC for width in (*low, *high)):
        way_out = "crop the tensor with tensor.extract_slice, and pad that"
        raise reader.error(op, "a pad cannot have a negative width", way_out)
    allocate_result(op, reader)
    op.detail = constant_padding(op, reader)
    sizes = known_sizes(source, reader)
    if op.detail and sizes is not None and op.arity == 1:
        source.inserted_at = dense_slice(low, sizes, source.value.type.shape or ())
        set_sizes(op, [add(n, sum(widths)) for n, *widths in zip(sizes, low, high, strict=True)])


def constant_padding(op: Op, reader: Reader) -> Splat | None:
    """The one scalar that the body always yields, or None if it computes each element."""
    body = op.regions[0][0].ir
    *others, end = (inner.operation for inner in items(body.operations))
    scalar = end.operands[0]
    if not others and not (isinstance(scalar.owner, reader.ir.Block) and scalar.owner == body):
        return Splat(op, 0, scalar)
    if len(others) == 1 and others[0].name == "arith.constant" and others[0].results[0] == scalar:
        return Splat(op, 0, None, others[0].attributes["value"])
    return None


def padded_size(op: IrOperation, dim: int) -> Sum:
    low, high = mixed_lists(static_lists(op, WIDTHS), op.operands[1:])
    return Sum([DimOf(op.operands[0], dim), low[dim], high[dim]])


declare("tensor.pad", result_size=padded_size)


@model("tensor.pad", None, describe_pad, assembles=True, fills_rest=True, own_attributes=PAD)
@keeping_marks
def lower_pad(op: Op, b: Rewriter) -> None:
    source = op.operands[0]
    low, high = map(list, mixed_lists(static_lists(op.anchor, WIDTHS), op.inputs[1:]))
    sizes = sizes_of(b, source)
    total = [reduce(b.add, parts) for parts in zip(low, sizes, high, strict=True)]
    memref = b.result_buffer(op, sizes=b.dynamic(total, op.results[0].type.shape or ()))
    if op.detail is None:
        generate_into(op, b, memref, list(zip(low, sizes, strict=True)))
    elif op not in b.edits.borders:
        b.fill(b.scalar_of(op.detail, memref), memref)
    else:
        fill_border(op, b, b.scalar_of(op.detail, memref), low, sizes, high)
    b.insert(source, partial(window_of, b, op, low, sizes))


def fill_border(
    op: Op, b: Rewriter, scalar: IrValue, low: list[int], sizes: list[Mixed], high: list[int]
) -> None:
    """Fills all but the interior, which may hold the source already: two slabs a dimension."""
    total = [b.add(size, sum(widths)) for size, *widths in zip(sizes, low, high, strict=True)]
    for dim in range(len(sizes)):
        for start, width in ((0, low[dim]), (b.add(low[dim], sizes[dim]), high[dim])):
            offsets = [*low[:dim], start, *[0] * (len(low) - dim - 1)]
            extent = [*sizes[:dim], width, *total[dim + 1 :]]
            if all(size for size in extent if isinstance(size, int)):
                b.fill(scalar, window_of(b, op, offsets, extent))
