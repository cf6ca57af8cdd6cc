"""Whether a tensor may be built in its destination, ahead of the op that would copy it there.

The conflict test knows only what tensors read. An early write must also go unnoticed by the input's
own loads and stores, and must not overtake an op that may stop the program:

    %tile = linalg.fill ... outs(%empty)               // would write at %i already
    cf.assert %in_bounds, "bad offset"
    tensor.insert_slice %tile into %t[%i] [4] [1]
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from insitu.analysis.problem import Problem
from insitu.program.bounds import is_always_in_bounds
from insitu.program.memory_regions import Root
from insitu.program.nodes import Operand, Value, start_of


class EarlyWrites:
    """Is asked from the last op to the first, so each root's own place is known by then."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._function = problem, problem.flow.function
        self._accesses: dict[Value, list[Operand]] = {}
        self._overwritten: dict[Root, int] = {}  # by an op that planning points there
        # A write *overtakes* if it now comes before an op that may stop the program. Memory is
        # *guarded* if that could do harm: the caller sees it, or the op may be what tests an
        # offset. A new buffer is guarded once it is pointed into such memory. And one that an
        # overtaking write goes to must never be pointed there.
        self._guarded: set[Root] = set()
        self._overtaking: set[Root] = set()

    def _root(self, node: Value | Operand) -> Root:
        return self._problem.regions[node].root

    def is_harmless(self, source: Operand, destination: Operand, start: int) -> bool:
        """Whether `source` may be in its place from the point `start` on."""
        op, own, root = source.op, self._root(source), self._root(destination)
        if not op.may_forward:
            return False
        if self._overtakes(source, start) and self._is_guarded(source, destination):
            return False
        if root not in self._seen:
            return True
        if max(self._last_change.get(own, 0), self._overwritten.get(own, 0)) > op.point:
            return False  # It would change the memory after it has been inserted.
        return not self._is_accessed(self._seen[root], destination, start)

    def may_overwrite(self, destination: Operand, dying: Operand) -> bool:
        """Whether the op's result may take the buffer of an input that dies there."""
        root = self._root(dying)
        is_noticed = root in self._seen or self._root(destination) in self._overtaking
        return root.allocation is not None or not is_noticed

    def may_hold_branch(self, result: Value, destination: Operand) -> bool:
        """An arm's buffer may reach other results too, whose updates the input would then see."""
        is_alone = result.op is not None and len(result.op.results) == 1
        return is_alone or self._root(destination) not in self._seen

    def note_arm(self, arm: Root, result: Root) -> None:
        """The buffer of an arm lies where the branch's result does."""
        if result in self._seen:
            self._seen[arm] = self._seen[result]
        if result in self._guarded:
            self._guarded.add(arm)

    def note_forward(self, source: Operand, destination: Operand, start: int) -> None:
        own, root = self._root(source), self._root(destination)
        if self._overtakes(source, start):
            self._overtaking.add(root)
        if root in self._seen:
            self._seen[own] = self._seen[root]
        if self._function.stops and self._is_guarded(source, destination):
            self._guarded.add(own)

    def note_overwrite(self, destination: Operand, dying: Operand) -> None:
        own, root = self._root(destination), self._root(dying)
        self._overwritten[root] = max(self._overwritten.get(root, 0), destination.op.point)
        if root.allocation is None:
            self._guarded.add(own)
        if own in self._overtaking:
            self._overtaking.add(root)

    def has_stop(self, start: int, use: Operand) -> bool:
        """Whether an op between the two may stop the program."""
        return _has_point(self._function.stops, start, use.op.start)

    def _overtakes(self, source: Operand, start: int) -> bool:
        return self.has_stop(start, source) or self._root(source) in self._overtaking

    def _is_guarded(self, source: Operand, destination: Operand) -> bool:
        """Whether the write could be seen after a stop, or be out of bounds without the stop."""
        region = self._problem.regions[destination]
        if region.root.allocation is None or region.root in self._guarded:
            return True
        window = region.through(source.inserted_at, region.shape)
        return not (source.value.type.is_static and is_always_in_bounds(window))

    def _is_accessed(self, memory: Value | None, destination: Operand, start: int) -> bool:
        end, needed = destination.op.start, self._problem.contents.needed
        if memory is None or memory not in self._function.restricted:
            return _has_point(self._function.memref_points, start, end)
        if memory not in self._accesses:
            uses = [use for use in memory.uses if use.on_memref and (use.writes or use in needed)]
            self._accesses[memory] = sorted(uses, key=start_of)
        accesses = self._accesses[memory]
        position = bisect_left(accesses, start, key=start_of)
        # A tensor that is taken only to be this destination skips the window in any case. At most
        # one access is such, so two are enough to look at.
        return any(
            access.op.start < end
            and not (access.targets and self._problem.flow.uses[access.targets[0]] == [destination])
            for access in accesses[position : position + 2]
        )

    @cached_property
    def _seen(self) -> dict[Root, Value | None]:
        """The roots that the input may look at, each with the memory that it is, if known."""
        function = self._function
        filled = (op.destination for op in function.ops if op.is_seen and op.destination)
        roots = [*map(self._root, function.seen), *map(self._root, filled)]
        return {root: root.value for root in roots}

    @cached_property
    def _last_change(self) -> dict[Root, int]:
        """When each root is last written. One that reaches a phi or a result may always be."""
        flow = self._problem.flow
        points: dict[Root, int] = {}
        for operand in flow.value:
            root, targets = self._root(operand), flow.targets[operand]
            if targets and self._root(targets[0]) is not root:
                points[root] = self._function.blocks[-1].end
            elif operand in flow.writes:
                points[root] = max(points.get(root, 0), operand.op.point)
        return points


def _has_point(points: Sequence[int], start: int, end: int) -> bool:
    return bisect_left(points, start) < bisect_left(points, end)
