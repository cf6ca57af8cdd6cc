"""Finds which of the writes to one buffer may touch a window that is needed for a long time.

With a thousand live tiles and a thousand writes, comparing each pair is quadratic. So one sweep
over the writes keeps the windows that are *watched* at the time in an index.

    %a = tensor.extract_slice %t[1] [8] [1]
    ...                                          // writes within %a, however many and however deep
    tensor.insert_slice %b into %t[1] [8] [1]    // needs %t but for that *hole*

A watch with a hole leaves the index for as long as the writes stay in the hole.

Invariant: a write that is not listed for a watch changes nothing that its use looks at.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from insitu.program.containment import Containment
from insitu.program.memory_regions import MemoryRegion
from insitu.program.nodes import Block, Loop
from insitu.program.tile_index import Path, TileIndex, path_of
from insitu.program.tiles import Reaches, reaches_of, varies_from
from insitu.support.limits import SEARCH

FEW_WRITES = 4  # that are quicker to go through than to watch for
NEAREST_HOLES = 8  # of a chain of insertions, those that are worth watching with
MEETINGS_EACH = 16  # on average. Past that, watches that meet so many writes are given up.


@dataclass(slots=True, eq=False)
class Watch:
    end: int
    path: Path
    holes: Sequence[MemoryRegion]
    # The positions of the writes that may touch it. None if there are too many to list.
    met: list[int] | None = field(default_factory=list)


class Meetings:
    """Is told what to watch, and then sweeps once."""

    def __init__(self, written: Sequence[MemoryRegion]) -> None:
        self._written = written
        self._waiting: dict[int, list[Watch]] = {}  # by the write at which each enters the index
        self._reaches: dict[MemoryRegion, Reaches] = {}
        self._position, self._meetings_left = 0, MEETINGS_EACH * len(written)
        # How often watches may come back to the index. Two deep nests that take turns use that up.
        self._returns_left = SEARCH.comparisons_per_function + self._meetings_left

    def watch(
        self,
        writes: range,
        window: MemoryRegion | None,
        holes: Iterable[MemoryRegion],
        since: int,
        used_in: Block,
    ) -> Watch | None:
        """For a use of a tensor that is defined at `since`. None if every write would meet it."""
        reaches = self._reaches_of(window) if window and window.frame else {}
        holes = [hole.whole for hole in holes if hole.children or hole.reshapes]
        holes = [*filter(self._containment.holds_others, holes)] if holes else []
        if not (reaches or holes):
            return None
        crossed = _loops_between(since, used_in)
        if crossed is None:
            reaches = {a: reach for a, reach in reaches.items() if varies_from(a, reach) <= since}
        if holes and crossed != []:
            fixed_before = crossed[-1].start if crossed else since + 1
            holes = [hole for hole in holes if hole.known_from < fixed_before]
        watch = Watch(writes.stop, path_of(reaches, crossed or ()), holes)
        if not (watch.path or holes):
            return None
        self._waiting.setdefault(writes.start, []).append(watch)
        self._meetings_left += MEETINGS_EACH
        return watch

    def sweep(self) -> None:
        index: TileIndex[Watch] = TileIndex()
        for position, written in enumerate(self._written if self._waiting else ()):
            self._position = position
            for watch in self._waiting.pop(position, ()):
                index.add(watch.path, watch)
            if index:
                index.visit(self._reaches_of(written), self._meet)

    def _meet(self, watch: Watch) -> bool:
        """Whether it stays in the index."""
        position = self._position
        if watch.end <= position or watch.met is None:
            return False
        resume = position
        for hole in watch.holes:
            resume = max(resume, self._containment.first_outside(hole, position))
        if resume == position:
            watch.met.append(position)
            self._meetings_left -= 1
            if self._meetings_left < 0 and len(watch.met) > MEETINGS_EACH:
                watch.met = None
            return watch.met is not None and position + 1 < watch.end
        if resume < watch.end:
            self._returns_left -= 1
            if self._returns_left < 0:
                watch.met = None
            else:
                self._waiting.setdefault(resume, []).append(watch)
        return False

    def _reaches_of(self, window: MemoryRegion) -> Reaches:
        if window not in self._reaches:
            self._reaches[window] = reaches_of(window)
        return self._reaches[window]

    @cached_property
    def _containment(self) -> Containment:
        return Containment(self._written)


def _loops_between(since: int, block: Block) -> list[Loop] | None:
    """The loops around `block` that start after `since`, from the inside out.

    None if they are many, or if others may count: after a loop of `cf` branches, a use may still
    name the symbols of its last trip.
    """
    crossed: list[Loop] = []
    for _ in range(SEARCH.view_depth):
        if block.start <= since <= block.end or (block.parent is None and not block.region[1:]):
            return crossed
        if len(block.region) > 1 or block.parent is None:
            return None
        loop, block = block.loop, block.parent.block
        if loop is not None and loop is not block.loop:
            crossed.append(loop)
    return None
