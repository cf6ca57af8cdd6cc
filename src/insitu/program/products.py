"""Compares spans whose offsets are multiples of a size that is only known at run time.

    tensor.extract_slice %t[%i * %n] [%n] [1]    // is clear of [(%i + 1) * %n] [%n]

Indices are *expanded* for that, into sums of products. But they wrap: 4 * %n is 0 if %n is 2^62.
So a multiple of %n counts only where %n is known to be *small*. The size of a window that is not
empty is small, and so is the distance between two offsets in one buffer. Even a small number wraps
if it is taken often enough, so tiles that are many tiles apart need more: a `ShortSpan`.

Invariant: spans are said to miss only if they do so for every value of their symbols with which
they are in bounds.
"""

from collections.abc import Iterable, Iterator

from insitu.program.indices import Index, Linear, Symbol, add, interval_of, known_from, split
from insitu.program.windows import Span, Trips
from insitu.support.limits import SEARCH, give_up

SMALL = 2**48  # No buffer has as many elements.
FEW = 2**14  # So many times a small number does not wrap.
MANY = 2**26  # Nor does so many times the size of a `ShortSpan`.


class ShortSpan(Span):
    """A span whose size is below 2^36 whenever its window is taken. `analysis.rows` shows that."""

    __slots__ = ()


def few_tiles() -> int:
    """How many tiles apart two spans may lie and still be told apart, if neither is short."""
    return min(SEARCH.tile_distance, FEW)


def expanded(index: Index) -> Index:
    """With each product multiplied out, so that equal sums of products are one expression."""
    for symbol, scale in split(index)[0]:
        if symbol.expansion is not None:
            index = add(index, add(symbol.expansion, Linear(((symbol, 1),), 0), -1), scale)
    return index


def slope(index: Index, counter: Symbol, start: int) -> Index | None:
    """What adding 1 to `counter` adds to `index`. None if other symbols from `start` on count."""
    total: Index = 0
    for symbol, scale in split(expanded(index))[0]:
        factors = [*(symbol.factors or [symbol])]
        if counter in factors:
            factors.remove(counter)
            total = add(total, Linear(((factors[0], 1),), 0) if factors else 1, scale)
        if any(factor.point >= start for factor in factors):
            return None
    return total


def _widths(span: Span) -> Iterator[Index]:
    """Numbers that its size does not exceed, the size itself first."""
    yield expanded(span.size)
    terms, constant = split(span.size)
    if len(terms) == 1 and (terms[0][1], constant) == (1, 0):
        yield from map(expanded, terms[0][0].bounds)


def _times_over(distance: Index, width: Index) -> int:
    """How many times `width` the distance is, if the rest cannot be negative. Otherwise 0."""
    terms, times = split(width)[0], 1
    if terms:
        symbol, scale = terms[0]
        times = dict(split(distance)[0]).get(symbol, 0) // scale
    rest = interval_of(add(distance, width, -times))
    return times if times > 0 and rest.low >= 0 and not rest.wraps else 0


def _is_small(width: Index, *spans: Span) -> bool:
    return width < SMALL if isinstance(width, int) else _is_size_of_one(width, spans)


def _is_size_of_one(width: Index, spans: Iterable[Span]) -> bool:
    return any(expanded(span.size) == width for span in spans)


def ends_before(first: Span, second: Span) -> bool:
    gap = add(second.offset, first.offset, -1)
    if isinstance(gap, int) or first.stride != 1 or second.stride != 1:
        return False
    gap = expanded(gap)
    for width in _widths(first):
        # Twice a positive number can wrap only to a negative one, and that is no offset.
        if gap == width or (first.offset == 0 and gap == add(width, width)):
            return True
        times = _times_over(gap, width)
        if times and _is_small(width, first, second):
            short = (span for span in (first, second) if isinstance(span, ShortSpan))
            if times <= few_tiles() or (times <= MANY and _is_size_of_one(width, short)):
                return True
            give_up("tile_distance")
    return False


def moves_clear(now: Span, later: Span, trips: Trips, point: int) -> bool:
    """Whether each trip of a loop takes `later` further from where `now` is, and never back.

    `point` is where the last symbol of the window of `later` is defined.
    """
    counter, step = trips.counter, trips.step
    if counter is None or not isinstance(step, int) or now.stride != 1 or later.stride != 1:
        return False
    if (per_count := slope(later.offset, counter, trips.start)) is None:
        return False
    move = add(0, per_count, step)
    gap = add(expanded(add(later.offset, now.offset, -1)), move)
    is_bounded = any(point in points for points in trips.moves.get(move, ()))
    for behind, sign in ((now, 1), (later, -1)):
        for width in (each for each in _widths(behind) if known_from(each) < trips.start):
            onward = add(0, move, sign)
            times = _times_over(onward, width)
            if not 0 < times <= FEW or onward != add(0, width, times):
                continue
            is_small = _is_small(width, now, later) or (is_bounded and times == 1)
            if not (is_small and 0 < _times_over(add(0, gap, sign), width) <= FEW):
                continue
            if is_bounded or times * (counter.interval.high - counter.interval.low) <= few_tiles():
                return True
            give_up("tile_distance")
    return False
