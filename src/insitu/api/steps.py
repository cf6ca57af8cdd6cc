"""The three steps that both commands and the library share: analyze, rewrite, or both."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import insitu.dialects  # noqa: F401  (declares the built-in models)
from insitu.api.keywords import options_of
from insitu.order.choosing import plan_in_best_order
from insitu.plan.planner import plan_program
from insitu.plan.result import Plan
from insitu.program.dismantle import dismantle
from insitu.program.models import REGISTRY
from insitu.read.module import read_program
from insitu.rewriting.apply import apply_plan
from insitu.support.bindings import IrModule, IrOperation, bindings_of
from insitu.support.editing import all_ops, is_isolated, operation_of
from insitu.support.errors import InsituError, Note, refusal
from insitu.support.hooks import with_registered
from insitu.support.limits import MAX_NESTING
from insitu.support.options import Options
from insitu.support.verifying import require_valid

Progress = Callable[[str], None]  # is called with the name of each stage as that begins
FRAMES_PER_REGION = 8  # of Python's stack, for each level of nesting
HUGE = 250_000  # ops. Past this, the Program is freed early, to make room for the printing.


def analyze(module: IrModule, **options: Any) -> Plan:
    """Decides how to bufferize `module`, and changes nothing."""
    root = verified(module)
    plan = make_plan(root, options_of(options))
    plan.fingerprint = _fingerprint(root)
    return plan


def rewrite(module: IrModule, plan: Plan) -> None:
    """Applies a plan that `analyze` made for `module`, as the module is now."""
    root = _root_of(module)
    again = [Note("call insitu.analyze on the module as it is now")]
    if not isinstance(plan, Plan) or plan.root != root:
        raise InsituError("the plan was not made for this module", notes=again)
    if plan.is_applied:
        raise InsituError("the plan has been applied already")
    if plan.fingerprint != _fingerprint(root):
        raise InsituError("the module has changed since the plan was made", notes=again)
    carry_out(plan)


def bufferize(module: IrModule, **options: Any) -> Plan:
    """Bufferizes `module` in place, and gives the plan for its summaries and extensions."""
    plan = make_plan(verified(module), options_of(options))
    carry_out(plan)
    return plan


def verified(module: IrModule) -> IrOperation:
    """The op behind a user's module or function, which is refused unless it verifies."""
    root = _root_of(module)
    require_valid(root, "only a module that verifies can be bufferized")
    return root


def make_plan(root: IrOperation, options: Options, progress: Progress = lambda _: None) -> Plan:
    """Plans an op that is known to verify."""
    options = replace(options, hooks=with_registered(options.hooks))
    with _room_for_large_programs(), root.context, bindings_of(root).Location.unknown():
        progress("read")
        program = read_program(root, options)
        progress("analyze")
        plan = plan_in_best_order(program, options)
        if options.verify:
            from insitu.check import check_plan

            progress("check")
            check_plan(plan)
    return plan


def plan_again(plan: Plan, **changed: Any) -> Plan:
    """Plans the same Program under other options, which must not be any that the reader uses."""
    with _room_for_large_programs(), plan.root.context:
        return plan_program(plan.program, replace(plan.options, **changed))


def carry_out(plan: Plan) -> None:
    """Rewrites the module, or only annotates it. Users' code runs under a guard that can undo."""
    with _room_for_large_programs():
        if plan.options.test_analysis_only:
            from insitu.rewriting.annotate import annotate

            annotate(plan)
        elif plan.options.hooks is None and not REGISTRY.has_users_models:
            apply_plan(plan)
            if sum(len(function.ops) for function in plan.functions) > HUGE:
                for function in plan.functions:
                    dismantle(function)
                plan.functions.clear()
        else:
            from insitu.rewriting.guard import apply_guarded

            apply_guarded(plan)


def _root_of(module: IrModule) -> IrOperation:
    root = operation_of(module)
    if not is_isolated(root):
        message = f"expected a module or a function, got '{root.name}'"
        raise refusal(root, message, "bufferize the function around it")
    return root


def _fingerprint(root: IrOperation) -> object:
    """Changes if an op is added, removed or edited. Weights are not looked at."""
    handles = tuple(map(hash, all_ops(root)))
    text = root.get_asm(
        binary=True, large_elements_limit=16, large_resource_limit=0, print_generic_op_form=True
    )
    return hash(handles), hash(text)


@contextmanager
def _room_for_large_programs() -> Iterator[None]:
    """Lets Python recurse as deep as regions may nest, and pauses the cyclic collector.

    The collector would scan the growing Program again and again, and find nothing to free.
    """
    was_collecting, depth = gc.isenabled(), sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(depth + FRAMES_PER_REGION * MAX_NESTING)
    try:
        yield
    finally:
        sys.setrecursionlimit(depth)
        if was_collecting:
            gc.enable()
