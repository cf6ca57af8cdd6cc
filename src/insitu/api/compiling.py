"""From a module on tensors to functions that NumPy can call."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from insitu.api.steps import carry_out, make_plan, verified
from insitu.plan.result import Plan
from insitu.program.nodes import Function
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program, public_functions
from insitu.support.bindings import IrModule, bindings_of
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
    root = verified(module)
    ir: Any = bindings_of(root)
    package = ir.__name__.rpartition(".")[0]
    if find_spec(f"{package}.execution_engine") is None:
        way_out = Note("bufferize it, and compile the result with that project's own tools")
        raise InsituError(f"{package} has no execution engine to compile with", notes=[way_out])
    copy = root.clone(ip=False).operation
    plan = make_plan(copy, options)
    written, borrowed = {}, {}
    for name, function in callable_functions(plan).items():
        if function.converts_signature:
            signature = function.type
            inputs, results = (
                {
                    i
                    for i, t in enumerate(side)
                    if isinstance(t, ir.MemRefType | ir.UnrankedMemRefType)
                }
                for side in (signature.inputs, signature.results)
            )
            written[name] = inputs | plan.summaries[function].writes
            kept = plan.provisions[function].returned(list(range(len(signature.results))))
            borrowed[name] = {place for place, index in enumerate(kept) if index in results}
    carry_out(plan)
    return Program(
        copy, heap=heap, on_print=on_print, opt_level=opt_level, written=written, borrowed=borrowed
    )


def callable_functions(plan: Plan) -> dict[str, Function]:
    """The plan's functions, by the names that they have in the compiled program."""
    planned = {function.ir: function for function in plan.functions}
    return {name: planned[op] for name, op in public_functions(plan.root).items()}
