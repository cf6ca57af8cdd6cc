"""Finds the functions of a module and reads their signatures."""

from collections.abc import Iterator
from typing import Any

from insitu.program.nodes import Function, Parameter
from insitu.program.types import DYNAMIC, TensorType
from insitu.read.reader import SCOPES, is_plain_function
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrAttribute, IrOperation
from insitu.support.errors import InsituError, Note, place_of

ATTRIBUTE_PREFIX = "bufferization."


def find_functions(root: IrOperation, types: TypeReader) -> Iterator[Function]:
    """Every function at or below `root`, and one for the other ops of each module."""
    options = types.options
    wanted = not options.dialect_filter or "func" in options.dialect_filter
    converts = options.bufferize_function_boundaries and wanted
    if root.name not in SCOPES or root.name == "func.func":
        yield Function(root, _name(root), _symbol_table(root), {}, converts_signature=False)
        return
    modules = [(root, "")]
    while modules:
        module, prefix = modules.pop()
        scope: dict[str, Function] = {}
        for op in module.regions[0].blocks[0].operations:
            op = op.operation
            if op.name == "func.func":
                function = Function(op, _name(op), module, scope, converts, converts, prefix)
                scope[function.name] = function
                if converts:
                    _read_signature(function, types)
                yield function
            elif op.name in SCOPES:
                modules.append((op, f"{prefix}{_name(op)}::"))
            elif is_plain_function(op, types):
                yield Function(op, _name(op), module, scope, False, converts, prefix)
            else:
                _name(op)  # Globals are looked up by name too.
        yield Function(module, "", module, scope, False, converts)


def _name(op: IrOperation) -> str:
    try:
        return (
            str(op.attributes["sym_name"].value_bytes, "utf-8")
            if "sym_name" in op.attributes
            else ""
        )
    except UnicodeDecodeError:
        raise InsituError(
            "this name is not UTF-8", place_of(op.location), [Note("rename it")]
        ) from None


def _symbol_table(op: IrOperation | None) -> IrOperation | None:
    while op is not None and op.name not in ("builtin.module", "gpu.module"):
        op = op.parent
    return op


def _read_signature(function: Function, types: TypeReader) -> None:
    attributes = function.ir.attributes
    signature = attributes["function_type"].value
    visibility = attributes["sym_visibility"].value if "sym_visibility" in attributes else "public"
    function.is_private = visibility == "private"
    marks = attributes["arg_attrs"] if "arg_attrs" in attributes else None  # noqa: SIM401
    try:
        for index, input_type in enumerate(signature.inputs):
            if isinstance(type_ := types[input_type], TensorType):
                found = {} if marks is None else _bufferization_marks(marks[index])
                function.parameters[index] = Parameter(type_, found)
        for index, result_type in enumerate(signature.results):
            if isinstance(type_ := types[result_type], TensorType):
                function.result_types[index] = type_
    except InsituError as error:
        error.place = function.place
        raise


def _bufferization_marks(dictionary: Any) -> dict[str, IrAttribute]:
    return {
        named.name.removeprefix(ATTRIBUTE_PREFIX): named.attr
        for named in (dictionary[index] for index in range(len(dictionary)))
        if named.name.startswith(ATTRIBUTE_PREFIX)
    }


def read_requested_layouts(function: Function, types: TypeReader) -> None:
    """A function whose address is taken has the layouts that its type implies, and no others."""
    for index, parameter in function.parameters.items():
        layout, plain = parameter.attributes.get("buffer_layout"), parameter.type.plain
        if layout is None or function.address_taken:
            continue
        if plain.shape is None:
            raise _bad_layout(function, index, "no value on an unranked tensor")
        shape = [DYNAMIC if extent is None else extent for extent in plain.shape]
        space, where = plain.space and plain.space.ir, function.ir.location
        try:
            memref = types.ir.MemRefType.get(shape, plain.element, layout, space, loc=where)
        except types.ir.MLIRError:
            raise _bad_layout(function, index, "a layout of the tensor's rank") from None
        parameter.requested_layout = types.buffer_type(memref)


def _bad_layout(function: Function, index: int, wanted: str) -> InsituError:
    return InsituError(
        f"argument {index} of @{function.name} has a bad bufferization.buffer_layout",
        function.place,
        [Note(f"it takes {wanted}")],
    )
