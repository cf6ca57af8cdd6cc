"""Carries over the properties of an op that MLIR does not know. They show only in its text."""

from collections.abc import Sequence

from insitu.rewriting.builder import Builder
from insitu.support.bindings import IrAttribute, IrBlock, IrOperation, IrType, IrValue
from insitu.support.editing import entry_of
from insitu.support.errors import InsituError, Note, place_of


def properties_of(op: IrOperation, b: Builder) -> str:
    """The text of an unregistered op's properties, such as `<{dimension = 1}>`. It may be empty."""
    bare = op.clone(ip=False).operation  # Printing the op itself numbers its whole function.
    for name in list(bare.attributes):
        del bare.attributes[name]
    text = bare.get_asm(print_generic_op_form=True, use_local_scope=True, skip_regions=True)
    signature = b.ir.FunctionType.get([value.type for value in op.operands], list(op.results.types))
    bare.erase()
    text = text.rstrip().removesuffix(str(signature))
    operands_end = text.index(")", text.index('"('))
    _, opening, rest = text[operands_end : text.rfind(">") + 1].partition(" <")
    properties = str(opening + rest).strip()
    # The parser would make a new one of either, with no data or another identity.
    if lost := next((kind for kind in ("dense_resource<", "distinct[") if kind in properties), ""):
        raise InsituError(
            f"'{op.name}' is not registered, so its {lost[:-1]} property cannot be kept",
            place_of(op.location),
            [Note("make that an attribute, outside the <{...}>, or register the dialect")],
        )
    return properties


def create_with_properties(
    b: Builder,
    properties: str,
    name: str,
    operands: Sequence[IrValue],
    types: Sequence[IrType],
    attributes: dict[str, IrAttribute],
    regions: int,
    successors: Sequence[IrBlock] | None,
) -> IrOperation:
    """Only the parser can set properties. So the op is parsed with dummy operands, then mended."""
    bodies = f"({', '.join(['{}'] * regions)})" if regions else ""
    jumps = f"[{', '.join(['^next'] * len(successors))}]" if successors else ""
    holder = b.ir.Module.parse(
        f""""insitu.holder"() ({{
        %0 = builtin.unrealized_conversion_cast to none
        {b.ir.StringAttr.get(name)}({", ".join(["%0"] * len(operands))}) {jumps} {properties}
        {bodies} : ({", ".join(["none"] * len(operands))}) -> ({", ".join(["none"] * len(types))})
        ^next: "insitu.end"() : () -> () }}) : () -> ()"""
    )
    op = entry_of(holder.body.operations[0]).operations[1].operation.clone(ip=b.ip).operation
    for index, successor in enumerate(successors or ()):
        op.successors[index] = successor
    op.location = b.loc
    for index, operand in enumerate(operands):
        op.operands[index] = operand
    for index, type_ in enumerate(types):
        op.results[index].set_type(type_)
    for key, attribute in attributes.items():
        op.attributes[key] = attribute
    return op
