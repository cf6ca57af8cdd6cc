"""Finds the values that each write may clobber, and rejects an op that spoils its own operands.

    %b = tensor.insert %x into %a[%i]   // in place, this clobbers %a,
    tensor.extract %a[%i]               // which this still needs

One sweep in program order keeps the values that lie in each cell, from their definition to their
last use. Whether a path leads from the write to a read is left to `reads`.

Invariant: a write lists each value that it may change and that a read may still need.
"""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import count, groupby

from insitu.check.cells import FOR_EVER, Cell, Cells
from insitu.check.control_flow import has_tensors_inside, runs_body_meanwhile
from insitu.check.damage import Clobber, Harm
from insitu.check.faults import fault_of
from insitu.check.replay import Replay
from insitu.check.sharing import Sharers
from insitu.check.watches import watch_windows
from insitu.program.memory_regions import MemoryRegion, Root, are_disjoint
from insitu.program.nodes import Flow, Op, Operand, Origin, Value
from insitu.program.tile_index import TileIndex, path_of
from insitu.program.tiles import reaches_of
from insitu.program.types import element_count
from insitu.program.views import Slice
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH

Clobbered = dict[Op, list[tuple[Value, Clobber]]]


def find_clobbered(cells: Cells, sharers: Sharers) -> Clobbered:
    sweep = _Sweep(cells, sharers)
    for op, writes in groupby(cells.writes, key=lambda write: write.op):
        sweep.visit(op, list(writes))
    return sweep.clobbered


def bad_read(read: Operand, clobber: Clobber) -> InsituError:
    what, note = clobber.describe()
    return fault_of(read.op, f"reads a tensor that {what}", note)


class _Sweep:
    def __init__(self, cells: Cells, sharers: Sharers) -> None:
        replay = self._replay = cells.replay
        flow = replay.flow
        self.clobbered: Clobbered = {}
        self._cells, self._sharers = cells, sharers
        self._watched, self._met = watch_windows(cells)
        self._until = dict(cells.last_needed)
        self._until.update((value, FOR_EVER) for value in flow.values if value.escapes)
        self._waiting = [  # a heap, by the point after which each may be clobbered
            (value.point, number, value)
            for number, value in enumerate(self._until)
            if value not in replay.undefined and value.origin is not Origin.MEMREF
        ]
        heapify(self._waiting)
        self._numbers = count(len(self._until))
        # Those that are watched go by their root, since a write to that knows which it meets.
        self._residents: dict[Cell, dict[Root | None, list[Value]]] = {}
        self._shown = replay.shown(self._keeps_region)
        self._materialized = {o.value for o in replay.function.pinned if o.on_memref}
        self._read_around: dict[Value, list[Operand]] = {}  # by ops with other ops in their body
        for operand, value in flow.value.items():
            is_around = runs_body_meanwhile(operand.op) and has_tensors_inside(operand.op)
            if is_around and flow.reads[operand] and not operand.on_memref:
                self._read_around.setdefault(value, []).append(operand)

    def _keeps_region(self, source: Operand) -> bool:
        flow, regions = self._replay.flow, self._replay.regions
        return source not in flow.replaced and regions[source] is regions.get(flow.value[source])

    def visit(self, op: Op, writes: list[Operand]) -> None:
        self._admit(op.start)
        if len(writes) > 1:
            self._check_rivals(writes)
        reads: dict[Value, list[Operand]] = {}
        replay = self._replay
        for operand in replay.operands_of(op):
            if replay.flow.reads[operand] and replay.touches(operand):
                reads.setdefault(replay.flow.value[operand], []).append(operand)
        for write in writes:
            for value, clobber in self._clobbers(write, reads):
                for read in reads.get(value, ()):
                    if _sees(read, write, clobber, replay):
                        raise bad_read(read, clobber)
                if self._until[value] > op.start:
                    self._check_unseen_reads(op, value, clobber)
                    self.clobbered.setdefault(op, []).append((value, clobber))

    def _admit(self, point: int) -> None:
        waiting = self._waiting
        while waiting and waiting[0][0] < point:
            _, _, value = heappop(waiting)
            if self._until[value] >= point:
                root = self._replay.regions[value].root if value in self._watched else None
                by_root = self._residents.setdefault(self._cells.of[value], {})
                by_root.setdefault(root, []).append(value)

    def _near(self, write: Operand, written: MemoryRegion) -> list[Value]:
        """The values in the memory that `write` may reach, but for those that it cannot meet."""
        point, own, others = write.op.start, self._cells.of[write], self._sharers.get(write, ())
        met = ((value, self._cells.of[value]) for value in self._met.get(write, ()))
        found = [value for value, cell in met if cell is own or cell in others]
        for cell in (own, *sorted(others, key=lambda cell: cell.number)):
            by_root = self._residents.get(cell, {})
            for root in [root for root in by_root if root is not written.root]:
                if values := [value for value in by_root.pop(root) if self._stays(value, point)]:
                    by_root[root] = values
                    found += values
        return found

    def _stays(self, value: Value, point: int) -> bool:
        """Whether a read may still need it. One that only a later branch needs waits for that."""
        until = self._until[value]
        if until <= point or value.escapes:
            return until >= point
        block = self._cells.next_need(value, point).block
        for _ in range(SEARCH.gap_depth):
            parent, entry = block.parent, block.region[0].start
            if parent is None or entry < point:
                break
            if parent.flow is Flow.BRANCH and parent.start < point and until < parent.end:
                heappush(self._waiting, (entry, next(self._numbers), value))
                return False
            block = parent.block
        return True

    def _clobbers(
        self, write: Operand, reads: dict[Value, list[Operand]]
    ) -> Iterator[tuple[Value, Clobber]]:
        op, written = write.op, self._replay.written(write)
        put_back = None
        for value in self._near(write, written):
            if self._until[value] == op.start and reads.get(value) == [write]:
                continue  # The usual case: the write itself is the last to read it.
            if write.on_memref and value is write.value:
                continue  # A store through a memref is meant to be seen by the loads through it.
            if value in self._materialized and write in self._replay.pinned:
                continue  # So is what is materialized in it.
            if self._replay.regions[value].root is not written.root:
                yield value, Clobber(Harm.OVERWRITTEN, op)
                continue
            if put_back is None:
                put_back = self._put_back(write)
            spared = put_back.get(self._shown[value], ()) if put_back else ()
            if written not in spared:
                clobber = Clobber(Harm.OVERWRITTEN, op, written, tuple(spared))
                if not clobber.misses(self._replay.regions[value]):
                    yield value, clobber

    def _put_back(self, write: Operand) -> dict[Value, list[MemoryRegion]]:
        """The windows that get the very elements that a tensor has there, by that tensor."""
        windows: dict[Value, list[MemoryRegion]] = {}
        replay = self._replay
        if write.op.destination is write and write not in replay.edits.fills:
            for source in filter(replay.is_in_its_window, write.op.operands):
                value = replay.flow.value[source]
                if replay.regions[source] is replay.regions[value]:
                    windows.setdefault(self._shown[value], []).append(replay.regions[source])
        return windows

    def _check_unseen_reads(self, op: Op, value: Value, clobber: Clobber) -> None:
        """Some reads may come at any moment: those of an op around this one, or out of sight."""
        if value.escapes:
            note = Note("the memref is taken here", value.place)
            raise fault_of(op, "overwrites a memref that may still be in use", note)
        for read in self._read_around.get(value, ()):
            if read.op.start < op.start <= read.op.end and self._replay.edits.is_in_place(read):
                raise bad_read(read, clobber)

    def _check_rivals(self, writes: list[Operand]) -> None:
        earlier: dict[Cell, TileIndex[Operand]] = {}
        for write in writes:
            own, written = self._cells.of[write], self._replay.written(write)
            reaches = reaches_of(written)
            for cell in (own, *self._sharers.get(write, ())):
                for rival in earlier[cell].meeting(reaches) if cell in earlier else ():
                    are_inputs_own = write.on_memref and rival.on_memref
                    if not (are_inputs_own or are_disjoint(written, self._replay.written(rival))):
                        raise fault_of(write.op, "writes two operands in the same memory")
            earlier.setdefault(own, TileIndex()).add(path_of(reaches), write)


def _sees(read: Operand, write: Operand, clobber: Clobber, replay: Replay) -> bool:
    """Whether an op may read an element of one operand after it wrote it through another."""
    region = replay.regions[replay.flow.value[read]]
    if read is write or any(clobber.lies_in(region.through(skip)) for skip in read.skips):
        return False
    if write.unbufferized:  # An op that stays on tensors keeps its own operands apart.
        return False
    if read in replay.edits.spared and write.on_memref:  # And its tensors from its memrefs.
        return False
    if write in replay.edits.fills:  # The fill comes before the op.
        return True
    if read in replay.edits.allocs and not read.inserted_at:  # So does a copy.
        return False
    if read.indexing is not None and read.indexing == write.indexing:
        return region is not replay.written(write)
    window = read.inserted_at
    return not (isinstance(window, Slice) and element_count(window.sizes) == 1 and write.window)
