"""Whether the iterations of a parallel loop each have a window to themselves.

`are_apart` proves that they do, and `may_meet` finds a reason to think that they do not. Where
neither can tell, `enumeration.py` tries every iteration.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from insitu.program.indices import (
    FAR,
    Index,
    Linear,
    Symbol,
    add,
    interval_of,
    is_at_most,
    known_from,
    most_elements,
    multiply,
    split,
)
from insitu.program.products import expanded, slope
from insitu.program.windows import Box, Span


class Counting(NamedTuple):
    """A loop's counter goes from `lower` in steps of `step`, and stays below `upper`."""

    lower: Index
    upper: Index
    step: Index


class Counter(NamedTuple):
    symbol: Symbol
    counting: Counting

    @property
    def varies(self) -> bool:
        """Whether it may take more than one value."""
        lower, upper, step = self.counting
        length = interval_of(add(upper, lower, -1))
        is_long = length.wraps or length.high > max(interval_of(step).low, 1)
        return upper != add(lower, step) and is_long

    @property
    def travel(self) -> int:
        """No two of its values differ by more."""
        (low, high), (lower, _, step) = self.symbol.interval, self.counting
        if isinstance(lower, int) and isinstance(step, int) and step > 0:
            return (high - low) // step * step
        return high - low


def are_apart(box: Box, counters: Sequence[Counter]) -> bool:
    """Whether the window tells every counter, so that no two iterations have an element in common.

    scf.forall (%i, %j) in (4, 2) { ... %t[%i] [1] [1] ... }    // not so: it does not tell %j
    """
    varying = {counter.symbol: counter for counter in counters if counter.varies}
    if not varying:
        return True
    fixed = {counter.symbol for counter in counters} - varying.keys()
    told = {symbol for span in box for symbol in _told_by(span, varying, fixed)}
    return len(told) == len(varying)


def may_meet(box: Box, counters: Sequence[Counter]) -> bool:
    """Whether a step of one counter, or of two, moves the window by less than its size.

    Where the offsets are not linear in the counters, the loop is trusted to be free of races.
    """
    symbols = {counter.symbol for counter in counters}
    start = counters[0].symbol.point
    varying = [counter for counter in counters if counter.varies]
    terms = [term for span in box for term in split(span.offset)[0]]
    unknown = [symbol for symbol, _ in terms if symbol.point >= start and symbol not in symbols]
    if unknown:
        return bool(varying) and any(symbol.is_cut for symbol in unknown)
    moves = [[_move(span, counter) for span in box] for counter in varying]
    for first, second in combinations(list(moves), 2):
        pairs = list(zip(first, second, strict=True))
        moves += [[add(a, b, sign) for a, b in pairs] for sign in (1, -1)]
    return any(all(map(_stays_near, box, move)) for move in moves)


def _move(span: Span, counter: Counter) -> Index:
    scale = dict(split(span.offset)[0]).get(counter.symbol, 0)
    return add(0, counter.counting.step, scale)


def _stays_near(span: Span, move: Index) -> bool:
    if not isinstance(move, int) or not isinstance(span.size, int):
        return move == 0
    return move == 0 or (span.stride == 1 and abs(move) < span.size)


def _told_by(span: Span, varying: dict[Symbol, Counter], fixed: set[Symbol]) -> list[Symbol]:
    """The counters that are equal in any two iterations whose spans meet."""
    if not isinstance(span.stride, int) or span.stride <= 0:
        return []
    start = next(iter(varying)).point
    scales: list[tuple[Index, Counter]] = []
    for symbol, scale in split(span.offset)[0]:
        if symbol in varying:
            scales.append((abs(scale), varying[symbol]))
        elif symbol.point >= start and symbol not in fixed:
            product = _as_product(symbol, varying) if scale == 1 else None
            if product is None:
                return []
            scales.append(product)
    width = add(1 - span.stride, expanded(most_elements(span.size)), span.stride)
    if known_from(width) >= start or len(scales) > len({c.symbol for _, c in scales}):
        return []
    # Like the digits of a number, each counter must step over all that the finer ones reach.
    scales.sort(key=lambda pair: interval_of(multiply(pair[0], pair[1].counting.step) or 0).low)
    for factor, counter in scales:
        move = multiply(factor, counter.counting.step)
        if move is None or not is_at_most(width, expanded(move)):
            return []
        if counter is not scales[-1][1]:
            if not isinstance(factor, int) or factor * counter.travel > FAR:
                return []
            width = add(width, factor * counter.travel)
    return [counter.symbol for _, counter in scales]


def _as_product(symbol: Symbol, varying: dict[Symbol, Counter]) -> tuple[Index, Counter] | None:
    """A counter times a tile size that is only known at run time."""
    index, start = Linear(((symbol, 1),), 0), next(iter(varying)).point
    for counter in varying.values():
        factor = slope(index, counter.symbol, start)
        if factor is not None and not isinstance(factor, int):
            return factor, counter
    return None
