"""Guesses at what callers will want, made from the shape of the program before any analysis.

A callee is analysed before its callers, so it cannot ask them. A wrong guess costs a copy, and
never a wrong result.
"""

from collections.abc import Iterable

from insitu.program.nodes import HIDDEN, Function, Operand, Origin, Value
from insitu.support.graphs import closure
from insitu.support.options import Options


def needed_by_callers(functions: list[Function], options: Options) -> set[tuple[Function, int]]:
    """The parameters for which some call passes a value that does not die there."""
    queries = {op for f in functions if options.recompute_fills for op in f.size_queries}

    def gives_up(operand: Operand, function: Function) -> bool:
        value = operand.value
        if any(use is not operand and use.op not in queries for use in value.uses):
            return False
        if value.block is not operand.op.block or value.view or value.read_only:
            return False
        if value.origin is Origin.PHI:
            init = value.incoming[0]
            is_carried = not value.op and value.block.loop and init.value.origin is not Origin.PHI
            return bool(is_carried) and gives_up(init, function)
        if value.origin is not Origin.ARGUMENT:
            return True
        return not function.is_private and function.is_writable(value.index, donate=options.donate)

    return {
        (callee, operand.index)
        for function in functions
        for call in function.calls
        if (callee := function.callee(call))
        for operand in call.operands
        if not gives_up(operand, function)
    }


def constants_to_copy(functions: list[Function], options: Options) -> set[Operand]:
    """A constant that every caller would have to copy is copied before it is returned.

    Upstream's deallocation clones a returned constant, so a copy in the caller would be the second.
    """
    written: dict[tuple[Function | None, int], bool] = {}
    for function in () if options.convention.hands_over_results else functions:
        for call in function.calls:
            for result in call.results:
                key = (function.callee(call), result.index)
                written[key] = written.get(key, True) and _is_written(result, function)
    returned = ((f, o) for f in functions if written for op in f.returns for o in op.operands)
    constants = ((f, o) for f, o in returned if o.value.origin is Origin.CONSTANT)
    return {operand for function, operand in constants if written.get((function, operand.index))}


def _is_written(result: Value, function: Function) -> bool:
    def views(value: Value) -> Iterable[Value]:
        return (target for use in value.uses for target in use.targets if target.view)

    for use in (use for value in closure([result], views) for use in value.uses):
        callee = function.callee(use.op) if use.op.model.traits.call_like else None
        if callee is not None and not callee.blocks and use.index != HIDDEN:
            if "write" in callee.parameters[use.index].declared_access:
                return True
        elif use.writes:
            return True
    return False
