"""Rewrites a whole module: each function's signature, then its body."""

from collections.abc import Iterable

from insitu.calls.signatures import boundary_layout
from insitu.memory.provisions import Provisions
from insitu.memory.storage import alignment_of
from insitu.plan.result import Plan
from insitu.program.models import traits_of
from insitu.program.nodes import Function, Ownership
from insitu.program.types import TensorType
from insitu.read.type_reader import TypeReader
from insitu.rewriting.companions import add_companions
from insitu.rewriting.freestanding import make_freestanding
from insitu.rewriting.rewriter import Rewriter
from insitu.rewriting.ties import tied_operands
from insitu.support.bindings import IrType, bindings_of
from insitu.support.conventions import DONATED, OUT_PARAM, RESULT, RESULT_TYPE, WORKSPACE
from insitu.support.editing import Marks, set_signature_marks, signature_marks

CONSUMED_MARKS = ("bufferization.writable", "bufferization.buffer_layout")
EMITTED_DIALECTS = ("arith", "bufferization", "cf", "linalg", "math", "memref", "scf")


def apply_plan(plan: Plan, rewriter: type[Rewriter] = Rewriter) -> None:
    ir, context = bindings_of(plan.root), plan.root.context
    with context, ir.Location.unknown():
        b = rewriter(ir, plan)
        b.load_dialects(*EMITTED_DIALECTS)
        converted = _Converted(b, TypeReader(ir, plan.options))
        for function, planned in plan.functions.items():
            if function.converts_signature and plan.options.plans_memory:
                add_companions(function, plan.provisions[function], b, b.globals)
            if function.converts_signature:
                _rewrite_signature(function, plan, b, converted)
            if function.converts_calls:
                for value in function.callables:
                    value.set_type(converted[value.type])
            b.rewrite_body(planned)
        if plan.options.out_params and plan.options.workspace:
            make_freestanding(plan.functions, b, b.globals)
    plan.is_applied = True


class _Converted(dict[IrType, IrType]):
    """Each type as it is in the signature of a function whose address is taken."""

    def __init__(self, b: Rewriter, types: TypeReader) -> None:
        self._b, self.types = b, types

    def __missing__(self, type_: IrType) -> IrType:
        b, kind, made = self._b, self.types[type_], type_
        if isinstance(kind, TensorType):
            made = b.memref_type(boundary_layout(kind, b.options))
        elif kind:  # a function with tensors in its signature
            made = b.ir.FunctionType.get(self.each(type_.inputs), self.each(type_.results))
        self[type_] = made
        return made

    def each(self, types: Iterable[IrType]) -> list[IrType]:
        return [*map(self.__getitem__, types)]


def _rewrite_signature(function: Function, plan: Plan, b: Rewriter, converted: _Converted) -> None:
    """Tensors become memrefs, and the attributes of arguments and results are kept in step.

    Out params and workspaces go after the arguments, and ownership flags after the results. A
    result that lies in an out param or a donated argument may leave the signature.
    """
    ir, attributes = b.ir, function.ir.attributes
    signature = function.type
    provisions = plan.provisions[function]
    if not (converted.types[signature] or provisions.workspaces):
        return
    summary = plan.summaries[function]
    inputs = converted.each(signature.inputs)
    for index, layout in plan.interfaces.signatures[function].layouts.items():
        inputs[index] = b.memref_type(layout)
    results = converted.each(signature.results)
    marks: dict[int, Marks] = {}
    marks_donations = b.options.convention.hands_over_results and not function.is_private
    for index, result in summary.results.items():
        results[index] = b.memref_type(result.layout)
        if result.ownership is Ownership.SOMETIMES:
            marks[len(results)] = {}
            results.append(b.bit_type)
        if result.equivalent is not None and marks_donations:
            marks[index] = {DONATED: b.integer(result.equivalent)}
    if (ties := traits_of(function.ir.name).ties) and ties in attributes:
        tensors = summary.results
        attributes[ties] = tied_operands(
            attributes[ties], tensors, tensors, inputs, results, provisions
        )
    provided = provisions.parameters
    if provided or marks or "arg_attrs" in attributes or provisions.held:
        of_inputs = _kept_marks(function, "arg_attrs", len(inputs))
        of_results = [
            each | marks.get(n, {})
            for n, each in enumerate(_kept_marks(function, "res_attrs", len(results)))
        ]
        of_inputs = _with_provisions(provisions, b, inputs, results, of_inputs, of_results)
        set_signature_marks(function.ir, "arg_attrs", of_inputs)
        if marks or provisions.outs or provisions.held:
            set_signature_marks(function.ir, "res_attrs", provisions.returned(of_results))
    inputs += [b.memref_type(storage.type) for storage in provided]
    type_ = ir.FunctionType.get(inputs, provisions.returned(results))
    attributes[function.type_attribute] = ir.TypeAttr.get(type_)


def _kept_marks(function: Function, key: str, count: int) -> list[Marks]:
    """The attributes of `count` arguments or results, less those that bufferizing consumes."""
    old = signature_marks(function.ir, key)
    kept = [{name: each[name] for name in each if name not in CONSUMED_MARKS} for each in old]
    return kept + [{}] * (count - len(kept))


def _with_provisions(
    provisions: Provisions,
    b: Rewriter,
    inputs: list[IrType],
    results: list[IrType],
    of_inputs: list[Marks],
    of_results: list[Marks],
) -> list[Marks]:
    """The attributes of all parameters. One that holds a result also gets that result's."""
    marks = list(of_inputs)
    for index, argument in provisions.held.items():
        own = {name: mark for name, mark in of_results[index].items() if name != DONATED}
        marks[argument] = own | marks[argument] | {RESULT: b.integer(index)}
        if results[index] != inputs[argument]:
            marks[argument][RESULT_TYPE] = b.ir.TypeAttr.get(results[index])
    for index in provisions.outs:
        marks.append(of_results[index] | {OUT_PARAM: b.ir.UnitAttr.get(), RESULT: b.integer(index)})
    return marks + [{WORKSPACE: b.integer(alignment_of(b.options))} for _ in provisions.workspaces]
