"""Checks the writes that tensor ops make in the input's memory, on the strength of a later store.

Invariant: it goes forwards from each write to the store that makes up for it. It uses neither the
planner's vacancies nor its list of each iteration's own memrefs.
"""

from bisect import bisect_left

from insitu.check.cells import Cells, heirs_of
from insitu.check.faults import fault_of
from insitu.check.replay import Replay
from insitu.program.allocations import allocation_behind
from insitu.program.memory_regions import contains, outermost_view
from insitu.program.nodes import Function, Op, Operand, Origin, Value
from insitu.program.views import Memref
from insitu.support.errors import Note
from insitu.support.partition import grouped


def stored_globals(function: Function) -> set[Value]:
    """The memory of each global that the function itself stores to."""
    named = (bridge.operand for bridge in function.bridges if isinstance(bridge.memory, str))
    return {operand.value for operand in named if operand.writes}


def check_globals(cells: Cells) -> None:
    """A global that an op overwrites must be stored to before anybody could notice."""
    function = cells.replay.function
    stored = stored_globals(function)
    if not stored:
        return
    replay, in_memrefs = cells.replay, _only_in_memrefs(cells.replay)
    others = (write for write in cells.writes if replay.flow.value[write] not in in_memrefs)
    writes = grouped(others, cells.of.__getitem__)
    bridges = grouped(function.bridges, lambda bridge: bridge.operand.value)
    for memory in filter(stored.__contains__, bridges):
        is_one_global = len({bridge.memory for bridge in bridges[memory]}) == 1
        stores = {b.operand.op for b in bridges[memory] if b.operand.writes and is_one_global}
        accesses = sorted((use.op for use in memory.uses if use.on_memref), key=_start)
        for cell in heirs_of([cells.of[memory]]):
            for write in writes.get(cell, ()):
                is_inputs_own = write.on_memref and write.value is memory
                if not is_inputs_own:
                    _check_write(write, accesses, stores, function)


def _only_in_memrefs(replay: Replay) -> set[Value]:
    """The tensors that lie in a memref and in no global, though the two count as one memory."""
    flow = replay.flow
    views = [(value, view) for value in flow.values if isinstance(view := flow.view[value], Memref)]
    in_globals = replay.lying_in(value for value, view in views if view.ir is None)
    return replay.lying_in(value for value, _ in views).keys() - in_globals.keys()


def _check_write(write: Operand, accesses: list[Op], stores: set[Op], function: Function) -> None:
    op, does = write.op, "overwrites a global whose old contents may still be seen"
    position = bisect_left(accesses, op.start, key=_start)
    store = accesses[position] if position < len(accesses) else None
    if store is None or store not in stores or store.block.start > op.start:
        raise fault_of(op, does, Note("no store of it is sure to come next"))
    since, loop = op.start, op.block.loop
    while loop is not None and loop.start > store.block.start:  # The next trip comes first.
        since, loop = loop.start, loop.parent
    has_stop = bisect_left(function.stops, since) < bisect_left(function.stops, store.start)
    if has_stop or bisect_left(accesses, since, key=_start) < position:
        raise fault_of(op, does, Note("it is stored only here", store.place))


class IterationStores:
    """The stores to memrefs, by block. Each is a race unless the elements are its iteration's."""

    def __init__(self, cells: Cells) -> None:
        replay = self._replay = cells.replay
        self._homes = dict(replay.function.memrefs)
        taken = (b for b in replay.function.bridges if b.operand.targets)
        kept = (b for b in taken if b.operand not in replay.edits.allocs)
        self._taken = grouped(kept, lambda bridge: replay.regions[bridge.operand.targets[0]])
        stores = (
            write
            for write in cells.writes
            if (write.window and write.on_memref) or (write.op.is_seen and write in replay.pinned)
        )
        self._stores = grouped(stores, lambda w: (w.op.block, outermost_view(replay.written(w))))

    def excuse(self, write: Operand, since: int) -> bool:
        """Whether the iteration that starts at `since` allocates the memory, or stores to it."""
        replay, block = self._replay, write.op.block
        written = replay.written(write)
        memref, owner = outermost_view(written), written.root.value
        if memref is None or owner is None or owner.origin is not Origin.MEMREF:
            return False
        if bridges := self._taken.get(memref):
            if bridges[0].operand.op.start < since:
                return False
            base = bridges[0].view.ir and allocation_behind(bridges[0].view.ir)
            if base in self._homes and self._homes[base].start >= since:
                return True
        while block.start >= since and block.parent is not None:
            stores = self._stores.get((block, memref), [])
            first = bisect_left(stores, write.op.start, key=lambda store: store.op.start)
            later = (stores[position] for position in range(first, len(stores)))
            if any(contains(replay.written(store), written) for store in later):
                return True
            block = block.parent.block
        return False


def _start(op: Op) -> int:
    return op.start
