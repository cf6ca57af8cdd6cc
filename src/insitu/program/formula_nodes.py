"""The nodes that formulas are made of, and what each kind of node computes.

Every node is a signed 64-bit number, and is defined for every input. A narrower integer is held
with its sign extended, so a condition that holds is -1.

Invariant: equal formulas are one object, and nothing here depends on the order in which they were
made. No walk is recursive.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from math import prod
from threading import RLock
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from insitu.program.indices import MAX_INDEX, MODULUS, wrap

MIN_INDEX = -MAX_INDEX - 1
HUGE = 2**56  # more bytes than any machine has; counts stop growing here
LONGEST = 2**48  # No dimension of an argument is longer, so `12 * dim / 12` is `dim`.


class Input(NamedTuple):
    """A dynamic size of a tensor or memref argument, or with None an integer argument itself."""

    argument: int
    dim: int | None


class Kind(IntEnum):
    INPUT = auto()  # `numbers` are the argument, the dimension or -1, and the width
    # On counts, which are never negative. These saturate.
    SUM = auto()  # of each operand times its number, and of the last number
    PRODUCT = auto()
    LARGEST = auto()
    PADDING = auto()  # from its operand up to a multiple of its number
    # On the program's integers. These wrap.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()  # towards zero, by neither 0 nor -1
    UNSIGNED_DIVIDE = auto()  # not by 0
    MIN = auto()
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()  # by 0 to 63, as are the next two
    SHIFT_RIGHT = auto()
    UNSIGNED_SHIFT_RIGHT = auto()
    EQUAL = auto()
    LESS = auto()
    SELECT = auto()


class Formula:
    """Made by `node` alone, and never changed."""

    __slots__ = (
        *("kind", "operands", "numbers", "digest"),
        *("low", "high", "unit", "weight", "count", "__weakref__"),
    )
    kind: Kind
    operands: tuple[Size, ...]
    numbers: tuple[int, ...]
    digest: int  # of its structure, to sort by
    low: int
    high: int
    unit: int  # It is a multiple of this, unless it has saturated.
    weight: int  # its value if all but sums and `LARGEST` were 1: no smaller than that of its parts
    count: Size | None  # the same sum or product of counts, but saturating

    @property
    def input(self) -> Input:
        argument, dim, _ = self.numbers
        return Input(argument, None if dim < 0 else dim)


Size: TypeAlias = int | Formula

# A node leaves this table with its last user.
_NODES: WeakValueDictionary[object, Formula] = WeakValueDictionary()
_MAKING = RLock()


def node(
    kind: Kind,
    operands: tuple[Size, ...],
    numbers: tuple[int, ...],
    low: int,
    high: int,
    *,
    unit: int = 1,
    weight: int = 1,
    count: Size | None = None,
) -> Formula:
    """All that comes after `numbers` must follow from what comes before."""
    key = (kind, operands, numbers)
    with _MAKING:
        made = _NODES.get(key)
        if made is None:
            made = _NODES[key] = Formula()
            made.kind, made.operands, made.numbers = key
            made.digest = hash((int(kind), *map(digest_of, (*operands, *numbers))))
            made.low, made.high = low, high
            made.unit, made.weight, made.count = unit, weight, count
    return made


def formula_of(input_: Input, width: int = 64) -> Formula:
    """`width` is that of an integer argument."""
    argument, dim = input_
    if dim is not None:
        return node(Kind.INPUT, (), (argument, dim, 64), 0, LONGEST)
    return node(Kind.INPUT, (), (argument, -1, width), -(1 << width - 1), (1 << width - 1) - 1)


def digest_of(size: Size) -> int:
    """The same in every process. Python's own hash of -1 is that of -2."""
    return hash(divmod(size % MODULUS, 2**32)) if isinstance(size, int) else size.digest


def low_of(size: Size) -> int:
    return size if isinstance(size, int) else size.low


def high_of(size: Size) -> int:
    """The most that it can be, whatever the inputs are."""
    return size if isinstance(size, int) else size.high


def weight_of(size: Size) -> int:
    return size if isinstance(size, int) else size.weight


def in_order(sizes: Iterable[Size], known: Container[Formula] = ()) -> Iterator[Formula]:
    """Each node behind `sizes` once, after its operands. It stops at those that are `known`."""
    seen: set[Formula] = set()
    path: list[tuple[Formula | None, Iterator[Size]]] = [(None, iter(sizes))]
    while path:
        for size in path[-1][1]:
            if not (isinstance(size, int) or size in seen or size in known):
                seen.add(size)
                path.append((size, iter(size.operands)))
                break
        else:
            if (finished := path.pop()[0]) is not None:
                yield finished


def signed(number: int, width: int) -> int:
    half = 1 << width - 1
    return (number + half) % (2 * half) - half


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_MEANINGS: dict[Kind, Callable[..., int]] = {
    Kind.PRODUCT: lambda *factors: min(prod(factors), HUGE),
    Kind.LARGEST: max,
    Kind.ADD: operator.add,
    Kind.SUBTRACT: operator.sub,
    Kind.MULTIPLY: operator.mul,
    Kind.DIVIDE: _divide,
    Kind.UNSIGNED_DIVIDE: lambda left, right: (left % MODULUS) // (right % MODULUS),
    Kind.MIN: min,
    Kind.MAX: max,
    Kind.AND: operator.and_,
    Kind.OR: operator.or_,
    Kind.XOR: operator.xor,
    Kind.SHIFT_LEFT: operator.lshift,
    Kind.SHIFT_RIGHT: operator.rshift,
    Kind.UNSIGNED_SHIFT_RIGHT: lambda left, right: (left % MODULUS) >> right,
    Kind.EQUAL: lambda left, right: -(left == right),
    Kind.LESS: lambda left, right: -(left < right),
    Kind.SELECT: lambda condition, then, otherwise: then if condition else otherwise,
}


def computed(kind: Kind, values: Sequence[int], numbers: Sequence[int] = ()) -> int:
    """What a node gives for these values of its operands."""
    if kind is Kind.SUM:
        return min(sum(map(operator.mul, values, numbers), numbers[-1]), HUGE)
    if kind is Kind.PADDING:
        return -min(values[0], HUGE) % numbers[0]
    return wrap(_MEANINGS[kind](*values))


def evaluate(
    sizes: Sequence[Size], given: Mapping[Input, int], known: dict[Formula, int] | None = None
) -> list[int]:
    """`known` keeps the values of nodes from one call to the next, for the same inputs."""
    values = {} if known is None else known
    for each in in_order(sizes, values):
        if each.kind is Kind.INPUT:
            values[each] = signed(given[each.input], each.numbers[2])
        else:
            operands = [n if isinstance(n, int) else values[n] for n in each.operands]
            values[each] = computed(each.kind, operands, each.numbers)
    return [size if isinstance(size, int) else values[size] for size in sizes]


def inputs_of(sizes: Iterable[Size]) -> list[Input]:
    """By argument, and then by dimension."""
    leaves = {each.input for each in in_order(sizes) if each.kind is Kind.INPUT}
    return sorted(leaves, key=lambda leaf: (leaf.argument, leaf.dim or 0))
