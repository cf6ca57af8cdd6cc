"""bufferization: explicit allocations, and the bridges between tensors and the input's memrefs."""

from insitu.dialects.common import keeping_marks
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.dialects.result_sizes import same_size
from insitu.program.marks import SEGMENTS
from insitu.program.models import SHAPE_ONLY, overwrite
from insitu.program.nodes import Cause, Origin, Turn, Value
from insitu.program.views import CAST
from insitu.read.reader import appended

MATERIALIZE = "bufferization.materialize_in_destination"

declare("bufferization.alloc_tensor", Role.NONE, own_attributes="memory_space", movable=True)
declare("bufferization.clone", Role.ALLOCATE)
declare("bufferization.dealloc", Role.FREE)
declare("bufferization.to_buffer", Role.EXPOSE, own_attributes="read_only")
declare("bufferization.to_tensor", Role.BORROW, own_attributes="restrict writable")
declare("bufferization.clone bufferization.to_buffer", result_size=same_size)
declare(MATERIALIZE, Role.BORROW, writes=1, own_attributes="restrict writable")


def describe_alloc_tensor(op: Op, reader: Reader) -> None:
    (result,), attributes = op.results, op.anchor.attributes
    if op.operands:
        (operand,) = op.operands
        reader.alias(operand, result)
    else:
        operand = reader.allocate(op, result)
        result.sizes = op.inputs[: attributes[SEGMENTS][0]]
    operand.writes = False
    operand.needs_own_buffer(Cause.REQUESTED)
    if "memory_space" in attributes:
        space = reader.types.memory_space(attributes["memory_space"])
        operand.demand = result.type.fresh._replace(space=space)


@model("bufferization.alloc_tensor", describe=describe_alloc_tensor)
@keeping_marks
def lower_alloc_tensor(op: Op, b: Rewriter) -> None:
    b.result_buffer(op, sizes=op.results[0].sizes or ())


def describe_dealloc_tensor(op: Op, reader: Reader) -> None:
    """The op is dropped where insitu frees buffers itself.

    Otherwise it counts as a write, so that it frees the buffer only if no later op reads that.
    """
    (operand,) = op.operands
    operand.writes = operand.unbufferized = not reader.options.convention.frees_buffers
    operand.turn = Turn.EARLY


@model("bufferization.dealloc_tensor", {0: SHAPE_ONLY}, describe_dealloc_tensor, role=Role.NONE)
@keeping_marks
def lower_dealloc_tensor(op: Op, b: Rewriter) -> None:
    (operand,) = op.operands
    if operand.writes and b.edits.is_in_place(operand):
        b.free(b.buffer(operand), b.type_of(operand))


def describe_to_buffer(op: Op, reader: Reader) -> None:
    """The memref becomes a value that lies in the tensor's buffer, and keeps that alive."""
    (operand,), old = op.operands, op.anchor.result
    memref = Value(old, operand.value.type, op, op.block, 0, 0, [])
    memref.read_only = "read_only" in op.anchor.attributes
    operand.writes = not memref.read_only
    op.detail = reader.types.buffer_type(old.type)
    if operand.writes or operand.value.origin is not Origin.TENSOR:
        operand.demand = op.detail
    op.results.append(memref)
    reader.alias(operand, memref)
    reader.function.exposed = appended(reader.function.exposed, memref)


@model("bufferization.to_buffer", describe=describe_to_buffer, exposes=True)
@keeping_marks
def lower_to_buffer(op: Op, b: Rewriter) -> None:
    operand = op.operands[0]
    if b.edits.is_in_place(operand) and operand.value.origin is Origin.TENSOR:
        b.keep()
        b.define(op.results[0], op.anchor.result)
    else:
        b.replace(op.anchor.result, b.cast(b.buffer(operand), op.detail))


def describe_to_tensor(op: Op, reader: Reader) -> None:
    (result,) = op.results
    operand, _, view, is_restrict = reader.bridge(op, op.inputs[0], result)
    operand.turn, operand.read_only = Turn.EDGE, "writable" not in op.anchor.attributes
    reader.alias(operand, result, view)
    if not is_restrict and not reader.options.copies_before_writes(reader.function.name):
        # Anything may alias the memref, so only a snapshot is sure to keep its value.
        operand.needs_own_buffer(Cause.REQUESTED)


@model("bufferization.to_tensor", describe=describe_to_tensor)
@keeping_marks
def lower_to_tensor(op: Op, b: Rewriter) -> None:
    b.define(op.results[0], op.inputs[0])


def describe_materialize(op: Op, reader: Reader) -> None:
    """The destination is a memref if the op has no result, and else a tensor that it overwrites."""
    if not op.results:
        reader.store(op, op.inputs[1])
        return
    source, op.is_seen = op.operands[0], True
    source.inserted_at, op.destination = CAST, op.operands[1]
    reader.apply_effect(op.destination, overwrite())
    reader.function.materializations = appended(reader.function.materializations, op)
    # The destination is decided first, but may still get a new buffer. Where its memory can be
    # seen from outside, `insitu.read.memrefs.materializations` requires it in place.
    op.destination.turn = Turn.EARLY


@model(MATERIALIZE, describe=describe_materialize)
@keeping_marks
def lower_materialize(op: Op, b: Rewriter) -> None:
    source, destination = op.operands
    b.insert(source, lambda: b.buffer(destination) if op.results else op.inputs[1])
