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
from insitu.rewriting.view_ops import lay_plain
from insitu.support.bindings import IrAttribute, IrType, IrValue, items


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
    """Calls with the callee's new signature.

    Out params and workspaces go after the operands, and ownership flags after the results. A result
    that lies in an out param or an argument may no longer be returned, and is found there instead.
    """
    named = {operand.index: operand for operand in op.operands if operand.index != HIDDEN}
    if not (named or op.results or op in b.edits.lends):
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
    provisions, types = b.provisions.at(op, b.function), types + flags
    provided = b.supply(op, operands) if provisions.outs or provisions.workspaces else []
    changed = _resized_attributes(op, b, operands + provided, types)
    made = iter(rebuild(op, b, operands + provided, provisions.returned(types), **changed).results)
    b.end_call()
    results = [next(made) if provisions.is_returned(index) else None for index in range(len(types))]
    for result in op.results if callee else ():
        promised, index = promises[result.index], result.index
        same = None if promised.equivalent is None else named[promised.equivalent]
        if index in provisions.outs:
            results[index] = b.memref(result)
        elif same and returned_view(promised, same, result, b.options) is None:
            results[index] = b.buffer(same)  # Its type here may be provided precise.
        elif same and index in provisions.held:
            passed = operands[same.index]
            results[index] = (
                lay_plain(b, passed, promised.layout, ()) if promised.reshaped else passed
            )
    take_results(op, b, results)


def _resized_attributes(
    op: Op, b: Rewriter, operands: list[IrValue], types: list[IrType]
) -> dict[str, IrAttribute]:
    """The attributes that have an entry for each operand or result. `types` is of all results."""
    attributes, ties, changed = op.anchor.attributes, op.model.traits.ties, {}
    callee, provisions = b.function.callee(op), b.provisions.at(op, b.function)
    if "arg_attrs" in attributes and len(operands) > op.arity:
        marks = items(attributes["arg_attrs"])
        marks += [b.ir.DictAttr.get({})] * (len(operands) - op.arity)
        changed["arg_attrs"] = b.ir.ArrayAttr.get(marks)
    if "res_attrs" in attributes:
        marks = items(attributes["res_attrs"])
        marks += [b.ir.DictAttr.get({})] * (len(types) - len(marks))
        changed["res_attrs"] = b.ir.ArrayAttr.get(provisions.returned(marks))
    if ties and ties in attributes:
        tensors, inputs = [each.index for each in op.results], [each.type for each in operands]
        promises = b.summaries[callee].results if callee else {}
        changed[ties] = tied_operands(
            attributes[ties], tensors, promises, inputs, types, provisions
        )
    return changed
