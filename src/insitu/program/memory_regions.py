"""Where a value would lie if every operand were in place, and when two such places meet.

Locations depend on no decision. What they promise still holds after any of them: two values with
one root are either placed as their locations say, or lie in different allocations. So "disjoint"
is always true, and "the same" means the same elements or no shared memory at all.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import gcd
from typing import TYPE_CHECKING, NamedTuple

from insitu.program.indices import (
    MAX_INDEX,
    Index,
    Symbol,
    add,
    interval_of,
    is_at_most,
    known_from,
    may_be_zero,
    multiply,
    split,
    upper_bound,
)
from insitu.program.types import Shape
from insitu.support.limits import SEARCH, give_up

if TYPE_CHECKING:
    from insitu.program.nodes import Operand, Value


class Span(NamedTuple):
    """The indices `offset + k * stride` for `k < size`, along one dimension."""

    offset: Index
    size: Index
    stride: Index

    @property
    def may_overlap(self) -> bool:
        return self.size not in (0, 1) and may_be_zero(self.stride)


Box = tuple[Span, ...]

# A window that moves no further with each trip takes 2^40 trips to wrap. No loop gets that far.
SHORT_MOVE = 2**23


class Trips(NamedTuple):
    """How a later trip of a loop differs: symbols from `start` on vary, `counter` by `step`."""

    start: int
    counter: Symbol | None
    step: Index
    # Of a parallel loop: whether no other iteration has an element of this window.
    is_own: Callable[[Box], bool] | None = None


@dataclass(slots=True, eq=False)
class Root:
    """One buffer, or at a phi whichever buffer arrives there."""

    point: int
    value: "Value | None" = None  # set if the buffer is not a new allocation
    site: "Operand | None" = None  # set if it is allocated for an operand
    may_be_any: bool = False  # it may be the buffer of another root
    apart_from: Hashable = None  # roots with the same tag never hold one buffer at once


class Location:
    """A root's whole buffer, or a view of the location `frame`. Equal locations are one object."""

    __slots__ = (
        "box",
        "children",
        "dims",
        "frame",
        "known_from",
        "reshapes",
        "root",
        "shape",
        "within",
    )

    def __init__(self, root: Root, shape: Shape | None, frame: "Location | None" = None) -> None:
        self.root = root
        self.shape = shape
        self.frame = frame
        self.within = frame  # the location that it was first taken from
        self.reshapes = False  # it is all of `frame`, in another shape
        self.box: Box | None = None  # the window of `frame`, for a slice
        self.dims: tuple[int, ...] = ()  # the dimensions of `box` that the slice keeps
        self.known_from: int = frame.known_from if frame else 0
        self.children: dict[Hashable, Location] | None = None

    @property
    def whole(self) -> "Location":
        """The same elements, before any reshape."""
        return self.frame if self.reshapes and self.frame else self

    def child(self, key: Hashable, shape: Shape | None) -> "Location":
        """The view named by `key`. With no box it may be any of this location's elements."""
        if self.children is None:
            self.children = {}
        child = self.children.get(key)
        if child is None:
            child = self.children[key] = Location(self.root, shape, self)
        return child

    def sliced(self, box: Box, dims: tuple[int, ...], shape: Shape | None) -> "Location":
        frame = self
        if self.box is not None and self.frame is not None:
            composed = _compose(self.box, self.dims, box)
            if composed is not None:
                frame, box, dims = self.frame, composed, tuple(self.dims[dim] for dim in dims)
        child = frame.child((box, dims), shape)
        if child.box is None:
            child.box, child.dims, child.within = box, dims, self
            child.known_from = max(frame.known_from, *(known_from(*span) for span in box), 0)
        return child

    def reshaped(self, shape: Shape | None, key: Hashable) -> "Location":
        """The same elements in another shape. `key` tells dynamic shapes apart."""
        whole = self.whole
        if shape is not None and None not in shape:
            if shape == whole.shape:
                return whole
            key = shape
        child = whole.child(key, shape)
        child.reshapes = True
        return child


def _compose(outer: Box, dims: tuple[int, ...], inner: Box) -> Box | None:
    spans = list(outer)
    for dim, span in zip(dims, inner, strict=True):
        if outer[dim].stride == 0:
            return None  # Its elements would all look alike, though a copy holds them apart.
        offset = multiply(span.offset, outer[dim].stride)
        stride = multiply(span.stride, outer[dim].stride)
        if offset is None or stride is None:
            return None
        spans[dim] = Span(add(outer[dim].offset, offset), span.size, stride)
    return tuple(spans)


def never_share(first: Root, second: Root) -> bool:
    """Whether two roots that are both in use hold different buffers."""
    if first is second:
        return False
    if not first.may_be_any and not second.may_be_any:
        return True
    if first.apart_from is not None and first.apart_from is second.apart_from:
        return True
    early, late = (first, second) if first.point <= second.point else (second, first)
    return late.value is None and early.point < late.point


def _in_one_frame(first: Location, second: Location) -> tuple[Location, Location] | None:
    """The views of one frame that hold `first` and `second`."""
    if first.frame is second.frame:
        return first, second
    below: dict[Location, Location] = {}
    while first.frame is not None and len(below) < SEARCH.view_depth:
        below[first.frame] = first
        first = first.frame
    for _ in range(SEARCH.view_depth):
        if second.frame is None:
            break
        if second.frame in below:
            return below[second.frame], second
        second = second.frame
    if first.frame is not None or second.frame is not None:
        give_up("view_depth")
    return None


def _end(span: Span) -> Index | None:
    if not isinstance(span.stride, int) or span.stride <= 0:
        return None
    return add(add(span.offset, 1 - span.stride), span.size, span.stride)


def _widest(span: Span) -> Span:
    """The last tile of a loop is often cut short by an affine.min. This is a full one."""
    return span if isinstance(span.size, int) else span._replace(size=upper_bound(span.size))


def _spans_miss(first: Span, second: Span) -> bool:
    if _spans_miss_exactly(first, second):
        return True
    widest = _widest(first), _widest(second)
    return widest != (first, second) and _spans_miss_exactly(*widest)


def _spans_miss_exactly(first: Span, second: Span) -> bool:
    first_end, second_end = _end(first), _end(second)
    if first_end is None or second_end is None:
        return False
    if is_at_most(first_end, second.offset) or is_at_most(second_end, first.offset):
        return True
    gap = add(first.offset, second.offset, -1)
    assert isinstance(first.stride, int) and isinstance(second.stride, int)
    return isinstance(gap, int) and gap % gcd(first.stride, second.stride) != 0


def are_disjoint(first: Location, second: Location) -> bool:
    """Whether two windows of one root share no element, while their symbols keep their values."""
    pair = _in_one_frame(first, second) if first.root is second.root else None
    if pair is None or pair[0].box is None or pair[1].box is None:
        return False
    return any(map(_spans_miss, pair[0].box, pair[1].box))


def _may_come_round(trips: Trips, scale: int) -> bool:
    """Whether `scale` times the counter may wrap, so that a later trip is where this one was."""
    assert trips.counter is not None
    low, high = trips.counter.interval
    if abs(scale) == 1 or (high - low) * abs(scale) <= MAX_INDEX:
        return False
    return max(map(abs, interval_of(trips.step))) * abs(scale) > SHORT_MOVE


def _misses_later_span(now: Span, later: Span, trips: Trips) -> bool:
    if known_from(*now, *later) < trips.start:
        return _spans_miss(now, later)
    now, later = _widest(now), _widest(later)
    terms, _ = split(later.offset)
    scale = next((scale for symbol, scale in terms if symbol is trips.counter), 0)
    others = [symbol for symbol, _ in terms if symbol is not trips.counter]
    if not scale or any(symbol.point >= trips.start for symbol in others):
        return False
    if _may_come_round(trips, scale):
        return False
    now_end, later_end = _end(now), _end(later)
    if now_end is None or later_end is None or known_from(now.size, later.size) >= trips.start:
        return False
    if scale > 0:
        return is_at_most(now_end, add(later.offset, trips.step, scale))
    return is_at_most(add(later_end, trips.step, scale), now.offset)


def misses_later_trips(now: Location, later: Location, trips: Trips) -> bool:
    """Whether `now` in one trip of a loop is disjoint from `later` in every trip after it.

    scf.for %i = 0 to 8 step 2 {
      %tile = tensor.extract_slice %t[%i] [2] [1]    // no trip comes back to [%i, %i + 2)
    """
    if trips.is_own is not None and any(
        tile.frame.known_from < trips.start and contains(tile, later) and trips.is_own(tile.box)
        for tile in enclosing(now)
        if tile.frame is not None and tile.box is not None
    ):
        return True
    pair = _in_one_frame(now, later) if now.root is later.root else None
    if pair is None or pair[0].box is None or pair[1].box is None or pair[0].frame is None:
        return False
    return pair[0].frame.known_from < trips.start and any(
        _misses_later_span(*spans, trips) for spans in zip(pair[0].box, pair[1].box, strict=True)
    )


def _span_holds(outer: Span, inner: Span) -> bool:
    if outer == inner:
        return True
    outer_end, inner_end = _end(outer), _end(inner)
    if outer.stride != 1 or outer_end is None or inner_end is None:
        return False
    return is_at_most(outer.offset, inner.offset) and is_at_most(inner_end, outer_end)


def enclosing(location: Location) -> list[Location]:
    """The location, and the nearest of those that it was taken from."""
    chain = [location]
    while (outer := chain[-1].within) is not None and len(chain) < SEARCH.view_depth:
        chain.append(outer)
    return chain


def contains(outer: Location, inner: Location) -> bool:
    """Whether every element of `inner` is one of `outer`."""
    if outer.root is not inner.root:
        return False
    outer = outer.whole
    return outer.frame is None or any(
        around is outer
        or (
            around.frame is outer.frame
            and around.box is not None
            and outer.box is not None
            and all(map(_span_holds, outer.box, around.box))
        )
        for around in enclosing(inner)
    )
