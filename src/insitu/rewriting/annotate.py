"""Writes a plan's decisions on the module, in the attributes of upstream's test-analysis-only."""

from itertools import count
from typing import Any

from insitu.calls.summarize import whole_argument
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.nodes import HIDDEN, Cause, Function, Op, Reason, Value
from insitu.support.bindings import bindings_of
from insitu.support.editing import set_signature_marks, signature_marks


def annotate(plan: Plan) -> None:
    ir = bindings_of(plan.root)
    numbers = count()
    with plan.root.context:
        for function, planned in plan.functions.items():
            for op in function.ops:
                _annotate_operands(op, planned, ir)
            if function.converts_signature:
                _annotate_boundary(planned, plan, ir)
            if plan.options.print_conflicts:
                _annotate_conflicts(planned, numbers, ir)
            if plan.options.dump_alias_sets:
                _annotate_alias_sets(planned, plan, ir)


def _strings(words: list[str], ir: Any) -> Any:
    return ir.ArrayAttr.get([ir.StringAttr.get(word) for word in words])


def _annotate_operands(op: Op, planned: FunctionPlan, ir: Any) -> None:
    decisions = {o.index: planned.edits.keeps_buffer(o) for o in op.operands if o.index != HIDDEN}
    if decisions and op.ir is not None:
        words = [str(decisions.get(index)).lower() for index in range(op.arity)]
        op.ir.attributes["__inplace_operands_attr__"] = _strings(words, ir)


def _annotate_boundary(planned: FunctionPlan, plan: Plan, ir: Any) -> None:
    function, regions = planned.function, planned.regions
    integer = ir.IntegerType.get_signless(64)
    for op in function.returns:
        buffers = {operand: planned.buffer_of(operand) for operand in op.operands}
        same = {o.index: whole_argument(buffers[o], regions[o], regions) for o in buffers}
        numbers = [a.index if (a := same.get(index)) else -1 for index in range(op.arity)]
        if any(same.values()):
            marks = [ir.IntegerAttr.get(integer, number) for number in numbers]
            op.anchor.attributes["__equivalent_func_args__"] = ir.ArrayAttr.get(marks)
    if function.parameters:
        arity = len(function.type.inputs)
        marks, summary = signature_marks(function.ir, "arg_attrs", arity), plan.summaries[function]
        for index in function.parameters:
            marks[index]["bufferization.access"] = ir.StringAttr.get(summary.access(index))
        set_signature_marks(function.ir, "arg_attrs", marks)


def _annotate_conflicts(planned: FunctionPlan, numbers: "count[int]", ir: Any) -> None:
    function, edits = planned.function, planned.edits
    for op in function.ops:
        for operand in op.operands:
            if edit := edits.allocs.get(operand) or edits.spared.get(operand):
                _annotate_reason(edit.reason, function, numbers, ir)


def _annotate_reason(
    reason: Reason | None, function: Function, numbers: "count[int]", ir: Any
) -> None:
    if not (reason and reason.value and reason.cause in (Cause.CONFLICT, Cause.READ_ONLY)):
        return
    value, unit, number = reason.value, ir.UnitAttr.get(), next(numbers)
    holder = value.op or value.block.parent
    owner = holder.anchor if holder else function.ir
    where = f"{'result' if value.op else 'bbArg'} {value.index}"
    if reason.write is None or reason.read is None:
        owner.attributes[f"W_{number}[NOT-WRITABLE: {where}]"] = unit
        return
    owner.attributes[f"C_{number}[DEF: {where}]"] = unit
    for role, use in (("CONFL-WRITE", reason.write), ("READ", reason.read)):
        (use.op.ir or use.op.anchor).attributes[f"C_{number}[{role}: {use.index}]"] = unit


def _annotate_alias_sets(planned: FunctionPlan, plan: Plan, ir: Any) -> None:
    function = planned.function
    state = ir.AsmState(function.ir, use_local_scope=True)
    sets: dict[object, list[str]] = {}
    group = {value: plan.sharing.find(planned.buffers[value]) for value in function.values}
    for value in reversed(function.values):
        if value.ir is not None:
            sets.setdefault(group[value], []).append(value.ir.get_name(state))
    spelled = {leader: _strings(names, ir) for leader, names in sets.items()}

    def of(values: list[Value]) -> Any:
        return ir.ArrayAttr.get([spelled[group[value]] for value in values])

    holders = [(op.ir, op.regions) for op in function.ops] + [(function.ir, [function.blocks])]
    for holder, regions in holders:
        if holder is not None and any(block.arguments for region in regions for block in region):
            by_region = [ir.ArrayAttr.get([of(b.arguments) for b in region]) for region in regions]
            holder.attributes["__bbarg_alias_set_attr__"] = ir.ArrayAttr.get(by_region)
    for op in function.ops:
        if op.results and op.ir is not None:
            op.ir.attributes["__opresult_alias_set_attr__"] = of(op.results)
