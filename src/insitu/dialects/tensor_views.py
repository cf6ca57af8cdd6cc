"""tensor: ops whose result is a view of their operand, and so touch no element."""

from insitu.dialects.common import keeping_marks
from insitu.dialects.declare import Op, Reader, Rewriter, model
from insitu.dialects.tensor import SLICE, subview_of
from insitu.program.strides import why_not_allocatable
from insitu.program.views import CAST, Collapse, Expand, Reshape, Slice, View
from insitu.rewriting.view_ops import restride
from insitu.support.bindings import items
from insitu.support.op_builder import AT_MOST, NOT_EQUAL


def describe_view(op: Op, reader: Reader, view: View) -> None:
    """Makes the result a view of operand 0, and demands of that what the result's type needs."""
    source, result = op.operands[0], op.results[0]
    source.reads = False
    reader.alias(source, result, view)
    if result.type.plain.space != source.value.type.plain.space:  # Its encoding names another.
        source.demand = source.value.type.plain._replace(space=result.type.plain.space)
    if view is CAST and result.type.layout and source.value.type.shape is not None:
        wanted = result.type.layout._replace(shape=source.value.type.shape)
        source.demand = source.demand if why_not_allocatable(wanted) else wanted


def describe_extract_slice(op: Op, reader: Reader) -> None:
    window = reader.indices.slice(op.anchor, op.anchor.operands[1:], op.results[0].type)
    describe_view(op, reader, window)


@model("tensor.extract_slice", describe=describe_extract_slice, pure=True, own_attributes=SLICE)
def lower_extract_slice(op: Op, b: Rewriter) -> None:
    (result,) = op.results
    assert isinstance(result.view, Slice)
    if op in b.edits.assertions:
        assert_elements_apart(b, result.view)
    b.define(result, subview_of(op, b, op.operands[0], result.view, 1))


def assert_elements_apart(b: Rewriter, window: Slice) -> None:
    """A stride of 0 at run time would make the elements of the window one and the same."""
    for span in window.box:
        if span.may_overlap:
            size, stride = b.index(b.compute(span.size)), b.index(b.compute(span.stride))
            tests = [b.compare(NOT_EQUAL, stride, 0), b.compare(AT_MOST, size, 1)]
            b.assert_any(tests, "a window that is written in place has a stride of 0")


@model("tensor.cast", describe=lambda op, reader: describe_view(op, reader, CAST), pure=True)
@keeping_marks
def lower_cast(op: Op, b: Rewriter) -> None:
    b.define(op.results[0], b.cast(b.buffer(op.operands[0]), b.type_of(op.results[0])))


def describe_regrouping(op: Op, reader: Reader) -> None:
    reassociation, memo = op.anchor.attributes["reassociation"], reader.types.memo
    if reassociation not in memo:
        memo[reassociation] = [[dim.value for dim in items(g)] for g in items(reassociation)]
    kind = Collapse if op.name == "tensor.collapse_shape" else Expand
    describe_view(op, reader, kind(memo[reassociation]))


@model("tensor.collapse_shape tensor.expand_shape", describe=describe_regrouping, pure=True)
def lower_regrouping(op: Op, b: Rewriter) -> None:
    (result,) = op.results
    source, inferred = b.type_of(op.operands[0]), b.type_of(result)
    if source.strides == (1,) and source.offset == 0:  # MLIR takes this for the identity layout.
        inferred = inferred.contiguous(inferred.shape)
    name, types = op.name.replace("tensor", "memref"), (b.memref_type(inferred),)
    memref = b.create(name, b.operands(op), types, b.attributes(op)).result
    b.define(result, memref if inferred is b.type_of(result) else b.cast(memref, b.type_of(result)))


@model(
    "tensor.reshape", describe=lambda op, reader: describe_view(op, reader, Reshape()), pure=True
)
@keeping_marks
def lower_reshape(op: Op, b: Rewriter) -> None:
    source, result = op.operands[0], op.results[0]
    if b.type_of(result).strides is None:
        types = (b.memref_type(b.type_of(result)),)
        b.define(result, b.create("memref.reshape", b.operands(op), types, b.attributes(op)).result)
    else:
        b.define(result, restride(b, b.buffer(source), b.type_of(source), b.type_of(result)))
