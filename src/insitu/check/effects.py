"""Checks the plan where tensors meet the input's own memory and other side effects.

Invariant: the input's ops find in its memory what they would if every tensor were a copy, and what
is materialized there arrives. What each op may read, write or stop is taken from the reader.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from insitu.check.cells import Cell, Cells, heirs_of
from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.program.bounds import is_always_in_bounds
from insitu.program.memory_regions import Root, are_disjoint
from insitu.program.nodes import (
    HIDDEN,
    Cause,
    Function,
    Op,
    Operand,
    Origin,
    Ownership,
    Value,
    start_of,
)
from insitu.support.errors import Note
from insitu.support.graphs import first_to_reach


def check_memref_contents(replay: Replay, cells: Cells) -> None:
    """No tensor op may overwrite what the input's memory holds and some later op expects."""
    function = replay.function
    if function.stops or function.bridges or function.seen:
        writes = [write for write in cells.writes if not write.on_memref]
        _check_writes_ahead(writes, replay, cells)
        _check_updates(writes, replay, cells)


def _check_writes_ahead(writes: list[Operand], replay: Replay, cells: Cells) -> None:
    """A tensor that is built in its destination writes there early, and must not do so again.

    %a = linalg.fill ... outs(%empty)              // built in %m, so nothing may load from here
    materialize_in_destination %a in writable %m   // to here,
    %b = tensor.insert %x into %a[%i]              // and this must work on a copy
    """
    function, flow = replay.function, replay.flow
    ahead = {at: use.ahead_of for at, use in replay.edits.uses.items() if use.ahead_of}
    inputs = [value for value in function.values if value.origin is Origin.MEMREF]
    behind = heirs_of(cells.of[memory] for memory in inputs)
    accesses = {
        cells.of[m]: sorted((u for u in m.uses if u.on_memref), key=start_of) for m in inputs
    }
    # These may be other memory than a buffer which this function allocates.
    given = heirs_of(c for c in cells.all if c.value and c.value.origin is not Origin.PHI)
    seen = {at: to.op for at, to in ahead.items() if to.op.is_seen or to.value in function.seen}
    insertions = {value: seen[at] for at in seen for value in flow.targets[at]}
    built = replay.lying_in(sorted(insertions, key=lambda value: insertions[value].start))
    for write in writes:
        value = flow.value[write]
        if value in built and (insertion := insertions[built[value]]).start < write.op.start:
            note = Note("it is inserted here", insertion.place)
            raise fault_of(write.op, "changes a tensor in the memory that it was inserted in", note)
    for first in filter(flow.value.get, ahead):  # It may be a loop, whose body then writes.
        _check_order(first, ahead[first].op, replay, is_given=cells.of[first] in given)
        if memory := behind.get(cells.of[first]):
            _check_early_write(first, ahead[first], accesses[memory], replay)


def _between(accesses: list[Operand], start: int, end: int) -> Iterator[Operand]:
    first, last = (bisect_left(accesses, point, key=start_of) for point in (start, end))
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
            note = Note(f"'{access.op.name}' uses them here", access.op.place)
            raise fault_of(write.op, does, note)


def _check_updates(writes: list[Operand], replay: Replay, cells: Cells) -> None:
    """An op may overwrite the contents that its tensor shows, and not those of a later store.

    %t = bufferization.to_tensor %m restrict writable
    memref.store %x, %m[%i]
    linalg.fill ... outs(%t)   // must not be in place

    A phi or a caller may update what it gets, so to pass a tensor on counts as to overwrite it.
    """
    function, flow, regions = replay.function, replay.flow, replay.regions
    accesses: dict[Root, list[Operand]] = {}
    for each in sorted(
        (o for o in flow.value if o.on_memref or o in function.pinned), key=start_of
    ):
        if each.value.origin is Origin.MEMREF or not each.on_memref:
            accesses.setdefault(regions[each].root, []).append(each)
    stores = {root: [o for o in found if o in flow.writes] for root, found in accesses.items()}
    passed = (o for op in flow.ops for edge in op.edges for o in edge.operands)
    kept = (o for o in passed if (o.targets or function.is_called) and o not in replay.edits.clones)
    shown = replay.shown()
    # A shared output is a cell of its own, and may be the input's memory unless it is allocated.
    entries = (cells.of[v] for v in function.values if v.origin is Origin.MEMREF or v.mirrors)
    behind = heirs_of(cell for cell in entries if isinstance(cell.buffer, Value))
    for update in (*writes, *filter(replay.edits.is_in_place, kept)):
        op, value, root = update.op, flow.value[update], regions[update].root
        if value not in function.seen or root not in accesses or replay.is_demanded(update):
            continue
        if root.value and root.value.origin is Origin.MEMREF and cells.of[update] not in behind:
            continue  # Its tensor was copied out of that memory.
        if update not in flow.replaced:
            _check_stale_update(update, shown[value].point, stores[root], replay)
        for load in _between(accesses[root], op.start, op.end + 1) if not op.edges else ():
            if load.on_memref and load in replay.needed:
                note = Note("it is read here", load.op.place)
                raise fault_of(op, "overwrites a memref that it still reads", note)


def _check_stale_update(update: Operand, since: int, stores: list[Operand], replay: Replay) -> None:
    op, written, loop = update.op, replay.written(update), update.op.block.loop
    source = op.operands[0]
    is_put_back = op.destination is update and replay.is_in_its_window(source)
    if is_put_back and source not in replay.edits.insertions:
        return  # The window never left, so nothing is written.
    # Windows that are apart on one trip of a loop may meet on the next, unless they stay put.
    varies_from = loop.outermost_after(since).start if loop else op.end + 1
    for store in _between(stores, since + 1, op.block.lasts_until(op.start, since)):
        stored, does = replay.written(store), "passes on" if op.edges else "overwrites"
        stay_put = max(written.known_from, stored.known_from) < varies_from
        # Where the tensor is read, the simulation of contents covers a store that changes it.
        is_unseen = update not in replay.needed or replay.is_in_its_window(store.op.operands[0])
        if is_unseen and not (stay_put and are_disjoint(written, stored)):
            note = Note("it is stored here", store.op.place)
            raise fault_of(op, f"{does} what was stored after its tensor was taken", note)


def check_transient(replay: Replay, cells: Cells) -> None:
    """No result may lie in memory that the input can change or end once the function returns."""
    function, edits = replay.function, replay.edits

    def lenders(cell: Cell) -> Sequence[Cell]:
        """A result that its callee hands over is a new buffer, whichever argument it once was."""
        is_owned = edits.ownership(cell.buffer) is Ownership.ALWAYS
        return () if is_owned and cell.value in replay.flow.handed else cell.sources

    passed = (o for o in replay.returned if o not in edits.clones and o not in edits.deliveries)
    returned = {cells.of[each]: each for each in passed}
    for cell, result in first_to_reach(returned, lenders).items():
        if cell.value in function.transient:
            message = f"result {returned[result].index} lies in memory that may yet change"
            raise fault(message, returned[result].op.place, Note("it is returned without a copy"))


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
        is_unused, edits, value = not op.results[0].uses, replay.edits, replay.named(operand)
        value = replay.copy_of.get(value, value)
        buffers, is_copied = replay.plan.buffers, not edits.is_in_place(operand)
        is_elsewhere = buffers.get(edits.value_of(operand)) is not buffers.get(value)
        if is_copied or is_elsewhere or operand in edits.clones:
            copier = operand.op
        if (operand, copier is None, is_unused) in seen:
            continue
        seen.add((operand, copier is None, is_unused))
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
