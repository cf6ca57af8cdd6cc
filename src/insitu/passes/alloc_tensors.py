"""`--empty-tensor-to-alloc-tensor`: gives each `tensor.empty` a buffer of its own."""

from typing import Any

from insitu.passes.editing import Editor, attributes_of
from insitu.support.bindings import IrModule, IrOperation


def empty_tensor_to_alloc_tensor(module: IrModule | IrOperation) -> None:
    editor = Editor(module.operation)
    empties = []

    def collect(op: IrOperation) -> Any:
        if op.name == "tensor.empty":
            empties.append(op)
        return editor.ir.WalkResult.ADVANCE

    module.operation.walk(collect)
    for empty in empties:
        if any(True for _ in empty.result.uses):
            sizes = list(empty.operands)
            attributes = attributes_of(empty) | editor.segments(len(sizes), 0, 0)
            allocation = editor.create_before(
                empty, "bufferization.alloc_tensor", sizes, [empty.result.type], attributes
            )
            empty.result.replace_all_uses_with(allocation.result)
        empty.erase()
