"""Declares the ops of any dialect that hold functions, are functions, or call them.

What a call does comes from its callee's summary (`insitu.calls`), whichever dialects the two are
of.
"""

from insitu.calls.binding import returned_view
from insitu.dialects.common import rebuild, take_results
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare_like, require_name
from insitu.program.nodes import HIDDEN, Origin
from insitu.read.callees import callee_name
from insitu.rewriting.ties import tied_operands
from insitu.support.bindings import IrAttribute, items


def module_like(*names: str) -> None:
    """Declares ops whose one block holds functions, which call each other by name."""
    declare_like(names, role=Role.NONE, module_like=True)


def function_like(
    *names: str, signature: str = "function_type", ties: str = "", has_stack: bool = False
) -> None:
    """Declares ops that have a `sym_name`, and a body in their first region unless it is empty.

    `signature` names the attribute with the function's type, and `ties` one that lists for each
    result the argument whose memory it has, or -1. With `has_stack` it may hold a `memref.alloca`.
    """
    require_name("signature", signature)
    declare_like(names, role=Role.NONE, signature=signature, ties=ties, has_stack=has_stack)


def call_like(*names: str, callee: str | None = "callee", ties: str = "") -> None:
    """Declares ops that pass their operands to a function, and give its results.

    `callee` is the attribute that names it. With None, it is the op's first operand.
    """
    if callee is not None:
        require_name("callee", callee)
    traits = {"call_like": True, "at_boundary": True, "steers": True, "ties": ties}
    declare_like(names, describe_call, lower_call, role=Role.CALL, callee=callee or "", **traits)


def describe_call(op: Op, reader: Reader) -> None:
    if op.model.traits.callee:
        op.detail = callee_name(op.anchor, op.model.traits.callee)
    for result in op.results:
        result.origin = Origin.RETURNED
    if op.regions:
        raise reader.misfit(op, "a call has no regions")
    reader.function.calls.append(op)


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
    attributes, ties = op.anchor.attributes, op.model.traits.ties
    changed: dict[str, IrAttribute] = {}
    if flags and "res_attrs" in attributes:
        marks = [*items(attributes["res_attrs"]), *[b.ir.DictAttr.get({})] * len(flags)]
        changed["res_attrs"] = b.ir.ArrayAttr.get(marks)
    if ties and ties in attributes:
        tensors, inputs = [each.index for each in op.results], [each.type for each in operands]
        changed[ties] = tied_operands(attributes[ties], tensors, promises, inputs, types + flags)
    results = list(rebuild(op, b, operands, types + flags, **changed).results)
    for result in op.results if callee else ():
        promised = promises[result.index]
        same = None if promised.equivalent is None else named[promised.equivalent]
        if same and returned_view(promised, same, result, b.options) is None:
            results[result.index] = b.buffer(same)  # Its type here may be more precise.
    take_results(op, b, results)
