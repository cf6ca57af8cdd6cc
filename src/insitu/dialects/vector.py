"""vector: transfers, gathers and scatters, alone or under a vector.mask."""

from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.program.marks import SEGMENTS
from insitu.program.models import PATCH, READ_ONCE, SHAPE_ONLY
from insitu.program.nodes import Constraint
from insitu.support.bindings import items
from insitu.support.editing import attributes_of

declare("vector.*", Role.NONE)
declare("vector.print", Role.INSPECT)
declare("vector.type_cast", Role.SHIFT)
declare("vector.expandload vector.gather vector.load vector.maskedload", Role.ACCESS)
declare("vector.compressstore vector.maskedstore vector.scatter", Role.ACCESS, writes=0)
declare("vector.store vector.transfer_write", Role.ACCESS, writes=1)


def describe_access(op: Op, reader: Reader) -> None:
    """A masked op is replaced together with its mask."""
    if op.anchor.parent.name == "vector.mask":
        op.anchor = op.anchor.parent


def describe_write(op: Op, reader: Reader) -> None:
    describe_access(op, reader)
    if op.ir is op.anchor and overwrites_all(op, reader):
        op.operands[0].reads = False


def overwrites_all(op: Op, reader: Reader) -> bool:
    """Only an unmasked write at the origin, with a vector as large in every dimension, does."""
    attributes, shape = op.anchor.attributes, op.results[0].type.shape or ()
    permutation = attributes["permutation_map"].value
    if attributes[SEGMENTS][3] or not permutation.is_permutation:
        return False
    if any(reader.indices.index(index) != 0 for index in op.inputs[2:]):
        return False
    sizes = (shape[dim.position] for dim in permutation.results)
    pairs = zip(sizes, op.inputs[0].type.shape, strict=False)
    return all(size is not None and size <= count for size, count in pairs)


def describe_indexed(op: Op, reader: Reader) -> None:
    """On a memref the indices count elements of memory, so there must be no gaps."""
    describe_access(op, reader)
    if reader.options.convention.is_self_contained:
        op.operands[0].demand = op.operands[0].value.type.plain


@model("vector.transfer_read", {0: READ_ONCE}, describe_access, role=Role.ACCESS, by_vectors=True)
@model("vector.transfer_write", effects={1: PATCH}, describe=describe_write)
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
    """It goes with its mask."""
