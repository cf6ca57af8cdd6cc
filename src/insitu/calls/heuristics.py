"""Guesses at what callers will want, made from the shape of the program before any analysis.

A callee is analysed before its callers, so it cannot ask them. A wrong guess costs a copy or a
stride, and never a wrong result.
"""

from collections.abc import Iterable

from insitu.program.nodes import HIDDEN, Function, Operand, Origin, Value
from insitu.program.views import Expand, Reshape, Slice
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


def window_takers(functions: list[Function]) -> set[Value]:
    """The arguments of private functions that may be passed a window, and can use one."""
    flexible = {
        argument
        for function in functions
        if function.has_known_callers and function.blocks
        for argument in function.blocks[0].arguments
        if argument.type.shape is not None
        and not function.parameters[argument.index].requested_layout
    }
    windows = [v for f in functions if flexible for v in f.values if isinstance(v.view, Slice)]
    if not windows:
        return set()
    onward: dict[Operand, list[Value]] = {}  # from a call or return, into another function
    passed_by: dict[Value, list[Value]] = {}
    returns_to: dict[tuple[Function | None, int], list[Value]] = {}
    rigid: list[Value] = []
    for function in functions:
        for call in function.calls:
            callee = function.callee(call)
            arguments = callee.blocks[0].arguments if callee and callee.blocks else []
            entry = {argument.index: argument for argument in arguments}
            for operand in call.operands:
                argument = entry.get(operand.index)
                if argument is not None and argument in flexible:
                    onward[operand] = [argument]
                    passed_by.setdefault(argument, []).append(operand.value)
                else:
                    rigid.append(operand.value)
            for result in call.results if callee and callee.is_private else ():
                returns_to.setdefault((callee, result.index), []).append(result)
    for function in functions:
        for operand in (operand for op in function.returns for operand in op.operands):
            onward[operand] = returns_to.get((function, operand.index), [])
        rigid += [v.source.value for v in function.values if v.source and _needs_contiguous(v)]

    def after(value: Value) -> Iterable[Value]:
        return (t for use in value.uses for t in (*use.targets, *onward.get(use, ())))

    def before(value: Value) -> Iterable[Value]:
        operands = [value.source] if value.source else value.incoming
        return [operand.value for operand in operands] + passed_by.get(value, [])

    return flexible & (closure(windows, after) - closure(rigid, before))


def _needs_contiguous(value: Value) -> bool:
    if isinstance(value.view, Reshape) and not isinstance(value.view, Expand):
        return True
    return value.source is not None and value.source.demand is not None
