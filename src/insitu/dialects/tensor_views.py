"""tensor: ops whose result is a view of their operand."""

from insitu.dialects.tensor import subview_of
from insitu.graph.models import model
from insitu.graph.nodes import Cause, Op, Priority, Reason
from insitu.graph.read import Reader, items
from insitu.graph.views import CAST, Collapse, Expand, Reshape, Slice, View
from insitu.memory.layouts import buffer_type
from insitu.rewriting.rewriter import Rewriter
from insitu.rewriting.views import restride


def show(op: Op, reader: Reader, view: View) -> None:
    op.operands[0].reads = False
    reader.alias(op.operands[0], op.results[0], view)


def describe_extract_slice(op: Op, reader: Reader) -> None:
    window = reader.indices.slice(op.anchor, op.inputs[1:], op.results[0].type)
    show(op, reader, window)
    if any(span.stride == 0 and span.size != 1 for span in window.box):
        # As a view its elements would be one and the same, and could not be written apart.
        op.operands[0].priority, op.operands[0].reason = Priority.NEVER, Reason(Cause.LAYOUT)


@model("tensor.extract_slice", describe=describe_extract_slice, pure=True)
def lower_extract_slice(op: Op, b: Rewriter) -> None:
    (result,) = op.results
    assert isinstance(result.view, Slice)
    b.define(result, subview_of(op, b, op.operands[0], result.view, 1))


@model("tensor.cast", describe=lambda op, reader: show(op, reader, CAST), pure=True)
def lower_cast(op: Op, b: Rewriter) -> None:
    b.define(op.results[0], b.cast(b.buffer(op.operands[0]), op.results[0].layout))


def describe_regrouping(op: Op, reader: Reader) -> None:
    reassociation, memo = op.anchor.attributes["reassociation"], reader.types.memo
    if reassociation not in memo:
        memo[reassociation] = [[dim.value for dim in items(g)] for g in items(reassociation)]
    kind = Collapse if op.name == "tensor.collapse_shape" else Expand
    show(op, reader, kind(memo[reassociation]))


@model("tensor.collapse_shape", "tensor.expand_shape", describe=describe_regrouping, pure=True)
def lower_regrouping(op: Op, b: Rewriter) -> None:
    (result,) = op.results
    source, inferred = buffer_type(op.operands[0]), result.layout
    if source.strides == (1,) and source.offset == 0:  # MLIR takes this for the identity layout.
        inferred = inferred.contiguous(inferred.shape)
    name, types = op.name.replace("tensor", "memref"), (b.memref_type(inferred),)
    memref = b.create(name, b.operands(op), types, b.attributes(op)).result
    b.define(result, memref if inferred is result.layout else b.cast(memref, result.layout))


@model("tensor.reshape", describe=lambda op, reader: show(op, reader, Reshape()), pure=True)
def lower_reshape(op: Op, b: Rewriter) -> None:
    source, result = op.operands[0], op.results[0]
    if result.layout.strides is None:
        types = (b.memref_type(result.layout),)
        b.define(result, b.create("memref.reshape", b.operands(op), types, b.attributes(op)).result)
    else:
        b.define(result, restride(b, b.buffer(source), buffer_type(source), result.layout))
