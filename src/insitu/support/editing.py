"""Finds and edits ops of an existing module, for the passes and the runtime.

A new op takes the location of the op that it is put before.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from insitu.support.bindings import IrAttribute, IrOperation, IrType, IrValue, bindings_of

OpsByName: TypeAlias = defaultdict[str, list[IrOperation]]


def all_ops(
    root: IrOperation, named: Collection[str] | None = None, *, holders_first: bool = False
) -> list[IrOperation]:
    """In program order, and each after the ops in its regions unless `holders_first`."""
    ir = bindings_of(root)
    found: list[IrOperation] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: IrOperation) -> Any:
        if named is None or op.name in named:
            found.append(op)
        return advance

    root.walk(visit, ir.WalkOrder.PRE_ORDER if holders_first else ir.WalkOrder.POST_ORDER)
    return found


def ops_by_name(root: IrOperation) -> OpsByName:
    """Each op comes before those that it holds."""
    found: OpsByName = defaultdict(list)
    for op in all_ops(root, holders_first=True):
        found[op.name].append(op)
    return found


def producer_of(value: IrValue) -> IrOperation | None:
    """The op that defines the value, or nothing for a block's argument."""
    owner = value.owner
    return None if isinstance(owner, bindings_of(value).Block) else owner.operation


def attributes_of(op: IrOperation) -> dict[str, IrAttribute]:
    return dict(op.attributes.items())


def segments(anchor: IrOperation, *sizes: int) -> dict[str, IrAttribute]:
    """The attribute that splits an op's operands into groups of these sizes."""
    return {"operandSegmentSizes": bindings_of(anchor).DenseI32ArrayAttr.get(sizes, anchor.context)}


def insert_before(
    anchor: IrOperation,
    name: str,
    operands: Sequence[IrValue] = (),
    results: Sequence[IrType] = (),
    attributes: dict[str, IrAttribute] | None = None,
    regions: int = 0,
) -> IrOperation:
    ir = bindings_of(anchor)
    place = {"loc": anchor.location, "ip": ir.InsertionPoint(anchor)}
    made = ir.Operation.create(name, [*results], [*operands], attributes, regions=regions, **place)
    return made.operation


def cast_before(anchor: IrOperation, buffer: IrValue, to: IrType) -> IrValue:
    if buffer.type == to:
        return buffer
    return insert_before(anchor, "memref.cast", [buffer], [to]).result


def replace_with_call(op: IrOperation, callee: str, operands: Sequence[IrValue]) -> None:
    symbol = bindings_of(op).FlatSymbolRefAttr.get(callee)
    call = insert_before(op, "func.call", operands, op.results.types, {"callee": symbol})
    for old, new in zip(op.results, call.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def append_source(module: IrOperation, source: str) -> None:
    """Parses functions into the module."""
    parsed = bindings_of(module).Module.parse(source)
    for op in list(parsed.body.operations):
        module.regions[0].blocks[0].append(op)
