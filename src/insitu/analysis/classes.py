"""Buffer classes: sets of values that may share memory, with their writes and live ranges.

To put an operand in place is to merge its value's class with its result's, and to add its write.

Invariant: every class is *sound*. None of its writes destroys a value of it that is still to be
read, or may reach memory that the write must not touch. A merge that would break this is refused.

The smaller class is tested against an index of the larger, so all merges take O(n log² n).
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from insitu.analysis.conflicts import Conflicts
from insitu.analysis.liveness import Liveness, LiveRange
from insitu.analysis.own_memrefs import OwnMemrefs
from insitu.analysis.problem import Problem
from insitu.analysis.suspects import Suspects
from insitu.analysis.timelines import Index, Timeline
from insitu.program.memory_regions import Apart, Root, never_share
from insitu.program.nodes import Cause, Operand, Origin, Reason, Value
from insitu.support.limits import SEARCH, give_up, limits_reached

ANYWHERE = -1  # the floor of a write that may touch any memory; the birth of read-only memory
FEW_ACCESSES = 8  # that are quicker to go through than to index


class BufferClass:
    """One comparison of two points tells whether its writes may touch its memory.

    `born` is when its oldest memory comes into being, and `eldest` is the value that brings that.
    Read-only memory counts as older than the function. `floor` is the point before which no written
    memory may have come into being, and `strictest` is the write that demands it:

        %t = tensor.empty()                  // born here
        scf.forall ... {                     // the floor, since iterations share all that is older
          tensor.insert %x into %t[%i]       // so this cannot be in place
    """

    __slots__ = ("born", "eldest", "floor", "index", "merged_into", "ranges", "strictest", "writes")

    def __init__(self, value: Value, born: int, ranges: list[LiveRange]) -> None:
        self.merged_into: BufferClass | None = None
        self.ranges = ranges
        self.writes: list[int] = []  # ranks
        self.index: Index | None = None
        self.born, self.eldest = born, value
        self.floor = ANYWHERE
        self.strictest: Operand | None = None


class Classes:
    def __init__(self, problem: Problem, apart: Apart) -> None:
        flow = self._flow = problem.flow
        self._problem = problem
        self._reached = limits_reached()
        self._is_bounded = True  # False while an operand is tried that cannot be copied
        self._liveness = Liveness(problem)
        self._conflicts = Conflicts(problem, apart)
        self._suspects, self._apart = Suspects(problem, self._liveness, self._conflicts), apart
        self._added: set[int] = set()  # the ranks of the writes that are in some class
        self._classes: dict[Value, BufferClass] = {}
        self._refused: dict[tuple[BufferClass, BufferClass], Reason] = {}
        allowance = SEARCH.comparisons_per_op * len(flow.ops)
        self._hits_left = SEARCH.comparisons_per_function + allowance

    def unite(self, first: Value, second: Value) -> None:
        """Merges two classes with no test. Only for use before the first write is added."""
        self._merge(self._find(first), self._find(second))

    def try_in_place(self, operand: Operand) -> Reason | None:
        """Merges the operand's class with its result's and adds its write, or says why not."""
        flow = self._flow
        own, targets = self._find(flow.value[operand]), flow.targets[operand]
        other = self._find(targets[0]) if targets else own
        self._is_bounded = operand not in self._problem.required
        # Even once the function's allowance is spent, each merge gets a few comparisons.
        if self._hits_left < SEARCH.comparisons_per_merge:
            self._hits_left = SEARCH.comparisons_per_merge
        rank = self._liveness.rank.get(operand)
        if rank is None:
            return self._try_view(operand, own, other)
        return self._try_write(operand, rank, own, other)

    def _try_write(
        self, write: Operand, rank: int, own: BufferClass, other: BufferClass
    ) -> Reason | None:
        # Two outputs of one op must not be one buffer, as in `outs(%t, %t)`. `rival` sees to that.
        rival = self._suspects.rival_range(rank) if rank in self._liveness.rivalled else None
        floor = self._floor(write, self._liveness.written[rank].root)
        for side in (own,) if own is other else (own, other):
            if side.born < floor:
                return _forbidden(side, write)
            if side.ranges and (reason := self._hit_by(rank, side)):
                return reason
            if rival and (reason := self._hits(rival, side)):
                return reason
        if reason := self._clash(own, other):
            return reason
        merged = self._merge(own, other)
        merged.writes.append(rank)
        self._added.add(rank)
        if rival:
            merged.ranges.append(rival)
        if floor > merged.floor:
            merged.floor, merged.strictest = floor, write
        return None

    def _try_view(self, operand: Operand, own: BufferClass, other: BufferClass) -> Reason | None:
        is_read_only = operand.read_only and operand.value not in self._problem.vacancies
        for side in (own, other) if is_read_only else ():
            if side.strictest is not None:
                return Reason(Cause.READ_ONLY, operand.targets[0], side.strictest)
        if reason := self._clash(own, other):
            return reason
        merged = self._merge(own, other)
        if is_read_only:
            merged.born, merged.eldest = ANYWHERE, operand.targets[0]
        return None

    def _floor(self, write: Operand, root: Root) -> int:
        """The point before which the written memory must not have come into being.

        Iterations of a parallel region may only write memory of their own. A write that is known to
        go to such memory puts no demand on the rest of its class.
        """
        if write.on_memref:
            return ANYWHERE
        problem, loop, floor = self._problem, write.op.block.loop, 0
        if loop and problem.options.check_parallel_regions:
            # Nobody can tell that iterations race for a fill whose result is never read, unless
            # it hits their tiles. No conflict shows that: a shared output has a class of its own.
            is_dead = write.op.model.traits.pure and write.targets[0] not in problem.contents.read
            is_dead = is_dead and not write.op.block.sees_shared_outputs
            floor = 0 if is_dead or write in self._flow.function.deposits else loop.parallel_from
        owner = root.value
        if floor and owner and owner.origin is Origin.MEMREF and problem.options.disjoint_windows:
            floor = 0 if self._own_memrefs.holds(write, floor) else floor
        # A new allocation or a donated argument is writable, and no other root can be that memory.
        is_donated = owner and owner.origin is Origin.ARGUMENT and owner not in self._flow.read_only
        return ANYWHERE if (is_donated or not owner) and root.point >= floor else floor

    @cached_property
    def _own_memrefs(self) -> OwnMemrefs:
        return OwnMemrefs(self._problem)

    def _find(self, value: Value) -> BufferClass:
        found = self._classes.get(value)
        if found is None:
            born = ANYWHERE if value in self._flow.read_only else value.point
            found = self._classes[value] = BufferClass(value, born, self._suspects.ranges_of(value))
        elif found.merged_into is not None:
            while found.merged_into is not None:
                found = found.merged_into
            self._classes[value] = found
        return found

    def _clash(self, first: BufferClass, second: BufferClass) -> Reason | None:
        """Why the two cannot be one class, if they cannot."""
        if first is second:
            return None
        if second.strictest and first.born < second.floor:
            return _forbidden(first, second.strictest)
        if first.strictest and second.born < first.floor:
            return _forbidden(second, first.strictest)
        if not ((first.writes and second.ranges) or (first.ranges and second.writes)):
            return None
        # Classes only grow, so a conflict between two of them stays.
        reason = self._refused.get((first, second))
        if reason is None:
            small, large = (second, first) if _is_larger(first, second) else (first, second)
            reason = self._between(small, large)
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
        nearby: Iterable[LiveRange] = target.ranges
        suspects = self._suspects.ranges.get(rank, ())
        if len(target.ranges) > max(FEW_ACCESSES, len(suspects)):
            own = (live for live in suspects if self._find(live.value) is target)
            timelines = self._timelines(target, self._liveness.written[rank].root)
            nearby = chain(own, *[timeline.ranges_near(rank) for timeline in timelines])
        for live in nearby:
            if live.first <= rank < live.end and (reason := self._judge(rank, live)):
                return reason
        return None

    def _hits(self, live: LiveRange, target: BufferClass) -> Reason | None:
        """A conflict between one range and the writes of a class."""
        nearby: Iterable[int] = target.writes
        suspects = self._suspects.writes.get(live)
        if len(target.writes) > max(FEW_ACCESSES, len(suspects or ())):
            own = (rank for rank in suspects or () if self._class_of_write(rank) is target)
            timelines = self._timelines(target, None if suspects is None else live.region.root)
            nearby = chain(own, *[timeline.writes_in(live) for timeline in timelines])
        for rank in nearby:
            if live.first <= rank < live.end and (reason := self._judge(rank, live)):
                return reason
        return None

    def _class_of_write(self, rank: int) -> BufferClass | None:
        value = self._flow.value[self._liveness.writes[rank]]
        return self._find(value) if rank in self._added else None

    def _timelines(self, target: BufferClass, root: Root | None) -> list[Timeline]:
        """Those to search for an access whose suspects in `root` are known already."""
        index = self._index(target)
        return [index.loose] + [
            timeline
            for other, timeline in index.by_root.items()
            if root is None or not (other is root or never_share(other, root, self._apart))
        ]

    def _judge(self, rank: int, live: LiveRange) -> Reason | None:
        """A conflict that was found after some search gave up may not be real, so it says that."""
        write, written = self._liveness.writes[rank], self._liveness.written[rank]
        suspects = self._suspects.writes.get(live)
        if suspects is not None and written.root is live.region.root and rank not in suspects:
            return None
        self._hits_left -= self._is_bounded
        reached, times = self._reached, self._reached.times
        read = self._conflicts.clobbered_read(write, written, live)
        if read is not None and live.value in self._problem.vacancies:
            return Reason(Cause.GLOBAL, live.value, write)
        if read is not None and reached.times == times:
            return Reason(Cause.CONFLICT, live.value, write, read)
        if read is None:
            if self._hits_left >= 0:
                return None
            give_up("comparisons_per_function")
        return Reason(Cause.LIMIT, live.value, write, read, reached.last)

    def _index(self, target: BufferClass) -> Index:
        index = target.index
        if index is None:
            index = target.index = Index()
        if index.ranges < len(target.ranges):
            for live in target.ranges[index.ranges :]:
                root = live.region.root if live in self._suspects.writes else None
                index.to_file(root).add_range(live)
            index.ranges = len(target.ranges)
        if index.writes < len(target.writes):
            for rank in sorted(target.writes[index.writes :], reverse=True):
                root = self._liveness.written[rank].root
                index.to_file(root if root in self._suspects.roots else None).add_write(rank)
            index.writes = len(target.writes)
        return index

    def _merge(self, small: BufferClass, large: BufferClass) -> BufferClass:
        if small is large:
            return large
        if _is_larger(small, large):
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


def _is_larger(one: BufferClass, other: BufferClass) -> bool:
    return len(one.ranges) + len(one.writes) > len(other.ranges) + len(other.writes)


def _forbidden(memory: BufferClass, write: Operand) -> Reason:
    cause = Cause.READ_ONLY if memory.born == ANYWHERE else Cause.SHARED
    return Reason(cause, memory.eldest, write)
