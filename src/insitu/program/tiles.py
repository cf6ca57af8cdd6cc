"""Sorts the many windows of one region into buckets that cannot overlap.

With a thousand tiles of one tensor, comparing each with every other is quadratic. Accesses in
different buckets of one frame need no comparison.
"""

from collections import Counter
from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from insitu.program.indices import FAR, Terms, split
from insitu.program.memory_regions import MemoryRegion
from insitu.support.limits import SEARCH

MIN_TILES = 32
# A window this many times larger than most would join many tiles into one bucket.
OVERSIZE = 8

Bounds = list[tuple[int, int]]  # in each dimension, the first index and the one after the last
Tile = tuple[MemoryRegion, Bounds]


class _Sorted(NamedTuple):
    """The windows of one frame."""

    buckets: dict[MemoryRegion, int]
    steady_from: int = 0  # the last point where a loop defines a symbol of their offsets


class Tiles:
    def __init__(self) -> None:
        self._sorted: dict[MemoryRegion, _Sorted] = {}

    def bucket_of(self, region: MemoryRegion, since: int = 0) -> tuple[MemoryRegion, int] | None:
        """The frame and the bucket of it that hold `region`, if the frame has many windows.

        `%t[%i]` and `%t[%i + 1]` are apart only within one trip. So they have buckets only for a
        tensor that is defined anew with each `%i`. `since` is where the tensor is defined.
        """
        for _ in range(SEARCH.view_depth):
            frame = region.frame
            if frame is None or frame.children is None:
                break
            if len(frame.children) >= MIN_TILES:
                if frame not in self._sorted:
                    self._sorted[frame] = _sort(frame.children.values())
                buckets, steady_from = self._sorted[frame]
                bucket = buckets.get(region) if steady_from <= since else None
                return None if bucket is None else (frame, bucket)
            region = frame
        return None


def _bounds(window: MemoryRegion) -> tuple[tuple[Terms, ...], Bounds] | None:
    """The symbolic part of a window's offsets, and its constant extent from there."""
    bases, bounds = [], []
    for offset, size, stride in window.box or ():
        terms, low = split(offset)
        if not isinstance(size, int) or not isinstance(stride, int) or stride <= 0:
            return None
        if abs(low) > FAR:
            return None
        bases.append(terms)
        bounds.append((low, low + (size - 1) * stride + 1))
    return (tuple(bases), bounds) if bounds else None


def _steady_from(bases: tuple[Terms, ...]) -> int:
    return max((s.point for terms in bases for s, _ in terms if s.in_loop), default=0)


def _sort(windows: Iterable[MemoryRegion]) -> _Sorted:
    measured = [(window, *extent) for window in windows if (extent := _bounds(window))]
    if not measured:
        return _Sorted({})
    counts = Counter(bases for _, bases, _ in measured)
    # Enough tiles that never move go first, since their buckets serve every tensor.
    common = max(counts, key=lambda b: (counts[b] >= MIN_TILES and not _steady_from(b), counts[b]))
    tiles = [(window, bounds) for window, bases, bounds in measured if bases == common]
    volumes = [prod(high - low for low, high in bounds) for _, bounds in tiles]
    limit = OVERSIZE * sorted(volumes)[len(volumes) // 2]
    groups = [[tile for tile, volume in zip(tiles, volumes, strict=True) if volume <= limit]]
    for dim in range(len(common)):
        groups = [part for group in groups for part in _cut_at_gaps(group, dim)]
    buckets = {window: bucket for bucket, group in enumerate(groups) for window, _ in group}
    return _Sorted(buckets, _steady_from(common))


def _cut_at_gaps(tiles: list[Tile], dim: int) -> list[list[Tile]]:
    """Splits the tiles wherever, along `dim`, none reaches across."""
    parts: list[list[Tile]] = []
    reach = 0
    for tile in sorted(tiles, key=lambda tile: tile[1][dim]):
        low, high = tile[1][dim]
        if not parts or low >= reach:
            parts.append([])
            reach = high
        parts[-1].append(tile)
        reach = max(reach, high)
    return parts
