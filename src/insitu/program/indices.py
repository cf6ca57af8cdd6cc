"""Index values as linear expressions, so that offsets can be compared without knowing them.

Index arithmetic wraps, so an expression stands for its value modulo 2^64. Its constant and its
scales are kept as signed 64-bit numbers, which makes `%i` and `%i + 2^62 * 4` one expression.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd
from typing import NamedTuple, TypeAlias

from insitu.support.bindings import IrOperation, IrValue

MODULUS = 2**64
MAX_INDEX = 2**63 - 1
FAR = 2**61  # Offsets into memory are far smaller, so a sum of a few of them does not wrap.


class Interval(NamedTuple):
    """The numbers `low` to `high`, each of which stands for the index that it wraps to."""

    low: int
    high: int

    @property
    def wraps(self) -> bool:
        return self.low < -MAX_INDEX - 1 or self.high > MAX_INDEX


ANY_INDEX = Interval(-MAX_INDEX - 1, MAX_INDEX)


@dataclass(slots=True, eq=False)
class Symbol:
    """An index value that is not a linear expression of others."""

    ir: IrValue
    number: int  # to sort terms by
    point: int  # at which it is defined
    in_loop: bool
    earliest: int  # before `point` if it can be computed again there, by `op` from `inputs`
    op: IrOperation | None = None
    inputs: "tuple[Symbol, ...]" = ()
    clones: int = 0  # how many ops that takes at most
    interval: Interval = ANY_INDEX
    bound: "Index | None" = None  # it is never larger
    bounds: "tuple[Index, ...]" = ()  # nor than any of these
    # For proofs, a product is multiplied out. Each product of two symbols in that is a symbol which
    # no op computes.
    expansion: "Index | None" = None
    factors: "tuple[Symbol, Symbol] | None" = None
    clamps: "Index | None" = None  # it is the larger of this and 0
    least_of: "Sequence[Index]" = ()  # it is the least of these
    ceil_of: "tuple[Index | None, Index | None] | None" = None  # it is their quotient, rounded up
    is_cut: bool = False  # a search gave up here, so more could be known of it


Terms: TypeAlias = tuple[tuple[Symbol, int], ...]


class Linear(NamedTuple):
    """The sum of each symbol times its scale, and the constant."""

    terms: Terms  # not empty, and sorted by symbol
    constant: int


Index: TypeAlias = int | Linear


def wrap(number: int) -> int:
    """As a signed 64-bit number."""
    return number if abs(number) <= MAX_INDEX else (number + 2**63) % MODULUS - 2**63


def split(index: Index) -> tuple[Terms, int]:
    return ((), index) if isinstance(index, int) else index


def add(left: Index, right: Index, factor: int = 1) -> Index:
    """`left + factor * right`."""
    if isinstance(right, int):
        if isinstance(left, int):
            return wrap(left + factor * right)
        return Linear(left.terms, wrap(left.constant + factor * right))
    left_terms, left_constant = split(left)
    scales = dict(left_terms)
    for symbol, scale in right.terms:
        scales[symbol] = wrap(scales.get(symbol, 0) + factor * scale)
    terms = [term for term in scales.items() if term[1]]
    terms.sort(key=lambda term: term[0].number)
    constant = wrap(left_constant + factor * right.constant)
    return Linear(tuple(terms), constant) if terms else constant


def multiply(left: Index, right: Index) -> Index | None:
    """The product, or None if it is not linear."""
    if isinstance(left, int):
        return add(0, right, left)
    return add(0, left, right) if isinstance(right, int) else None


def is_at_most(left: Index, right: Index) -> bool:
    """Whether that is sure. Only for offsets and sizes of windows, which lie within memory."""
    gap = add(right, left, -1)
    return isinstance(gap, int) and 0 <= gap < FAR


def interval_of(index: Index) -> Interval:
    terms, low = split(index)
    high = low
    for symbol, scale in terms:
        ends = symbol.interval.low * scale, symbol.interval.high * scale
        low, high = low + min(ends), high + max(ends)
    return Interval(low, high)


def signed_interval(index: Index) -> Interval:
    """The least and the greatest value that a signed comparison can find in `index`."""
    interval = interval_of(index)
    return ANY_INDEX if interval.wraps else interval


def may_be_zero(index: Index) -> bool:
    terms, constant = split(index)
    if constant % gcd(MODULUS, *(scale for _, scale in terms)):
        return False  # such as 2 * %i + 1
    low, high = interval_of(index)
    return high // MODULUS * MODULUS >= low


def known_from(*indices: Index) -> int:
    """The point at which the last symbol in `indices` is defined."""
    point = 0
    for index in indices:
        for symbol, _ in () if isinstance(index, int) else index.terms:
            point = max(point, symbol.point)
    return point


def computable_from(*indices: Index) -> int:
    """The earliest point at which all of `indices` could be computed."""
    return max([symbol.earliest for each in indices for symbol, _ in split(each)[0]], default=0)


def most_elements(size: Index) -> Index:
    """A bound on the size of a window that is not empty."""
    terms, constant = split(size)
    clamped = terms[0][0].clamps if len(terms) == 1 and (terms[0][1], constant) == (1, 0) else None
    return upper_bound(size if clamped is None else clamped)


def upper_bound(index: Index) -> Index:
    """`index`, with each symbol that has a known bound put at that bound.

    `2 * min(%n, 4)` is not bounded by 8 unless `%n` is known not to be so low that it wraps.
    """
    terms, constant = split(index)
    is_plain = len(terms) == 1 and terms[0][1] == 1 and constant >= 0
    if not is_plain and interval_of(index).wraps:
        return index
    result = index
    for symbol, scale in terms:
        if scale > 0 and symbol.bound is not None:
            result = add(result, add(symbol.bound, Linear(((symbol, 1),), 0), -1), scale)
    return result
