"""Guesses at what callers will want, made from the shape of the program before any analysis.

A callee is analysed before its callers, so it cannot ask them. A wrong guess costs a copy or a
stride, and never a wrong result.
"""

from collections.abc import Iterable
from itertools import islice

from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Origin, Reason, Value
from insitu.program.views import Expand, Reshape, Slice
from insitu.support.graphs import closure
from insitu.support.options import Options


def spare_arguments(functions: list[Function], options: Options) -> dict[Function, set[int]]:
    """A function may use an argument as scratch if every call passes a value that dies there."""
    spare = {
        f: {
            n
            for n in f.parameters
            if not f.address_taken and f.is_writable(n, donate=options.donate)
        }
        for f in functions
    }
    for function in functions:
        queries = set(function.size_queries if options.recompute_fills else ())
        for call in function.calls:
            if callee := function.callee(call):
                named = (operand for operand in call.operands if operand.index != HIDDEN)
                spare[callee] -= {
                    o.index for o in named if not _gives_up(o, function, queries, options)
                }
    return spare


def _gives_up(operand: Operand, function: Function, queries: set[Op], options: Options) -> bool:
    """Whether this is the only use of a writable buffer. `queries` need no buffer."""
    value = operand.value
    others = islice((use for use in value.uses if use.op not in queries), 1, None)
    if any(others) or value.block is not operand.op.block or value.view or value.read_only:
        return False
    if value.origin is Origin.PHI:
        init = value.incoming[0]
        is_carried = value.op is None and value.block.loop and init.value.origin is not Origin.PHI
        return bool(is_carried) and _gives_up(init, function, queries, options)
    if value.origin is Origin.ARGUMENT:
        return not function.is_private and function.is_writable(value.index, donate=options.donate)
    return True


def constants_to_copy(
    functions: list[Function], options: Options
) -> dict[Function, dict[Operand, Reason]]:
    """A constant that every caller would have to copy is copied before it is returned.

    Upstream's deallocation clones a returned constant, so a copy in the caller would be the second.
    """
    if options.convention.hands_over_results:
        return {}
    written: dict[tuple[Function | None, int], bool] = {}
    for function in functions:
        for call in function.calls:
            for result in call.results:
                key = (function.callee(call), result.index)
                written[key] = written.get(key, True) and _is_written(result, function)
    return {
        function: {
            operand: Reason(Cause.READ_ONLY, operand.value)
            for op in function.returns
            for operand in op.operands
            if operand.value.origin is Origin.CONSTANT and written.get((function, operand.index))
        }
        for function in functions
    }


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

    return flexible & (closure(windows, after) - closure(rigid, before))


def _needs_contiguous(value: Value) -> bool:
    if isinstance(value.view, Reshape) and not isinstance(value.view, Expand):
        return True
    return value.source is not None and value.source.demand is not None
