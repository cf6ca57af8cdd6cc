"""`--buffer-results-to-out-params`: the caller allocates each memref result and passes it in."""

from dataclasses import dataclass

from insitu.passes.equivalent_results import own_operands
from insitu.passes.function_types import (
    Function,
    append_argument_attributes,
    callee_of,
    changeable_functions,
    mark_argument,
    remove_results,
    replace_call,
    result_attributes,
)
from insitu.passes.origins import Origins
from insitu.passes.result_ownership import Handover, places_frees, plan_handover, release
from insitu.support.bindings import IrAttribute, IrModule, IrOperation, IrType, IrValue, bindings_of
from insitu.support.editing import cast_before, insert_before, producer_of, segments
from insitu.support.errors import InsituError, Note, place_of

_HOLDS_RESULT = "insitu.result"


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
    deallocate: bool | None = None,
) -> None:
    """`deallocate` says whether the module frees its own buffers. By default, its ops tell."""
    root = module.operation
    functions, calls = changeable_functions(root, include_public=modify_public_functions)
    if deallocate is None:
        deallocate = places_frees(root)
    origins = Origins(root) if deallocate else None
    called = set(map(callee_of, calls))
    handovers = {
        name: _handover(origins, function, name in called) for name, function in functions.items()
    }
    plans = {
        name: _plan(function, handovers[name], hoist_static_allocs, hoist_dynamic_allocs)
        for name, function in functions.items()
    }
    for call in calls:
        _check_sizes_are_known(call, plans[callee_of(call)])
    changed = {name: None for name in functions if plans[name] or handovers[name].dropped}
    for name in changed:
        _rewrite_function(functions[name], plans[name], handovers[name], add_result_attr)
    for call in calls:
        if (name := callee_of(call)) in changed:
            buffers = {index: _allocate(call, param) for index, param in plans[name].items()}
            replacements = buffers | own_operands(call, handovers[name].dropped)
            replace_call(call, replacements, list(buffers.values()))


def _handover(origins: Origins | None, function: Function, is_called: bool) -> Handover:
    types = function.result_types
    results = [
        i for i, type_ in enumerate(types) if isinstance(type_, bindings_of(type_).MemRefType)
    ]
    if origins is None:
        return Handover(copied=results)
    handover = plan_handover(origins, function, results, is_called)
    if function.is_private:  # insitu chose these layouts, so the user cannot be asked for others.
        handover.copied = [i for i in handover.copied if _can_allocate(types[i])]
    return handover


def _plan(
    function: Function, handover: Handover, hoist_static: bool, hoist_dynamic: bool
) -> dict[int, _OutParam]:
    params = {}
    taken: set[IrOperation] = set()  # A buffer that is returned twice can be only one parameter.
    for result in handover.copied:
        result_type = function.result_types[result]
        _check_layout(function, result_type)
        returned = [op.operands[result] for op in function.returns]
        is_static = result_type.has_static_shape
        may_hoist = hoist_static if is_static else hoist_dynamic
        if result in handover.released and handover.released[result].twins:
            may_hoist = False  # Its twin would free the parameter.
        candidates = _hoistable(function, returned) if may_hoist else []
        hoisted = [op for op in candidates if op not in taken]
        taken.update(hoisted)
        alignments = [op.attributes["alignment"] for op in hoisted if "alignment" in op.attributes]
        alignment = max(alignments, key=lambda attribute: attribute.value, default=None)
        sizes: tuple[int, ...] | None = ()
        if not is_static:
            sizes = _size_arguments(function, returned) if hoist_dynamic else None
        params[result] = _OutParam(result_type, hoisted, alignment, sizes)
    return params


def _hoistable(function: Function, returned: list[IrValue]) -> list[IrOperation]:
    """The returned allocations that run once at most, and never beside another for this result."""
    is_unanimous = len(set(returned)) == 1
    entry = function.op.regions[0].blocks[0]
    found = []
    for return_op, value in zip(function.returns, returned, strict=True):
        op = _allocation_of(value)
        if op is not None and (op.block == return_op.block or (is_unanimous and op.block == entry)):
            found.append(op)
    return list(dict.fromkeys(found))


def _size_arguments(function: Function, returned: list[IrValue]) -> tuple[int, ...] | None:
    choices = set()
    for value in returned:
        op = _allocation_of(value)
        if op is None:
            return None
        indices = [function.argument_index(size) for size in op.operands]
        if None in indices:
            return None
        choices.add(tuple(index for index in indices if index is not None))
    return choices.pop() if len(choices) == 1 else None


def _allocation_of(value: IrValue) -> IrOperation | None:
    op = producer_of(value)
    is_allocation = op is not None and op.name == "memref.alloc"
    return op if is_allocation and value.type == _with_identity_layout(value.type) else None


def _with_identity_layout(memref: IrType) -> IrType:
    ir = bindings_of(memref)
    unknown = ir.Location.unknown(memref.context)
    return ir.MemRefType.get(
        memref.shape, memref.element_type, memory_space=memref.memory_space, loc=unknown
    )


def _can_allocate(memref: IrType) -> bool:
    """Callers allocate with the identity layout, so that must cast to the result's."""
    ir = bindings_of(memref)
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    any_strides = ir.StridedLayoutAttr.get(dynamic, [dynamic] * memref.rank, memref.context)
    return bool(memref == _with_identity_layout(memref) or memref.layout == any_strides)


def _check_layout(function: Function, memref: IrType) -> None:
    if not _can_allocate(memref):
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
    function: Function,
    params: dict[int, _OutParam],
    handover: Handover,
    add_result_attr: bool,
) -> None:
    op, ir = function.op, bindings_of(function.op)
    entry = op.regions[0].blocks[0]
    mark = {"bufferize.result": ir.UnitAttr.get(op.context)} if add_result_attr else {}
    for result, position in handover.dropped.items():
        if not function.is_private:  # Callers that we cannot see must know where to find it.
            number = ir.IntegerAttr.get(ir.IntegerType.get_signless(64, op.context), result)
            mark_argument(function, position, {_HOLDS_RESULT: number})
    added = [result_attributes(op, result) | mark for result in params]
    append_argument_attributes(op, len(function.arguments), added)
    copies = []
    for result, param in params.items():
        argument = entry.add_argument(param.type, op.location)
        for allocation in param.hoisted:
            allocation.result.replace_all_uses_with(argument)
            allocation.erase()
        for return_op in function.returns:
            if return_op.operands[result] != argument:
                copied = [return_op.operands[result], argument]
                insert_before(return_op, "memref.copy", copied)
                copies.append((return_op, result))
    for return_op, result in copies:  # After all copies, since two results may be one buffer.
        if result in handover.released:
            release(function, return_op, handover, result)
    remove_results(function, {*params, *handover.dropped})


def _allocate(call: IrOperation, param: _OutParam) -> IrValue:
    sizes = [call.operands[index] for index in param.sizes or ()]
    attributes = segments(call, len(sizes), 0)
    if param.alignment is not None:
        attributes["alignment"] = param.alignment
    allocated_type = _with_identity_layout(param.type)
    allocation = insert_before(call, "memref.alloc", sizes, [allocated_type], attributes)
    return cast_before(call, allocation.result, param.type)
