"""Puts each operand in place where that is safe, one after another.

The order matters only for which operand of a conflict gets the copy: the one that comes later.
"""

from collections.abc import Iterable

from insitu.analysis.classes import Classes
from insitu.analysis.dataflow import Dataflow
from insitu.analysis.placement import Placement, Start
from insitu.analysis.problem import Problem
from insitu.program.memory_regions import Apart
from insitu.program.nodes import Cause, Op, Operand, Reason, Turn
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options

_TURNS = (None, *Turn)  # Those that are required to be in place have no turn, and come first.


def decide(problem: Problem, apart: Apart) -> Placement:
    flow = problem.flow
    placement = Placement(problem, flow, {}, dict.fromkeys(problem.refilled, Start.FILL))
    for operand, reason in problem.new.items():
        placement.leave_place(operand, reason)
    if not problem.candidates and flow.writes <= problem.new.keys():
        return placement  # Only new buffers are written, so nothing can conflict.
    classes = Classes(problem, apart)
    for turn, queue in _queues(problem, classes).items():
        is_candidate = turn is Turn.CANDIDATE
        for operand in queue:
            if is_candidate and problem.candidates[operand].follows in placement.new:
                placement.leave_place(operand, None)
            elif reason := classes.try_in_place(operand):
                if turn is None:
                    raise _unavoidable(operand, reason, flow.pinned.get(operand, operand.op))
                placement.leave_place(operand, reason)
    return placement


def _queues(problem: Problem, classes: Classes) -> dict[Turn | None, list[Operand]]:
    """The open operands of each turn. On the way, it unites what may alias whatever is decided."""
    flow, new, turn_of = problem.flow, problem.new, problem.turn
    queues: dict[Turn | None, list[Operand]] = {turn: [] for turn in _TURNS}
    for op in _ordered(flow, problem.options):
        for operand in op.operands:
            targets = flow.targets[operand]
            if (targets or operand in flow.writes) and operand not in new:
                queues[turn_of(operand)].append(operand)
            if len(targets) > 1:
                for other in targets[1:]:
                    classes.unite(targets[0], other)
        if flow.alias_group:
            for result in op.results:
                if result in flow.alias_group:
                    classes.unite(flow.alias_group[result], result)
    return queues


def _ordered(flow: Dataflow, options: Options) -> Iterable[Op]:
    """In each order but the random one, a loop's body comes before the loop's own operands.

    So a conflict costs one copy before the loop and not one on each trip.
    """
    heuristic = options.analysis_heuristic
    if heuristic == "top-down":
        return sorted(flow.ops, key=lambda op: op.end)
    if heuristic == "fuzzer":
        from random import Random

        return Random(options.analysis_fuzzer_seed).sample(flow.ops, len(flow.ops))
    if heuristic == "bottom-up":
        return reversed(flow.ops)
    return {**_feeding_terminators(flow), **dict.fromkeys(reversed(flow.ops))}


def _feeding_terminators(flow: Dataflow) -> dict[Op, None]:
    """The ops along which each yielded or returned buffer came, nearest first."""
    found: dict[Op, None] = {}
    for op in flow.ops:
        if op.is_exit and not op.results:
            found[op] = None
            pending = list(op.operands)
            while pending:
                value = flow.value[pending.pop()]
                if value.op is not None and value.op not in found and not value.op.regions[1:]:
                    found[value.op] = None
                    pending += filter(None, [flow.source[value]])
    return found


def _unavoidable(operand: Operand, reason: Reason, op: Op) -> InsituError:
    """`op` is the operand's own, or the materialization that needs the operand in place."""
    notes = [Note("its destination passes through here", operand.op.place)] * (op is not operand.op)
    if reason.read is not None:
        is_sure = reason.cause is Cause.CONFLICT
        problem = f"its old contents {'are still' if is_sure else 'may still be'} needed"
        notes.append(Note("the old contents are read here", reason.read.op.place))
        way_out = "read them before the write, or write to a copy (bufferization.alloc_tensor)"
    else:
        shared = reason.cause is Cause.SHARED
        problem = "parallel iterations share it" if shared else "it is read-only"
        notes.append(Note("the buffer comes from here", (reason.value or operand.value).place))
        way_out = "write to a copy (bufferization.alloc_tensor), or mark the buffer as writable"
    message = f"'{op.name}' must work in its operand's buffer, but {problem}"
    return InsituError(message, op.place, [*notes, Note(way_out)])
