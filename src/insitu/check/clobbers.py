"""The parts of a value that its memory does not hold. Only a read of such a part is an error."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from insitu.check.shared_map import SharedMap
from insitu.program.indices import split
from insitu.program.memory_regions import (
    Location,
    are_disjoint,
    contains,
    enclosing,
    misses_later_trips,
)
from insitu.program.nodes import Loop, Op, Value
from insitu.program.tiles import Tiles
from insitu.support.errors import Note
from insitu.support.limits import SEARCH

LOOSE = 0  # the lane of a window that may overlap any other


class Harm(Enum):
    """What happened to the tensor, and what its culprit did."""

    OVERWRITTEN = "'{}' has overwritten", "it is overwritten here"
    RACED = "other iterations overwrite in '{}'", "parallel iterations share this buffer"
    NOT_COPIED = "was not copied for '{}'", "it gets a buffer without its contents here"
    NOT_PASSED = "callers need not pass", "the summary says that this argument is not read"


@dataclass(frozen=True, slots=True)
class Wound:
    harm: Harm = field(compare=False)
    culprit: Op | Value = field(compare=False)
    window: Location | None = None  # None: anywhere
    spared: tuple[Location, ...] = ()  # parts of the window that still hold the value
    trip_of: Loop | None = None  # the window's symbols are those of an earlier trip of this loop

    def describe(self) -> tuple[str, Note]:
        what, note = self.harm.value
        name = self.culprit.name if isinstance(self.culprit, Op) else ""
        return what.format(name), Note(note, self.culprit.place)

    def anywhere(self) -> Wound:
        return Wound(self.harm, self.culprit)

    def one_trip_later(self, loop: Loop) -> Wound:
        if self.window is None or self.window.known_from < loop.start:
            return self
        if self.trip_of is not None and self.trip_of.start <= loop.start <= self.trip_of.end:
            return self
        return replace(self, trip_of=loop)

    def misses(self, part: Location) -> bool:
        if self.window is None:
            return False
        if self.trip_of is not None and _varies(part, self.trip_of):
            return misses_later_trips(self.window, part, self.trip_of.trips) or any(
                not _varies(kept, self.trip_of) and contains(kept, part) for kept in self.spared
            )
        return are_disjoint(self.window, part) or any(contains(kept, part) for kept in self.spared)

    def lies_in(self, hole: Location) -> bool:
        if self.window is None or (self.trip_of is not None and _varies(hole, self.trip_of)):
            return False
        return hole in enclosing(self.window) or contains(hole, self.window)


def _varies(location: Location, loop: Loop) -> bool:
    """Whether the location depends on a symbol that the loop defines."""
    for _ in range(SEARCH.view_depth):
        if location.known_from < loop.start or location.frame is None:
            return False
        indices = (index for span in location.box or () for index in span)
        if any(loop.start <= s.tick <= loop.end for index in indices for s, _ in split(index)[0]):
            return True
        location = location.frame
    return True


class Lanes:
    """Numbers the lanes of tiles. Windows in different lanes of one frame are disjoint."""

    def __init__(self) -> None:
        self._tiles = Tiles()

    def of(self, window: Location | None) -> tuple[Location | None, int]:
        lane = self._tiles.lane_of(window) if window is not None and window.frame else None
        return (None, LOOSE) if lane is None else (lane[0], lane[1] + 1)


class Damage:
    """All the wounds of one value, filed by the lanes of one frame. It is never changed."""

    __slots__ = ("_by_lane", "_frame", "_lanes")

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._frame: Location | None = None
        self._by_lane: SharedMap[tuple[Wound, ...]] = SharedMap()

    def __bool__(self) -> bool:
        return bool(self._by_lane)

    def __iter__(self) -> Iterator[Wound]:
        return (wound for _, wounds in self._by_lane.items() for wound in wounds)

    def beyond(self, other: Damage) -> Iterator[Wound]:
        """At least the wounds that `other` lacks."""
        return (wound for _, wounds in self._by_lane.beyond(other._by_lane) for wound in wounds)

    def plus(self, wounds: Iterable[Wound]) -> Damage:
        """This very object if it has them all."""
        grown = self
        for wound in wounds:
            frame, lane = self._lanes.of(wound.window)
            lane = lane if grown._frame in (None, frame) else LOOSE
            known = grown._by_lane.get(lane) or ()
            if wound not in known:
                grown = self._copy() if grown is self else grown
                grown._frame = grown._frame or frame
                grown._by_lane.put(lane, (*known, wound))
        return grown

    def within(self, part: Location) -> Damage:
        """What a view of `part` inherits."""
        near = (wound for _, wounds in self._near(part) for wound in wounds)
        return Damage(self._lanes).plus(wound for wound in near if not wound.misses(part))

    def outside(self, hole: Location) -> Damage:
        """What is left once `hole` is overwritten."""
        rest = self._copy()
        for lane, wounds in self._near(hole):
            rest._by_lane.put(lane, tuple([wound for wound in wounds if not wound.lies_in(hole)]))
        return rest

    def _near(self, window: Location) -> list[tuple[int, tuple[Wound, ...]]]:
        frame, lane = self._lanes.of(window)
        if frame is None or frame is not self._frame:
            return list(self._by_lane.items())
        return [(near, self._by_lane.get(near) or ()) for near in (LOOSE, lane)]

    def _copy(self) -> Damage:
        twin = Damage(self._lanes)
        twin._frame, twin._by_lane = self._frame, self._by_lane.copy()
        return twin
