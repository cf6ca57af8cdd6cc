"""Makes wrong plans from right ones, and runs plans in a process that may crash."""

import gc
import os
import pickle
import signal
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from mlir import ir

from insitu.api.steps import carry_out, make_plan
from insitu.check import check_plan
from insitu.cli.calling import as_tuple
from insitu.plan import planner
from insitu.program.nodes import Cause, Contents, Ownership, Transfer
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.errors import InsituError

SECONDS_TO_HANG = 20


def operands_of(function):
    return [operand for op in function.ops if not op.elided for operand in op.operands]


def blocks_of(function):
    return function.blocks + [b for op in function.ops for region in op.regions for b in region]


def frees_of(function):
    """Each (node, buffer) that is a free at run time, or ends a tenancy."""
    nodes = [*blocks_of(function), *function.ops, *(e for op in function.ops for e in op.edges)]
    return [(n, b) for n in nodes for b in n.frees if b.ownership is not Ownership.NEVER]


def sites_of(function):
    return [o.buffer for o in operands_of(function) if o.buffer and o.buffer.site is o]


def change(node, **fields):
    def apply():
        for name, value in fields.items():
            setattr(node, name, value)

    return apply


# Each of these gives all the corruptions of one kind in a function, as callables.


def copy_in_place(function):
    causes = (Cause.CONFLICT, Cause.READ_ONLY, Cause.SHARED)
    for operand in operands_of(function):
        if not operand.in_place and operand.reason and operand.reason.cause in causes:
            yield change(operand, in_place=True, contents=Contents.NONE)


def refused_target_taken(function):
    for operand in operands_of(function):
        if not operand.in_place and operand.original is not None:
            yield change(operand, in_place=True)


def contents_dropped(function):
    for operand in operands_of(function):
        if operand.contents is not Contents.NONE and operand.lands is None:
            yield change(operand, contents=Contents.NONE)


def free_dropped(function):
    for node, buffer in frees_of(function):
        yield change(node, frees=[other for other in node.frees if other is not buffer])


def free_repeated(function):
    for node, buffer in frees_of(function):
        yield change(node, frees=[*node.frees, buffer])


def free_too_early(function):
    def move(node, earlier, buffer):
        node.frees = [other for other in node.frees if other is not buffer]
        earlier.frees = [*earlier.frees, buffer]

    frees = set(frees_of(function))
    for block in blocks_of(function):
        ops = [op for op in block.ops if not op.elided]
        for earlier, op in pairwise(ops):
            for node in (op, *op.edges):
                for buffer in node.frees:
                    if (node, buffer) in frees and buffer.point <= earlier.end:
                        yield partial(move, node, earlier, buffer)


def transfer_changed(function):
    for operand in (o for op in function.ops for edge in op.edges for o in edge.operands):
        other = Transfer.MOVE if operand.transfer is not Transfer.MOVE else Transfer.BORROW
        if operand.buffer.ownership is not Ownership.NEVER:
            yield change(operand, transfer=other)


def flag_dropped(function):
    for phi in function.values:
        if phi.incoming and phi.buffer.value is phi and phi.op and phi.op.edges:
            for ownership in (Ownership.NEVER, Ownership.ALWAYS):
                if phi.buffer.ownership is Ownership.SOMETIMES:
                    yield change(phi.buffer, ownership=ownership)


def tenants_overlapped(function):
    tenants = [buffer for buffer in sites_of(function) if buffer.home and buffer.home.is_arena]
    for first, second in pairwise(tenants):
        if first.offset != second.offset:
            yield change(second, offset=first.offset)


def live_buffer_reused(function):
    def take_over(second, first):
        second.reuses, first.is_reused = first, True

    before = {}
    for buffer in sites_of(function):
        site = buffer.site
        if site.new_type.is_static and not (buffer.home or buffer.reuses or site.op.edges):
            first = before.get((site.op.block, site.new_type))
            if first is not None and not first.is_reused:
                yield partial(take_over, buffer, first)
            before[site.op.block, site.new_type] = buffer


def false_summaries(summary):
    for index in sorted(summary.reads):
        yield replace(summary, reads=summary.reads - {index})
    for index in sorted(summary.writes):
        yield replace(summary, writes=summary.writes - {index})
    for index, result in summary.results.items():
        for fields in ({"aliases": frozenset()}, {"read_only": False}):
            if result.equivalent is None and result._replace(**fields) != result:
                yield replace(
                    summary, results={**summary.results, index: result._replace(**fields)}
                )
    if any(result.twin is not None for result in summary.results.values()):
        results = {index: result._replace(twin=None) for index, result in summary.results.items()}
        yield replace(summary, results=results)


# These happen during planning, which then builds on them. So a flipped copy is not given away by
# a free that is left over, and callers really rely on a false summary.
OF_DECISIONS = (copy_in_place, refused_target_taken)
OF_PLANS = (
    contents_dropped,
    free_dropped,
    free_repeated,
    free_too_early,
    transfer_changed,
    flag_dropped,
    tenants_overlapped,
    live_buffer_reused,
)
KINDS = (*OF_DECISIONS, false_summaries, *OF_PLANS)


def corrupt(text, options, kind=None, number=0):
    """The module and its plan, with that corruption of that kind. None if there are not so many."""
    context = ir.Context()
    context.enable_multithreading(False)
    module = ir.Module.parse(text, context)
    seen = 0

    def pick(choices):
        nonlocal seen
        choices = list(choices)
        position, seen = number - seen, seen + len(choices)
        return choices[position] if 0 <= position < len(choices) else None

    def decide(function, options, original=planner.decide):
        original(function, options)
        if not function.recursive and (apply := pick(kind(function))):
            apply()

    def summarize(function, options, original=planner.summarize):
        summary, endings = original(function, options)
        return (not function.recursive and pick(kind(summary))) or summary, endings

    with ExitStack() as stack:
        if kind in OF_DECISIONS:
            stack.enter_context(patch.object(planner, "decide", decide))
        elif kind is false_summaries:
            stack.enter_context(patch.object(planner, "summarize", summarize))
        plan = make_plan(module.operation, options)
    if kind in OF_PLANS and (apply := pick(c for f in plan.functions for c in kind(f))):
        apply()
    return (module, plan) if kind is None or number < seen else None


def corruptions(text, options, kind, limit):
    for number in range(limit):
        if (corrupted := corrupt(text, options, kind, number)) is None:
            return
        yield corrupted


def complaint(plan):
    try:
        check_plan(plan)
    except InsituError as error:
        return error
    return None


def behaviour(module, plan, runs):
    """All that @main does on each list of inputs, or None if the plan cannot be carried out."""
    reading, writing = os.pipe()
    gc.freeze()  # Collecting an inherited context would crash the child, as a wrong plan does.
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(SECONDS_TO_HANG)
            with open(writing, "wb") as pipe:
                pickle.dump(_observe(module, plan, runs), pipe)
        finally:
            os._exit(0)
    gc.unfreeze()
    os.close(writing)
    with open(reading, "rb") as pipe:
        seen = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(seen) if seen else None


def _observe(module, plan, runs):
    (main,) = (function for function in plan.functions if function.path == "main")
    protected = [index for index, parameter in main.parameters.items() if not parameter.writable]
    carry_out(plan)
    heap, seen = CheckingHeap(), []
    program = Program(module.operation, heap=heap, on_print=seen.append, opt_level=0)
    for inputs in runs:
        passed = [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        results = as_tuple(program.main(*passed))
        seen += [np.asarray(x).tobytes() for x in (*results, *(passed[i] for i in protected))]
    return seen, heap.report().is_clean
