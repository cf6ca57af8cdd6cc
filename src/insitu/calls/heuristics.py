"""Guesses at what callers will want, made from the shape of the program before any analysis.

A callee is analysed before its callers, so it cannot ask them. A wrong guess costs a copy or a
stride, and never a wrong result.
"""

from collections.abc import Iterable

from insitu.program.nodes import HIDDEN, Cause, Function, Operand, Origin, Priority, Reason, Value
from insitu.program.views import Expand, Reshape, Slice
from insitu.support.graphs import closure


def mark_spare(functions: list[Function]) -> None:
    """A function may use an argument as scratch if every call passes a value that dies there."""
    for function in functions:
        for parameter in function.parameters.values():
            parameter.is_spare = parameter.writable and not function.address_taken
    for function in functions:
        for call in function.calls:
            callee = function.callee(call)
            for operand in call.operands if callee else ():
                if callee and operand.index != HIDDEN and not _gives_up(operand, function):
                    callee.parameters[operand.index].is_spare = False


def _gives_up(operand: Operand, function: Function) -> bool:
    value = operand.value
    if len(value.uses) > 1 or value.block is not operand.op.block or value.view or value.read_only:
        return False
    if value.origin is Origin.PHI:
        return value.op is None and value.block.loop is not None and _gives_up_init(value, function)
    return value.origin is not Origin.ARGUMENT or not function.is_private


def _gives_up_init(phi: Value, function: Function) -> bool:
    init = phi.incoming[0]
    return init.value.origin is not Origin.PHI and _gives_up(init, function)


def copy_constants_in_callees(functions: list[Function]) -> None:
    """A constant that every caller would have to copy is copied before it is returned.

    Upstream's deallocation clones a returned constant, so a copy in the caller would be the second.
    """
    written: dict[tuple[Function | None, int], bool] = {}
    for function in functions:
        for call in function.calls:
            for result in call.results:
                key = (function.callee(call), result.index)
                written[key] = written.get(key, True) and _is_written(result, function)
    for function in functions:
        for operand in (operand for op in function.returns for operand in op.operands):
            if operand.value.origin is Origin.CONSTANT and written.get((function, operand.index)):
                operand.priority = Priority.NEVER
                operand.reason = Reason(Cause.READ_ONLY, operand.value)


def _is_written(result: Value, function: Function) -> bool:
    def views(value: Value) -> Iterable[Value]:
        return (target for use in value.uses for target in use.targets if target.view)

    for use in (use for value in closure([result], views) for use in value.uses):
        callee = function.callee(use.op) if use.op.name == "func.call" else None
        if callee is not None and not callee.blocks and use.index != HIDDEN:
            if "write" in callee.parameters[use.index].declared_access:
                return True
        elif use.writes:
            return True
    return False


def widen_for_windows(functions: list[Function], flexible: set[Value]) -> None:
    """A private function takes any strides where it may be passed a window and can use one."""
    windows = [v for f in functions for v in f.values if isinstance(v.view, Slice)]
    if not windows:
        return
    onward: dict[Operand, list[Value]] = {}  # from a call or return, into another function
    passed_by: dict[Value, list[Value]] = {}
    returns_to: dict[tuple[Function | None, int], list[Value]] = {}
    rigid: list[Value] = []
    for function in functions:
        for call in function.calls:
            callee = function.callee(call)
            entry = (
                {a.index: a for a in callee.blocks[0].arguments} if callee and callee.blocks else {}
            )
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

    widened = closure(windows, after) - closure(rigid, before)
    for function in functions:
        for argument in function.blocks[0].arguments if function.blocks else ():
            if argument in flexible and argument in widened:
                parameter = function.parameters[argument.index]
                parameter.layout = parameter.layout.any_layout(parameter.type.shape)


def _needs_contiguous(value: Value) -> bool:
    if isinstance(value.view, Reshape) and not isinstance(value.view, Expand):
        return True
    return value.source is not None and value.source.demand is not None
