"""`--drop-equivalent-buffer-results`: a caller already has a result that is an argument.

    func.func private @f(%a: memref<4xf32>) -> memref<?xf32> {
      %cast = memref.cast %a : memref<4xf32> to memref<?xf32>
      return %cast : memref<?xf32>      // dropped; each caller casts its own operand
    }

As in mlir-opt, functions are taken in the order of the module, so a result is followed only through
calls to earlier functions.
"""

from insitu.passes.function_types import (
    Function,
    callee_of,
    changeable_functions,
    remove_results,
    replace_call,
)
from insitu.support.bindings import IrModule, IrOperation, IrType, IrValue, bindings_of
from insitu.support.editing import cast_before, producer_of

_Dropped = dict[str, dict[int, int]]
"""For each function, the argument that each dropped result equals."""


def drop_equivalent_buffer_results(module: IrModule | IrOperation) -> None:
    functions, calls = changeable_functions(module.operation, include_public=False)
    dropped: _Dropped = {}
    for name, function in functions.items():
        if equal_arguments := _equal_arguments(function, dropped):
            dropped[name] = equal_arguments
    for name, equal_arguments in dropped.items():
        remove_results(functions[name], equal_arguments)
    for call in calls:  # In program order, so that no use is moved twice along a chain of calls.
        if equal_arguments := dropped.get(callee_of(call), {}):
            replace_call(call, own_operands(call, equal_arguments))


def own_operands(call: IrOperation, equal: dict[int, int]) -> dict[int, IrValue]:
    """What a caller uses in place of each result that equals an argument."""
    return {
        result: cast_before(call, call.operands[argument], call.results[result].type)
        for result, argument in equal.items()
    }


def _equal_arguments(function: Function, dropped: _Dropped) -> dict[int, int]:
    origins: dict[IrValue, IrValue] = {}

    def origin_of(value: IrValue) -> IrValue:
        path = []
        while value not in origins and (source := _same_as(value, dropped)) is not None:
            path.append(value)
            origins[value] = value  # Ends a cycle, which unreachable blocks may hold.
            value = source
        origin = origins.get(value, value)
        origins.update(dict.fromkeys(path, origin))
        return origin

    equal = {}
    for result, result_type in enumerate(function.result_types):
        returned = {origin_of(op.operands[result]) for op in function.returns}
        argument = function.argument_index(*returned) if len(returned) == 1 else None
        if argument is not None and casts_to(function.arguments[argument], result_type):
            equal[result] = argument
    return equal


def _same_as(value: IrValue, dropped: _Dropped) -> IrValue | None:
    op = producer_of(value)
    if op is None:
        return None
    if op.name == "memref.cast":
        return op.operands[0]
    if op.name == "func.call":
        argument = dropped.get(callee_of(op), {}).get(bindings_of(op).OpResult(value).result_number)
        return None if argument is None else op.operands[argument]
    return None


def casts_to(buffer: IrValue, to: IrType) -> bool:
    """Whether one cast is valid. Two in a row can join types that one cannot, such as two ranks."""
    if buffer.type == to:
        return True
    ir = bindings_of(buffer)
    trial = ir.Operation.create("memref.cast", [to], [buffer], loc=buffer.location, ip=False)
    try:
        return bool(trial.verify())
    except ir.MLIRError:
        return False
    finally:
        trial.erase()
