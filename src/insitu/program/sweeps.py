"""Which elements a loop's tiles cover between them.

    scf.for %i = 0 to 250 step 4 {
      %size = affine.min (250 - %i, 4)
      tensor.insert_slice %tile into %t[%i] [%size] [1]    // all trips together: [0, 250)

Invariant: a box from here may name fewer elements than are covered, and never more.
"""

from collections.abc import Iterable, Sequence

from insitu.program.indices import Index, Linear, add, interval_of, is_at_most, known_from, split
from insitu.program.iterations import Counter
from insitu.program.windows import Box, Span
from insitu.support.limits import SEARCH


def swept(boxes: Iterable[Box], counters: Sequence[Counter]) -> list[Box]:
    """What is covered once a loop is done, each of whose iterations covers `boxes`."""
    found = []
    for box in boxes:
        covered: Box | None = box
        for counter in reversed(counters):
            covered = _along(covered, counter) if covered is not None else None
        start = counters[0].symbol.point
        if covered is not None and all(known_from(*span) < start for span in covered):
            found.append(covered)
    return found


def _along(box: Box, counter: Counter) -> Box | None:
    scales = [dict(split(span.offset)[0]).get(counter.symbol, 0) for span in box]
    moving = [dim for dim, scale in enumerate(scales) if scale]
    if not moving:
        lower, upper, _ = counter.counting
        return box if isinstance(lower, int) and isinstance(upper, int) and lower < upper else None
    dim = moving[0]
    span = None if moving[1:] else _run_of(box[dim], scales[dim], counter)
    return span and (*box[:dim], span, *box[dim + 1 :])


def _run_of(tile: Span, scale: int, counter: Counter) -> Span | None:
    """The tiles leave no gap if each reaches the next, or else a limit that is the same for all."""
    (lower, upper, step), index = counter.counting, Linear(((counter.symbol, 1),), 0)
    if scale < 0 or tile.stride != 1:
        return None
    if isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int):
        if upper <= lower or step <= 0:
            return None
        upper += (lower - upper) % step
    first, beyond = (add(tile.offset, add(at, index, -1), scale) for at in (lower, upper))
    parts = _least_of(tile.size)
    ends = [add(tile.offset, n) for n in parts if not is_at_most(add(0, step, scale), n)]
    if not any(_rounds_up(beyond, end) for end in ends):
        if interval_of(add(0, add(upper, lower, -1), scale)).wraps:
            return None
        ends.append(beyond)
    end = next((end for end in ends if all(is_at_most(end, other) for other in ends)), None)
    return None if end is None else Span(first, add(end, first, -1), 1)


def _least_of(size: Index) -> list[Index]:
    """Indices of which `size` is at least the least. It looks through `min` and `max(0, ...)`."""
    for symbol, scale in split(size)[0]:
        parts = symbol.least_of or ([] if symbol.clamps is None else [symbol.clamps])
        if parts and scale == 1:
            rest = add(size, Linear(((symbol, 1),), 0), -1)
            is_nested = not symbol.least_of
            sums = [add(rest, part) for part in parts]
            return _least_of(sums[0]) if is_nested else sums
    return [size]


def _rounds_up(rounded: Index, exact: Index) -> bool:
    """Whether `rounded` is `exact` rounded up to a multiple, as in `4 * (%n ceildiv 4)`."""
    terms, constant = split(rounded)
    return len(terms) == 1 and not constant and terms[0][0].ceil_of == (exact, terms[0][1])


def joined(boxes: Sequence[Box], more: Iterable[Box]) -> list[Box]:
    """Both, with neighbours made one. Past a limit, the oldest are forgotten."""
    found = _joined_in_turn(boxes, more)
    return found[max(len(found) - SEARCH.covering_windows, 0) :]


def united(boxes: Iterable[Box]) -> list[Box]:
    """With neighbours made one, in whatever order they come."""
    found = list(boxes)
    in_turn = _joined_in_turn((), found)
    if len(in_turn) <= 1:
        return in_turn
    dims = range(len(found[0]))
    for dim in reversed(dims):
        order = [*(other for other in dims if other != dim), dim]
        found.sort(key=lambda box: [split(box[each].offset)[1] for each in order])
        found = _joined_in_turn((), found)
    if len(found) == 1:
        return found
    # Sorting goes by constants, so it may part neighbours that came one after the other.
    known = set(found)
    return [*(box for box in in_turn if box not in known), *found]


def _joined_in_turn(boxes: Sequence[Box], more: Iterable[Box]) -> list[Box]:
    found = list(boxes)
    for box in more:
        while found and (both := _union(found[-1], box)) is not None:
            box = both
            found.pop()
        found.append(box)
    return found


def _union(first: Box, second: Box) -> Box | None:
    differing = [dim for dim, span in enumerate(first) if span != second[dim]]
    if len(differing) != 1:
        return None if differing else first
    dim = differing[0]
    for low, high in ((first[dim], second[dim]), (second[dim], first[dim])):
        if low.stride == high.stride == 1 and add(low.offset, low.size) == high.offset:
            return (*first[:dim], low._replace(size=add(low.size, high.size)), *first[dim + 1 :])
    return None


def covers(box: Box, sizes: Sequence[Index | None]) -> bool:
    """Whether it has every element of a tensor of these sizes."""
    return all(
        size is not None and span.offset == 0 and span.stride == 1 and is_at_most(size, span.size)
        for span, size in zip(box, sizes, strict=True)
    )
