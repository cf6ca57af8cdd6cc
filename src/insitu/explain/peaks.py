"""Finds the moment of a function's peak, and names what holds the memory then."""

from collections.abc import Iterator
from typing import NamedTuple

from insitu.explain.holders import Label, Labels
from insitu.explain.tenancy import Tenants
from insitu.plan.occupancy import Holder, Occupancy, Span
from insitu.support.usage import Usage


class Held(NamedTuple):
    size: int
    label: Label
    holder: Holder


class Peak:
    """The peak of the spans whose sizes are known. At least one must have a size above 0."""

    def __init__(self, memory: Occupancy, tenants: Tenants, labels: Labels) -> None:
        self._tenants, self._labels = tenants, labels
        self._sized = [(s.size, s) for s in memory.spans if isinstance(s.size, int) and s.size]
        self.allocated = [(span.start, span.end, size) for size, span in self._sized]
        self.used = [part for size, span in self._sized for part in self._in_use(size, span)]
        self.point = self._fullest_point()

    def _inside(self, span: Span) -> Iterator[tuple[int, int, int, Label]]:
        """The start, end, bytes and label of each buffer of known size in an arena's span."""
        if span.storage is None:
            return
        for each in self._tenants[span.storage]:
            if isinstance(each.size, int) and each.size:
                yield each.start, each.end, each.size, each.label

    def _in_use(self, size: int, span: Span) -> list[tuple[int, int, int]]:
        """The parts of a span that hold tensors: no idle buffer, and no gap in an arena."""
        if span.storage is not None:
            return [(start, end, n) for start, end, n, _ in self._inside(span)]
        return [] if span.holder is Holder.IDLE else [(span.start, span.end, size)]

    def _fullest_point(self) -> int:
        """Of the points at which the most is allocated, the one at which the most is in use."""
        # Each gets the other's starts as empty spans, so that their levels line up.
        allocated = Usage([*self.allocated, *((start, start, 0) for start, _, _ in self.used)])
        used = Usage([*self.used, *((start, start, 0) for start, _, _ in self.allocated)])
        levels = list(zip(allocated.levels, used.levels, strict=True))
        return allocated.points[levels.index(max(levels))]

    def held(self) -> list[Held]:
        """Largest first. An arena is listed as the buffers in it, and the room between them."""
        held = []
        for size, span in self._sized:
            if span.start <= self.point < span.end:
                inside = [
                    Held(n, label, span.holder)
                    for start, end, n, label in self._inside(span)
                    if start <= self.point < end
                ]
                held += inside
                if (rest := size - sum(each.size for each in inside)) > 0:
                    label = self._labels.of_span(span) if inside else self._of_whole(span)
                    held.append(Held(rest, label, span.holder))
        return sorted(held, key=lambda each: -each.size)

    def _of_whole(self, span: Span) -> Label:
        """An arena or out param that is empty just then is named by its largest buffer."""
        largest = max(self._inside(span), key=lambda tenant: tenant[2], default=None)
        if largest is None:
            return self._labels.of_span(span)
        name, _, place = largest[3]
        return Label(f"room kept for {name}", "", place)
