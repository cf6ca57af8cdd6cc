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

from insitu.program.bounds import is_always_in_bounds
from insitu.program.memory_regions import Location, Root
from insitu.program.nodes import Function, Operand, Value


class EarlyWrites:
    """Takes offers from the last op to the first, so each root's own place is known by then."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._accesses: dict[Value, list[Operand]] = {}
        self._overwritten: dict[Root, int] = {}  # by an op that planning points there
        self._guarded: set[Root] = set()  # new buffers that lie where no write may overtake a stop
        self._overtaking: set[Root] = set()  # and those with such a write, which must stay new

    def is_harmless(self, source: Operand, destination: Operand, start: int) -> bool:
        """Whether `source` may be in its place from the point `start` on."""
        op, root = source.op, destination.location.root
        if not op.may_forward:
            return False
        if self._overtakes(source, start) and self._is_guarded(source, destination):
            return False
        if root not in self._seen:
            return True
        own = source.location.root
        if max(self._last_change.get(own, 0), self._overwritten.get(own, 0)) > op.point:
            return False  # It would change the memory after it has landed.
        return not self._is_accessed(self._seen[root], destination, start)

    def may_overwrite(self, site: Operand, dying: Operand) -> bool:
        """Whether the op's result may take the buffer of an input that dies there."""
        root = dying.location.root
        return root.site is not None or not (
            root in self._seen or site.location.root in self._overtaking
        )

    def note_forward(self, source: Operand, destination: Operand, start: int) -> None:
        own, root = source.location.root, destination.location.root
        if self._overtakes(source, start):
            self._overtaking.add(root)
        if root in self._seen:
            self._seen[own] = self._seen[root]
        if self._function.stops and self._is_guarded(source, destination):
            self._guarded.add(own)

    def note_overwrite(self, site: Operand, dying: Operand) -> None:
        own, root = site.location.root, dying.location.root
        self._overwritten[root] = max(self._overwritten.get(root, 0), site.op.point)
        if root.site is None:
            self._guarded.add(own)
        if own in self._overtaking:
            self._overtaking.add(root)

    def _overtakes(self, source: Operand, start: int) -> bool:
        has_stop = _has_point(self._function.stops, start, source.op.start)
        return has_stop or source.location.root in self._overtaking

    def _is_guarded(self, source: Operand, destination: Operand) -> bool:
        """Whether the write could be seen after a stop, or be out of bounds without the stop."""
        place: Location = destination.location
        if place.root.site is None or place.root in self._guarded:
            return True
        window = source.lands.locate(place, place.shape) if source.lands else place
        return not (source.value.type.is_static and is_always_in_bounds(window))

    def _is_accessed(self, memory: Value | None, destination: Operand, start: int) -> bool:
        end = destination.op.start
        if memory is None or memory not in self._function.restricted:
            return _has_point(self._function.memref_points, start, end)
        if memory not in self._accesses:
            uses = [use for use in memory.uses if use.on_memref and (use.writes or use.needed)]
            self._accesses[memory] = sorted(uses, key=_start)
        accesses = self._accesses[memory]
        position = bisect_left(accesses, start, key=_start)
        # A tensor that is taken only to be this destination skips the window in any case.
        return any(
            access.op.start < end
            and not (access.targets and access.targets[0].uses == [destination])
            for access in accesses[position : position + 2]
        )

    @cached_property
    def _seen(self) -> dict[Root, Value | None]:
        """With each root, the input's memory that it is, if that is known."""
        function = self._function
        roots = [value.location.root for value in function.seen]
        roots += [
            op.destination.location.root for op in function.ops if op.is_seen and op.destination
        ]
        return {root: root.value for root in roots}

    @cached_property
    def _last_point(self) -> int:
        return self._function.blocks[-1].end

    @cached_property
    def _last_change(self) -> dict[Root, int]:
        """When each root is last written. One that reaches a phi or a result may always be."""
        points: dict[Root, int] = {}
        for op in self._function.ops:
            for operand in op.operands:
                root = operand.location.root
                if operand.targets and operand.targets[0].location.root is not root:
                    points[root] = self._last_point
                elif operand.writes:
                    points[root] = max(points.get(root, 0), op.point)
        return points


def _start(operand: Operand) -> int:
    return operand.op.start


def _has_point(points: Sequence[int], start: int, end: int) -> bool:
    return bisect_left(points, start) < bisect_left(points, end)
