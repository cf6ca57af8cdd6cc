"""Finds the functions of a module and reads their signatures.

Every op lies in exactly one `Function`: those outside any belong to a nameless one of their module.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from insitu.program.models import traits_of
from insitu.program.nodes import Function, Parameter
from insitu.program.types import DYNAMIC, TensorType
from insitu.read.reader import is_plain_function
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrAttribute, IrOperation, IrType, items, ops_in
from insitu.support.editing import entry_of, visibility_of
from insitu.support.errors import InsituError, refusal


def find_functions(root: IrOperation, types: TypeReader) -> Iterator[Function]:
    """Every function at or below `root`, and one for the other ops of each module."""
    options = types.options
    wanted = not options.dialect_filter or "func" in options.dialect_filter
    converts = options.bufferize_function_boundaries and wanted
    if not traits_of(root.name).module_like:
        yield Function(root, _name(root), _symbol_table(root), {}, converts_signature=False)
        return
    modules = [(root, "")]
    while modules:
        module, prefix = modules.pop()
        scope: dict[str, Function] = {}
        for op in ops_in(entry_of(module)):
            traits = traits_of(op.name)
            if traits.function_like:
                function = Function(op, _name(op), module, scope, converts, converts, prefix)
                scope[function.name] = function
                if converts:
                    _read_signature(function, types)
                yield function
            elif traits.module_like:
                modules.append((op, f"{prefix}{_name(op)}::"))
            elif is_plain_function(op, types):
                yield Function(op, _name(op), module, scope, False, converts, prefix)
            else:
                _name(op)  # Globals are looked up by name too.
        yield Function(module, "", module, scope, False, converts)


def _name(op: IrOperation) -> str:
    attributes = op.attributes
    try:
        return str(attributes["sym_name"].value_bytes, "utf-8") if "sym_name" in attributes else ""
    except UnicodeDecodeError:
        raise refusal(op, "this name is not UTF-8", "rename it") from None


def _symbol_table(op: IrOperation | None) -> IrOperation | None:
    while op is not None and not traits_of(op.name).module_like:
        op = op.parent
    return op


def _read_signature(function: Function, types: TypeReader) -> None:
    """Functions of one type and with the same marks share their parameters and result types."""
    attributes = function.ir.attributes
    function.is_private = visibility_of(function.ir) == "private"
    key = tuple([attributes[name] for name in ("function_type", "arg_attrs") if name in attributes])
    if key not in types.memo:
        try:
            signature, marks = key[0].value, key[1:]
            inputs, results = _tensors(signature.inputs, types), _tensors(signature.results, types)
        except InsituError as error:
            error.place = function.place
            raise
        types.memo[key] = _parameters(inputs, *marks), results
    function.parameters, function.result_types = types.memo[key]


def _parameters(inputs: dict[int, TensorType], marks: IrAttribute = None) -> dict[int, Parameter]:
    found = {index: {} if marks is None else _bufferization_marks(marks[index]) for index in inputs}
    return {index: Parameter(type_, found[index]) for index, type_ in inputs.items()}


def _tensors(among: list[IrType], types: TypeReader) -> dict[int, TensorType]:
    return {n: t for n, each in enumerate(among) if isinstance(t := types[each], TensorType)}


def _bufferization_marks(dictionary: Any) -> dict[str, IrAttribute]:
    parts = ((*named.name.partition("."), named.attr) for named in items(dictionary))
    return {name: mark for dialect, _, name, mark in parts if dialect == "bufferization"}


def read_requested_layouts(function: Function, types: TypeReader) -> None:
    """A function whose address is taken has the layouts that its type implies, and no others."""
    requested = {}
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
        requested[index] = replace(parameter, requested_layout=types.buffer_type(memref))
    if requested:  # Other functions may share the old ones.
        function.parameters = {**function.parameters, **requested}


def _bad_layout(function: Function, index: int, wanted: str) -> InsituError:
    message = f"argument {index} of @{function.name} has a bad bufferization.buffer_layout"
    return refusal(function.ir, message, f"it takes {wanted}")
