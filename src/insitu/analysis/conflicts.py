"""Whether a write inside a live range really destroys something that is read.

The answer assumes that the two may share a buffer, and depends on no decision. Each rule here is a
reason why a write is harmless; with none, it is a conflict.
"""

from bisect import bisect_left
from functools import cached_property
from itertools import islice
from operator import attrgetter, itemgetter

from insitu.analysis.liveness import FOR_EVER, LiveRange
from insitu.analysis.problem import Problem
from insitu.program.chains import Heads, chain
from insitu.program.memory_regions import (
    Apart,
    MemoryRegion,
    are_disjoint,
    contains,
    enclosing,
    misses_later_trips,
    never_share,
)
from insitu.program.nodes import Block, Flow, Op, Operand, Value
from insitu.program.types import element_count
from insitu.program.views import Slice
from insitu.support.limits import SEARCH, give_up


class Conflicts:
    def __init__(self, problem: Problem, apart: Apart) -> None:
        self._problem, self._flow, self._regions = problem, problem.flow, problem.regions
        self._apart, self._by_window = apart, problem.options.disjoint_windows
        self._settled: dict[Op, dict[Value, list[MemoryRegion]]] = {}

    @cached_property
    def _materialized(self) -> set[Value]:
        return {operand.value for operand in self._flow.pinned if operand.on_memref}

    @cached_property
    def _behind(self) -> Heads:
        """The tensor that each value is a view of."""
        flow, regions, new, by_window = (
            self._flow,
            self._regions,
            self._problem.new,
            self._by_window,
        )

        def only_shows(_: Value, source: Operand) -> bool:
            changes = source in flow.writes or source.on_memref or source in flow.replaced
            if changes or source in new:  # What a `tensor.empty` names has no region.
                return False
            return by_window and regions[source] is regions[flow.value[source]]

        return Heads(flow.links(only_shows))

    def clobbered_read(
        self, write: Operand, written: MemoryRegion, live: LiveRange
    ) -> Operand | None:
        """The first read in `live` that would see what `write` wrote, if there is one."""
        value = live.value
        if never_share(written.root, live.region.root, self._apart):
            return None
        if write.op.ir is None and self._leads_to(write.op, value):
            return None
        is_insertion = write.op.destination is write and write.indexing is None
        if is_insertion and self._puts_back(write, written, live):
            return None
        region = self._regions[value]
        if self._by_window and written.frame and region.frame and are_disjoint(written, region):
            return None
        point, reads = write.op.point, live.reads
        position = bisect_left(reads, point, key=itemgetter(0))
        while position < len(reads):
            until, read = reads[position]
            position += 1
            if read.on_memref and self._is_meant_for(write, read.value):
                continue
            if read.op is write.op and until == point:
                if read is write or self._is_read_first(read, write, written):
                    continue
            elif (resume := _skips_past(write, read, until, value)) is not None:
                position = max(position, bisect_left(reads, resume, key=itemgetter(0)))
                continue
            is_all_read = live.holes is None and live.region is region
            if is_all_read or not _misses(write, written, read, live):
                if live.holes and enclosing(written)[-1].within:  # A hole may lie further out.
                    give_up("view_depth")
                return read
        return None

    def _leads_to(self, added: Op, value: Value) -> bool:
        """Added ops may share one point, but each comes before those that use its result."""
        made = chain(value, self._flow.links(lambda _, by: by.op.ir is None))
        return any(each.op is added for each in islice(made, SEARCH.view_depth))

    def _is_meant_for(self, write: Operand, memref: Value) -> bool:
        """A memref's loads are meant to see its stores, and what is materialized in it."""
        if write.on_memref:
            return write.value is memref
        return write in self._flow.pinned and memref in self._materialized

    def _puts_back(self, write: Operand, written: MemoryRegion, live: LiveRange) -> bool:
        """Whether the op only copies the elements of `live` to where they already are.

        %tile = tensor.extract_slice %t[0] [4] [1]
        %new = linalg.fill ... outs(%tile)
        tensor.insert_slice %new into %t[0] [4] [1]    // leaves %new as it is
        """
        if write in self._problem.refilled:
            return False
        settled = self._settled.get(write.op)
        if settled is None:
            settled = self._settled[write.op] = {}
            for source in filter(self._problem.is_settled, write.op.operands):
                tensor = self._behind[self._flow.value[source]]
                settled.setdefault(tensor, []).append(self._regions[source])
        return any(
            window.root is live.region.root and (window is written or contains(window, live.region))
            for window in settled.get(self._behind[live.value], ())
        )

    def _is_read_first(self, read: Operand, write: Operand, written: MemoryRegion) -> bool:
        """Whether an op is done with each element of `read` before it overwrites that element."""
        if write in self._problem.refilled:
            return False  # The fill comes before the op.
        # linalg.add ins(%t, %u) outs(%t)
        if read.indexing is not None and read.indexing == write.indexing:
            is_same = self._regions[self._flow.value[read]] is written
            return is_same and read not in self._flow.writes
        # A copy of a single element cannot overlap itself in part.
        window = read.inserted_at
        is_one_element = isinstance(window, Slice) and element_count(window.sizes) == 1
        return is_one_element and write.window is not None


def _misses(write: Operand, written: MemoryRegion, read: Operand, live: LiveRange) -> bool:
    """Whether the write misses every element that the read needs, on this trip and later ones."""
    crossed = []  # the loops whose back edges may lie between the write and the read
    loop = write.op.block.loop
    while loop is not None and loop.start > live.value.point:
        # A read after a loop of `cf` branches may still name the symbols of its last trip.
        if loop.start <= read.op.point and (read.op.point <= loop.end or not loop.trips.counter):
            crossed.append(loop)
        loop = loop.parent
    if live.holes and live.holes.hold(written, crossed[-1].start if crossed else FOR_EVER):
        return True
    if read.op.point >= write.op.start and not are_disjoint(written, live.region):
        return False
    if not crossed:
        return are_disjoint(written, live.region)
    return all(misses_later_trips(written, live.region, loop.trips) for loop in crossed)


def _skips_past(write: Operand, read: Operand, until: int, value: Value) -> int | None:
    """If no path leads from the write to the read, a point before which no other read matters.

    scf.if %c { %a = tensor.insert ... into %t } else { tensor.extract %t }
    """
    if until == FOR_EVER:
        return None
    if write.op.block.lasts_until(0, value.point) == until:
        return None  # One loop holds both.
    # Climb from the shallower of the two, up to where their ways part.
    near, far = sorted((write.op, read.op), key=lambda op: op.block.depth)
    block = near.block
    while not block.start <= far.point <= block.end:
        region, parent = block.region, block.parent
        if parent is None or region[0].start <= far.point <= region[-1].end:
            start = region[bisect_left(region, write.op.point, key=attrgetter("end"))]
            resume = _next_reached(start, read.op.point, until, value.block)
            # The reads in a loop all last until its end, so their order tells nothing.
            return resume if resume is None or until <= read.op.point else 0
        if parent.start <= far.point <= parent.end:
            return parent.end if parent.flow is Flow.BRANCH else None
        block = parent.block
    return None


def _next_reached(start: Block, point: int, until: int, definition: Block) -> int | None:
    """The first point after `point` that a path from `start` gets to. None if one may get there.

    From past `until`, any way back leads through the definition.
    """
    seen, pending = {definition}, [start]
    while pending:
        for block in pending.pop().successors:
            if block in seen:
                continue
            if block.start <= point <= block.end:
                return None
            if len(seen) > SEARCH.path_blocks:
                give_up("path_blocks")
                return None
            seen.add(block)
            if block.start <= until:
                pending.append(block)
    return min((block.start for block in seen if block.start > point), default=start.region[-1].end)
