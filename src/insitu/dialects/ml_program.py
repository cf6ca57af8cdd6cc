"""ml_program: global tensors, which become global memrefs."""

from insitu.dialects.common import keeping_marks
from insitu.dialects.control_like import return_like
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.dialects.function_like import function_like
from insitu.program.nodes import Origin
from insitu.program.types import TensorType
from insitu.rewriting.globals import global_data
from insitu.rewriting.view_ops import get_global, global_type
from insitu.support.errors import refusal

declare("ml_program.*", own_attributes="global")
function_like("ml_program.func")
return_like("ml_program.return")


def describe_global(op: Op, reader: Reader) -> None:
    type_ = reader.types[op.anchor.attributes["type"].value]
    op.detail = type_ if isinstance(type_, TensorType) else None
    if op.detail and not op.detail.is_static:
        way_out = "give the global its largest shape, and keep the sizes in use in another"
        raise reader.error(op, "a global memref cannot have a dynamic shape", way_out)


@model("ml_program.global", describe=describe_global, role=Role.NONE, steers=True)
def lower_global(op: Op, b: Rewriter) -> None:
    if op.detail is None:
        b.keep()
        return
    attributes, unit = b.attributes(op), b.ir.UnitAttr.get()
    attributes["type"] = b.ir.TypeAttr.get(b.memref_type(global_type(op.detail.stored)))
    if attributes.pop("is_mutable", None) is None:
        attributes["constant"] = unit
    value = attributes.pop("value", unit)
    # An extern global gets no initial value, and one with no value an undefined one. Data may be
    # large, so it is not printed to find that out.
    is_elements = isinstance(value, b.ir.DenseElementsAttr | b.ir.DenseResourceElementsAttr)
    if is_elements or not str(value).startswith("#ml_program.extern"):
        attributes["initial_value"] = (
            value if value is unit else global_data(b, value, op.detail.stored)
        )
    b.create("memref.global", attributes=attributes)


def global_name(op: Op) -> str:
    name = op.anchor.attributes["global"].value
    if not isinstance(name, str) and len(name) > 1:
        way_out = "move the global into the module of this function"
        raise refusal(op.anchor, "a global memref cannot be reached in another module", way_out)
    return str(name if isinstance(name, str) else name[0])


def describe_load_const(op: Op, reader: Reader) -> None:
    global_name(op)  # Refuses a name that the lowering could not spell.
    op.results[0].origin, op.results[0].read_only = Origin.CONSTANT, True


def describe_load(op: Op, reader: Reader) -> None:
    """The result is the global's own memory, unless a store comes while it is in use.

    It may be written only where `insitu.analysis.vacancies` finds that a store is sure to follow.
    """
    (result,) = op.results
    operand, _, view, _ = reader.bridge(op, global_name(op), result)
    operand.read_only = True
    reader.alias(operand, result, view)


@model("ml_program.global_load_const", describe=describe_load_const, role=Role.NONE)
@model("ml_program.global_load", describe=describe_load, role=Role.VARIABLE)
@keeping_marks
def lower_load(op: Op, b: Rewriter) -> None:
    b.define(op.results[0], get_global(b, global_name(op), op.results[0].type.stored))


def describe_store(op: Op, reader: Reader) -> None:
    reader.store(op, global_name(op))


@model("ml_program.global_store", describe=describe_store, role=Role.VARIABLE, writes=0)
@keeping_marks
def lower_store(op: Op, b: Rewriter) -> None:
    source = op.operands[0]
    target = get_global(b, global_name(op), source.value.type.stored)
    b.insert(source, lambda: target)
