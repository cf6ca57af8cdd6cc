"""The few edits that these passes are made of."""

from collections.abc import Collection, Sequence
from typing import Any

from insitu.support.bindings import IrAttribute, IrOperation, IrType, IrValue, bindings_of


class Editor:
    def __init__(self, root: IrOperation):
        self.ir: Any = bindings_of(root)
        self.context = root.context

    def create_before(
        self,
        anchor: IrOperation,
        name: str,
        operands: Sequence[IrValue],
        results: Sequence[IrType] = (),
        attributes: dict[str, IrAttribute] | None = None,
        regions: int = 0,
    ) -> IrOperation:
        place = self.ir.InsertionPoint(anchor)
        return self.ir.Operation.create(
            name,
            list(results),
            list(operands),
            attributes,
            regions=regions,
            loc=anchor.location,
            ip=place,
        )

    def cast_before(self, anchor: IrOperation, buffer: IrValue, to: IrType) -> IrValue:
        if buffer.type == to:
            return buffer
        return self.create_before(anchor, "memref.cast", [buffer], [to]).result

    def segments(self, *sizes: int) -> dict[str, IrAttribute]:
        return {"operandSegmentSizes": self.ir.DenseI32ArrayAttr.get(sizes, self.context)}

    def producer(self, value: IrValue) -> IrOperation | None:
        """The op that defines the value, or nothing for a block's argument."""
        owner = value.owner
        return None if isinstance(owner, self.ir.Block) else owner.operation


def attributes_of(op: IrOperation) -> dict[str, IrAttribute]:
    named = (op.attributes[index] for index in range(len(op.attributes)))
    return {attribute.name: attribute.attr for attribute in named}


def ops_named(root: IrOperation, names: Collection[str]) -> list[IrOperation]:
    advance = bindings_of(root).WalkResult.ADVANCE
    found = []

    def visit(op: IrOperation) -> Any:
        if op.name in names:
            found.append(op)
        return advance

    root.walk(visit)
    return found
