"""Whether a write inside a live range really destroys something that is read.

The answer assumes that the two may share a buffer, and depends on no decision.
"""

from bisect import bisect_left
from operator import attrgetter, itemgetter

from insitu.analysis.liveness import FOR_EVER, LiveRange
from insitu.program.chains import Heads
from insitu.program.memory_regions import (
    Location,
    are_disjoint,
    contains,
    misses_later_trips,
    never_share,
)
from insitu.program.nodes import Block, Contents, Flow, Function, Op, Operand, Value
from insitu.program.types import element_count
from insitu.program.views import Slice
from insitu.support.limits import SEARCH, give_up


def written_location(write: Operand) -> Location:
    if write.window is None or write.contents is Contents.RECOMPUTE:  # A fill covers all of it.
        return write.location
    return write.window.locate(write.location, None)


class Conflicts:
    def __init__(self, function: Function, *, by_window: bool) -> None:
        self._pinned = function.pinned
        self._materialized = {operand.value for operand in function.pinned if operand.on_memref}
        self._by_window = by_window
        # The tensor that each value is a view of.
        self._behind = Heads(lambda _, source: by_window and _only_shows(source))
        self._settled: dict[Op, dict[Value, list[Location]]] = {}

    def clobbered_read(self, write: Operand, live: LiveRange) -> Operand | None:
        """The first read in `live` that would see what `write` wrote, if there is one."""
        written, value = written_location(write), live.value
        if never_share(written.root, live.location.root):
            return None
        if self._by_window and are_disjoint(written, value.location):
            return None
        if write.op.destination is write and self._puts_back(write, written, live):
            return None
        point, reads = write.op.point, live.reads
        position = bisect_left(reads, point, key=itemgetter(0))
        while position < len(reads):
            until, read = reads[position]
            position += 1
            if read.on_memref and self._is_meant_for(write, read.value):
                continue
            if read.op is write.op and until == point:
                if read is write or _in_step(read, write, written) or _is_one_element(read):
                    continue
            elif (resume := _skips_past(write, read, until, value)) is not None:
                position = max(position, bisect_left(reads, resume, key=itemgetter(0)))
                continue
            if not _misses(write, written, read, live):
                return read
        return None

    def _is_meant_for(self, write: Operand, memref: Value) -> bool:
        """A memref's loads are meant to see its stores, and what is materialized in it."""
        if write.on_memref:
            return write.value is memref
        return write in self._pinned and memref in self._materialized

    def _puts_back(self, write: Operand, written: Location, live: LiveRange) -> bool:
        """Whether the op only copies the elements of `live` to where they already are.

        %tile = tensor.extract_slice %t[0] [4] [1]
        %new = linalg.fill ... outs(%tile)
        tensor.insert_slice %new into %t[0] [4] [1]    // leaves %new as it is
        """
        if write.contents is Contents.RECOMPUTE:
            return False
        settled = self._settled.get(write.op)
        if settled is None:
            settled = self._settled[write.op] = {}
            for source in write.op.operands:
                if source.is_settled:
                    settled.setdefault(self._behind[source.value], []).append(source.location)
        return any(
            landing.root is live.location.root
            and (landing is written or contains(landing, live.location))
            for landing in settled.get(self._behind[live.value], ())
        )


def _only_shows(operand: Operand) -> bool:
    changes = operand.writes or operand.on_memref or operand.original is not None
    return not changes and operand.location is operand.value.location


def _in_step(read: Operand, write: Operand, written: Location) -> bool:
    """Whether the op reads each element just before it overwrites that same element.

    linalg.add ins(%t, %u) outs(%t)
    """
    return (
        read.indexing is not None
        and read.indexing == write.indexing
        and read.value.location is written
        and not read.writes
        and write.contents is not Contents.RECOMPUTE
    )


def _is_one_element(read: Operand) -> bool:
    """A copy of a single element cannot overlap itself in part."""
    destination = read.op.destination
    if destination is None or not isinstance(read.lands, Slice) or destination.window is None:
        return False
    return destination.contents is not Contents.RECOMPUTE and element_count(read.lands.sizes) == 1


def _misses(write: Operand, written: Location, read: Operand, live: LiveRange) -> bool:
    """Whether the write misses every element that the read needs, on this trip and later ones."""
    if live.holes is None and live.location is live.value.location:
        return False
    crossed = []
    loop = write.op.block.loop
    while loop is not None and loop.start > live.value.point:
        # A read after a loop of `cf` branches may still name the symbols of its last trip.
        if loop.start <= read.op.point and (read.op.point <= loop.end or not loop.trips.counter):
            crossed.append(loop)
        loop = loop.parent
    if live.holes and live.holes.hold(written, crossed[-1].start if crossed else FOR_EVER):
        return True
    if read.op.point >= write.op.start and not are_disjoint(written, live.location):
        return False
    if not crossed:
        return are_disjoint(written, live.location)
    return all(misses_later_trips(written, live.location, loop.trips) for loop in crossed)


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
            return None if _reaches(start, read.op.point, until, value.block) else 0
        if parent.start <= far.point <= parent.end:
            return parent.end if parent.flow is Flow.BRANCH else None
        block = parent.block
    return None


def _reaches(start: Block, point: int, until: int, definition: Block) -> bool:
    seen, pending = {definition}, [start]
    while pending:
        for block in pending.pop().successors:
            if block in seen:
                continue
            if block.start <= point <= block.end:
                return True
            if len(seen) > SEARCH.path_blocks:
                give_up("path_blocks")
                return True
            seen.add(block)
            if block.start <= until or block.loop is not None:
                pending.append(block)
    return False
