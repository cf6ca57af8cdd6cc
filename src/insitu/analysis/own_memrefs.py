"""Tells whether a write in a parallel loop goes to a memref that is its iteration's own.

    scf.forall (%i) in (8) {
      %t = bufferization.to_tensor %row restrict writable
      %u = tensor.insert %x into %t[%j]                // may be in place,
      materialize_in_destination %u in writable %row   // since this writes all of %row anyway

Invariant: such a write adds no race. Either the iteration has allocated the memref, or it goes on
to store to the same elements, so the input itself has a race if another iteration touches them.
"""

from bisect import bisect_left, bisect_right

from insitu.analysis.problem import Problem
from insitu.program.allocations import allocation_behind
from insitu.program.memory_regions import MemoryRegion, contains, outermost_view
from insitu.program.nodes import Operand
from insitu.program.views import Memref
from insitu.support.limits import SEARCH, give_up


class OwnMemrefs:
    def __init__(self, problem: Problem) -> None:
        self._problem, flow, regions = problem, problem.flow, problem.regions
        # Each of these is by the region of a memref.
        self._first_taken: dict[MemoryRegion | None, int] = {}
        self._allocated: dict[MemoryRegion | None, int] = {}  # the start of the block that does
        self._stores: dict[MemoryRegion | None, list[Operand]] = {}
        homes = dict(flow.function.memrefs)
        for operand, _, view, _ in flow.function.bridges:
            if operand.targets and operand not in problem.new and view.ir is not None:
                memref = regions[operand.targets[0]]
                self._first_taken.setdefault(memref, operand.op.start)
                if (base := allocation_behind(view.ir)) in homes:
                    self._allocated[memref] = homes[base].start
        for write in filter(flow.writes.__contains__, flow.value):
            is_store = write.on_memref and isinstance(write.window, Memref)
            if is_store or (write in flow.pinned and write.op.is_seen):
                self._stores.setdefault(outermost_view(problem.written(write)), []).append(write)

    def holds(self, write: Operand, since: int) -> bool:
        """`since` is the start of the iteration."""
        written = self._problem.written(write)
        memref = outermost_view(written)
        # A tensor from before the loop may be a copy, which all iterations would share.
        if memref is None or self._first_taken.get(memref, since) < since:
            return False
        if self._allocated.get(memref, 0) >= since:
            return True
        stores = self._stores.get(memref, [])
        first = bisect_right(stores, write.op.start, key=lambda store: store.op.start)
        end = first + SEARCH.stores_compared
        if any(
            self._follows(store, write, since) and contains(self._problem.written(store), written)
            for store in stores[first:end]
        ):
            return True
        if end < len(stores):
            give_up("stores_compared")
        return False

    def _follows(self, store: Operand, write: Operand, since: int) -> bool:
        """Whether the store is sure to run, with no barrier or other unknown op before it."""
        block, loop, stops = store.op.block, write.op.block.loop, self._problem.flow.function.stops
        if not since <= block.start <= write.op.start or loop is None:
            return False
        repeats = loop.start > block.start
        start = loop.outermost_after(block.start).start if repeats else write.op.start
        return bisect_left(stops, start) == bisect_left(stops, store.op.start)
