"""Checks the plan where tensors meet the input's own memory and other side effects.

What each op may read, write or stop is part of the reading of the module, like the op models. What
the plan makes of that is checked here.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from insitu.check.cells import Cell, Cells, reach
from insitu.check.faults import fault
from insitu.check.replay import Replay
from insitu.program.bounds import is_always_in_bounds
from insitu.program.chains import Heads
from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Origin, Value
from insitu.support.errors import Note


def check_memref_contents(replay: Replay, cells: Cells) -> None:
    """No tensor op may overwrite what the input's memory holds and some later op expects."""
    function, uses = replay.function, replay.edits.uses
    if not (function.stops or function.bridges or function.seen):
        return
    heirs = cells.heirs()
    memories = _memories_behind(function, cells, heirs)
    accesses = {
        memory: sorted((u for u in memory.uses if u.on_memref), key=_start)
        for memory in function.values
        if memory.origin is Origin.MEMREF
    }
    given = _given_cells(cells, heirs) if function.stops else set()
    stores = {memory: [u for u in uses if u.writes] for memory, uses in accesses.items()}
    # The tensor whose contents each view shows.
    shown = Heads(
        replay.flow.links(lambda _, by: by not in replay.flow.writes and not by.on_memref)
    )
    for write in (write for write in cells.writes if not write.on_memref):
        memory, value = memories.get(cells.of[write]), replay.flow.value[write]
        if write in uses and (destination := uses[write].ahead_of):
            _check_order(write, destination.op, replay, is_given=cells.of[write] in given)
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
    for operand in (o for op in function.returns if function.is_called for o in op.operands):
        is_shared = operand not in edits.allocs and operand not in edits.clones
        if is_shared and operand.value in put_back and operand not in function.pinned:
            note = Note("it is materialized here", put_back[operand.value].place)
            raise fault("a result lies in the memory that it was stored in", operand.op.place, note)


def _memories_behind(
    function: Function, cells: Cells, heirs: dict[Cell, list[Cell]]
) -> dict[Cell, Value]:
    """For each cell that may be the input's memory, one such memory."""
    found = {}
    seen: set[Cell] = set()
    for memory in (value for value in function.values if value.origin is Origin.MEMREF):
        for cell in reach(cells.of[memory], lambda cell: heirs.get(cell, ()), seen):
            found[cell] = memory
    return found


def _given_cells(cells: Cells, heirs: dict[Cell, list[Cell]]) -> set[Cell]:
    """Those that may be other memory than a buffer which this function allocates."""
    found: set[Cell] = set()
    for cell in cells.all:
        if cell.value is not None and cell.value.origin is not Origin.PHI:
            found.update(reach(cell, lambda cell: heirs.get(cell, ()), found))
    return found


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
        raise fault(
            f"'{write.op.name}' writes its destination before an op that may stop the program",
            write.op.place,
            Note("the program writes there only here", insertion.place),
        )


def _check_early_write(
    write: Operand, destination: Operand, accesses: list[Operand], replay: Replay
) -> None:
    for access in _between(accesses, write.op.start, destination.op.start):
        tensor = access.targets[0] if access.targets else None
        users = (use for use in tensor.uses if use in replay.flow.value) if tensor else ()
        if tensor is None or (access in replay.needed and any(u is not destination for u in users)):
            raise fault(
                f"'{write.op.name}' overwrites a memref whose old contents are still needed",
                write.op.place,
                Note(f"'{access.op.name}' uses them here", access.op.place),
            )


def _check_loads_meanwhile(write: Operand, accesses: list[Operand], replay: Replay) -> None:
    for access in _between(accesses, write.op.start, write.op.end + 1):
        if access in replay.needed and access.value is replay.regions[write].root.value:
            raise fault(
                f"'{write.op.name}' overwrites a memref that it still reads",
                write.op.place,
                Note("it is read here", access.op.place),
            )


def _check_stale_write(write: Operand, since: int, stores: list[Operand], replay: Replay) -> None:
    """An op may overwrite the contents that its tensor shows, and not those of a later store."""
    if write.op.destination is write and replay.is_in_its_window(write.op.operands[0]):
        return  # It only puts a window back.
    until = write.op.block.lasts_until(write.op.start, since)
    for store in _between(stores, since + 1, until):
        # Where the tensor is read, the simulation of contents covers a store that changes it.
        is_unseen = write not in replay.needed or replay.is_in_its_window(store.op.operands[0])
        if is_unseen and store.value is replay.regions[write].root.value:
            raise fault(
                f"'{write.op.name}' overwrites what was stored after its tensor was taken",
                write.op.place,
                Note("it is stored here", store.op.place),
            )


def check_materializations(replays: dict[Function, Replay]) -> None:
    """Goes back from each destination, and must find no copy before the memory that it names."""
    pending: list[tuple[Replay, Operand, Op, Op | None]] = [
        (replay, op.operands[1], op, None)
        for f, replay in replays.items()
        for op in f.materializations
    ]
    passed: dict[tuple[Function | None, int], list[tuple[Replay, Operand]]] = {}  # to each argument
    for function, replay in replays.items() if pending else ():
        for operand in (operand for call in function.calls for operand in call.operands):
            passed.setdefault((function.callee(operand.op), operand.index), []).append(
                (replay, operand)
            )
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
            message = f"'{op.name}' does not reach the memory that its destination names"
            raise fault(message, op.place, Note("it gets a copy, made here", copier.place))
        if is_argument:
            pending += [
                (*each, op, copier) for each in passed.get((replay.function, value.index), ())
            ]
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
    return (
        []
        if is_requested or source.index == HIDDEN or source.op in replay.edits.views
        else [source]
    )
