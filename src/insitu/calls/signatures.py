"""Settles which parameters a function may write, and their layouts, before any is analysed."""

from insitu.calls.heuristics import widen_for_windows
from insitu.program.nodes import Function, Parameter, Value
from insitu.program.types import DYNAMIC, BufferType, TensorType
from insitu.read.type_reader import TypeReader
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options


def boundary_layout(type_: TensorType, options: Options) -> BufferType:
    """The layout of a parameter or result that is fixed by convention."""
    if options.function_boundary_type_conversion != "identity-layout-map":
        return type_.plain.any_layout(type_.shape)
    is_trusted = type_.shape is not None or options.convention.is_self_contained
    return type_.plain if is_trusted else type_.plain.any_layout(None)


def mark_writable(function: Function, options: Options) -> None:
    for parameter in function.parameters.values():
        mark = parameter.attributes.get("writable")
        parameter.writable = options.donate or function.is_private if mark is None else mark.value


def choose_layouts(functions: list[Function], types: TypeReader) -> None:
    options = types.options
    flexible: set[Value] = set()
    for function in functions:
        arguments = {a.index: a for a in function.blocks[0].arguments} if function.blocks else {}
        is_ours = function.has_known_callers and options.convention.tailors_private_functions
        for index, parameter in function.parameters.items():
            if "buffer_layout" in parameter.attributes and not function.address_taken:
                parameter.layout = _requested_layout(function, index, parameter, types)
                continue
            parameter.layout = boundary_layout(parameter.type, options)
            if is_ours and index in arguments and parameter.type.shape is not None:
                flexible.add(arguments[index])
    if flexible:
        widen_for_windows(functions, flexible)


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
