"""`--buffer-results-to-out-params`: the caller allocates each memref result and passes it in."""

from dataclasses import dataclass

from insitu.bindings import IrAttribute, IrModule, IrOperation, IrType, IrValue
from insitu.errors import InsituError, Note, place_of
from insitu.passes.editing import Editor
from insitu.passes.signatures import (
    Function,
    append_argument_attributes,
    callee_of,
    changeable_functions,
    remove_results,
    replace_call,
)


@dataclass(slots=True)
class _OutParam:
    type: IrType
    hoisted: list[IrOperation]
    """The callee's allocations that the parameter takes the place of."""
    alignment: IrAttribute | None
    sizes: tuple[int, ...] | None
    """The arguments that hold its dynamic sizes, if a caller can know them."""


def buffer_results_to_out_params(
    module: IrModule | IrOperation,
    *,
    add_result_attr: bool = False,
    hoist_static_allocs: bool = False,
    hoist_dynamic_allocs: bool = False,
    modify_public_functions: bool = False,
) -> None:
    editor = Editor(module.operation)
    functions, calls = changeable_functions(
        editor, module.operation, include_public=modify_public_functions
    )
    plans = {
        name: _plan(editor, function, hoist_static_allocs, hoist_dynamic_allocs)
        for name, function in functions.items()
    }
    for call in calls:
        _check_sizes_are_known(call, plans[callee_of(call)])
    for name, params in plans.items():
        if params:
            _rewrite_function(editor, functions[name], params, add_result_attr)
    for call in calls:
        if params := plans[callee_of(call)]:
            buffers = {result: _allocate(editor, call, param) for result, param in params.items()}
            replace_call(editor, call, buffers, list(buffers.values()))


def _plan(
    editor: Editor, function: Function, hoist_static: bool, hoist_dynamic: bool
) -> dict[int, _OutParam]:
    params = {}
    taken: set[IrOperation] = set()  # A buffer that is returned twice can be only one parameter.
    for result, result_type in enumerate(function.result_types):
        if not isinstance(result_type, editor.ir.MemRefType):
            continue
        _check_layout(editor, function, result_type)
        returned = [op.operands[result] for op in function.returns]
        is_static = result_type.has_static_shape
        may_hoist = hoist_static if is_static else hoist_dynamic
        candidates = _hoistable(editor, function, returned) if may_hoist else []
        hoisted = [op for op in candidates if op not in taken]
        taken.update(hoisted)
        alignments = [op.attributes["alignment"] for op in hoisted if "alignment" in op.attributes]
        alignment = max(alignments, key=lambda attribute: attribute.value, default=None)
        sizes: tuple[int, ...] | None = ()
        if not is_static:
            sizes = _size_arguments(editor, function, returned) if hoist_dynamic else None
        params[result] = _OutParam(result_type, hoisted, alignment, sizes)
    return params


def _hoistable(editor: Editor, function: Function, returned: list[IrValue]) -> list[IrOperation]:
    """The returned allocations that run once at most, and never beside another for this result."""
    is_unanimous = len(set(returned)) == 1
    entry = function.op.regions[0].blocks[0]
    found = []
    for return_op, value in zip(function.returns, returned, strict=True):
        op = _allocation_of(editor, value)
        if op is not None and (op.block == return_op.block or (is_unanimous and op.block == entry)):
            found.append(op)
    return list(dict.fromkeys(found))


def _size_arguments(
    editor: Editor, function: Function, returned: list[IrValue]
) -> tuple[int, ...] | None:
    choices = set()
    for value in returned:
        op = _allocation_of(editor, value)
        if op is None:
            return None
        indices = [function.argument_index(editor, size) for size in op.operands]
        if None in indices:
            return None
        choices.add(tuple(index for index in indices if index is not None))
    return choices.pop() if len(choices) == 1 else None


def _allocation_of(editor: Editor, value: IrValue) -> IrOperation | None:
    op = editor.producer(value)
    is_allocation = op is not None and op.name == "memref.alloc"
    return op if is_allocation and value.type == _with_identity_layout(editor, value.type) else None


def _with_identity_layout(editor: Editor, memref: IrType) -> IrType:
    unknown = editor.ir.Location.unknown(editor.context)
    return editor.ir.MemRefType.get(
        memref.shape, memref.element_type, memory_space=memref.memory_space, loc=unknown
    )


def _check_layout(editor: Editor, function: Function, memref: IrType) -> None:
    """Callers allocate with the identity layout, so that must cast to the result's."""
    ir = editor.ir
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    any_strides = ir.StridedLayoutAttr.get(dynamic, [dynamic] * memref.rank, editor.context)
    if memref != _with_identity_layout(editor, memref) and memref.layout != any_strides:
        raise InsituError(
            f"a caller cannot allocate a result with the layout of {memref}",
            place_of(function.op.location),
            [Note("bufferize with function-boundary-type-conversion=identity-layout-map")],
        )


def _check_sizes_are_known(call: IrOperation, params: dict[int, _OutParam]) -> None:
    for result, param in params.items():
        if param.sizes is None:
            way_out = "with hoist-dynamic-allocs, return a memref.alloc whose sizes are arguments"
            raise InsituError(
                f"this call cannot allocate result {result} of @{callee_of(call)} as an out param: "
                f"the size of {param.type} is not known here",
                place_of(call.location),
                [Note(way_out)],
            )


def _rewrite_function(
    editor: Editor, function: Function, params: dict[int, _OutParam], add_result_attr: bool
) -> None:
    op = function.op
    entry = op.regions[0].blocks[0]
    mark = {"bufferize.result": editor.ir.UnitAttr.get(editor.context)} if add_result_attr else {}
    added = [_result_attributes(op, result) | mark for result in params]
    append_argument_attributes(editor, op, len(function.arguments), added)
    for result, param in params.items():
        argument = entry.add_argument(param.type, op.location)
        for allocation in param.hoisted:
            allocation.result.replace_all_uses_with(argument)
            allocation.erase()
        for return_op in function.returns:
            if return_op.operands[result] != argument:
                copied = [return_op.operands[result], argument]
                editor.create_before(return_op, "memref.copy", copied)
    remove_results(editor, function, params)


def _result_attributes(function: IrOperation, result: int) -> dict[str, IrAttribute]:
    if "res_attrs" not in function.attributes:
        return {}
    attributes = function.attributes["res_attrs"][result]
    return {attributes[index].name: attributes[index].attr for index in range(len(attributes))}


def _allocate(editor: Editor, call: IrOperation, param: _OutParam) -> IrValue:
    sizes = [call.operands[index] for index in param.sizes or ()]
    attributes = editor.segments(len(sizes), 0)
    if param.alignment is not None:
        attributes["alignment"] = param.alignment
    allocated_type = _with_identity_layout(editor, param.type)
    allocation = editor.create_before(call, "memref.alloc", sizes, [allocated_type], attributes)
    return editor.cast_before(call, allocation.result, param.type)
