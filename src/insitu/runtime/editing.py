"""Small tools for editing the runtime's private copy of a module."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from insitu.support.bindings import IrOperation, IrType, IrValue, bindings_of

OpsByName: TypeAlias = defaultdict[str, list[IrOperation]]


def ops_by_name(root: IrOperation) -> OpsByName:
    """Every op in `root`, each before those that it holds."""
    ir = bindings_of(root)
    found: OpsByName = defaultdict(list)
    advance = ir.WalkResult.ADVANCE

    def visit(op: IrOperation) -> Any:
        found[op.name].append(op)
        return advance

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def insert_before(
    anchor: IrOperation,
    name: str,
    operands: Sequence[IrValue] = (),
    results: Sequence[IrType] = (),
    regions: int = 0,
    **attributes: Any,
) -> IrOperation:
    ir = bindings_of(anchor)
    point = ir.InsertionPoint(anchor)
    return ir.Operation.create(
        name, results, operands, attributes, regions=regions, loc=anchor.location, ip=point
    ).operation


def replace_with_call(op: IrOperation, callee: str, operands: Sequence[IrValue]) -> None:
    symbol = bindings_of(op).FlatSymbolRefAttr.get(callee)
    call = insert_before(op, "func.call", operands, list(op.results.types), callee=symbol)
    for old, new in zip(op.results, call.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def append_source(module: IrOperation, source: str) -> None:
    """Parses functions into the module."""
    parsed = bindings_of(module).Module.parse(source)
    for op in list(parsed.body.operations):
        module.regions[0].blocks[0].append(op)
