"""From a module on tensors to functions that NumPy can call."""

from collections.abc import Callable
from importlib.util import find_spec

from insitu.api.steps import carry_out, make_plan, verified
from insitu.plan.result import Plan
from insitu.program.nodes import Function
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program, public_functions
from insitu.support.bindings import IrModule, package_of
from insitu.support.editing import is_memref, module_of
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options


def compile_module(
    module: IrModule,
    options: Options,
    *,
    heap: CheckingHeap | None = None,
    on_print: Callable[[str], None] | None = None,
    opt_level: int = 2,
) -> Program:
    """Bufferizes a copy of `module` and compiles that."""
    root = verified(module_of(module))
    package = package_of(root)
    if find_spec(f"{package}.execution_engine") is None:
        way_out = Note("bufferize it, and compile the result with that project's own tools")
        raise InsituError(f"{package} has no execution engine to compile with", notes=[way_out])
    copy = root.clone(ip=False).operation
    plan = make_plan(copy, options)
    written, borrowed = {}, {}
    for name, function in callable_functions(plan).items():
        if function.converts_signature:
            written[name] = _written_arguments(plan, function)
            borrowed[name] = _borrowed_results(plan, function)
    carry_out(plan)
    return Program(
        copy, heap=heap, on_print=on_print, opt_level=opt_level, written=written, borrowed=borrowed
    )


def _written_arguments(plan: Plan, function: Function) -> set[int]:
    """The tensors that its summary says it writes, and any argument that was a memref already."""
    memrefs = {index for index, type_ in enumerate(function.type.inputs) if is_memref(type_)}
    return memrefs | plan.summaries[function].writes


def _borrowed_results(plan: Plan, function: Function) -> set[int]:
    """The results that were memrefs already, numbered among those that are still returned.

    The program may have kept such a buffer, so its caller must not free it.
    """
    returned = plan.provisions[function].returned(list(function.type.results))
    return {index for index, type_ in enumerate(returned) if is_memref(type_)}


def callable_functions(plan: Plan) -> dict[str, Function]:
    """The plan's functions, by the names that they have in the compiled program."""
    planned = {function.ir: function for function in plan.functions}
    return {name: planned[op] for name, op in public_functions(plan.root).items()}
