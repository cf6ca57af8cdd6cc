"""Finds the functions of a module and reads their signatures.

Every op lies in exactly one `Function`: those outside any belong to a nameless one of their module.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from insitu.program.models import is_unverified, traits_of
from insitu.program.nodes import Function, Parameter
from insitu.program.types import DYNAMIC, TensorType
from insitu.read.callees import CORRECT, require_lists
from insitu.read.reader import is_plain_function
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrAttribute, IrOperation, IrType, items, ops_in
from insitu.support.editing import entry_of, has_body, listed_integers, visibility_of
from insitu.support.errors import InsituError, refusal


def find_functions(
    root: IrOperation, types: TypeReader, *, is_buried: bool = False
) -> Iterator[Function]:
    """Every function at or below `root`, and one for the other ops of each module.

    A root that `is_buried` lies in an unknown op. That op may rely on the types of the functions,
    so they keep their signatures.
    """
    options = types.options
    wanted = not options.dialect_filter or "func" in options.dialect_filter
    converts = options.bufferize_function_boundaries and wanted and not is_buried
    prefix = f"{_name(root.parent) or root.parent.name}::" if is_buried else ""
    if not traits_of(root.name).module_like:
        module = _symbol_table(root)
        yield _with_callers_noted(Function(root, _name(root), module, {}, False, False, prefix))
        return
    modules = [(root, prefix)]
    while modules:
        module, prefix = modules.pop()
        scope: dict[str, Function] = {}
        if len(module.regions) != 1 or len(module.regions[0].blocks) != 1:
            raise refusal(module, f"'{module.name}' does not hold just one block", CORRECT)
        for op in ops_in(entry_of(module)):
            traits = traits_of(op.name)
            if traits.signature:
                if is_unverified(op):
                    _require_signature(op, traits.signature, types)
                name = _name(op) or op.name  # Nothing can call a module's initializer.
                function = Function(op, name, module, scope, converts, converts, prefix)
                scope[function.name] = function
                if converts:
                    _read_signature(function, types)
                yield _with_callers_noted(function)
            elif traits.module_like:
                modules.append((op, f"{prefix}{_name(op)}::"))
            elif is_plain_function(op, types):
                yield _with_callers_noted(
                    Function(op, _name(op), module, scope, False, converts, prefix)
                )
            else:
                _name(op)  # Globals are looked up by name too.
        yield _with_callers_noted(Function(module, "", module, scope, False, converts))


def _with_callers_noted(function: Function) -> Function:
    """Marks kernels, and functions of an undeclared kind, whose calls are not followed."""
    traits = traits_of(function.ir.name)
    function.has_unseen_callers = (
        not traits.signature and "gpu.kernel" not in function.ir.attributes
    )
    if traits.is_kernel and traits.is_kernel(function.ir):  # Its launches go by its type alone.
        function.is_kernel, function.is_private = True, False
        function.address_taken = bool(function.parameters)
    return function


def _require_signature(op: IrOperation, name: str, types: TypeReader) -> None:
    type_ = getattr(op.attributes[name], "value", None) if name in op.attributes else None
    if not isinstance(type_, types.ir.FunctionType):
        raise refusal(op, f"'{op.name}' has no function type in an attribute '{name}'", CORRECT)
    if len(op.regions) != 1 or len(op.operands) or len(op.results):
        raise refusal(op, f"'{op.name}' is a function only with one region and no values", CORRECT)
    require_lists(op, len(type_.inputs), len(type_.results))
    if has_body(op):
        arguments, count = list(entry_of(op).arguments.types), len(type_.inputs)
        if arguments[:count] != type_.inputs or _tensors(arguments[count:], types):
            raise refusal(op, f"the arguments of '{op.name}' do not match its type", CORRECT)


def _name(op: IrOperation) -> str:
    attributes = op.attributes
    try:
        return str(attributes["sym_name"].value_bytes, "utf-8") if "sym_name" in attributes else ""
    except UnicodeDecodeError:
        raise refusal(op, "this name is not UTF-8", "rename it") from None
    except AttributeError:
        raise refusal(op, "this 'sym_name' is not a string", "put the name in quotes") from None


def _symbol_table(op: IrOperation | None) -> IrOperation | None:
    while op is not None and not traits_of(op.name).module_like:
        op = op.parent
    return op


def _read_signature(function: Function, types: TypeReader) -> None:
    """Functions of one type and with the same marks share their parameters and result types."""
    attributes = function.ir.attributes
    function.is_private = visibility_of(function.ir) == "private"
    names = (function.type_attribute, "arg_attrs")
    key = tuple([attributes[name] for name in names if name in attributes])
    if key not in types.memo:
        try:
            signature, marks = key[0].value, key[1:]
            inputs, results = _tensors(signature.inputs, types), _tensors(signature.results, types)
        except InsituError as error:
            error.place = function.place
            raise
        types.memo[key] = _parameters(inputs, *marks), results
    function.parameters, function.result_types = types.memo[key]
    ties = traits_of(function.ir.name).ties
    if ties and ties in attributes and not has_body(function.ir):
        function.ties = _read_ties(function, listed_integers(attributes[ties]) or [])


def _read_ties(function: Function, listed: list[int]) -> dict[int, int]:
    """For a function with no body: the argument whose own buffer each tied result is."""
    ties = {n: tie for n, tie in enumerate(listed) if tie >= 0 and n in function.result_types}
    for index, tie in ties.items():
        if tie not in function.parameters or (
            function.parameters[tie].type is not function.result_types[index]
        ):
            problem = f"result {index} of @{function.name} is tied to an argument of another type"
            raise refusal(function.ir, problem, "give both one type, and reshape after the call")
    return ties


def _parameters(inputs: dict[int, TensorType], marks: IrAttribute = None) -> dict[int, Parameter]:
    found = {index: {} if marks is None else _bufferization_marks(marks[index]) for index in inputs}
    return {index: Parameter(type_, found[index]) for index, type_ in inputs.items()}


def _tensors(among: list[IrType], types: TypeReader) -> dict[int, TensorType]:
    return {n: t for n, each in enumerate(among) if isinstance(t := types[each], TensorType)}


def _bufferization_marks(dictionary: Any) -> dict[str, IrAttribute]:
    parts = ((*named.name.partition("."), named.attr) for named in items(dictionary))
    return {name: mark for dialect, _, name, mark in parts if dialect == "bufferization"}


def read_requested_layouts(function: Function, types: TypeReader) -> None:
    """Reads each `bufferization.buffer_layout`.

    A function whose address is taken ignores them: an indirect call knows only its type.
    """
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
