"""Narrows down which writes to its own root may matter to each value that lives through many.

    %u = tensor.insert_slice %x into %t[4] [4] [1]    // no matter to %t,
    tensor.extract_slice %t[0] [4] [1]                // if this is all that still looks at it

Invariant: a write that is not listed for a watched value changes only elements that each later use
of the value skips, or passes on to be overwritten.
"""

from bisect import bisect_right
from collections.abc import Iterator

from insitu.check.cells import Cells
from insitu.program.meetings import FEW_WRITES, NEAREST_HOLES, Meetings, Watch
from insitu.program.memory_regions import Root
from insitu.program.nodes import Operand, Origin, Value
from insitu.program.views import Slice, View


def watch_windows(cells: Cells) -> tuple[set[Value], dict[Operand, list[Value]]]:
    """The values that are watched, and those of them that each write to their root may meet."""
    replay = cells.replay
    writes: dict[Root, list[Operand]] = {}
    for write in cells.writes:
        writes.setdefault(replay.regions[write].root, []).append(write)
    roots = {
        root: _Tiled(cells, found)
        for root, found in writes.items()
        if len(found) > FEW_WRITES and any(replay.written(write).frame for write in found)
    }
    for value in cells.needs if roots else ():
        tiled = roots.get(replay.regions[value].root)
        if tiled and not (value.escapes or value in replay.undefined):
            tiled.watch(value)
    watched: set[Value] = set()
    met: dict[Operand, list[Value]] = {}
    for value, meeting in (each for tiled in roots.values() for each in tiled.sweep()):
        watched.add(value)
        for write in meeting:
            met.setdefault(write, []).append(value)
    return watched, met


class _Tiled:
    """The writes to one root, and the values in it."""

    def __init__(self, cells: Cells, writes: list[Operand]) -> None:
        self._cells, self._writes = cells, writes
        self._points = [write.op.start for write in writes]
        self._meetings = Meetings([*map(cells.replay.written, writes)])
        self._watched: dict[Value, tuple[range, list[Watch]]] = {}

    def watch(self, value: Value) -> None:
        """Its first few writes count as met. Each use that comes after those needs a watch."""
        first, watches = bisect_right(self._points, value.point), []
        region, early = self._cells.replay.regions[value], range(0)
        for until, use in reversed(self._cells.needs[value]):
            inside = range(first, bisect_right(self._points, until))
            if len(inside) <= FEW_WRITES:
                early = inside
                break
            window, holes = region.through(self._part(use)), map(region.through, self._skips(use))
            watch = self._meetings.watch(inside, window, holes, value.point, use.op.block)
            if watch is None:
                return
            watches.append(watch)
        if watches and value.origin is not Origin.MEMREF:
            self._watched[value] = early, watches

    def sweep(self) -> Iterator[tuple[Value, list[Operand]]]:
        self._meetings.sweep()
        for value, (early, watches) in self._watched.items():
            if all(watch.met is not None for watch in watches):
                positions = {*early}.union(*(watch.met or () for watch in watches))
                yield value, [self._writes[position] for position in positions]

    def _part(self, use: Operand) -> Slice | None:
        """All that the use looks at or passes on."""
        flow = self._cells.replay.flow
        targets = flow.targets[use]
        if use.writes or use in flow.writes or targets[1:]:
            return None
        view = flow.view[targets[0]] if targets and not flow.reads[use] else use.window
        return view if isinstance(view, Slice) else None

    def _skips(self, use: Operand) -> Iterator[View]:
        """The windows that it overwrites, or that the updates of its result do before any read."""
        flow = self._cells.replay.flow
        for _ in range(NEAREST_HOLES):
            yield from use.skips[:NEAREST_HOLES]
            targets = flow.targets[use]
            if not use.passes or use.op.regions or len(targets) != 1 or targets[0].escapes:
                return
            needs = self._cells.needs.get(targets[0], ())
            if len(needs) != 1 or flow.source[targets[0]] is not use or flow.view[targets[0]]:
                return
            if needs[0][1].op.block is not use.op.block:
                return
            use = needs[0][1]
