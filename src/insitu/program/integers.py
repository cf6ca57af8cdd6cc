"""A program's integer arithmetic on formulas, in 64 bits.

Exporters compute one size again in each layer, as in `select(n < 0, 1, n) * 12 / 12`. Each function
here folds what it can, so that all of those become `n`.

Invariant: each gives what the program's op gives, wherever that is defined. Elsewhere, as for a
division by zero, it gives some number and does not trap.
"""

from collections.abc import Callable, Sequence
from functools import partial

from insitu.program.formula_nodes import (
    MIN_INDEX,
    Formula,
    Kind,
    Size,
    computed,
    digest_of,
    high_of,
    low_of,
    node,
    signed,
)
from insitu.program.formulas import is_count, largest, padding, product, total
from insitu.program.indices import MAX_INDEX, wrap

TRUE, FALSE = -1, 0
_MOST_OPERANDS = 8  # of a `min` or `max` that is merged with the one around it


def _make(
    kind: Kind,
    operands: tuple[Size, ...],
    low: int = MIN_INDEX,
    high: int = MAX_INDEX,
    counting: Callable[..., Size] | None = None,
) -> Size:
    """`low` and `high` are what it could be if it did not wrap."""
    if all(isinstance(each, int) for each in operands):
        return computed(kind, [*map(low_of, operands)])
    if low < MIN_INDEX or high > MAX_INDEX:
        low, high = MIN_INDEX, MAX_INDEX
    if low == high:
        return low
    count = counting(*operands) if counting and all(map(is_count, operands)) else None
    return node(kind, operands, (), low, high, count=count)


def _ordered(*operands: Size) -> tuple[Size, ...]:
    """Constants come last."""
    return tuple(sorted(operands, key=lambda each: (isinstance(each, int), digest_of(each))))


def _split(size: Size, kind: Kind, neutral: int) -> tuple[Size, int]:
    """`size` as an op of this kind on something and a constant."""
    if isinstance(size, Formula) and size.kind is kind and isinstance(size.operands[1], int):
        return size.operands[0], size.operands[1]
    return size, neutral


def same(size: Size) -> Size:
    """What a cast computes, before its result is cut to its width."""
    return size


def add(left: Size, right: Size) -> Size:
    left, right = _ordered(left, right)
    if isinstance(right, int):
        left, constant = _split(left, Kind.ADD, 0)
        if (right := wrap(right + constant)) == 0:
            return left
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Formula) and one.kind is Kind.SUBTRACT and one.operands[1] == other:
            return one.operands[0]
    low, high = low_of(left) + low_of(right), high_of(left) + high_of(right)
    return _make(Kind.ADD, (left, right), low, high, total)


def subtract(left: Size, right: Size) -> Size:
    if isinstance(right, int):
        return add(left, wrap(-right))
    if left is right:
        return 0
    if isinstance(left, Formula) and left.kind is Kind.ADD and right in left.operands:
        return left.operands[left.operands[0] is right]
    low, high = low_of(left) - right.high, high_of(left) - right.low
    return _make(Kind.SUBTRACT, (left, right), low, high)


def multiply(left: Size, right: Size) -> Size:
    (left, one), (right, other) = (_split(each, Kind.MULTIPLY, 1) for each in _ordered(left, right))
    if isinstance(right, int):
        return _times(left, wrap(one * right))
    return _times(_times(*_ordered(left, right)), wrap(one * other))


def _times(left: Size, right: Size) -> Size:
    if right in (0, 1):
        return left if right else 0
    ends = [a(left) * b(right) for a in (low_of, high_of) for b in (low_of, high_of)]
    return _make(Kind.MULTIPLY, (left, right), min(ends), max(ends), product)


def _extreme(kind: Kind, *sizes: Size) -> Size:
    parts: set[Size] = set()
    for size in sizes:
        if isinstance(size, Formula) and size.kind is kind and len(size.operands) < _MOST_OPERANDS:
            parts.update(size.operands)
        else:
            parts.add(size)
    choose = min if kind is Kind.MIN else max
    low, high = choose(map(low_of, parts)), choose(map(high_of, parts))
    if kind is Kind.MIN:
        best = min(_ordered(*parts), key=high_of)
        kept = [each for each in parts if each == best or low_of(each) < high]
    else:
        best = max(_ordered(*parts), key=low_of)
        kept = [each for each in parts if each == best or high_of(each) > low]
    if kind is Kind.MAX and len(kept) <= _MOST_OPERANDS:
        kept = [each for each in kept if not any(cap in kept for cap in _caps(each))]
        best = kept[0] if len(kept) == 1 else best
    counting = largest if kind is Kind.MAX else None
    return _make(kind, _ordered(*kept), low, high, counting) if kept[1:] else best


def _caps(size: Size) -> Sequence[Size]:
    """Operands that it is never above. A size that shrinks in a loop thus keeps its first bound."""
    if isinstance(size, int):
        return ()
    if size.kind is Kind.MIN:
        return size.operands
    if size.kind in (Kind.DIVIDE, Kind.SHIFT_RIGHT) and min(map(low_of, size.operands)) >= 0:
        return size.operands[:1]
    base, constant = _split(size, Kind.ADD, 0)
    return (base,) if constant < 0 and low_of(base) + constant >= MIN_INDEX else ()


minimum = partial(_extreme, Kind.MIN)
maximum = partial(_extreme, Kind.MAX)


def less(left: Size, right: Size) -> Size:
    if left == right or low_of(left) >= high_of(right):
        return FALSE
    return TRUE if high_of(left) < low_of(right) else _make(Kind.LESS, (left, right), TRUE, FALSE)


def equal(left: Size, right: Size) -> Size:
    if high_of(left) < low_of(right) or high_of(right) < low_of(left):
        return FALSE
    return TRUE if left == right else _make(Kind.EQUAL, _ordered(left, right), TRUE, FALSE)


def unsigned_less(left: Size, right: Size) -> Size:
    if min(low_of(left), low_of(right)) >= 0:
        return less(left, right)
    return less(bit_xor(left, MIN_INDEX), bit_xor(right, MIN_INDEX))


def select(condition: Size, then: Size, otherwise: Size) -> Size:
    if isinstance(condition, int) or then == otherwise:
        return then if condition else otherwise
    plain, mask = _split(condition, Kind.XOR, 0)
    if mask == TRUE and condition.low >= TRUE and condition.high <= FALSE:
        condition, then, otherwise = plain, otherwise, then
    if isinstance(condition, Formula) and {*condition.operands} == {then, otherwise}:
        if condition.kind is Kind.EQUAL:
            return otherwise
        if condition.kind is Kind.LESS:
            return (minimum if condition.operands[0] == then else maximum)(then, otherwise)
    low, high = min(low_of(then), low_of(otherwise)), max(high_of(then), high_of(otherwise))
    return _make(Kind.SELECT, (condition, then, otherwise), low, high)


def unsigned_minimum(left: Size, right: Size) -> Size:
    left, right = sorted(_ordered(left, right), key=low_of)
    if low_of(right) >= 0:  # A negative number counts as large.
        return minimum(select(less(left, 0), right, maximum(left, 0)), right)
    return select(unsigned_less(left, right), left, right)


def unsigned_maximum(left: Size, right: Size) -> Size:
    return select(unsigned_less(left, right), right, left)


def _bitwise(kind: Kind, left: Size, right: Size) -> Size:
    left, right = _ordered(left, right)
    if left == right:
        return 0 if kind is Kind.XOR else left
    if right == 0 or (right == TRUE and kind is not Kind.XOR):
        return right if (right == 0) == (kind is Kind.AND) else left
    lows, highs = (low_of(left), low_of(right)), (high_of(left), high_of(right))
    if kind is Kind.AND and max(lows) >= 0:
        if isinstance(right, int) and right & (right + 1) == 0 <= lows[0] and highs[0] <= right:
            return left
        high = min(high for low, high in zip(lows, highs, strict=True) if low >= 0)
        return _make(kind, (left, right), 0, high)
    reach = 1 << max((~end if end < 0 else end).bit_length() for end in (*lows, *highs))
    return _make(kind, (left, right), -reach if min(lows) < 0 else 0, reach - 1)


bit_and = partial(_bitwise, Kind.AND)
bit_or = partial(_bitwise, Kind.OR)
bit_xor = partial(_bitwise, Kind.XOR)


def negation(condition: Size) -> Size:
    return bit_xor(condition, TRUE)


def shift_left(size: Size, by: Size) -> Size:
    if isinstance(by := bit_and(by, 63), int):
        return multiply(size, wrap(1 << by))
    return _make(Kind.SHIFT_LEFT, (size, by))


def shift_right(size: Size, by: Size) -> Size:
    if (by := bit_and(by, 63)) == 0:
        return size
    ends = [a(size) >> b(by) for a in (low_of, high_of) for b in (low_of, high_of)]
    return _make(Kind.SHIFT_RIGHT, (size, by), min(ends), max(ends))


def unsigned_shift_right(size: Size, by: Size) -> Size:
    if low_of(size) >= 0:
        return shift_right(size, by)
    return _make(Kind.UNSIGNED_SHIFT_RIGHT, (size, bit_and(by, 63)))


def narrowed(size: Size, width: int) -> Size:
    """Its low bits, as a signed number."""
    half = 1 << width - 1
    if isinstance(size, int):
        return signed(size, width)
    if -half <= size.low and size.high < half:
        return size
    return subtract(unsigned(add(size, half), width), half)


def unsigned(size: Size, width: int) -> Size:
    """Its low bits, as a number with no sign."""
    return bit_and(size, wrap((1 << width) - 1))


def divide(left: Size, right: Size) -> Size:
    """Towards zero."""
    if low_of(right) >= 0:  # Where it is 0, any result will do.
        right = maximum(right, 1)
        if right == 1:
            return left
        base, factor = _split(left, Kind.MULTIPLY, 1)
        if isinstance(right, int) and factor % right == 0 and low_of(left) > MIN_INDEX:
            return multiply(base, factor // right)
        pairs = [(a(left), b(right)) for a in (low_of, high_of) for b in (low_of, high_of)]
        ends = [computed(Kind.DIVIDE, pair) for pair in pairs]
        return _make(Kind.DIVIDE, (left, right), min(ends), max(ends))
    is_minus_one = equal(right, -1)
    safe = select(bit_or(is_minus_one, equal(right, 0)), 1, right)
    return select(is_minus_one, subtract(0, left), _make(Kind.DIVIDE, (left, safe)))


def unsigned_divide(left: Size, right: Size) -> Size:
    if min(low_of(left), low_of(right)) >= 0:
        return divide(left, right)
    high = (2 * MAX_INDEX + 1) // max(low_of(right), 1)
    return _make(Kind.UNSIGNED_DIVIDE, (left, select(equal(right, 0), 1, right)), 0, high)


def _left_over(quotient: Callable[[Size, Size], Size], left: Size, right: Size) -> Size:
    rest = subtract(left, multiply(quotient(left, right), right))
    if low_of(right) > 0 and (low_of(left) >= 0 or quotient is not divide):
        return minimum(maximum(rest, 0), high_of(right) - 1)  # These only tell its range.
    return rest


def _rounded(step: int, left: Size, right: Size) -> Size:
    """A quotient that is rounded down for a `step` of -1, and up for 1."""
    if min(low_of(left), low_of(right)) >= 0:
        if step < 0:
            return divide(left, right)
        if high_of(left) + high_of(right) <= MAX_INDEX:
            return divide(add(left, add(maximum(right, 1), -1)), right)
    rest = remainder(left, right)
    is_negative = less(bit_xor(rest, right), 0)
    moves = bit_and(negation(equal(rest, 0)), is_negative if step < 0 else negation(is_negative))
    return add(divide(left, right), select(moves, step, 0))


floor_divide = partial(_rounded, -1)
ceil_divide = partial(_rounded, 1)
remainder = partial(_left_over, divide)
unsigned_remainder = partial(_left_over, unsigned_divide)
modulo = partial(_left_over, floor_divide)


def unsigned_ceil_divide(left: Size, right: Size) -> Size:
    if min(low_of(left), low_of(right)) >= 0:
        return ceil_divide(left, right)
    return select(equal(left, 0), 0, add(unsigned_divide(add(left, -1), right), 1))


MAKERS: dict[Kind, Callable[..., Size]] = {
    **{Kind.PRODUCT: product, Kind.LARGEST: largest, Kind.MIN: minimum, Kind.MAX: maximum},
    **{Kind.ADD: add, Kind.SUBTRACT: subtract, Kind.MULTIPLY: multiply, Kind.DIVIDE: divide},
    **{Kind.UNSIGNED_DIVIDE: unsigned_divide, Kind.UNSIGNED_SHIFT_RIGHT: unsigned_shift_right},
    **{Kind.SHIFT_LEFT: shift_left, Kind.SHIFT_RIGHT: shift_right},
    **{Kind.AND: bit_and, Kind.OR: bit_or, Kind.XOR: bit_xor},
    **{Kind.EQUAL: equal, Kind.LESS: less, Kind.SELECT: select},
}


def remade(formula: Formula, *operands: Size) -> Size:
    """The same node on other operands."""
    if formula.kind is Kind.SUM:
        return total(*map(product, operands, formula.numbers), formula.numbers[-1])
    if formula.kind is Kind.PADDING:
        return padding(operands[0], formula.numbers[0])
    return MAKERS[formula.kind](*operands)
