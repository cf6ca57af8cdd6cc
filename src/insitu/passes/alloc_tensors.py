"""`--empty-tensor-to-alloc-tensor`: gives each `tensor.empty` a buffer of its own.

%e = tensor.empty(%n)    =>    %e = bufferization.alloc_tensor(%n)
"""

from insitu.support.bindings import IrModule, IrOperation
from insitu.support.editing import all_ops, attributes_of, operation_of, replace_op
from insitu.support.op_builder import before


def empty_tensor_to_alloc_tensor(module: IrModule | IrOperation) -> None:
    for empty in all_ops(operation_of(module), ["tensor.empty"]):
        if next(empty.result.uses, None) is None:
            empty.erase()
            continue
        b, sizes = before(empty), list(empty.operands)
        attributes = attributes_of(empty) | {"operandSegmentSizes": b.segments(len(sizes), 0, 0)}
        allocation = b.create("bufferization.alloc_tensor", sizes, empty.results.types, attributes)
        replace_op(empty, allocation.results)
