"""The parts of a value that its memory no longer holds. Only a read of such a part is an error.

A `Clobber` is one such part, with the op to blame. A value's `Damage` is all of them. They are
filed by their windows, so that a tensor with 10,000 overwritten tiles costs a view only its own.

Invariant: a clobber may cover more than was overwritten, and never less.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from insitu.check.shared_map import SharedMap
from insitu.program.indices import split
from insitu.program.memory_regions import (
    MemoryRegion,
    are_disjoint,
    contains,
    misses_later_trips,
)
from insitu.program.nodes import Loop, Op, Value
from insitu.program.tile_index import TileIndex, path_of
from insitu.program.tiles import reaches_of
from insitu.support.errors import Note
from insitu.support.graphs import closure
from insitu.support.limits import SEARCH

FEW = 4  # clobbers that are quicker to go through than to look up


class Harm(Enum):
    """What happened to the tensor, and what its culprit did."""

    OVERWRITTEN = "'{}' has overwritten", "it is overwritten here"
    RACED = "other iterations overwrite in '{}'", "parallel iterations share this buffer"
    NOT_COPIED = "was not copied for '{}'", "it gets a buffer without its contents here"
    NOT_PASSED = "callers need not pass", "the summary says that this argument is not read"


@dataclass(frozen=True, slots=True)
class Clobber:
    harm: Harm = field(compare=False)
    culprit: Op | Value = field(compare=False)
    window: MemoryRegion | None = None  # None: anywhere
    spared: tuple[MemoryRegion, ...] = ()  # parts of the window that still hold the value
    trip_of: Loop | None = None  # it was written on an earlier trip of this loop

    def describe(self) -> tuple[str, Note]:
        what, note = self.harm.value
        name = self.culprit.name if isinstance(self.culprit, Op) else ""
        return what.format(name), Note(note, self.culprit.place)

    def anywhere(self) -> Clobber:
        return Clobber(self.harm, self.culprit)

    def one_trip_later(self, loop: Loop) -> Clobber:
        if self.window is None:
            return self
        if self.trip_of is not None and self.trip_of.start <= loop.start <= self.trip_of.end:
            return self
        return replace(self, trip_of=loop)

    def misses(self, part: MemoryRegion) -> bool:
        if self.window is None:
            return False
        loop = self.trip_of
        if loop and _varies(part, loop) and misses_later_trips(self.window, part, loop.trips):
            return True
        if self._has_moved(part):
            assert loop is not None
            return any(not _varies(kept, loop) and contains(kept, part) for kept in self.spared)
        return are_disjoint(self.window, part) or any(contains(kept, part) for kept in self.spared)

    def _has_moved(self, other: MemoryRegion) -> bool:
        """Whether a symbol may have had another value for the window than it has for `other`."""
        loop, window = self.trip_of, self.window
        return bool(loop and window and window.known_from >= loop.start and _varies(other, loop))

    def lies_in(self, hole: MemoryRegion) -> bool:
        if self.window is None or self._has_moved(hole):
            return False
        if hole is self.window or contains(hole, self.window):
            return True
        return hole.whole in closure([self.window], lambda region: region.within)


def _varies(region: MemoryRegion, loop: Loop) -> bool:
    """Whether the region depends on a symbol that the loop defines."""
    for _ in range(SEARCH.view_depth):
        if region.known_from < loop.start or region.frame is None:
            return False
        indices = (index for span in region.box or () for index in span)
        if any(loop.start <= s.point <= loop.end for index in indices for s, _ in split(index)[0]):
            return True
        region = region.frame
    return True


class _Register:
    """Numbers the clobbers of a Damage and of all that derive from it, and finds them by window."""

    __slots__ = ("_index", "_unfiled", "numbers")

    def __init__(self) -> None:
        self.numbers: dict[Clobber, int] = {}
        self._unfiled: list[Clobber] = []
        self._index: TileIndex[int] = TileIndex()

    def number(self, clobber: Clobber) -> int:
        new = len(self.numbers)
        number = self.numbers.setdefault(clobber, new)
        if number == new:
            self._unfiled.append(clobber)
        return number

    def near(self, window: MemoryRegion) -> list[int]:
        for clobber in self._unfiled:
            reaches = reaches_of(clobber.window) if clobber.window else {}
            crossed = [clobber.trip_of] if clobber.trip_of else []
            self._index.add(path_of(reaches, crossed), self.numbers[clobber])
        self._unfiled.clear()
        return self._index.meeting(reaches_of(window))


class Damage:
    """All the clobbers of one value. It is never changed."""

    __slots__ = ("_by_number", "_count", "_register")

    def __init__(self) -> None:
        self._register: _Register | None = None
        self._by_number: SharedMap[Clobber] = SharedMap()
        self._count = 0

    def __bool__(self) -> bool:
        return self._count > 0

    def __iter__(self) -> Iterator[Clobber]:
        return (clobber for _, clobber in self._by_number.items())

    def beyond(self, other: Damage) -> Iterator[Clobber]:
        """At least the clobbers that `other` lacks."""
        return (clobber for _, clobber in self._by_number.beyond(other._by_number))

    def plus(self, clobbers: Iterable[Clobber]) -> Damage:
        """This very object if it has them all."""
        grown, register = self, self._register if self else None
        for clobber in clobbers:
            register = register or _Register()
            number = register.number(clobber)
            if grown._by_number.get(number) is None:
                grown = self._copy() if grown is self else grown
                grown._by_number.put(number, clobber)
                grown._register, grown._count = register, grown._count + 1
        return grown

    def within(self, part: MemoryRegion) -> Damage:
        """What a view of `part` inherits."""
        return Damage().plus(c for _, c in self._near(part) if not c.misses(part))

    def outside(self, hole: MemoryRegion) -> Damage:
        """What is left once `hole` is overwritten."""
        rest = self._copy()
        for number, clobber in self._near(hole):
            if clobber.lies_in(hole):
                rest._by_number.put(number, None)
                rest._count -= 1
        return rest

    def _near(self, window: MemoryRegion) -> list[tuple[int, Clobber]]:
        if self._register is None or self._count <= FEW:
            return list(self._by_number.items())
        return [(n, c) for n in self._register.near(window) if (c := self._by_number.get(n))]

    def _copy(self) -> Damage:
        copy = Damage()
        copy._register, copy._count = self._register, self._count
        copy._by_number = self._by_number.copy()
        return copy
