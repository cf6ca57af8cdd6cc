"""arith, index, complex and math: ops on scalars, and the same ops on whole tensors."""

from collections.abc import Callable
from functools import partial

from insitu.dialects.common import (
    result_types,
    splat_attribute,
    take_results,
    take_space,
)
from insitu.dialects.declare import Op, Reader, Rewriter, Role, Scalar, declare, model
from insitu.program import integers as i
from insitu.program.nodes import Edge, Origin, Splat
from insitu.rewriting.view_ops import flatten
from insitu.support.bindings import IrValue

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

declare("arith.* index.*", Role.COMPUTE, scalar=True, movable=True, computes=Scalar.OTHER)
declare("math.*", Role.NONE, scalar=True, movable=True)
declare("complex.*", Role.NONE, movable=True)
declare("arith.cmpi index.cmp", Role.INSPECT, computes=Scalar.TOTAL)
declare("arith.constant index.constant", computes=Scalar.CONSTANT)
declare("arith.cmpi", predicate=lambda op: PREDICATES[op.attributes["predicate"].value])
declare("index.cmp", predicate=lambda op: str(op.attributes["pred"]).rstrip(">").split()[-1])

# What each op computes: as a kind for the analysis, and as a function on integers.
SIGNED = {
    "arith.addi index.add": (Scalar.SUM, i.add),
    "arith.subi index.sub": (Scalar.DIFFERENCE, i.subtract),
    "arith.muli index.mul": (Scalar.PRODUCT, i.multiply),
    "arith.minsi index.mins": (Scalar.MIN, i.minimum),
    "arith.maxsi index.maxs": (Scalar.MAX, i.maximum),
    # Extending the sign keeps the unsigned order.
    "arith.minui index.minu": (Scalar.UNSIGNED_MIN, i.unsigned_minimum),
    "arith.maxui index.maxu": (Scalar.UNSIGNED_MAX, i.unsigned_maximum),
    "arith.ori index.or": (Scalar.OR, i.bit_or),
    "arith.andi index.and": (Scalar.TOTAL, i.bit_and),
    "arith.xori index.xor": (Scalar.TOTAL, i.bit_xor),
    "arith.shli index.shl": (Scalar.TOTAL, i.shift_left),
    "arith.shrsi index.shrs": (Scalar.TOTAL, i.shift_right),
    "arith.index_cast arith.extsi arith.trunci index.casts": (Scalar.TOTAL, i.same),
    "arith.divsi index.divs": (Scalar.QUOTIENT, i.divide),
    "arith.floordivsi index.floordivs": (Scalar.QUOTIENT, i.floor_divide),
    "arith.ceildivsi index.ceildivs": (Scalar.QUOTIENT_UP, i.ceil_divide),
    "arith.remsi index.rems": (Scalar.REMAINDER, i.remainder),
    "arith.select": (Scalar.SELECT, i.select),
}
UNSIGNED = {
    "arith.shrui index.shru": (Scalar.TOTAL, i.unsigned_shift_right),
    "arith.index_castui arith.extui index.castu": (Scalar.TOTAL, i.same),
    "arith.divui index.divu": (Scalar.QUOTIENT, i.unsigned_divide),
    "arith.ceildivui index.ceildivu": (Scalar.QUOTIENT_UP, i.unsigned_ceil_divide),
    "arith.remui index.remu": (Scalar.UNSIGNED_REMAINDER, i.unsigned_remainder),
}
for names, (computes, function) in (SIGNED | UNSIGNED).items():
    declare(names, computes=computes, arithmetic=function, is_unsigned=names in UNSIGNED)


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
    """Each result gets a new buffer. Planning may later put it in the buffer of a dead input."""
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


def describe_select(op: Op, reader: Reader) -> None:
    """With a scalar condition the result is a phi of the two tensors, as that of an scf.if is."""
    if op.operands[0].index == 0:  # The condition is a tensor too.
        describe_elementwise(op, reader)
        return
    for index in (1, 2):
        reader.connect(op, index, index + 1, (None,))


@model("arith.select", describe=describe_select, chooses=True)
def lower_select(op: Op, b: Rewriter) -> None:
    if not op.edges:
        lower_elementwise(op, b)
        return

    def choose(edge: Edge) -> list[IrValue]:
        return b.pass_edge(edge, [None], edge.operands[0].index)

    condition, types = op.inputs[0], result_types(op, b)
    if any(map(b.has_own_code, op.edges)):  # One side copies or frees, so it takes an scf.if.
        results = b.branch(condition, types, *(partial(choose, edge) for edge in op.edges))
        for name, attribute in b.attributes(op).items():
            results[0].owner.attributes[name] = attribute
    else:
        pairs = zip(types, *map(choose, op.edges), strict=True)
        results = [b.value(op.name, t, condition, *pair, **b.attributes(op)) for t, *pair in pairs]
    take_results(op, b, results)
