"""func: calls and returns. What a call does comes from its callee's summary (insitu.calls)."""

from insitu.calls.binding import returned_view
from insitu.calls.signatures import boundary_layout
from insitu.dialects.common import take_results
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.program.nodes import HIDDEN, Edge, Origin, Ownership
from insitu.support.bindings import items

CALLS = "func.call func.call_indirect"

declare("func.*", at_boundary=True)
declare("func.func", Role.NONE, function_like=True, has_stack=True)
declare("func.call", callee="callee")


def describe_call(op: Op, reader: Reader) -> None:
    if attribute := op.model.traits.callee:
        op.detail = str(op.anchor.attributes[attribute].value)
    for result in op.results:
        result.origin = Origin.RETURNED
    reader.function.calls.append(op)


@model(CALLS, describe=describe_call, role=Role.CALL, call_like=True, steers=True)
def lower_call(op: Op, b: Rewriter) -> None:
    named = {operand.index: operand for operand in op.operands if operand.index != HIDDEN}
    if not named and not op.results:
        b.keep()
        return
    operands = op.inputs
    for index, operand in named.items():
        operands[index] = b.cast(b.buffer(operand), b.plan.demands[operand])
    callee = b.function.callee(op)
    promises = b.summaries[callee].results if callee else {}
    types = list(op.anchor.results.types)
    for result in op.results:
        layout = promises[result.index].layout if callee else b.type_of(result)
        types[result.index] = b.memref_type(layout)
    flags = [b.bit_type for result in op.results if b.has_flag(result)]
    attributes = b.attributes(op)
    if flags and "res_attrs" in attributes:
        marks = [*items(attributes["res_attrs"]), *[b.ir.DictAttr.get({})] * len(flags)]
        attributes["res_attrs"] = b.ir.ArrayAttr.get(marks)
    results = list(b.create(op.name, operands, types + flags, attributes).results)
    for result in op.results if callee else ():
        promised = promises[result.index]
        same = None if promised.equivalent is None else named[promised.equivalent]
        if same and returned_view(promised, same, result, b.options) is None:
            results[result.index] = b.buffer(same)  # Its type here may be more precise.
    take_results(op, b, results)


def describe_return(op: Op, reader: Reader) -> None:
    options = reader.options
    op.edges = (Edge(list(op.operands), ()),)
    reader.function.returns.append(op)
    is_fixed = options.function_boundary_type_conversion != "infer-layout-map"
    if is_fixed and not options.convention.hands_over_results:
        for operand in op.operands:
            operand.demand = boundary_layout(operand.value.type, options)


@model("func.return", describe=describe_return, role=Role.RETURN, steers=True)
def lower_return(op: Op, b: Rewriter) -> None:
    (edge,) = op.edges
    operands, results = op.inputs, b.summaries[b.function].results
    for operand in edge.operands:
        result = results[operand.index]
        operands[operand.index] = b.pass_operand(operand, result.layout)
        if result.ownership is Ownership.SOMETIMES:
            operands.append(b.pass_flag(operand))
    b.leave(edge)
    b.free_arena()
    b.create(op.name, operands, (), b.attributes(op))


def describe_constant(op: Op, reader: Reader) -> None:
    reader.function.scope[op.anchor.attributes["value"].value].address_taken = True


@model("func.constant", describe=describe_constant, role=Role.NONE, steers=True)
def lower_constant(op: Op, b: Rewriter) -> None:
    b.keep()
