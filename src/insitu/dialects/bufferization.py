"""bufferization: explicit allocations, and the bridges between tensors and the input's memrefs."""

from insitu.dialects.common import SEGMENTS
from insitu.graph.models import Effect, model, overwrite
from insitu.graph.nodes import HIDDEN, Cause, Op, Operand, Origin, Priority, Reason, Value
from insitu.graph.read import Reader
from insitu.graph.views import CAST, Memref
from insitu.memory.layouts import buffer_type
from insitu.rewriting.rewriter import Rewriter

MAX_VIEWS = 16  # between a destination and the memref that it comes from


def describe_alloc_tensor(op: Op, reader: Reader) -> None:
    (result,), attributes = op.results, op.anchor.attributes
    if op.operands:
        (operand,) = op.operands
        reader.alias(operand, result)
    else:
        operand = reader.allocate(op, result)
        result.sizes = op.inputs[: attributes[SEGMENTS][0]]
    operand.writes, operand.priority, operand.reason = (
        False,
        Priority.NEVER,
        Reason(Cause.REQUESTED),
    )
    if "memory_space" in attributes:
        space = reader.types.memory_space(attributes["memory_space"])
        operand.demand = result.type.plain._replace(space=space)


@model("bufferization.alloc_tensor", describe=describe_alloc_tensor)
def lower_alloc_tensor(op: Op, b: Rewriter) -> None:
    b.result_buffer(op, sizes=op.results[0].sizes or ())


def describe_dealloc_tensor(op: Op, reader: Reader) -> None:
    """Where frees are ours it does nothing. Elsewhere it frees the buffer, unless still in use."""
    (operand,) = op.operands
    operand.writes = operand.nominal = not reader.options.deallocate
    operand.priority = Priority.PREFERRED


@model(
    "bufferization.dealloc_tensor",
    effects={0: Effect(reads=False)},
    describe=describe_dealloc_tensor,
)
def lower_dealloc_tensor(op: Op, b: Rewriter) -> None:
    (operand,) = op.operands
    if operand.writes and operand.in_place:
        b.free(b.buffer(operand), buffer_type(operand))


def describe_to_buffer(op: Op, reader: Reader) -> None:
    (operand,), old = op.operands, op.anchor.result
    memref = Value(old, operand.value.type, op, op.block, 0, 0, [])
    memref.read_only = "read_only" in op.anchor.attributes
    operand.writes = not memref.read_only
    op.detail = reader.types.buffer_type(old.type)
    if operand.writes or operand.value.origin is not Origin.TENSOR:
        operand.demand = op.detail
    op.results.append(memref)
    reader.alias(operand, memref)
    reader.bridges.expose(memref)


@model("bufferization.to_buffer", describe=describe_to_buffer)
def lower_to_buffer(op: Op, b: Rewriter) -> None:
    operand = op.operands[0]
    if operand.in_place and operand.value.origin is Origin.TENSOR:
        b.keep()
        b.define(op.results[0], op.anchor.result)
    else:
        b.replace(op.anchor.result, b.cast(b.buffer(operand), op.detail))


def is_unanalysed(reader: Reader) -> bool:
    return reader.options.copies_before_writes(reader.function.name)


def describe_to_tensor(op: Op, reader: Reader) -> None:
    (result,) = op.results
    operand = Operand(op, HIDDEN, result, reads=False, priority=Priority.EDGE, on_memref=True)
    op.operands.append(operand)  # It gets its value when the memrefs are linked.
    reader.alias(operand, result)
    reader.bridges.borrow(op, op.inputs[0], result.type)
    if "restrict" not in op.anchor.attributes and not is_unanalysed(reader):
        # Anything may alias the memref, so only a snapshot is sure to keep its value.
        operand.priority, operand.reason = Priority.NEVER, Reason(Cause.REQUESTED)


@model("bufferization.to_tensor", describe=describe_to_tensor)
def lower_to_tensor(op: Op, b: Rewriter) -> None:
    b.define(op.results[0], op.inputs[0])


def describe_materialize(op: Op, reader: Reader) -> None:
    source, op.is_seen = op.operands[0], True
    if not op.results:
        reader.bridges.borrow(op, op.inputs[1], source.value.type)
        return
    source.lands, op.destination = CAST, op.operands[1]
    reader.apply_effect(op.destination, overwrite())
    # Where nobody could tell, another buffer is better than a refusal.
    value = op.destination.value
    is_free = reader.options.deallocate or value.read_only or is_unanalysed(reader)
    is_seen = comes_from_memref(value) or not is_free
    op.destination.priority = Priority.REQUIRED if is_seen else Priority.PREFERRED


def comes_from_memref(value: Value) -> bool:
    for _ in range(MAX_VIEWS):
        source = value.source
        if source is None or source.on_memref:
            return source is not None and "writable" in source.op.anchor.attributes
        value = source.value
    return False


@model("bufferization.materialize_in_destination", describe=describe_materialize)
def lower_materialize(op: Op, b: Rewriter) -> None:
    source, destination = op.operands
    b.land(
        source, lambda: op.inputs[1] if isinstance(source.lands, Memref) else b.buffer(destination)
    )
