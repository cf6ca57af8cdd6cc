"""Memory regions: where a value would lie if every operand were in place, and when two meet.

A region is a *root*, which stands for one buffer, or a view of another region. A window is one
region however it was sliced: in one step or several, and with whichever dimensions of size 1.

Invariant: two values with one root lie as their regions say, or else in different allocations. That
survives every later decision, since all that a decision can do is to move a value to a new
allocation. So "disjoint" is always true, and "the same" means the same elements or no shared
memory.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, product, repeat
from math import gcd

from insitu.program.indices import (
    MAX_INDEX,
    Index,
    Symbol,
    add,
    interval_of,
    is_at_most,
    known_from,
    multiply,
    split,
    upper_bound,
)
from insitu.program.nodes import Operand, Value
from insitu.program.products import ends_before, moves_clear
from insitu.program.types import Shape
from insitu.program.unit_dims import moved_box, squeezed, with_other_units
from insitu.program.views import Cast, Reshape, Returned, Slice, View
from insitu.program.windows import Box, Span, Trips, extents_of, plain_box
from insitu.support.limits import SEARCH, give_up

# A window that moves no further with each trip takes 2^40 trips to wrap. No loop gets that far.
SHORT_MOVE = 2**23


@dataclass(slots=True, eq=False)
class Root:
    """One buffer, or at a phi whichever buffer arrives there."""

    point: int
    value: Value | None = None  # set if the buffer is not a new allocation
    allocation: Operand | None = None  # set if it is allocated for this operand
    may_be_any: bool = False  # it may be the buffer of another root


@dataclass(slots=True, eq=False, repr=False)
class MemoryRegion:
    """A root's whole buffer, or a view of the region `frame`. Equal regions are one object."""

    root: Root
    shape: Shape | None
    frame: MemoryRegion | None = None
    # The regions that it is taken from. If ops differ in that, `analysis.enclosures` decides.
    within: tuple[MemoryRegion, ...] = ()
    known_from: int = 0  # the point from which the symbols in its position have their values
    reshapes: bool = False  # it is all of `frame`, in another shape
    only_units: bool = False  # and that shape differs only in dimensions of size 1
    box: Box | None = None  # the window of `frame`, for a slice
    dims: tuple[int, ...] = ()  # the dimensions of `box` that the slice keeps
    children: dict[Hashable, MemoryRegion] | None = None  # its views, by what names each

    @property
    def whole(self) -> MemoryRegion:
        """The same elements, before any reshape."""
        return self.frame.whole if self.reshapes and self.frame else self

    @property
    def _canonical(self) -> MemoryRegion:
        """The first that was seen of the regions that differ from it only in unit dimensions."""
        return self.frame if self.only_units and self.frame else self

    def through(self, view: View | None, shape: Shape | None = None) -> MemoryRegion:
        """The region that `view` shows of this one. A slice knows its own shape."""
        if isinstance(view, Slice):
            return self._window(view)
        if view is None:
            return self
        if isinstance(view, Cast) or (isinstance(view, Returned) and not view.reshaped):
            # By way of an unranked type, a branch that never runs may cast to another rank.
            is_same_rank = shape is None or self.shape is None or len(shape) == len(self.shape)
            return self if is_same_rank else self._child(("rank", shape), shape)
        if isinstance(view, Reshape | Returned):
            return self._reshaped(shape, view)
        return self._child(view, shape)

    def _window(self, view: Slice) -> MemoryRegion:
        self.children = self.children or {}
        # Chains slice one region in one way many times, and composing boxes is the slow part.
        window = self.children.get(view)
        if window is None:
            window = self._sliced(view.plain, view.dims)
            window = self.children[view] = window._with_units(view.extents)
        return window

    def _child(self, key: Hashable, shape: Shape | None) -> MemoryRegion:
        """The view named by `key`. With no box it may be any of this region's elements."""
        self.children = self.children or {}
        child = self.children.get(key)
        if child is None:
            child = MemoryRegion(self.root, shape, self, (self,), self.known_from)
            self.children[key] = child
        return child

    def _sliced(self, box: Box, dims: tuple[int, ...]) -> MemoryRegion:
        """The elements of `box`. It keeps `dims`, or other unit dimensions if it is not new."""
        frame = self._canonical
        if frame is not self:
            moved = moved_box(box, self.shape or (), frame.shape or ())
            if moved is not None:
                return frame._sliced(moved, tuple(range(len(moved))))
            frame = self
        # An unknown offset must be 0 here, but perhaps only once an assertion has passed.
        if self.shape is not None and all(map(_covers, box, self.shape)):
            return self
        if self.box is not None and self.frame is not None:
            composed = _compose(self.box, self.dims, box)
            if composed is not None:
                frame, box, dims = self.frame, composed, tuple(self.dims[dim] for dim in dims)
        child = frame._child(box, None)
        if child.box is None:
            child.shape = extents_of(box, dims)
            child.box, child.dims, child.within = box, dims, (self,)
            child.known_from = max(frame.known_from, known_from(*chain(*box)))
        elif child is not self and child.within != (self,):
            child.within = (frame,)  # The op that shows more may not run when this one does.
        return child

    def _with_units(self, shape: Shape) -> MemoryRegion:
        """The same elements in `shape`, which differs from its own only in dimensions of size 1."""
        canonical = self._canonical
        if shape == canonical.shape:
            return canonical
        child = canonical._child(("units", shape), shape)
        child.reshapes = child.only_units = True
        return child

    def _reshaped(self, shape: Shape | None, view: View) -> MemoryRegion:
        """The same elements in another shape. `view` tells dynamic shapes apart."""
        whole = self.whole
        if (alike := with_other_units(view, self.shape, shape)) is not None:
            return self._with_units(alike)
        if shape is None or None in shape:
            child = whole._child(view, shape)
            child.reshapes = True
            return child
        if whole.shape is not None and squeezed(shape) == squeezed(whole.shape):
            return whole._with_units(shape)
        child = whole._child(("shape", squeezed(shape)), shape)
        child.reshapes = True
        return child._with_units(shape)


def _covers(span: Span, extent: int | None) -> bool:
    """Whether it has every index of a dimension, in order."""
    return span == (0, extent, 1)


def _compose(outer: Box, dims: tuple[int, ...], inner: Box) -> Box | None:
    """A slice of a slice as one window, if its offsets stay linear."""
    spans = list(outer)
    for dim, span in zip(dims, inner, strict=True):
        if outer[dim].stride == 0:
            return None  # Its elements would all look alike, though a copy holds them apart.
        offset = multiply(span.offset, outer[dim].stride)
        stride = multiply(span.stride, outer[dim].stride)
        if offset is None or stride is None:
            return None
        spans[dim] = Span(add(outer[dim].offset, offset), span.size, stride)
    return plain_box(tuple(spans))


Regions = Mapping[Value | Operand, MemoryRegion]
Pair = tuple[MemoryRegion, MemoryRegion]
Apart = Mapping[Root, Hashable]  # Roots with the same tag never hold one buffer at once.


def never_share(first: Root, second: Root, apart: Apart) -> bool:
    """Whether two roots that are both in use hold different buffers."""
    if first is second:
        return False
    if not first.may_be_any and not second.may_be_any:
        return True
    if first in apart and apart[first] is apart.get(second):
        return True
    # A phi cannot hold a buffer that is allocated only after it.
    early, late = (first, second) if first.point <= second.point else (second, first)
    return late.value is None and early.point < late.point


def _in_one_frame(first: MemoryRegion, second: MemoryRegion) -> Pair | None:
    """The views of one frame that hold `first` and `second`."""
    if first.root is not second.root:
        return None
    if first.frame is second.frame:
        return first, second
    below: dict[MemoryRegion, MemoryRegion] = {}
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
    """One past its last index, if it is known to go upwards."""
    if not isinstance(span.stride, int) or span.stride <= 0:
        return None
    return add(add(span.offset, 1 - span.stride), span.size, span.stride)


def _widest(span: Span) -> Span:
    """The last tile of a loop is often cut short by an affine.min. This is a full one."""
    return span if isinstance(span.size, int) else span._replace(size=upper_bound(span.size))


def _spans_miss(first: Span, second: Span) -> bool:
    """Whether they have no index in common: as they are, at their widest, or multiplied out."""
    if first == second and isinstance(first.size, int) and first.size > 0:
        return False
    if _spans_miss_exactly(first, second):
        return True
    widest = _widest(first), _widest(second)
    if widest != (first, second) and _spans_miss_exactly(*widest):
        return True
    return ends_before(first, second) or ends_before(second, first)


def _spans_miss_exactly(first: Span, second: Span) -> bool:
    first_end, second_end = _end(first), _end(second)
    if first_end is None or second_end is None:
        return False
    if is_at_most(first_end, second.offset) or is_at_most(second_end, first.offset):
        return True
    gap = add(first.offset, second.offset, -1)  # They may interleave, as even and odd indices do.
    assert isinstance(first.stride, int) and isinstance(second.stride, int)
    return isinstance(gap, int) and gap % gcd(first.stride, second.stride) != 0


def are_disjoint(first: MemoryRegion, second: MemoryRegion) -> bool:
    """Whether two windows of one root share no element, while their symbols keep their values."""
    return any(any(map(_spans_miss, *boxes)) for _, _, boxes in _to_compare(first, second))


def _to_compare(
    first: MemoryRegion, second: MemoryRegion
) -> Iterator[tuple[MemoryRegion, MemoryRegion, tuple[Box, Box]]]:
    """Each pair of windows of one frame that hold the two, with that frame and the second."""
    pair = _in_one_frame(first, second)
    if pair is not None and (frame := pair[0].frame) is not None:
        for one, other in product(*map(with_steadier, pair)):
            if one.box is not None and other.box is not None:
                yield frame, other, (one.box, other.box)


def with_steadier(window: MemoryRegion) -> list[MemoryRegion]:
    """The window, and those around it in its frame whose offsets depend on fewer symbols.

    %tile = tensor.extract_slice %t[8] [4] [1]
    tensor.insert %x into %tile[%j]              // at 8 + %j, but also within [8, 12)
    """
    found = [window]
    is_plain = not window.known_from or window.within == (window.frame,)
    for outer in () if is_plain else enclosing(window)[1:]:
        is_sibling = outer.box and outer.frame is window.frame
        if is_sibling and outer.known_from <= window.known_from:
            found += [outer] if _symbols_of(outer) < _symbols_of(found[-1]) else []
    return found


def _symbols_of(window: MemoryRegion) -> set[Symbol]:
    return {symbol for span in window.box or () for symbol, _ in split(span.offset)[0]}


def _may_come_round(trips: Trips, scale: int) -> bool:
    """Whether `scale` times the counter may wrap, so that a later trip is where this one was."""
    assert trips.counter is not None
    low, high = trips.counter.interval
    if abs(scale) == 1 or (high - low) * abs(scale) <= MAX_INDEX:
        return False
    return max(map(abs, interval_of(trips.step))) * abs(scale) > SHORT_MOVE


def _misses_later_span(now: Span, later: Span, trips: Trips) -> bool:
    """Either neither span moves, or one step of the counter takes `later` clear of `now`."""
    if known_from(*now, *later) < trips.start:
        return _spans_miss(now, later)
    now, later = _widest(now), _widest(later)
    terms, _ = split(later.offset)
    scale = next((scale for symbol, scale in terms if symbol is trips.counter), 0)
    others = [symbol for symbol, _ in terms if symbol is not trips.counter]
    if not scale or any(s.point >= trips.start for s in others) or _may_come_round(trips, scale):
        return False
    now_end, later_end = _end(now), _end(later)
    if now_end is None or later_end is None or known_from(now.size, later.size) >= trips.start:
        return False
    if scale > 0:
        return is_at_most(now_end, add(later.offset, trips.step, scale))
    return is_at_most(add(later_end, trips.step, scale), now.offset)


def span_misses_later_trips(span: Span, trips: Trips) -> bool:
    """Whether a loop moves the span clear of itself on each trip, and never brings it back."""
    return _misses_later_span(span, span, trips) or moves_clear(
        span, span, trips, known_from(*span)
    )


def misses_later_trips(now: MemoryRegion, later: MemoryRegion, trips: Trips) -> bool:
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
    return any(
        _misses_later_span(*spans, trips) or moves_clear(*spans, trips, window.known_from)
        for frame, window, boxes in _to_compare(now, later)
        if frame.known_from < trips.start
        for spans in zip(*boxes, strict=True)
    )


def _span_holds(outer: Span, inner: Span, extent: int | None) -> bool:
    if outer == inner or _covers(outer, extent):
        return True
    outer_end, inner_end = _end(outer), _end(inner)
    if outer.stride != 1 or outer_end is None or inner_end is None:
        return False
    return is_at_most(outer.offset, inner.offset) and is_at_most(inner_end, outer_end)


def enclosing(region: MemoryRegion) -> list[MemoryRegion]:
    """The region, and the nearest of those that it was taken from."""
    found = [region]
    for inner in found:
        if len(found) < SEARCH.view_depth:
            found += inner.within
    return found


def outermost_view(region: MemoryRegion) -> MemoryRegion | None:
    """The view of the root that it lies in. In the input's own memory, that is a memref."""
    for _ in range(SEARCH.view_depth):
        if region.frame is None or region.frame.frame is None:
            return region.frame and region
        region = region.frame
    return None


def contains(outer: MemoryRegion, inner: MemoryRegion) -> bool:
    """Whether every element of `inner` is one of `outer`."""
    if outer.root is not inner.root:
        return False
    outer = outer.whole
    return outer.frame is None or any(_window_holds(outer, around) for around in enclosing(inner))


def _window_holds(outer: MemoryRegion, inner: MemoryRegion) -> bool:
    if inner.frame is not outer.frame or inner.box is None or outer.box is None:
        return inner is outer
    extents = outer.frame.shape if outer.frame else None
    return all(map(_span_holds, outer.box, inner.box, extents or repeat(None)))
