"""Runs one side on one chunk, and measures the result. A crash or a hang is an outcome too."""

import gc
import multiprocessing
import os
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from mlir import ir
from mlir.passmanager import PassManager

from insitu.cli.opt.flags import Settings
from insitu.cli.opt.pipeline import build_pipeline
from insitu.schedules.syntax import Nest
from insitu.source import Input, parse
from insitu.support.errors import InsituError

Side = Callable[[Nest, ir.Module], None]

_PATIENCE_SECONDS = 60
_ANNOTATIONS = ("__inplace_operands_attr__", "__equivalent_func_args__")
_COUNTED = {
    "memref.copy": "copies",
    "linalg.copy": "copies",
    "bufferization.clone": "copies",
    "memref.alloc": "allocations",
    "memref.alloca": "allocations",
}


@dataclass
class FunctionFacts:
    signature: str = ""
    annotations: list[str] = field(default_factory=list)
    costs: Counter[str] = field(default_factory=Counter)


@dataclass
class Outcome:
    status: Literal["accepted", "refused", "crashed", "invalid"]
    text: str
    """The output if it was accepted, and otherwise what went wrong."""
    functions: dict[str, FunctionFacts] = field(default_factory=dict)
    deallocates: bool = False
    """Whether upstream's deallocation pipeline works on the output."""


def run_ours(pipeline: Nest, module: ir.Module) -> None:
    build_pipeline(Settings(pipeline=pipeline), module.context)(module.operation)


def run_upstream(pipeline: Nest, module: ir.Module) -> None:
    manager = PassManager("builtin.module", module.context)
    for element in pipeline.elements:
        try:
            manager.add(str(element))
        except ValueError:  # mlir-opt nests a function pass by itself.
            manager.add(f"func.func({element})")
    manager.run(module.operation)


def outcome_of(side: Side, pipeline: Nest, chunk: Input, *, is_rewrite: bool) -> Outcome:
    """Works in a forked process, which reports each time that it has learnt more."""
    forking = multiprocessing.get_context("fork")
    receiver, sender = forking.Pipe(duplex=False)
    child = forking.Process(target=_measure, args=(side, pipeline, chunk, is_rewrite, sender.send))
    # If the child collected one of our contexts, it would join threads that it does not have.
    gc.freeze()
    child.start()
    gc.unfreeze()
    sender.close()
    outcome = Outcome("crashed", "the process died or hung")
    try:
        while receiver.poll(_PATIENCE_SECONDS):
            outcome = receiver.recv()
    except EOFError:
        pass
    child.kill()
    child.join()
    return outcome


def _measure(
    side: Side, pipeline: Nest, chunk: Input, is_rewrite: bool, send: Callable[[Outcome], None]
) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MLIR prints as it aborts.
    module = parse(chunk, allow_unregistered=True)
    try:
        side(pipeline, module)
    except (InsituError, ir.MLIRError) as error:
        return send(Outcome("refused", str(error)))
    except Exception:
        return send(Outcome("crashed", traceback.format_exc()))
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        return send(Outcome("invalid", str(error)))
    outcome = Outcome("accepted", str(module), _facts(module))
    send(outcome)
    if is_rewrite:
        cleaned = _after("cse,canonicalize", outcome.text, module.context)
        outcome.text = str(cleaned or module)
        for name, facts in _facts(cleaned or module).items():
            outcome.functions.setdefault(name, FunctionFacts()).costs = facts.costs
        send(outcome)
        freed = _after("buffer-deallocation-pipeline", str(module), module.context)
        outcome.deallocates = freed is not None
        send(outcome)


def _after(passes: str, text: str, context: ir.Context) -> ir.Module | None:
    try:
        module = ir.Module.parse(text, context)
        PassManager.parse(f"builtin.module({passes})", context).run(module.operation)
    except ir.MLIRError:
        return None
    return module


def _facts(module: ir.Module) -> dict[str, FunctionFacts]:
    functions: dict[str, FunctionFacts] = {}

    def visit(op: Any) -> ir.WalkResult:
        facts = functions.setdefault(_function_name(op), FunctionFacts())
        attributes = op.attributes
        if op.name == "func.func":
            facts.signature = str(attributes["function_type"])
            if "arg_attrs" in attributes:
                facts.annotations += [
                    f"argument {index}: {argument['bufferization.access']}"
                    for index, argument in enumerate(attributes["arg_attrs"])
                    if "bufferization.access" in argument
                ]
        for name in _ANNOTATIONS:
            if name in attributes:
                facts.annotations.append(f"{op.name}: {name} = {attributes[name]}")
                facts.costs["operands out of place"] += str(attributes[name]).count("false")
        if op.name in _COUNTED:
            facts.costs[_COUNTED[op.name]] += 1
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return functions


def _function_name(op: Any) -> str:
    while op is not None and op.name != "func.func":
        op = op.parent
    return "(module)" if op is None else f"@{op.attributes['sym_name'].value}"
