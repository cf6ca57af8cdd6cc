"""Index values as linear expressions, so that offsets can be compared without knowing them."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from insitu.bindings import IrOperation, IrValue


@dataclass(slots=True, eq=False)
class Symbol:
    """An index value that is not a linear expression of others."""

    ir: IrValue
    number: int
    tick: int
    in_loop: bool
    earliest: int  # before `tick` if it can be computed again there, by `op` from `inputs`
    op: IrOperation | None = None
    inputs: "tuple[Symbol, ...]" = ()
    bound: "Index | None" = None  # it is never larger


Terms: TypeAlias = tuple[tuple[Symbol, int], ...]


class Linear(NamedTuple):
    terms: Terms  # not empty, and sorted by symbol
    constant: int


Index: TypeAlias = int | Linear


def split(index: Index) -> tuple[Terms, int]:
    return ((), index) if isinstance(index, int) else index


def add(left: Index, right: Index, factor: int = 1) -> Index:
    """`left + factor * right`."""
    if isinstance(left, int) and isinstance(right, int):
        return left + factor * right
    (left_terms, left_constant), (right_terms, right_constant) = split(left), split(right)
    factors = dict(left_terms)
    for symbol, scale in right_terms:
        factors[symbol] = factors.get(symbol, 0) + factor * scale
    terms = sorted((term for term in factors.items() if term[1]), key=lambda term: term[0].number)
    constant = left_constant + factor * right_constant
    return Linear(tuple(terms), constant) if terms else constant


def multiply(left: Index, right: Index) -> Index | None:
    """The product, or None if it is not linear."""
    if isinstance(left, int):
        return add(0, right, left)
    return add(0, left, right) if isinstance(right, int) else None


def is_at_most(left: Index, right: Index) -> bool:
    gap = add(right, left, -1)
    return isinstance(gap, int) and gap >= 0


def known_from(*indices: Index) -> int:
    """The tick at which the last symbol in `indices` is defined."""
    return max(
        (symbol.tick for index in indices if not isinstance(index, int) for symbol, _ in index[0]),
        default=0,
    )


def computable_from(*indices: Index) -> int:
    """The earliest tick at which all of `indices` could be computed."""
    return max((symbol.earliest for index in indices for symbol, _ in split(index)[0]), default=0)


def upper_bound(index: Index) -> Index:
    """`index`, with each symbol that has a known bound put at that bound."""
    result = index
    for symbol, scale in split(index)[0]:
        if scale > 0 and symbol.bound is not None:
            result = add(result, add(symbol.bound, Linear(((symbol, 1),), 0), -1), scale)
    return result
