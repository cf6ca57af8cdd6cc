"""Puts each operand in place where that is safe, in the order that the options ask for."""

from collections.abc import Iterable

from insitu.analysis.classes import Classes
from insitu.analysis.contents import leave_place
from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Priority, Reason
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options


def request_copies(function: Function, options: Options) -> None:
    """Rules out being in place for the operands that the options want copied."""
    on_write = options.copies_before_writes(function.name)
    if not on_write and not options.private_copies:
        return
    for op in function.ops:
        for operand in op.operands:
            if operand.lands is not None and operand.value.undefined:
                continue  # Nothing of it is read, so no buffer would be built for it.
            is_free = operand.priority in (Priority.EDGE, Priority.NORMAL)
            is_named = operand.index != HIDDEN or operand.on_memref
            if is_free and is_named and (operand.writes or options.private_copies):
                operand.priority, operand.reason = Priority.NEVER, Reason(Cause.REQUESTED)


def decide(function: Function, options: Options) -> None:
    classes = Classes(function, options)
    queues: dict[Priority, list[Operand]] = {priority: [] for priority in Priority}
    for op in _ordered(function, options):
        for operand in op.operands:
            if operand.targets or operand.writes or operand.priority is Priority.NEVER:
                queues[operand.priority].append(operand)
                for other in operand.targets[1:]:
                    classes.unite(operand.targets[0], other)
        for result in op.results:
            if result.twin is not None:
                classes.unite(result.twin, result)
    for operand in queues.pop(Priority.NEVER):
        leave_place(operand, operand.reason, options)
    for queue in queues.values():
        for operand in queue:
            if operand.follows is not None and not operand.follows.in_place:
                leave_place(operand, None, options)
            elif reason := classes.try_in_place(operand):
                if operand.priority is Priority.REQUIRED:
                    raise _unavoidable(operand, reason, function.pinned.get(operand, operand.op))
                leave_place(operand, reason, options)


def _ordered(function: Function, options: Options) -> Iterable[Op]:
    """In each order but the random one, a loop's body comes before the loop's own operands.

    So a conflict costs one copy before the loop and not one on each trip.
    """
    heuristic = options.analysis_heuristic
    if heuristic == "top-down":
        return sorted(function.ops, key=lambda op: op.end)
    if heuristic == "fuzzer":
        from random import Random

        return Random(options.analysis_fuzzer_seed).sample(function.ops, len(function.ops))
    if heuristic == "bottom-up":
        return reversed(function.ops)
    return {**_feeding_terminators(function), **dict.fromkeys(reversed(function.ops))}


def _feeding_terminators(function: Function) -> dict[Op, None]:
    """The ops along which each yielded or returned buffer came, nearest first."""
    found: dict[Op, None] = {}
    for op in function.ops:
        if op.edges and not op.regions and not op.results:
            found[op] = None
            pending = list(op.operands)
            while pending:
                value = pending.pop().value
                if value.op is not None and value.op not in found and not value.op.regions[1:]:
                    found[value.op] = None
                    if value.source is not None:
                        pending.append(value.source)
    return found


def _unavoidable(operand: Operand, reason: Reason, op: Op) -> InsituError:
    """`op` is the operand's own, or the materialization that needs the operand in place."""
    notes = (
        [] if op is operand.op else [Note("its destination passes through here", operand.op.place)]
    )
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
    return InsituError(
        f"'{op.name}' must work in its operand's buffer, but {problem}",
        op.place,
        [*notes, Note(way_out)],
    )
