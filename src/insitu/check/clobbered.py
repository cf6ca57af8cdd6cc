"""Finds the values that each write may clobber, and rejects an op that spoils its own operands.

A value is a candidate from its definition to its last use, in program order. Whether a path leads
from the write to a read is left to the simulation of contents.
"""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import count, groupby

from insitu.check.cells import Cell, Cells, is_recomputed
from insitu.check.clobbers import Buckets, Clobber, Harm
from insitu.check.control_flow import runs_body_meanwhile
from insitu.check.faults import fault
from insitu.program.memory_regions import Location, are_disjoint
from insitu.program.nodes import Flow, Function, Op, Operand, Origin, Value
from insitu.program.types import element_count
from insitu.program.views import Slice
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH

FOR_EVER = 1 << 62

Clobbered = dict[Op, list[tuple[Value, Clobber]]]


def find_clobbered(
    function: Function, cells: Cells, sharers: dict[Operand, frozenset[Cell]], buckets: Buckets
) -> Clobbered:
    sweep = _Sweep(function, cells, sharers, buckets)
    for op, writes in groupby(cells.writes, key=lambda write: write.op):
        sweep.visit(op, list(writes))
    return sweep.clobbered


def bad_read(read: Operand, clobber: Clobber) -> InsituError:
    what, note = clobber.describe()
    return fault(f"'{read.op.name}' reads a tensor that {what}", read.op.place, note)


class _Sweep:
    def __init__(
        self,
        function: Function,
        cells: Cells,
        sharers: dict[Operand, frozenset[Cell]],
        buckets: Buckets,
    ) -> None:
        self.clobbered: Clobbered = {}
        self._cells, self._sharers, self._buckets = cells, sharers, buckets
        self._until = dict(cells.last_needed)
        self._until.update((value, FOR_EVER) for value in function.values if value.escapes)
        self._waiting = [  # a heap, by the point after which each is a candidate
            (value.point, number, value)
            for number, value in enumerate(self._until)
            if not value.undefined and value.origin is not Origin.MEMREF
        ]
        heapify(self._waiting)
        self._numbers = count(len(self._until))
        self._residents: dict[Cell, dict[Location | None, dict[int, list[Value]]]] = {}
        self._shown: dict[Value, Value] = {}
        self._materialized = {operand.value for operand in function.pinned if operand.on_memref}
        self._read_around: dict[Value, list[Operand]] = {}  # by ops with other ops in their body
        for op in function.ops:
            for operand in op.operands:
                is_read = operand.reads and operand.in_place and not operand.on_memref
                if op.regions and is_read and _has_body(op):
                    self._read_around.setdefault(operand.value, []).append(operand)

    def visit(self, op: Op, writes: list[Operand]) -> None:
        self._admit(op.start)
        if len(writes) > 1:
            self._check_rivals(writes)
        reads: dict[Value, list[Operand]] = {}
        for operand in op.operands:
            if operand.reads and operand.touches_value:
                reads.setdefault(operand.value, []).append(operand)
        for write in writes:
            for value, clobber in self._clobbers(write, reads):
                for read in reads.get(value, ()):
                    if _sees(read, write, clobber):
                        raise bad_read(read, clobber)
                if self._until[value] > op.start:
                    self._check_unseen_reads(op, value, clobber)
                    self.clobbered.setdefault(op, []).append((value, clobber))

    def _admit(self, point: int) -> None:
        waiting = self._waiting
        while waiting and waiting[0][0] < point:
            _, _, value = heappop(waiting)
            if self._until[value] >= point:
                frame, bucket = self._buckets.of(value.location)
                by_frame = self._residents.setdefault(self._cells.of[value], {})
                by_frame.setdefault(frame, {}).setdefault(bucket, []).append(value)

    def _near(self, write: Operand, written: Location) -> list[Value]:
        """The values in the memory that `write` may reach, but for tiles in other buckets."""
        own_frame, own_bucket = self._buckets.of(written)
        point, found = write.op.start, []
        others = sorted(self._sharers.get(write, ()), key=lambda cell: cell.number)
        for cell in (self._cells.of[write], *others):
            for frame, by_bucket in self._residents.get(cell, {}).items():
                for bucket in [own_bucket] if frame is own_frame else list(by_bucket):
                    if values := [v for v in by_bucket.pop(bucket, ()) if self._stays(v, point)]:
                        by_bucket[bucket] = values
                        found += values
        return found

    def _stays(self, value: Value, point: int) -> bool:
        """Whether it is still a candidate. One that only a later branch needs waits for that."""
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
        op, written = write.op, _written(write)
        put_back = None
        for value in self._near(write, written):
            if self._until[value] == op.start and reads.get(value) == [write]:
                continue  # The usual case: the write itself is the last to read it.
            if write.on_memref and value is write.value:
                continue  # A store through a memref is meant to be seen by the loads through it.
            if value in self._materialized and write in self._cells.function.pinned:
                continue  # So is what is materialized in it.
            if value.location.root is not written.root:
                yield value, Clobber(Harm.OVERWRITTEN, op)
                continue
            if put_back is None:
                put_back = self._put_back(write)
            spared = put_back.get(self._shown_by(value), ()) if put_back else ()
            if written not in spared:
                clobber = Clobber(Harm.OVERWRITTEN, op, written, tuple(spared))
                if not clobber.misses(value.location):
                    yield value, clobber

    def _put_back(self, write: Operand) -> dict[Value, list[Location]]:
        """The windows that get the very elements that a tensor has there, by that tensor."""
        windows: dict[Value, list[Location]] = {}
        if write.op.destination is write and not is_recomputed(write):
            for source in write.op.operands:
                if source.lands is not None and not is_recomputed(source):
                    window = source.lands.locate(write.location, None)
                    if window is source.value.location:
                        windows.setdefault(self._shown_by(source.value), []).append(window)
        return windows

    def _shown_by(self, value: Value) -> Value:
        """The tensor that `value` is a view of, with each element at the same location."""
        views = []
        while value not in self._shown:
            source = value.source
            if (
                source is None
                or source.writes
                or source.on_memref
                or source.original is not None
                or source.location is not source.value.location
            ):
                self._shown[value] = value
            else:
                views.append(value)
                value = source.value
        self._shown.update(dict.fromkeys(views, self._shown[value]))
        return self._shown[value]

    def _check_unseen_reads(self, op: Op, value: Value, clobber: Clobber) -> None:
        """Some reads may come at any moment: those of an op around this one, or out of sight."""
        if value.escapes:
            note = Note("the memref is taken here", value.place)
            raise fault(f"'{op.name}' overwrites a memref that may still be in use", op.place, note)
        for read in self._read_around.get(value, ()):
            if read.op.start < op.start <= read.op.end:
                raise bad_read(read, clobber)

    def _check_rivals(self, writes: list[Operand]) -> None:
        earlier: dict[Cell, list[Operand]] = {}
        for write in writes:
            own = self._cells.of[write]
            for cell in (own, *self._sharers.get(write, ())):
                for rival in earlier.get(cell, ()):
                    are_inputs_own = write.on_memref and rival.on_memref
                    if not are_inputs_own and not are_disjoint(_written(write), _written(rival)):
                        message = f"'{write.op.name}' writes two operands in the same memory"
                        raise fault(message, write.op.place)
            earlier.setdefault(own, []).append(write)


def _has_body(op: Op) -> bool:
    return runs_body_meanwhile(op) and any(block.ops for region in op.regions for block in region)


def _written(write: Operand) -> Location:
    if write.window is None or is_recomputed(write):
        return write.location
    return write.window.locate(write.location, None)


def _sees(read: Operand, write: Operand, clobber: Clobber) -> bool:
    """Whether an op may read an element of one operand after it wrote it through another."""
    if read is write or any(
        clobber.lies_in(s.locate(read.value.location, None)) for s in read.skips
    ):
        return False
    if write.unbufferized:  # An op that stays on tensors keeps its own operands apart.
        return False
    if is_recomputed(write):  # The fill comes before the op.
        return True
    if not (read.in_place or read.unbufferized or read.lands):  # So does a copy.
        return False
    if read.indexing is not None and read.indexing == write.indexing:
        return read.value.location is not _written(write)
    is_one_element = isinstance(read.lands, Slice) and element_count(read.lands.sizes) == 1
    return not (is_one_element and write.window is not None)
