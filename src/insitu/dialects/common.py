"""Lowerings and descriptions that several dialects share."""

from collections.abc import Sequence
from functools import wraps

from insitu.dialects.declare import Lower, Op, Reader, Rewriter, model
from insitu.program.marks import marks_of
from insitu.program.models import UNKNOWN
from insitu.program.nodes import HIDDEN, Operand, Origin
from insitu.program.views import Memref
from insitu.rewriting.properties import create_with_properties, properties_of
from insitu.support.bindings import IrAttribute, IrBlock, IrOperation, IrType, IrValue, items


def keeping_marks(lower: Lower) -> Lower:
    """Decorates the lowering of an op that has no form on memrefs, to keep a user's attributes.

    They go on the last op that the lowering builds. If it builds none, they go on a cast of the
    op's buffer that changes nothing.
    """

    @wraps(lower)
    def lower_with_marks(op: Op, b: Rewriter) -> None:
        marks = marks_of(op)
        if not marks:
            lower(op, b)
            return
        with b.recording() as built:
            lower(op, b)
        if not built:
            last = op.destination or op.operands[-1]
            view = last.window or (last.targets[0].view if last.targets else None)
            memref = view.ir if last.on_memref and isinstance(view, Memref) else b.buffer(last)
            built.append(b.create("memref.cast", [memref], [memref.type]))
        for name, attribute in marks.items():
            built[-1].attributes[name] = attribute

    return lower_with_marks


def splat_attribute(constant: IrOperation, element: IrType, reader: Reader) -> IrAttribute | None:
    """The one scalar of a dense constant, if arith has a constant for it."""
    ir, value = reader.ir, constant.attributes["value"]
    is_scalar = isinstance(element, ir.IntegerType | ir.IndexType | ir.FloatType)
    can_fill = is_scalar and getattr(element, "is_signless", True)
    is_splat = can_fill and isinstance(value, ir.DenseElementsAttr) and value.is_splat
    return value.get_splat_value() if is_splat else None


def take_space(output: Operand, source: Operand) -> None:
    """A new buffer goes in the memory space of `source`, unless its encoding names another."""
    if output.value.type.plain.space == source.value.type.plain.space:
        output.like = source.value


def retype(op: Op, b: Rewriter) -> None:
    """The same op on memrefs. It loses each result that is just the buffer of an operand."""
    operands = b.operands(op)
    if not op.results:
        for operand in op.operands:
            if operand.index >= 0:
                op.anchor.operands[operand.index] = operands[operand.index]
        b.keep()
        return
    tensors = {result.index: result for result in op.results}
    kept = [
        (old, tensors.get(index))
        for index, old in enumerate(items(op.anchor.results))
        if index not in tensors or tensors[index].view is not None
    ]
    types = [b.memref_type(b.type_of(value)) if value else old.type for old, value in kept]
    new = rebuild(op, b, operands, types)
    for index, (old, value) in enumerate(kept):
        if value is None:
            b.replace(old, new.results[index])
        else:
            b.define(value, new.results[index])


def rebuild(
    op: Op,
    b: Rewriter,
    operands: list[IrValue],
    types: Sequence[IrType],
    successors: Sequence[IrBlock] | None = None,
    /,
    **changed: IrAttribute,
) -> IrOperation:
    """An op like `op`, with other operands, results and attributes, that takes over its regions."""
    regions = op.anchor.regions
    parts = (op.name, operands, types, b.attributes(op) | changed, len(regions), successors)
    properties = "" if b.is_registered(op.name) else properties_of(op.anchor, b)
    new = create_with_properties(b, properties, *parts) if properties else b.create(*parts)
    for index in range(len(regions)):
        move_blocks(regions[index], new.regions[index])
    return new


def move_blocks(source: IrOperation, target: IrOperation) -> None:
    """Moves all blocks of one region to the end of another."""
    for block in items(source.blocks):
        block.append_to(target)


def result_types(op: Op, b: Rewriter) -> list[IrType]:
    """The op's result types with a memref for each tensor, and then its ownership flags."""
    types = list(op.anchor.results.types)
    for result in op.results:
        types[result.index] = b.memref_type(b.type_of(result))
    return types + [b.bit_type for result in op.results if b.has_flag(result)]


def take_results(op: Op, b: Rewriter, new: Sequence[IrValue]) -> None:
    """Puts `new` in the place of the op's results. After them come the ownership flags."""
    old = op.anchor.results
    tensors = {result.index for result in op.results}
    for index in range(len(old)):
        if index not in tensors:
            b.replace(old[index], new[index])
    flag = len(old)
    for result in op.results:
        b.define(result, b.cast(new[result.index], b.type_of(result)))
        if b.has_flag(result):
            b.define_flag(result, new[flag])
            flag += 1


@model(UNKNOWN)
def lower_unknown(op: Op, b: Rewriter) -> None:
    """An op that stays on tensors gets each buffer back as a tensor.

    An operand that its results may alias has a hidden twin (`Reader.leave_on_tensors`). If the plan
    copies that twin, the op gets the copy.
    """
    b.keep()
    assert op.ir is not None
    copied = {o.value: o for o in op.operands if o.index == HIDDEN and o in b.edits.allocs}
    for operand in op.operands:
        value = operand.value
        if operand.index == HIDDEN or (value.origin is Origin.TENSOR and value not in copied):
            continue
        memref = b.buffer(copied.get(value, operand))
        op.ir.operands[operand.index] = b.to_tensor(memref, value.type)
