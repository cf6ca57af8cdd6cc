"""Counts of bytes as formulas of a function's arguments, and what can be proved of them.

A count is kept as the largest of a few sums, such as `max(8 * n + 64, 4 * n * m)`, so one count has
one spelling however it was added up. A sum that grows too long counts as one term from then on.

Invariant: arithmetic saturates at `HUGE`, and takes a negative operand for 0. Whatever is proved
holds unless a count has reached `HUGE`, so whoever uses offsets must test their total.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import product as cartesian
from math import gcd, lcm, prod
from typing import TypeAlias

from insitu.program.formula_nodes import (
    HUGE,
    Formula,
    Input,
    Kind,
    Size,
    digest_of,
    evaluate,
    formula_of,
    high_of,
    inputs_of,
    low_of,
    node,
    weight_of,
)
from insitu.program.formula_text import spell

__all__ = [
    "HUGE",
    "Formula",
    "Input",
    "Size",
    "aligned",
    "evaluate",
    "find_overlap",
    "formula_of",
    "high_of",
    "inputs_of",
    "is_at_most",
    "is_multiple",
    "largest",
    "product",
    "spell",
    "total",
]

# Past these a formula is not taken apart again, so each step of arithmetic takes constant time.
_MOST_TERMS = 12
_MOST_CHOICES = 4

Terms: TypeAlias = dict[Size, int]  # the factor of each; the constant is that of the term 1


def total(*sizes: Size) -> Size:
    """The sum. `max(a, b) + c` becomes `max(a + c, b + c)`, while the choices are few."""
    if all(isinstance(size, int) for size in sizes):
        return min(sum(max(high_of(size), 0) for size in sizes), HUGE)
    counts = [count for count in map(as_count, sizes) if count != 0]
    if len(counts) == 1:
        return counts[0]
    choices = [_choices(count) for count in counts]
    if prod(map(len, choices)) > _MOST_CHOICES:
        choices = [[count] for count in counts]
    return largest(*[_sum(_added(map(_terms, parts))) for parts in cartesian(*choices)])


def largest(*sizes: Size) -> Size:
    """The maximum, without the choices that are a part of another."""
    choices = {choice for size in sizes for choice in _choices(as_count(size))}
    if len(choices) < 2:
        return choices.pop() if choices else 0
    kept: list[Size] = []
    for choice in sorted(choices, key=lambda each: (-weight_of(each), digest_of(each))):
        if not any(_is_part(choice, other) for other in kept[: 2 * _MOST_CHOICES]):
            kept.append(choice)
    if len(kept) == 1:
        return kept[0]
    low, high, unit = max(map(low_of, kept)), max(map(high_of, kept)), gcd(*map(_unit, kept))
    return node(Kind.LARGEST, tuple(kept), (), low, high, unit=unit, weight=weight_of(kept[0]))


def product(*sizes: Size) -> Size:
    scale, factors = 1, list[Formula]()
    for count in map(as_count, sizes):
        if isinstance(count, Formula) and count.kind is Kind.SUM and count.numbers[1:] == (0,):
            scale, count = scale * count.numbers[0], count.operands[0]
        if isinstance(count, int):
            scale *= count
        elif count.kind is Kind.PRODUCT and len(count.operands) <= _MOST_TERMS:
            factors += [each for each in count.operands if isinstance(each, Formula)]
        else:
            factors.append(count)
    if not (factors and scale):
        return min(scale, HUGE)
    whole, *others = factors = sorted(factors, key=_place)
    if others:
        low, high = (min(prod(map(end, factors)), HUGE) for end in (low_of, high_of))
        unit = prod(map(_unit, factors))
        whole = node(Kind.PRODUCT, tuple(factors), (), low, high, unit=_modest(unit))
    scaled = ({term: n * scale for term, n in _terms(each).items()} for each in _choices(whole))
    return largest(*map(_sum, scaled))


def aligned(size: Size, alignment: int) -> Size:
    """Rounded up to a multiple of `alignment`."""
    count = as_count(size)
    if is_multiple(count, alignment):
        return count
    return largest(*[total(choice, padding(choice, alignment)) for choice in _choices(count)])


def padding(size: Size, alignment: int) -> Size:
    """What `aligned` adds. It is a term of its own, which leaves the others plain to see."""
    count = as_count(size)
    rest = _unpadded(_terms(count), alignment).items()
    odd = _sum({term: n % alignment for term, n in rest if n * _unit(term) % alignment})
    if isinstance(odd, int):
        return -odd % alignment
    return node(Kind.PADDING, (odd,), (alignment,), 0, alignment - 1)


def as_count(size: Size) -> Size:
    """The same number if it is not negative, and otherwise 0."""
    if isinstance(size, int):
        return min(max(size, 0), HUGE)
    if size.count is not None:
        return size.count
    if size.high <= 0:
        return 0
    return size if size.low >= 0 else node(Kind.MAX, (size, 0), (), 0, size.high)


def is_count(size: Size) -> bool:
    """Whether `as_count` leaves its value as it is."""
    return low_of(size) >= 0 or (isinstance(size, Formula) and size.count is not None)


def is_multiple(size: Size, alignment: int) -> bool:
    return _unit(size) % alignment == 0


def is_at_most(small: Size, large: Size) -> bool:
    """Whether their structure shows that for every input."""
    if isinstance(small, int) and isinstance(large, int):
        return small <= large
    if small is large or high_of(small) <= low_of(large):
        return True
    return is_count(large) and _Ceiling(as_count(large)).covers(small)


def find_overlap(
    spans: Sequence[tuple[int, int]], sizes: Sequence[Size], offsets: Sequence[Size], size: Size
) -> tuple[int, int | None] | None:
    """Two blocks that are live together and may overlap, or one that may end past `size` and None.

    It proves only that each block lies between its neighbours. The other pairs follow from that.
    """
    ends = [total(offset, each) for offset, each in zip(offsets, sizes, strict=True)]
    ceilings: dict[Size, _Ceiling] = {}

    def fits(block: int, top: Size) -> bool:
        if top not in ceilings:
            ceilings[top] = _Ceiling(as_count(top))
        return is_count(top) and ceilings[top].covers(ends[block])

    for block, offset in enumerate(offsets):
        if not (is_count(offset) and fits(block, size)):
            return block, None
    heights = {n: weight_of(offset) for n, offset in enumerate(offsets) if as_count(sizes[n]) != 0}
    pairs = neighbours(spans, sorted(heights, key=heights.__getitem__))
    return next(((low, high) for low, high in pairs if not fits(low, offsets[high])), None)


def neighbours(spans: Sequence[tuple[int, int]], order: Sequence[int]) -> Iterator[tuple[int, int]]:
    """With blocks stacked in `order`: a lower and a higher one that meet as either begins."""
    events = []
    for rank, block in enumerate(order):
        start, end = spans[block]
        if start < end:
            events += [(start, True, rank), (end, False, rank)]
    live: list[int] = []
    for _, begins, rank in sorted(events):
        place = bisect_left(live, rank)
        if not begins:
            del live[place]
            continue
        if place:
            yield order[live[place - 1]], order[rank]
        if place < len(live):
            yield order[rank], order[live[place]]
        live.insert(place, rank)


class _Ceiling:
    """Tells which counts are no larger than one."""

    def __init__(self, top: Size) -> None:
        self._top = top
        self._covered = {top}
        if isinstance(top, Formula) and top.kind is Kind.LARGEST:
            self._covered.update(top.operands)

    def covers(self, size: Size) -> bool:
        pending, seen = [as_count(size)], set[Size]()
        for count in pending:
            if count in seen or count in self._covered:
                continue
            seen.add(count)
            is_choice = isinstance(count, Formula) and count.kind is Kind.LARGEST
            if not (is_choice and len(_choices(count)) > 1) and self._has_part(count):
                continue
            if not (isinstance(count, Formula) and is_choice):
                return False
            pending += count.operands
        self._covered |= seen
        return True

    def _has_part(self, count: Size) -> bool:
        if high_of(count) <= low_of(self._top):
            return True
        pending, seen = [self._top], {self._top}
        for whole in pending:
            if _is_part(count, whole):
                return True
            if isinstance(whole, Formula) and whole.kind in (Kind.SUM, Kind.LARGEST):
                for part in whole.operands:
                    if weight_of(part) < weight_of(count) or part in seen:
                        continue
                    if _is_part(count, part):
                        return True
                    seen.add(part)
                    pending.append(part)
        return False


def _choices(count: Size) -> Sequence[Size]:
    """The few counts that it is the largest of, or else itself."""
    if isinstance(count, int) or count.kind is not Kind.LARGEST:
        return (count,)
    return count.operands if len(count.operands) <= _MOST_CHOICES else (count,)


def _terms(count: Size) -> Terms:
    """A long sum counts as one term."""
    is_long = isinstance(count, Formula) and len(count.operands) > _MOST_TERMS
    return {count: 1} if is_long else _all_terms(count)


def _all_terms(count: Size) -> Terms:
    if isinstance(count, int):
        return {1: count}
    if count.kind is not Kind.SUM:
        return {count: 1}
    return dict(zip((*count.operands, 1), count.numbers, strict=True))


def _added(parts: Iterable[Terms]) -> Terms:
    terms: Terms = {}
    for part in parts:
        for term, factor in part.items():
            terms[term] = terms.get(term, 0) + factor
    return terms


def _is_part(small: Size, large: Size) -> bool:
    """Whether `large` has each term of `small`, with a factor that is no less."""
    terms = _all_terms(large)
    return small is large or all(
        factor <= terms.get(term, 0) for term, factor in _terms(small).items()
    )


def _place(term: Formula) -> tuple[int, tuple[int, ...], int]:
    return term.kind, term.numbers if term.kind is Kind.INPUT else (), term.digest


def _sum(terms: Terms) -> Size:
    terms = {term: min(factor, HUGE) for term, factor in terms.items()}
    constant = terms.get(1, 0)
    operands = sorted([t for t, n in terms.items() if n and isinstance(t, Formula)], key=_place)
    factors = [terms[term] for term in operands]
    if not operands or (factors == [1] and not constant):
        return operands[0] if operands else constant
    low = high = weight = constant
    for term, factor in zip(operands, factors, strict=True):
        low, high = low + factor * term.low, high + factor * term.high
        weight += factor * term.weight
    unit = gcd(*[factor * _unit(term) for term, factor in terms.items()])
    moduli = {term.numbers[0] for term in operands if term.kind is Kind.PADDING}
    for modulus in moduli and {*moduli, gcd(*moduli)}:
        rest = _unpadded(terms, modulus).items()
        unit = lcm(unit, gcd(modulus, *[factor * _unit(term) for term, factor in rest]))
    numbers, low, high = (*factors, constant), min(low, HUGE), min(high, HUGE)
    return node(Kind.SUM, tuple(operands), numbers, low, high, unit=_modest(unit), weight=weight)


def _modest(unit: int) -> int:
    """A divisor of it that is below `HUGE`, and keeps each alignment."""
    return unit if 0 < unit < HUGE else gcd(unit, HUGE // 2)


def _unit(size: Size) -> int:
    return size if isinstance(size, int) else size.unit


def _unpadded(terms: Terms, modulus: int) -> Terms:
    """Equal to `terms` modulo `modulus`: a padding and what it pads cancel out."""
    parts = []
    for term, factor in terms.items():
        if isinstance(term, int) or term.kind is not Kind.PADDING or term.numbers[0] % modulus:
            parts.append({term: factor})
        else:
            (padded,) = term.operands
            cancelled = {padded: 1} if padded in terms else _all_terms(padded)
            parts.append({each: -factor * n for each, n in cancelled.items()})
    return _added(parts)
