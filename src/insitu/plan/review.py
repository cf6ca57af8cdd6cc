"""Looks over an attempt at placing a function, for what a second one could do better.

Invariant: most functions teach nothing, and are placed once. Of several attempts the cheapest is
kept, so a lesson that leads nowhere costs only time.
"""

from collections.abc import Iterator

from insitu.analysis.phis import is_loop_phi
from insitu.analysis.placement import Start, start_for
from insitu.analysis.problem import Problem
from insitu.coalesce.lessons import Lessons
from insitu.memory.buffers import Assignment
from insitu.plan.costs import copy_weight
from insitu.program.chains import chain
from insitu.program.nodes import Cause, Operand, Reason, Turn, Value
from insitu.support.limits import SEARCH

BY_ANALYSIS = (Cause.CONFLICT, Cause.READ_ONLY, Cause.SHARED, Cause.LIMIT)


def work_of(assigned: Assignment) -> tuple[int, int]:
    """What is known of a cost this early: the bytes that are copied, and the number of buffers."""
    live = [o for o in assigned.new if o in assigned.flow.value and o.op not in assigned.omitted]
    copied = [(o, assigned.new_tensor(o)) for o in live if assigned.starts.get(o) is Start.COPY]
    copied += [(source, source.value.type) for source in assigned.insertions()]
    return sum(copy_weight(tensor, operand.op) for operand, tensor in copied), len(live)


def learn(assigned: Assignment, posed: Problem, known: Lessons) -> Lessons:
    """`known`, and what this attempt adds. `posed` is the problem before any lesson."""
    may_teach = assigned.new or any(op.destination for op in posed.flow.ops)
    if not (posed.options.forward_destinations and may_teach):
        return known
    refused = {**known.refused, **dict(_refusals(assigned))}
    idle = {
        o for o, why in known.movable.items() if why is None and o not in assigned.flow.replaced
    }
    stays = known.stays | idle
    movable = {operand: why for operand, why in known.movable.items() if operand not in idle}
    for operand, why in _worth_moving(assigned):
        if operand not in stays and may_move(operand, why, posed):
            movable.setdefault(operand, why)
    return known._replace(movable=movable, stays=stays, refused=refused)


def may_move(operand: Operand, why: Reason | None, posed: Problem) -> bool:
    value = posed.flow.value.get(operand)
    if value is None or posed.turn(operand) not in (Turn.NORMAL, Turn.EDGE):
        return False
    if (
        operand.on_memref
        or operand.op.is_exit
        or posed.is_kept_in_space(operand)
        or (why is None and value in posed.flow.function.seen)
    ):
        return False
    # A buffer that is made elsewhere cannot ask the old one for its sizes, unless it copies that.
    is_sized = value.type.is_static or value in posed.contents.sizes
    return is_sized or (value.type.shape is not None and start_for(operand, posed) is Start.COPY)


def _refusals(assigned: Assignment) -> Iterator[tuple[Operand, Reason]]:
    """The refused candidates that have kept something else from a place, or cost an added copy."""
    candidates = assigned.problem.candidates
    refused = [o for o, each in candidates.items() if each.carries and assigned.new.get(o)]
    followed = {each.follows for each in candidates.values()} if refused else ()
    for operand in refused:
        source, reason = candidates[operand].carries, assigned.new[operand]
        assert source is not None and reason is not None
        is_plain = operand.op.ir is not None and operand.op.block is source.op.block
        if operand in followed or operand.indexing is not None or not is_plain:
            yield source, reason


def _worth_moving(assigned: Assignment) -> Iterator[tuple[Operand, Reason | None]]:
    flow, needed = assigned.flow, assigned.problem.contents.needed
    for source in assigned.insertions():
        destination = source.op.destination
        if destination is None or source.inserted_at is None:
            continue
        yield from _displaced(source, assigned)
        yield from _unread_destination(source, assigned)
        if isinstance(assigned.buffer_of(source), Operand):
            yield from _displaced(destination, assigned)
    for operand, reason in assigned.new.items():
        op, candidate = operand.op, assigned.problem.candidates.get(operand)
        if reason and candidate and candidate.follows and candidate.follows.indexing is not None:
            # An input could not be built in a destination that is only a dead temporary.
            named = candidate.follows
            is_temporary = isinstance(assigned.buffer_of(named), Operand)
            if is_temporary and flow.uses[flow.value[named]][-1:] == [named]:
                yield named, None
        elif reason and op.block.loop and assigned.starts.get(operand) is Start.COPY:
            yield from _init_behind(operand, reason, assigned)
        elif reason and op.destination is operand and operand.indexing and operand not in needed:
            inputs = (each for each in op.operands if each.value is not operand.value)
            if any(each.indexing == operand.indexing for each in inputs):
                yield from _displaced(operand, assigned)


def _init_behind(
    operand: Operand, reason: Reason, assigned: Assignment
) -> Iterator[tuple[Operand, Reason]]:
    """A copy on each trip may only spare the loop's init, which one copy before it would too.

    %r = scf.for ... iter_args(%a = %t) { ... tensor.insert %x into %a ... }
    arith.select %c, %r, %t    // ties %r to %t before the loop is decided
    """
    flow, spared, outermost = assigned.flow, reason.value, None
    if spared is None or reason.cause not in (Cause.CONFLICT, Cause.READ_ONLY):
        return
    value: Value | None = flow.value.get(operand)
    for _ in range(SEARCH.update_chain * 2):
        if value is None or value.point <= spared.point:
            break
        before = value.incoming[0] if is_loop_phi(value) else flow.source[value] or value.mirrors
        outermost = before if is_loop_phi(value) else outermost
        value = flow.value.get(before) if before else None
    if outermost is not None and outermost.op.start > spared.point:
        yield outermost, reason


def _displaced(use: Operand, assigned: Assignment) -> Iterator[tuple[Operand, Reason]]:
    """The operand whose new buffer `use` works in, if the conflict test gave it that."""
    buffer = assigned.buffer_of(use)
    if not isinstance(buffer, Operand) or buffer in assigned.flow.replaced:
        return
    reason, part = assigned.new[buffer], buffer.narrowed_to
    if reason is None or reason.cause not in BY_ANALYSIS:
        return
    if part is None:
        yield buffer, reason
        return
    # A slice is copied for the sake of its one user, which can as well make the copy itself.
    user, *others = assigned.flow.uses[part] or [buffer]
    if not others and user.op.block is part.block and user.targets and not user.narrowed_to:
        yield user, reason


def _unread_destination(source: Operand, assigned: Assignment) -> Iterator[tuple[Operand, None]]:
    """Where the updates begin that give `source`, if they need nothing of what they overwrite."""
    flow, needed = assigned.flow, assigned.problem.contents.needed
    updates = flow.links(lambda value, by: not flow.view[value] and by in needed)
    for _, value in zip(
        range(SEARCH.update_chain), chain(flow.value[source], updates), strict=False
    ):
        first = assigned.problem.contents.swept.get(value) or flow.source[value]
        is_write = first and (first in flow.writes or first.op.counters)
        is_unread = first and is_write and first not in needed and assigned.keeps_buffer(first)
        if first and is_unread and first.op.block is source.op.block:
            yield first, None
            return
