"""Checks the plan where tensors meet the input's own memory and other side effects.

Invariant: the input's ops find in its memory what they would if every tensor were a copy, and what
is materialized there arrives. What each op may read, write or stop is taken from the reader.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from insitu.check.cells import Cells, heirs_of
from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.program.bounds import is_always_in_bounds
from insitu.program.chains import Heads
from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Origin, Value
from insitu.support.errors import Note


def check_memref_contents(replay: Replay, cells: Cells) -> None:
    """No tensor op may overwrite what the input's memory holds and some later op expects."""
    function, flow, uses = replay.function, replay.flow, replay.edits.uses
    if not (function.stops or function.bridges or function.seen):
        return
    inputs = [value for value in function.values if value.origin is Origin.MEMREF]
    behind = heirs_of(cells.of[memory] for memory in inputs)
    accesses = {m: sorted((use for use in m.uses if use.on_memref), key=_start) for m in inputs}
    # These may be other memory than a buffer which this function allocates.
    given = heirs_of(c for c in cells.all if c.value and c.value.origin is not Origin.PHI)
    stores = {memory: [u for u in uses if u.writes] for memory, uses in accesses.items()}
    # The tensor whose contents each view shows.
    shown = Heads(flow.links(lambda _, by: by not in flow.writes and not by.on_memref))
    for write in (write for write in cells.writes if not write.on_memref):
        cell, value = cells.of[write], flow.value[write]
        memory = behind[cell].value if cell in behind else None
        if write in uses and (destination := uses[write].ahead_of):
            _check_order(write, destination.op, replay, is_given=cell in given)
            if memory is not None:
                _check_early_write(write, destination, accesses[memory], replay)
        elif memory and value in function.seen and write not in uses and write not in replay.pinned:
            _check_stale_write(write, shown[value].point, stores[memory], replay)
            _check_loads_meanwhile(write, accesses[memory], replay)
    _check_returned_contents(replay)


def _check_returned_contents(replay: Replay) -> None:
    """A caller may update a result, which must not undo a later materialization of that tensor."""
    function, edits = replay.function, replay.edits
    put_back = {
        op.operands[0].value: op
        for op in function.materializations
        if op.destination in function.pinned and replay.is_in_its_window(op.operands[0])
    }
    for operand in replay.returned if function.is_called else ():
        is_shared = operand not in edits.allocs and operand not in edits.clones
        if is_shared and operand.value in put_back and operand not in function.pinned:
            note = Note("it is materialized here", put_back[operand.value].place)
            raise fault("a result lies in the memory that it was stored in", operand.op.place, note)


def _start(operand: Operand) -> int:
    return operand.op.start


def _between(accesses: list[Operand], start: int, end: int) -> Iterator[Operand]:
    first, last = (bisect_left(accesses, point, key=_start) for point in (start, end))
    return (accesses[position] for position in range(first, last))


def _check_order(write: Operand, insertion: Op, replay: Replay, *, is_given: bool) -> None:
    """A write that comes before its turn overtakes a stop only if nothing could tell."""
    stops = replay.function.stops
    overtakes = bisect_left(stops, write.op.start) < bisect_left(stops, insertion.start)
    if overtakes and (is_given or not is_always_in_bounds(replay.regions[write])):
        does = "writes its destination before an op that may stop the program"
        raise fault_of(write.op, does, Note("the program writes there only here", insertion.place))


def _check_early_write(
    write: Operand, destination: Operand, accesses: list[Operand], replay: Replay
) -> None:
    for access in _between(accesses, write.op.start, destination.op.start):
        tensor = access.targets[0] if access.targets else None
        users = (use for use in tensor.uses if use in replay.flow.value) if tensor else ()
        if tensor is None or (access in replay.needed and any(u is not destination for u in users)):
            does = "overwrites a memref whose old contents are still needed"
            raise fault_of(
                write.op, does, Note(f"'{access.op.name}' uses them here", access.op.place)
            )


def _check_loads_meanwhile(write: Operand, accesses: list[Operand], replay: Replay) -> None:
    for access in _between(accesses, write.op.start, write.op.end + 1):
        if access in replay.needed and access.value is replay.regions[write].root.value:
            note = Note("it is read here", access.op.place)
            raise fault_of(write.op, "overwrites a memref that it still reads", note)


def _check_stale_write(write: Operand, since: int, stores: list[Operand], replay: Replay) -> None:
    """An op may overwrite the contents that its tensor shows, and not those of a later store."""
    if write.op.destination is write and replay.is_in_its_window(write.op.operands[0]):
        return  # It only puts a window back.
    until = write.op.block.lasts_until(write.op.start, since)
    for store in _between(stores, since + 1, until):
        # Where the tensor is read, the simulation of contents covers a store that changes it.
        is_unseen = write not in replay.needed or replay.is_in_its_window(store.op.operands[0])
        if is_unseen and store.value is replay.regions[write].root.value:
            note = Note("it is stored here", store.op.place)
            raise fault_of(write.op, "overwrites what was stored after its tensor was taken", note)


def check_materializations(replays: dict[Function, Replay]) -> None:
    """Goes back from each destination, and must find no copy before the memory that it names."""
    # Each operand on the way, with its function, the materialization and the last op that copies.
    pending: list[tuple[Replay, Operand, Op, Op | None]] = []
    passed: dict[tuple[Function | None, int], list[tuple[Replay, Operand]]] = {}  # to each argument
    for function, replay in replays.items():
        pending += [(replay, op.operands[1], op, None) for op in function.materializations]
        for operand in (operand for call in function.calls for operand in call.operands):
            parameter = (function.callee(operand.op), operand.index)
            passed.setdefault(parameter, []).append((replay, operand))
    seen: set[tuple[Operand, bool, bool]] = set()
    while pending:
        replay, operand, op, copier = pending.pop()
        is_unused, edits = not op.results[0].uses, replay.edits
        if not edits.is_in_place(operand) or operand in edits.clones:
            copier = operand.op
        if (operand, copier is None, is_unused) in seen:
            continue
        seen.add((operand, copier is None, is_unused))
        value = replay.named(operand)
        is_argument = value.origin is Origin.ARGUMENT
        if operand.on_memref:
            is_named = "writable" in operand.op.anchor.attributes
        else:
            is_named = is_unused and is_argument and not replay.function.is_private
        if is_named and copier is not None:
            does = "does not reach the memory that its destination names"
            raise fault_of(op, does, Note("it gets a copy, made here", copier.place))
        if is_argument:
            callers = passed.get((replay.function, value.index), ())
            pending += [(*each, op, copier) for each in callers]
        elif not operand.on_memref:
            pending += [(replay, each, op, copier) for each in _named_sources(value, replay)]


def _named_sources(value: Value, replay: Replay) -> Sequence[Operand]:
    """The operands whose memory the program means `value` to be in."""
    source = replay.flow.source[value] or value.mirrors
    if source is None:
        return value.incoming if value.origin is Origin.PHI else ()
    if source.on_memref:
        return [source]
    is_requested = source.reason is not None and source.reason.cause is Cause.REQUESTED
    is_new = is_requested or source.index == HIDDEN or source.op in replay.edits.views
    return [] if is_new else [source]
