"""Settles which parameters a function may write, and their layouts, before any is analysed."""

from collections.abc import Callable, Iterable

from insitu.errors import InsituError, Note
from insitu.graph.nodes import HIDDEN, Function, Operand, Origin, Parameter, Value
from insitu.graph.read_types import DYNAMIC, TypeReader
from insitu.graph.types import BufferType, TensorType
from insitu.graph.views import Expand, Reshape, Slice
from insitu.options import Options


def callee_of(function: Function, call_detail: str | None) -> Function | None:
    return function.scope.get(call_detail) if call_detail is not None else None


def boundary_layout(type_: TensorType, options: Options) -> BufferType:
    """The layout of a parameter or result that is fixed by convention."""
    if options.function_boundary_type_conversion != "identity-layout-map":
        return type_.plain.any_layout(type_.shape)
    is_trusted = type_.shape is not None or options.deallocate
    return type_.plain if is_trusted else type_.plain.any_layout(None)


def mark_writable(function: Function, options: Options) -> None:
    for parameter in function.parameters.values():
        mark = parameter.attributes.get("writable")
        parameter.writable = options.donate or function.is_private if mark is None else mark.value


def mark_spare(functions: list[Function]) -> None:
    """A function may use an argument as scratch if every call passes a value that dies there.

    This only guesses, before any call is analysed. A wrong guess costs a copy.
    """
    for function in functions:
        for parameter in function.parameters.values():
            parameter.is_spare = parameter.writable and not function.address_taken
    for function in functions:
        for call in function.calls:
            callee = callee_of(function, call.detail)
            for operand in call.operands if callee else ():
                if callee and operand.index != HIDDEN and not _gives_up(operand, function):
                    callee.parameters[operand.index].is_spare = False


def _gives_up(operand: Operand, function: Function) -> bool:
    value = operand.value
    if len(value.uses) > 1 or value.block is not operand.op.block or value.view or value.read_only:
        return False
    if value.origin is Origin.SLOT:
        return value.op is None and value.block.loop is not None and _gives_up_init(value, function)
    return value.origin is not Origin.ARGUMENT or not function.is_private


def _gives_up_init(slot: Value, function: Function) -> bool:
    init = slot.incoming[0]
    return init.value.origin is not Origin.SLOT and _gives_up(init, function)


def choose_layouts(functions: list[Function], types: TypeReader) -> None:
    options = types.options
    flexible: set[Value] = set()
    for function in functions:
        arguments = {a.index: a for a in function.blocks[0].arguments} if function.blocks else {}
        is_ours = function.is_private and not function.address_taken and options.deallocate
        for index, parameter in function.parameters.items():
            if "buffer_layout" in parameter.attributes and not function.address_taken:
                parameter.layout = _requested_layout(function, index, parameter, types)
                continue
            parameter.layout = boundary_layout(parameter.type, options)
            if is_ours and index in arguments and parameter.type.shape is not None:
                flexible.add(arguments[index])
    if flexible:
        _widen_for_windows(functions, flexible)


def _requested_layout(
    function: Function, index: int, parameter: Parameter, types: TypeReader
) -> BufferType:
    ir, plain = types.ir, parameter.type.plain
    if plain.shape is None:
        raise _bad_layout(function, index, "no value on an unranked tensor")
    shape = [DYNAMIC if extent is None else extent for extent in plain.shape]
    layout = parameter.attributes["buffer_layout"]
    try:
        memref = ir.MemRefType.get(
            shape, plain.element, layout, plain.space and plain.space.ir, loc=function.ir.location
        )
    except ir.MLIRError:
        raise _bad_layout(function, index, "a layout of the tensor's rank") from None
    return types.buffer_type(memref)


def _bad_layout(function: Function, index: int, wanted: str) -> InsituError:
    return InsituError(
        f"argument {index} of @{function.name} has a bad bufferization.buffer_layout",
        function.place,
        [Note(f"it takes {wanted}")],
    )


def _widen_for_windows(functions: list[Function], flexible: set[Value]) -> None:
    """A private function takes any strides where it may be passed a window and can work with one.

    This only guesses, from the shape of the program. A wrong guess costs a copy or a stride.
    """
    windows = [v for f in functions for v in f.values if isinstance(v.view, Slice)]
    if not windows:
        return
    onward: dict[Operand, list[Value]] = {}  # from a call or return, into another function
    passed_by: dict[Value, list[Value]] = {}
    returns_to: dict[tuple[Function | None, int], list[Value]] = {}
    rigid: list[Value] = []
    for function in functions:
        for call in function.calls:
            callee = callee_of(function, call.detail)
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

    widened = _closure(windows, after) - _closure(rigid, before)
    for function in functions:
        for argument in function.blocks[0].arguments if function.blocks else ():
            if argument in flexible and argument in widened:
                parameter = function.parameters[argument.index]
                parameter.layout = parameter.layout.any_layout(parameter.type.shape)


def _needs_contiguous(value: Value) -> bool:
    if isinstance(value.view, Reshape) and not isinstance(value.view, Expand):
        return True
    return value.source is not None and value.source.demand is not None


def _closure(start: list[Value], step: Callable[[Value], Iterable[Value]]) -> set[Value]:
    reached = set(start)
    pending = list(reached)
    while pending:
        for value in step(pending.pop()):
            if value not in reached:
                reached.add(value)
                pending.append(value)
    return reached
