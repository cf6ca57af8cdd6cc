"""The parts of a value that its memory no longer holds. Only a read of such a part is an error.

A `Clobber` is one such part, with the op to blame. A value's `Damage` is all of them. They are
filed by tile bucket, so that a tensor with 10,000 overwritten tiles costs a view only its own.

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
    enclosing,
    misses_later_trips,
)
from insitu.program.nodes import Loop, Op, Value
from insitu.program.tiles import Tiles
from insitu.support.errors import Note
from insitu.support.limits import SEARCH

LOOSE = 0  # the bucket of a window that may overlap any other
FOR_EVER = 1 << 62  # a point after all others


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
    trip_of: Loop | None = None  # the window's symbols are those of an earlier trip of this loop

    def describe(self) -> tuple[str, Note]:
        what, note = self.harm.value
        name = self.culprit.name if isinstance(self.culprit, Op) else ""
        return what.format(name), Note(note, self.culprit.place)

    def anywhere(self) -> Clobber:
        return Clobber(self.harm, self.culprit)

    def one_trip_later(self, loop: Loop) -> Clobber:
        if self.window is None or self.window.known_from < loop.start:
            return self
        if self.trip_of is not None and self.trip_of.start <= loop.start <= self.trip_of.end:
            return self
        return replace(self, trip_of=loop)

    def misses(self, part: MemoryRegion) -> bool:
        if self.window is None:
            return False
        if self.trip_of is not None and _varies(part, self.trip_of):
            return misses_later_trips(self.window, part, self.trip_of.trips) or any(
                not _varies(kept, self.trip_of) and contains(kept, part) for kept in self.spared
            )
        return are_disjoint(self.window, part) or any(contains(kept, part) for kept in self.spared)

    def lies_in(self, hole: MemoryRegion) -> bool:
        if self.window is None or (self.trip_of is not None and _varies(hole, self.trip_of)):
            return False
        return hole in enclosing(self.window) or contains(hole, self.window)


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


class Buckets(Tiles):
    """Numbers the buckets of tiles. Windows in different buckets of one frame are disjoint."""

    def of(
        self, window: MemoryRegion | None, *, is_current: bool = True
    ) -> tuple[MemoryRegion | None, int]:
        """A window that moves with a loop has a bucket only while its own trip is current."""
        since = FOR_EVER if is_current else 0
        bucket = self.bucket_of(window, since) if window is not None and window.frame else None
        return (None, LOOSE) if bucket is None else (bucket[0], bucket[1] + 1)


class Damage:
    """All the clobbers of one value, filed by the buckets of one frame. It is never changed."""

    __slots__ = ("_buckets", "_by_bucket", "_frame")

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets
        self._frame: MemoryRegion | None = None
        self._by_bucket: SharedMap[tuple[Clobber, ...]] = SharedMap()

    def __bool__(self) -> bool:
        return bool(self._by_bucket)

    def __iter__(self) -> Iterator[Clobber]:
        return (clobber for _, clobbers in self._by_bucket.items() for clobber in clobbers)

    def beyond(self, other: Damage) -> Iterator[Clobber]:
        """At least the clobbers that `other` lacks."""
        changed = self._by_bucket.beyond(other._by_bucket)
        return (clobber for _, clobbers in changed for clobber in clobbers)

    def plus(self, clobbers: Iterable[Clobber]) -> Damage:
        """This very object if it has them all."""
        grown = self
        for clobber in clobbers:
            frame, bucket = self._buckets.of(clobber.window, is_current=clobber.trip_of is None)
            bucket = bucket if grown._frame in (None, frame) else LOOSE
            known = grown._by_bucket.get(bucket) or ()
            if clobber not in known:
                grown = self._copy() if grown is self else grown
                grown._frame = grown._frame or frame
                grown._by_bucket.put(bucket, (*known, clobber))
        return grown

    def within(self, part: MemoryRegion) -> Damage:
        """What a view of `part` inherits."""
        near = (clobber for _, clobbers in self._near(part) for clobber in clobbers)
        return Damage(self._buckets).plus(clobber for clobber in near if not clobber.misses(part))

    def outside(self, hole: MemoryRegion) -> Damage:
        """What is left once `hole` is overwritten."""
        rest = self._copy()
        for bucket, clobbers in self._near(hole):
            left = [clobber for clobber in clobbers if not clobber.lies_in(hole)]
            rest._by_bucket.put(bucket, tuple(left))
        return rest

    def _near(self, window: MemoryRegion) -> list[tuple[int, tuple[Clobber, ...]]]:
        frame, bucket = self._buckets.of(window)
        if frame is None or frame is not self._frame:
            return list(self._by_bucket.items())
        return [(near, self._by_bucket.get(near) or ()) for near in (LOOSE, bucket)]

    def _copy(self) -> Damage:
        copy = Damage(self._buckets)
        copy._frame, copy._by_bucket = self._frame, self._by_bucket.copy()
        return copy
