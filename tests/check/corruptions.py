"""Makes wrong plans from right ones, and runs plans in a process that may crash."""

import faulthandler
import gc
import os
import pickle
import signal
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from mlir import ir

from insitu.api.steps import carry_out, make_plan
from insitu.check import check_plan
from insitu.cli.calling import as_tuple
from insitu.plan import edits, planner
from insitu.plan.edits import Edits
from insitu.program.nodes import Cause, Ownership, start_of
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.errors import InsituError

SECONDS_TO_HANG = 20


def edited(planned, without=(), more=()):
    """The function's plan with other edits."""
    kept = [edit for edit in planned.edits if not any(edit is other for other in without)]
    return replace(planned, edits=Edits([*kept, *more]))


def changed(planned, edit, **fields):
    return edited(planned, [edit], [edit._replace(**fields)])


def frees_of(planned):
    return [edit for edit in planned.edits if isinstance(edit, edits.Free)]


# Each of these gives all the corruptions of one kind: of a placement, or of a function's plan.


def _put_in_place(placement, operands):
    for operand in operands:
        wrong = placement.copy()
        del wrong.new[operand]
        if operand not in placement.problem.refilled:
            wrong.starts.pop(operand, None)
        yield wrong


def copy_in_place(placement):
    causes = (Cause.CONFLICT, Cause.READ_ONLY, Cause.SHARED, Cause.GLOBAL)
    copied = [o for o, reason in placement.new.items() if reason and reason.cause in causes]
    return _put_in_place(placement, [o for o in copied if o not in placement.problem.candidates])


def refused_target_taken(placement):
    return _put_in_place(placement, [o for o in placement.new if o in placement.flow.replaced])


def contents_dropped(planned):
    for edit in (*planned.edits.copies.values(), *planned.edits.fills.values()):
        yield edited(planned, [edit])


def insertion_dropped(planned):
    return (edited(planned, [edit]) for edit in planned.edits.insertions.values())


def free_dropped(planned):
    return (edited(planned, [free]) for free in frees_of(planned))


def free_repeated(planned):
    return (edited(planned, more=[free._replace()]) for free in frees_of(planned))


def free_too_early(planned):
    ops = [op for op in planned.ops if op not in planned.edits.omitted]
    for earlier, op in pairwise(ops):
        for node in (op, *op.edges) if earlier.block is op.block else ():
            for free in planned.edits.frees.get(node, ()):
                if start_of(free.buffer) <= earlier.end:
                    yield changed(planned, free, at=earlier)


def move_changed(planned):
    for operand in (o for op in planned.ops for edge in op.edges for o in edge.operands):
        buffer = planned.buffer_of(operand)
        if move := planned.edits.moves.get(operand) or planned.edits.clones.get(operand):
            yield edited(planned, [move])
        elif planned.edits.ownership(buffer) is not Ownership.NEVER:
            yield edited(planned, more=[edits.Move(operand, buffer)])


def flag_dropped(planned):
    for own in planned.edits.owners.values():
        if own.ownership is Ownership.SOMETIMES and own.at.op and own.at.op.edges:
            yield edited(planned, [own])
            yield changed(planned, own, ownership=Ownership.ALWAYS)


def tenants_overlapped(planned):
    tenants = [a for a in planned.edits.allocs.values() if a.storage and a.storage.at is None]
    for first, second in pairwise(tenants):
        if first.offset != second.offset:
            yield changed(planned, second, offset=first.offset)


def live_buffer_reused(planned):
    before = {}
    for alloc in planned.edits.allocs.values():
        if alloc.tensor.is_static and not (alloc.storage or alloc.reuses or alloc.at.op.edges):
            first = before.get((alloc.at.op.block, alloc.type))
            frees = [free for free in frees_of(planned) if free.buffer is first]
            if frees and not frees[0].keeps_memory:
                kept = [free._replace(keeps_memory=True) for free in frees]
                yield edited(planned, [alloc, *frees], [alloc._replace(reuses=first), *kept])
            before[alloc.at.op.block, alloc.type] = alloc.at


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
    if any(result.alias_group is not None for result in summary.results.values()):
        results = {
            index: result._replace(alias_group=None) for index, result in summary.results.items()
        }
        yield replace(summary, results=results)


# These happen during planning, which then builds on them. So a flipped copy is not given away by
# a free that is left over, and callers really rely on a false summary.
OF_DECISIONS = (copy_in_place, refused_target_taken)
OF_PLANS = (
    contents_dropped,
    insertion_dropped,
    free_dropped,
    free_repeated,
    free_too_early,
    move_changed,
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

    def decide(problem, apart, original=planner.decide):
        placement = original(problem, apart)
        return (not problem.flow.function.recursive and pick(kind(placement))) or placement

    def summarize(assignment, original=planner.summarize):
        summary, endings = original(assignment)
        return (not assignment.flow.function.recursive and pick(kind(summary))) or summary, endings

    with ExitStack() as stack:
        if kind in OF_DECISIONS:
            stack.enter_context(patch.object(planner, "decide", decide))
        elif kind is false_summaries:
            stack.enter_context(patch.object(planner, "summarize", summarize))
        plan = make_plan(module.operation, options)
    if kind in OF_PLANS and (wrong := pick(c for f in plan.functions.values() for c in kind(f))):
        plan.functions[wrong.function] = wrong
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


def in_child(work, seconds):
    """What `work` returns in a forked process. None if that dies, or uses up its CPU time."""
    reading, writing = os.pipe()
    gc.freeze()  # Collecting an inherited context would crash the child, as a wrong plan does.
    child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            signal.setitimer(signal.ITIMER_PROF, seconds)
            with open(writing, "wb") as pipe:
                pickle.dump(work(), pipe)
        finally:
            os._exit(0)
    gc.unfreeze()
    os.close(writing)
    with open(reading, "rb") as pipe:
        seen = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(seen) if seen else None


def behaviour(module, plan, runs):
    """All that @main does on each list of inputs, or None if the plan cannot be carried out."""
    return in_child(lambda: _observe(module, plan, runs), SECONDS_TO_HANG)


def _observe(module, plan, runs):
    (main,) = (function for function in plan.functions if function.path == "main")
    protected = [n for n in main.parameters if not main.is_writable(n, donate=plan.options.donate)]
    carry_out(plan)
    heap, seen = CheckingHeap(), []
    program = Program(module.operation, heap=heap, on_print=seen.append, opt_level=0)
    for inputs in runs:
        passed = [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        results = as_tuple(program.main(*passed))
        seen += [np.asarray(x).tobytes() for x in (*results, *(passed[i] for i in protected))]
    return seen, heap.report().is_clean
