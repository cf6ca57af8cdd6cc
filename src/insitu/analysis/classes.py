"""Buffer classes: sets of values that may share memory, with their writes and live ranges.

A class is *sound* while none of its writes destroys a value of it that is still to be read, or
meets memory that it must not touch. Two classes merge only if the result is sound. The smaller is
tested against an index of the larger, so all merges together take O(n log² n).
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from itertools import chain

from insitu.analysis.conflicts import Conflicts, written_location
from insitu.analysis.liveness import Liveness, LiveRange
from insitu.program.memory_regions import Location
from insitu.program.nodes import Cause, Function, Operand, Origin, Priority, Reason, Value
from insitu.program.tiles import MIN_TILES, Tiles
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options

ANYWHERE = -1  # the floor of a write that may touch any memory; the birth of read-only memory
FEW = 8  # accesses that are quicker to go through than to index

Bucket = tuple[Location, int] | None


class Timeline:
    """Writes and ranges, indexed to find those of one kind that meet one of the other."""

    __slots__ = ("grids", "negated_ranks")

    def __init__(self) -> None:
        # Negated, because the default order goes backwards and a list grows cheaply at its end.
        self.negated_ranks: list[int] = []
        # A range is filed in a grid with cells about as long as itself, so in two cells at most.
        self.grids: dict[int, dict[int, list[LiveRange]]] = {}

    def add_range(self, live: LiveRange) -> None:
        shift = (live.end - live.first).bit_length() & ~1
        cells = self.grids.setdefault(shift, {})
        for cell in range(live.first >> shift, ((live.end - 1) >> shift) + 1):
            cells.setdefault(cell, []).append(live)

    def writes_in(self, live: LiveRange) -> Iterator[int]:
        negated = self.negated_ranks
        for position in range(bisect_left(negated, 1 - live.end), len(negated)):
            if -negated[position] < live.first:
                break
            yield -negated[position]

    def ranges_near(self, rank: int) -> Iterator[LiveRange]:
        for shift, cells in self.grids.items():
            yield from cells.get(rank >> shift, ())


class Index:
    """A class's accesses. Those to the tiles of one frame are also filed by bucket."""

    __slots__ = ("buckets", "frame", "loose", "ranges", "tiled", "writes")

    def __init__(self) -> None:
        self.writes = self.ranges = 0  # how many of the class's it holds
        self.loose = Timeline()
        self.frame: Location | None = None
        self.tiled = Timeline()
        self.buckets: dict[int, Timeline] = {}

    def to_file(self, bucket: Bucket) -> tuple[Timeline, ...]:
        if bucket is None:
            return (self.loose,)
        if bucket[0] is not self.frame:
            self.loose.negated_ranks += self.tiled.negated_ranks
            self.loose.negated_ranks.sort()
            for shift, cells in self.tiled.grids.items():
                for cell, ranges in cells.items():
                    self.loose.grids.setdefault(shift, {}).setdefault(cell, []).extend(ranges)
            self.frame, self.tiled, self.buckets = bucket[0], Timeline(), {}
        if bucket[1] not in self.buckets:
            self.buckets[bucket[1]] = Timeline()
        return self.tiled, self.buckets[bucket[1]]

    def to_search(self, bucket: Bucket) -> tuple[Timeline, ...]:
        if self.frame is None:
            return (self.loose,)
        if bucket is None or bucket[0] is not self.frame:
            return self.loose, self.tiled
        return (self.loose, self.buckets[bucket[1]]) if bucket[1] in self.buckets else (self.loose,)


class BufferClass:
    __slots__ = ("born", "eldest", "floor", "index", "merged_into", "ranges", "strictest", "writes")

    def __init__(self, value: Value, ranges: list[LiveRange]) -> None:
        self.merged_into: BufferClass | None = None
        self.ranges = ranges
        self.writes: list[int] = []
        self.index: Index | None = None
        # All its memory must come into being at or after the floor of each of its writes.
        self.born, self.eldest = ANYWHERE if value.read_only else value.point, value
        self.floor = ANYWHERE
        self.strictest: Operand | None = None


class Classes:
    def __init__(self, function: Function, options: Options) -> None:
        self._check_parallel = options.check_parallel_regions
        self._deposits = function.deposits
        self._reached = function.limits_reached
        self._is_bounded = True  # False while an operand is tried that cannot be copied
        self._liveness = Liveness(function, by_window=options.disjoint_windows)
        self._conflicts = Conflicts(function, by_window=options.disjoint_windows)
        self._tiles = Tiles()
        # Buckets pay only where many windows are taken from one value.
        self._tiled = {v.location.root for v in function.values if len(v.uses) >= MIN_TILES}
        self._classes: dict[Value, BufferClass] = {}
        self._refused: dict[tuple[BufferClass, BufferClass], Reason] = {}
        self._hits_left = SEARCH.comparisons_per_function + SEARCH.comparisons_per_op * len(
            function.ops
        )

    def unite(self, first: Value, second: Value) -> None:
        """Merges two classes with no test. Only for use before the first write is added."""
        self._merge(self._find(first), self._find(second))

    def try_in_place(self, operand: Operand) -> Reason | None:
        """Merges the operand's class with its result's and adds its write, or says why not."""
        own = self._find(operand.value)
        other = self._find(operand.targets[0]) if operand.targets else own
        self._is_bounded = operand.priority is not Priority.REQUIRED
        self._hits_left = max(self._hits_left, SEARCH.comparisons_per_merge)
        if not operand.writes:
            return self._try_view(operand, own, other)
        rank = self._liveness.rank[operand]
        rival = self._liveness.rival_range(operand, rank)
        floor = _floor(operand, self._check_parallel and operand not in self._deposits)
        for side in (own,) if own is other else (own, other):
            if side.born < floor:
                return _forbidden(side, operand)
            reason = self._hit_by(rank, side) or (self._hits(rival, side) if rival else None)
            if reason:
                return reason
        if reason := self._clash(own, other):
            return reason
        merged = self._merge(own, other)
        merged.writes.append(rank)
        if rival:
            merged.ranges.append(rival)
        if floor > merged.floor:
            merged.floor, merged.strictest = floor, operand
        return None

    def _try_view(self, operand: Operand, own: BufferClass, other: BufferClass) -> Reason | None:
        for side in (own, other) if operand.read_only else ():
            if side.strictest is not None:
                return Reason(Cause.READ_ONLY, operand.targets[0], side.strictest)
        if reason := self._clash(own, other):
            return reason
        merged = self._merge(own, other)
        if operand.read_only:
            merged.born, merged.eldest = ANYWHERE, operand.targets[0]
        return None

    def _find(self, value: Value) -> BufferClass:
        found = self._classes.get(value)
        if found is None:
            found = self._classes[value] = BufferClass(value, self._liveness.ranges_of(value))
        elif found.merged_into is not None:
            while found.merged_into is not None:
                found = found.merged_into
            self._classes[value] = found
        return found

    def _clash(self, first: BufferClass, second: BufferClass) -> Reason | None:
        if first is second:
            return None
        for memory, writer in ((first, second), (second, first)):
            if memory.born < writer.floor:
                assert writer.strictest is not None
                return _forbidden(memory, writer.strictest)
        if not ((first.writes and second.ranges) or (first.ranges and second.writes)):
            return None
        # Classes only grow, so a conflict between two of them stays.
        reason = self._refused.get((first, second))
        if reason is None:
            is_smaller = _size(first) <= _size(second)
            reason = self._between(first, second) if is_smaller else self._between(second, first)
            if reason is not None:
                self._refused[first, second] = self._refused[second, first] = reason
        return reason

    def _between(self, small: BufferClass, large: BufferClass) -> Reason | None:
        for live in small.ranges:
            if reason := self._hits(live, large):
                return reason
        for rank in small.writes:
            if reason := self._hit_by(rank, large):
                return reason
        return None

    def _hit_by(self, rank: int, target: BufferClass) -> Reason | None:
        """A conflict between one write and the ranges of a class."""
        write = self._liveness.writes[rank]
        nearby: Iterable[LiveRange] = target.ranges
        if len(target.ranges) > FEW:
            timelines = self._index(target).to_search(self._bucket_of_write(write))
            nearby = chain(*[timeline.ranges_near(rank) for timeline in timelines])
        for live in nearby:
            if live.first <= rank < live.end and (reason := self._judge(write, live)):
                return reason
        return None

    def _hits(self, live: LiveRange, target: BufferClass) -> Reason | None:
        """A conflict between one range and the writes of a class."""
        nearby: Iterable[int] = target.writes
        if len(target.writes) > FEW:
            timelines = self._index(target).to_search(self._bucket_of(live.location))
            nearby = chain(*[timeline.writes_in(live) for timeline in timelines])
        writes = self._liveness.writes
        for rank in nearby:
            if live.first <= rank < live.end and (reason := self._judge(writes[rank], live)):
                return reason
        return None

    def _judge(self, write: Operand, live: LiveRange) -> Reason | None:
        self._hits_left -= self._is_bounded
        reached, times = self._reached, self._reached.times
        read = self._conflicts.clobbered_read(write, live)
        if read is not None and reached.times == times:
            return Reason(Cause.CONFLICT, live.value, write, read)
        if read is None:
            if self._hits_left >= 0:
                return None
            give_up("comparisons_per_function")
        return Reason(Cause.LIMIT, live.value, write, read, reached.last)

    def _bucket_of_write(self, write: Operand) -> Bucket:
        return self._bucket_of(written_location(write)) if self._tiled else None

    def _bucket_of(self, location: Location) -> Bucket:
        return self._tiles.bucket_of(location) if location.root in self._tiled else None

    def _index(self, target: BufferClass) -> Index:
        index = target.index
        if index is None:
            index = target.index = Index()
        if index.ranges < len(target.ranges):
            for live in target.ranges[index.ranges :]:
                for timeline in index.to_file(self._bucket_of(live.location)):
                    timeline.add_range(live)
            index.ranges = len(target.ranges)
        if index.writes < len(target.writes):
            for rank in sorted(target.writes[index.writes :], reverse=True):
                for timeline in index.to_file(self._bucket_of_write(self._liveness.writes[rank])):
                    insort(timeline.negated_ranks, -rank)
            index.writes = len(target.writes)
        return index

    def _merge(self, small: BufferClass, large: BufferClass) -> BufferClass:
        if small is large:
            return large
        if _size(small) > _size(large):
            small, large = large, small
        large.ranges += small.ranges
        large.writes += small.writes
        if small.born < large.born:
            large.born, large.eldest = small.born, small.eldest
        if small.floor > large.floor:
            large.floor, large.strictest = small.floor, small.strictest
        small.merged_into, small.index = large, None
        del small.ranges, small.writes
        return large


def _size(buffer_class: BufferClass) -> int:
    return len(buffer_class.ranges) + len(buffer_class.writes)


def _floor(write: Operand, check_parallel: bool) -> int:
    """The point before which the written memory must not have come into being.

    Iterations of a parallel region may only write memory of their own. A write that is known to
    go to such memory puts no demand on the rest of its class.
    """
    if write.on_memref:
        return ANYWHERE
    loop, root = write.op.block.loop, write.location.root
    is_dead = write.op.model.pure and not write.targets[0].is_read  # a fill that nobody reads
    floor = loop.parallel_from if loop and check_parallel and not is_dead else 0
    owner = root.value
    is_own = owner is None or (owner.origin is Origin.ARGUMENT and not owner.read_only)
    return ANYWHERE if is_own and root.point >= floor else floor


def _forbidden(memory: BufferClass, write: Operand) -> Reason:
    return Reason(
        Cause.READ_ONLY if memory.born == ANYWHERE else Cause.SHARED, memory.eldest, write
    )
