"""`--drop-equivalent-buffer-results`: a caller already has a result that is an argument.

    func.func private @f(%a: memref<4xf32>) -> memref<?xf32> {
      %cast = memref.cast %a : memref<4xf32> to memref<?xf32>
      return %cast : memref<?xf32>      // dropped; each caller casts its own operand
    }

As in mlir-opt, functions are taken in the order of the module, so a result is followed only through
calls to earlier functions.
"""

from insitu.passes.function_types import Function, casts_to, changeable_functions, replace_call
from insitu.support.bindings import IrModule, IrOperation, IrValue
from insitu.support.editing import all_ops, callee_of, operation_of
from insitu.support.partition import Partition

_Dropped = dict[str, dict[int, int]]
"""For each function, the argument that each dropped result equals."""


def drop_equivalent_buffer_results(
    module: IrModule | IrOperation, *, modify_public_functions: bool = False
) -> None:
    functions, calls = changeable_functions(
        operation_of(module), include_public=modify_public_functions
    )
    dropped: _Dropped = {}
    for name, function in functions.items():
        if equal := _equal_arguments(function, dropped):
            dropped[name] = equal
            function.update_signature(equal)
    for call in calls:  # In program order, so that no use is moved twice along a chain of calls.
        if equal := dropped.get(callee_of(call), {}):
            replace_call(call, {}, equal)


def _equal_arguments(function: Function, dropped: _Dropped) -> dict[int, int]:
    same: Partition[IrValue] = Partition()  # A set's representative is the value that it began as.
    for op in all_ops(function.op, ("memref.cast", "func.call")):
        passed_on = {0: 0} if op.name == "memref.cast" else dropped.get(callee_of(op), {})
        for result, operand in passed_on.items():
            same.join(op.operands[operand], op.results[result])
    equal = {}
    for result, result_type in enumerate(function.result_types):
        returned = {same.find(op.operands[result]) for op in function.returns}
        argument = function.argument_index(*returned) if len(returned) == 1 else None
        if argument is not None and casts_to(function.arguments[argument], result_type):
            equal[result] = argument
    return equal
