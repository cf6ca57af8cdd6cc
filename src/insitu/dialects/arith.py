"""arith, index, complex and math: ops on scalars, and the same ops on whole tensors."""

from collections.abc import Callable
from functools import partial

from insitu.dialects.common import (
    keeping_marks,
    result_types,
    splat_attribute,
    take_results,
    take_space,
)
from insitu.dialects.declare import Op, Reader, Rewriter, Role, Scalar, declare, model
from insitu.program.nodes import Edge, Origin, Splat
from insitu.rewriting.view_ops import flatten
from insitu.support.bindings import IrValue

declare("arith.* index.*", Role.COMPUTE, scalar=True, computes=Scalar.OTHER)
declare("math.*", Role.NONE, scalar=True)
declare("complex.*", Role.NONE)
declare("arith.cmpi index.cmp", Role.INSPECT, computes=Scalar.TOTAL)
declare("arith.constant index.constant", computes=Scalar.CONSTANT)
declare("arith.addi index.add", computes=Scalar.SUM)
declare("arith.subi index.sub", computes=Scalar.DIFFERENCE)
declare("arith.muli index.mul", computes=Scalar.PRODUCT)
declare("arith.minsi index.mins", computes=Scalar.MIN)
declare("arith.maxsi index.maxs", computes=Scalar.MAX)
declare("arith.minui index.minu", computes=Scalar.UNSIGNED_MIN)
declare("arith.maxui index.maxu", computes=Scalar.UNSIGNED_MAX)
declare("arith.ori index.or", computes=Scalar.OR)
declare("arith.andi arith.xori arith.shli arith.shrsi arith.shrui", computes=Scalar.TOTAL)
declare("index.and index.xor index.shl index.shrs index.shru", computes=Scalar.TOTAL)
declare("arith.index_cast arith.index_castui index.casts index.castu", computes=Scalar.TOTAL)
declare("arith.extsi arith.extui arith.trunci", computes=Scalar.TOTAL)
declare("arith.divsi arith.divui index.divs index.divu", computes=Scalar.QUOTIENT)
declare("arith.floordivsi index.floordivs", computes=Scalar.QUOTIENT)
declare("arith.ceildivsi arith.ceildivui", computes=Scalar.QUOTIENT_UP)
declare("index.ceildivs index.ceildivu", computes=Scalar.QUOTIENT_UP)
declare("arith.remsi index.rems", computes=Scalar.REMAINDER)
declare("arith.remui index.remu", computes=Scalar.UNSIGNED_REMAINDER)


def describe_constant(op: Op, reader: Reader) -> None:
    (result,) = op.results
    result.origin, result.read_only = Origin.CONSTANT, True
    if reader.function.module is None:
        message = "a tensor constant needs a module to hold it"
        raise reader.error(op, message, "bufferize the module")
    op.detail = op.anchor.attributes["value"]
    attribute = splat_attribute(op.anchor, result.type.plain.element, reader)
    if attribute is not None:
        result.splat = Splat(op, 0, None, attribute)


@model("arith.constant", None, describe_constant, constant=True, pure=True, own_attributes="value")
def lower_constant(op: Op, b: Rewriter) -> None:
    b.define_constant(op.results[0], op.detail, **b.attributes(op, ["value"]))


def describe_elementwise(op: Op, reader: Reader) -> None:
    options = reader.options
    if options.allow_unknown_ops and not options.convention.is_self_contained:
        reader.leave_on_tensors(op)  # Upstream leaves these for a later pass, and so do we.
        return
    outputs = [reader.allocate(op, result) for result in op.results]
    for operand in op.operands:
        operand.indexing, operand.visits = "all dimensions", 1
        if operand.value.type.shape is None and operand not in outputs:
            operand.demand = operand.value.type.plain
    for output in outputs:
        take_space(output, op.operands[0])
    op.destination = outputs[0] if len(outputs) == 1 and op.results[0].type.shape else None


def map_elements(op: Op, b: Rewriter, compute: Callable[[list[IrValue]], list[IrValue]]) -> None:
    """A linalg.generic whose body applies `compute` to an element of each of the op's operands."""
    sources = op.operands[: -len(op.results)]
    like = b.buffer(sources[0])
    memrefs = [b.buffer(source) for source in sources]
    memrefs += [b.result_buffer(op, result.index, like=like) for result in op.results]
    types = [b.type_of(operand) for operand in op.operands]
    rank = len(types[0].shape or ())
    if any(type_.shape is None for type_ in types):
        memrefs, rank = list(map(partial(flatten, b), memrefs, types)), 1
    generic = b.generic(memrefs[: len(sources)], memrefs[len(sources) :], rank)
    body, scalars = b.new_block(generic, [type_.element for type_ in types]), op.inputs
    for position, source in enumerate(sources):
        scalars[source.index] = body.arguments[position]
    with b.inside(body):
        b.create("linalg.yield", compute(scalars))


@model("arith.* math.*", describe=describe_elementwise)
def lower_elementwise(op: Op, b: Rewriter) -> None:
    types = [result.type.plain.element for result in op.results]
    map_elements(op, b, lambda x: list(b.create(op.name, x, types, b.attributes(op)).results))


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


def describe_select(op: Op, reader: Reader) -> None:
    if op.operands[0].index == 0:
        describe_elementwise(op, reader)
        return
    for index in (1, 2):
        reader.connect(op, index, index + 1, (None,))


@model("arith.select", describe=describe_select, computes=Scalar.SELECT)
def lower_select(op: Op, b: Rewriter) -> None:
    if not op.edges:
        lower_elementwise(op, b)
        return

    def choose(edge: Edge) -> list[IrValue]:
        return b.pass_edge(edge, [None], edge.operands[0].index)

    condition, types = op.inputs[0], result_types(op, b)
    if any(map(b.has_own_code, op.edges)):
        results = b.branch(condition, types, *(partial(choose, edge) for edge in op.edges))
        for name, attribute in b.attributes(op).items():
            results[0].owner.attributes[name] = attribute
    else:
        pairs = zip(types, *map(choose, op.edges), strict=True)
        results = [b.value(op.name, t, condition, *pair, **b.attributes(op)) for t, *pair in pairs]
    take_results(op, b, results)
