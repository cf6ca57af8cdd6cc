"""The plain data that describes a window of a tensor, and how a loop moves one."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from insitu.program.indices import Index, Symbol, may_be_zero


class Span(NamedTuple):
    """The indices `offset + k * stride` for `k < size`, along one dimension."""

    offset: Index
    size: Index
    stride: Index

    @property
    def may_overlap(self) -> bool:
        return self.size not in (0, 1) and may_be_zero(self.stride)


Box = tuple[Span, ...]


def plain_box(box: Box) -> Box:
    """The one spelling of a window: the stride between a single index and no other is 1."""
    return tuple([Span(span.offset, 1, 1) if span.size == 1 else span for span in box])


def extents_of(box: Box, dims: tuple[int, ...]) -> tuple[int | None, ...]:
    sizes = (box[dim].size for dim in dims)
    return tuple([size if isinstance(size, int) else None for size in sizes])


class Trips(NamedTuple):
    """How a later trip of a loop differs: symbols from `start` on vary, `counter` by `step`."""

    start: int
    counter: Symbol | None
    step: Index
    # Of a parallel loop: whether no other iteration has an element of this window.
    is_own: Callable[[Box], bool] | None = None
    # What each trip adds to an offset that stays in bounds, if one of these stretches runs at all.
    moves: Mapping[Index, Collection[range]] = {}
