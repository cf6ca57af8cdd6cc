"""`--empty-tensor-to-alloc-tensor`: gives each `tensor.empty` a buffer of its own."""

from insitu.support.bindings import IrModule, IrOperation
from insitu.support.editing import all_ops, attributes_of, insert_before, segments


def empty_tensor_to_alloc_tensor(module: IrModule | IrOperation) -> None:
    for empty in all_ops(module.operation, ["tensor.empty"]):
        if any(True for _ in empty.result.uses):
            sizes = list(empty.operands)
            attributes = attributes_of(empty) | segments(empty, len(sizes), 0, 0)
            allocation = insert_before(
                empty, "bufferization.alloc_tensor", sizes, [empty.result.type], attributes
            )
            empty.result.replace_all_uses_with(allocation.result)
        empty.erase()
