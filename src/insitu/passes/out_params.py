"""`--buffer-results-to-out-params`: the caller allocates each memref result and passes it in.

    %r = call @f() : () -> memref<4xf32>    =>    %r = memref.alloc() : memref<4xf32>
                                                  call @f(%r) : (memref<4xf32>) -> ()

The callee copies its result to the parameter, or computes it there if its allocation is *hoisted*.
Every function and call is checked before the first is changed, so a refusal leaves the module as
it was.
"""

from dataclasses import dataclass

from insitu.passes.function_types import Function, changeable_functions, replace_call
from insitu.passes.origins import Origins
from insitu.passes.result_ownership import Handover, places_frees, plan_handover, release
from insitu.support.bindings import IrAttribute, IrModule, IrOperation, IrType, IrValue, bindings_of
from insitu.support.conventions import OUT_PARAM, RESULT
from insitu.support.copy_ops import build_copy, require_copy_op
from insitu.support.editing import (
    callee_of,
    entry_of,
    has_identity_layout,
    operation_of,
    producer_of,
    replace_op,
)
from insitu.support.errors import refusal
from insitu.support.op_builder import before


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
    copy_op: str = "memref.copy",
) -> None:
    """`deallocate` says whether the module frees its own buffers. By default, its ops tell."""
    require_copy_op(copy_op)
    root = operation_of(module)
    functions, calls = changeable_functions(root, include_public=modify_public_functions)
    if deallocate is None:
        deallocate = places_frees(root)
    origins = Origins(root) if deallocate else None
    called = set(map(callee_of, calls))
    handovers = {name: _handover(origins, each, name in called) for name, each in functions.items()}
    plans = {
        name: _plan(function, handovers[name], hoist_static_allocs, hoist_dynamic_allocs)
        for name, function in functions.items()
        if handovers[name].copied or handovers[name].dropped
    }
    calls = [call for call in calls if callee_of(call) in plans]
    for call in calls:
        _check_sizes_are_known(call, plans[callee_of(call)])
    for name, params in plans.items():
        _rewrite_function(functions[name], params, handovers[name], add_result_attr, copy_op)
    for call in calls:
        name = callee_of(call)
        buffers = {result: _allocate(call, param) for result, param in plans[name].items()}
        replace_call(call, buffers, handovers[name].dropped)


def _handover(origins: Origins | None, function: Function, is_called: bool) -> Handover:
    types, ranked = function.result_types, bindings_of(function.op).MemRefType
    results = [index for index, type_ in enumerate(types) if isinstance(type_, ranked)]
    if origins is None:
        return Handover(copied=results)
    handover = plan_handover(origins, function, results, is_called)
    if function.is_private:  # insitu chose these layouts, so the user cannot be asked for others.
        handover.copied = [i for i in handover.copied if _can_allocate(types[i])]
    return handover


def _plan(
    function: Function, handover: Handover, hoist_static: bool, hoist_dynamic: bool
) -> dict[int, _OutParam]:
    """The parameter for each result that becomes one."""
    params = {}
    taken: set[IrOperation] = set()  # A buffer that is returned twice can be only one parameter.
    for result in handover.copied:
        result_type = function.result_types[result]
        if not _can_allocate(result_type):
            raise refusal(
                function.op,
                f"a caller cannot allocate a result with the layout of {result_type}",
                "bufferize with function-boundary-type-conversion=identity-layout-map",
            )
        returned = [op.operands[result] for op in function.returns]
        is_static = result_type.has_static_shape
        may_hoist = hoist_static if is_static else hoist_dynamic
        if result in handover.released and handover.released[result].may_equal:
            may_hoist = False  # The free of that other result could hit the parameter.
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
    is_always_same = len(set(returned)) == 1
    entry = entry_of(function.op)
    found = []
    for return_op, value in zip(function.returns, returned, strict=True):
        op = _allocation_of(value)
        if op is not None and (
            op.block == return_op.block or (is_always_same and op.block == entry)
        ):
            found.append(op)
    return list(dict.fromkeys(found))


def _size_arguments(function: Function, returned: list[IrValue]) -> tuple[int, ...] | None:
    """The arguments that give the dynamic sizes, if every return allocates with the same ones."""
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
    return op if is_allocation and has_identity_layout(value.type) else None


def _can_allocate(memref: IrType) -> bool:
    """Callers allocate with the identity layout, so that must cast to the result's."""
    ir = bindings_of(memref)
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    any_strides = ir.StridedLayoutAttr.get(dynamic, [dynamic] * memref.rank, memref.context)
    return has_identity_layout(memref) or bool(memref.layout == any_strides)


def _check_sizes_are_known(call: IrOperation, params: dict[int, _OutParam]) -> None:
    for result, param in params.items():
        if param.sizes is None:
            raise refusal(
                call,
                f"this call cannot allocate result {result} of @{callee_of(call)} as an out param: "
                f"the size of {param.type} is not known here",
                "with hoist-dynamic-allocs, return a memref.alloc whose sizes are arguments",
            )


def _rewrite_function(
    function: Function,
    params: dict[int, _OutParam],
    handover: Handover,
    add_result_attr: bool,
    copy_op: str,
) -> None:
    b = before(function.op)
    if not function.is_private:  # Callers that we cannot see must know where to find the result.
        for result, position in handover.dropped.items():
            function.argument_marks[position][RESULT] = b.integer(result)
    mark = {OUT_PARAM: b.attribute("UnitAttr")} if add_result_attr else {}
    copies = []
    for result, param in params.items():
        argument = entry_of(function.op).add_argument(param.type, function.op.location)
        function.argument_marks.append(function.result_marks[result] | mark)
        for allocation in param.hoisted:
            replace_op(allocation, [argument])
        for return_op in function.returns:
            if return_op.operands[result] != argument:
                build_copy(before(return_op), copy_op, return_op.operands[result], argument)
                copies.append((return_op, result))
    for return_op, result in copies:  # After all copies, since two results may be one buffer.
        if result in handover.released:
            release(function, return_op, handover, result)
    function.update_signature({*params, *handover.dropped})


def _allocate(call: IrOperation, param: _OutParam) -> IrValue:
    b, type_ = before(call), param.type
    sizes = [call.operands[index] for index in param.sizes or ()]
    attributes = {"operandSegmentSizes": b.segments(len(sizes), 0)}
    if param.alignment is not None:
        attributes["alignment"] = param.alignment
    dense = b.ir.MemRefType.get(type_.shape, type_.element_type, None, type_.memory_space, b.loc)
    return b.convert("memref.cast", b.value("memref.alloc", dense, *sizes, **attributes), type_)
