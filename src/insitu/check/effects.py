"""Checks the plan where tensors meet the input's own memory and other side effects.

What each op may read, write or stop is part of the reading of the module, like the op models. What
the plan makes of that is checked here.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from insitu.check.cells import Cell, Cells, reach
from insitu.check.faults import fault
from insitu.program.bounds import is_always_in_bounds
from insitu.program.nodes import HIDDEN, Function, Op, Operand, Origin, Transfer, Value
from insitu.support.errors import Note


def check_memref_contents(function: Function, cells: Cells) -> None:
    """No tensor op may overwrite what the input's memory holds and some later op expects."""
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
    for write in cells.writes:
        if write.on_memref:
            continue
        memory = memories.get(cells.of[write])
        if write.follows is not None:
            _check_order(write, write.follows.op, function.stops, cells.of[write] in given)
            if memory is not None:
                _check_early_write(write, write.follows, accesses[memory])
        elif (
            memory
            and write.keeps_buffer
            and write.value in function.seen
            and write not in function.pinned
        ):
            _check_stale_write(write, stores[memory])
            _check_loads_meanwhile(write, accesses[memory])
    _check_returned_contents(function)


def _check_returned_contents(function: Function) -> None:
    """A caller may update a result, which must not undo a later materialization of that tensor."""
    put_back = {
        op.operands[0].value: op
        for op in function.materializations
        if op.destination in function.pinned and op.operands[0].is_settled
    }
    for operand in (o for op in function.returns if function.is_called for o in op.operands):
        is_shared = operand.in_place and operand.transfer is not Transfer.CLONE_IF_UNOWNED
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


def _check_order(write: Operand, landing: Op, stops: Sequence[int], is_given: bool) -> None:
    """A write that comes before its turn overtakes a stop only if nothing could tell."""
    overtakes = bisect_left(stops, write.op.start) < bisect_left(stops, landing.start)
    if overtakes and (is_given or not is_always_in_bounds(write.location)):
        raise fault(
            f"'{write.op.name}' writes its destination before an op that may stop the program",
            write.op.place,
            Note("the program writes there only here", landing.place),
        )


def _check_early_write(write: Operand, destination: Operand, accesses: list[Operand]) -> None:
    for access in _between(accesses, write.op.start, destination.op.start):
        tensor = access.targets[0] if access.targets else None
        if tensor is None or (access.needed and tensor.uses != [destination]):
            raise fault(
                f"'{write.op.name}' overwrites a memref whose old contents are still needed",
                write.op.place,
                Note(f"'{access.op.name}' uses them here", access.op.place),
            )


def _check_loads_meanwhile(write: Operand, accesses: list[Operand]) -> None:
    for access in _between(accesses, write.op.start, write.op.end + 1):
        if access.needed and access.value is write.location.root.value:
            raise fault(
                f"'{write.op.name}' overwrites a memref that it still reads",
                write.op.place,
                Note("it is read here", access.op.place),
            )


def _check_stale_write(write: Operand, stores: list[Operand]) -> None:
    """An op may overwrite the contents that its tensor shows, and not those of a later store."""
    if write.op.destination is write and write.op.operands[0].is_settled:
        return  # It only puts a window back.
    shown = write.value
    while shown.source is not None and not (shown.source.writes or shown.source.on_memref):
        shown = shown.source.value
    until = write.op.block.lasts_until(write.op.start, shown.point)
    for store in _between(stores, shown.point + 1, until):
        # Where the tensor is read, the simulation of contents covers a store that changes it.
        is_unseen = not write.needed or store.op.operands[0].is_settled
        if is_unseen and store.value is write.location.root.value:
            raise fault(
                f"'{write.op.name}' overwrites what was stored after its tensor was taken",
                write.op.place,
                Note("it is stored here", store.op.place),
            )


def check_materializations(functions: list[Function]) -> None:
    """Goes back from each destination, and must find no copy before the memory that it names."""
    ops = [op for function in functions for op in function.materializations]
    passed: dict[Value, list[Operand]] = {}  # to each argument
    owners: dict[Value, Function] = {}
    for function in functions if ops else ():
        owners.update(
            dict.fromkeys(function.blocks[0].arguments if function.blocks else (), function)
        )
        for call in function.calls:
            callee = function.callee(call)
            arguments = callee.blocks[0].arguments if callee and callee.blocks else []
            named = (operand for operand in call.operands if operand.index != HIDDEN)
            for argument, operand in zip(arguments, named, strict=False):
                passed.setdefault(argument, []).append(operand)
    pending: list[tuple[Operand, Op, Op | None]] = [(op.operands[1], op, None) for op in ops]
    seen: set[tuple[Operand, bool, bool]] = set()
    while pending:
        operand, op, copier = pending.pop()
        is_unused = not op.results[0].uses
        if not operand.in_place or operand.transfer is Transfer.CLONE_IF_UNOWNED:
            copier = operand.op
        if (operand, copier is None, is_unused) in seen:
            continue
        seen.add((operand, copier is None, is_unused))
        value = operand.named
        if operand.on_memref:
            is_named = "writable" in operand.op.anchor.attributes
        else:
            is_named = (
                is_unused and value.origin is Origin.ARGUMENT and not owners[value].is_private
            )
        if is_named and copier is not None:
            message = f"'{op.name}' does not reach the memory that its destination names"
            raise fault(message, op.place, Note("it gets a copy, made here", copier.place))
        if not operand.on_memref:
            pending += [(o, op, copier) for o in (*_named_sources(value), *passed.get(value, ()))]


def _named_sources(value: Value) -> list[Operand]:
    """The operands whose memory the program means `value` to be in."""
    source = value.source or value.mirrors
    if source is None:
        return list(value.incoming) if value.origin is Origin.PHI else []
    is_new = source.op.name == "bufferization.alloc_tensor" or source.op.as_view
    return [] if is_new or (source.index == HIDDEN and not source.on_memref) else [source]
