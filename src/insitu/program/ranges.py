"""What an integer can be, as two formulas, and how that passes through arithmetic.

    scf.for %i = %c0 to %n          // 0 to %n - 1
      %size = arith.subi %n, %i     // 1 to %n

Invariant: a range holds the value as the program computes it, even if that wraps.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from insitu.program import integers
from insitu.program.formula_nodes import MIN_INDEX, Formula, Kind, Size, high_of, low_of
from insitu.program.indices import MAX_INDEX
from insitu.program.integers import bit_and, less, maximum, minimum, select

_TILE = 1024  # A constant up to this is a better bound than a formula: it costs nothing on entry.


class Range(NamedTuple):
    low: Size
    high: Size

    @property
    def exact(self) -> Size | None:
        return self.low if self.low == self.high else None


ANY = Range(MIN_INDEX, MAX_INDEX)
Function = Callable[..., Size]  # one of `integers`


def exactly(size: Size) -> Range:
    return Range(size, size)


def either(*ranges: Range) -> Range:
    if len(set(ranges)) == 1:
        return ranges[0]
    return Range(minimum(*[each.low for each in ranges]), maximum(*[each.high for each in ranges]))


def applied(function: Function, *operands: Range) -> Range:
    if all(each.exact is not None for each in operands):
        return exactly(function(*[each.low for each in operands]))
    rule = _BOUNDS.get(function)
    return rule(*operands) if rule else ANY


def remade(formula: Formula, *operands: Range) -> Range:
    """The range of the same node on other operands."""
    kind, lows, highs = formula.kind, [e.low for e in operands], [e.high for e in operands]
    if lows == highs:
        return exactly(integers.remade(formula, *lows))
    if kind in (Kind.SUM, Kind.PRODUCT, Kind.LARGEST):
        return Range(0, integers.remade(formula, *highs)) if MAX_INDEX not in highs else ANY
    if kind is Kind.PADDING:
        return Range(0, formula.high)
    return applied(integers.MAKERS[kind], *operands)


def narrowed(value: Range, width: int) -> Range:
    if value.exact is not None:
        return exactly(integers.narrowed(value.exact, width))
    half = 1 << width - 1
    return _if(_is_within(value, -half, half - 1), value, Range(-half, half - 1))


def unsigned(value: Range, width: int) -> Range:
    if value.exact is not None:
        return exactly(integers.unsigned(value.exact, width))
    if width == 64:
        return value
    return _if(_is_within(value, 0, MAX_INDEX), value, Range(0, (1 << width) - 1))


def counter(lower: Range, upper: Range) -> Range:
    """Of a loop's counter, in a trip that runs."""
    least = min(low_of(lower.low), MAX_INDEX - 1)
    if upper.high == MAX_INDEX:
        return Range(lower.low, MAX_INDEX)
    return Range(lower.low, integers.add(maximum(upper.high, least + 1), -1))


def _is_within(value: Range, low: int, high: int) -> Size:
    return integers.negation(integers.bit_or(less(value.low, low), less(high, value.high)))


def _if(condition: Size, then: Range, otherwise: Range = ANY) -> Range:
    return Range(*[select(condition, a, b) for a, b in zip(then, otherwise, strict=True)])


def _add(left: Range, right: Range) -> Range:
    return _shifted(integers.add, left, right)


def _subtract(left: Range, right: Range) -> Range:
    return _shifted(integers.subtract, left, Range(right.high, right.low))


def _shifted(function: Function, left: Range, right: Range) -> Range:
    """A sum or difference. If either end wraps, it may be anything."""
    fits: Size = integers.TRUE
    for one, other in zip(left, right, strict=True):
        sign = 1 if function is integers.add else -1
        ends = [a(one) + sign * b(other) for a in (low_of, high_of) for b in (low_of, high_of)]
        if min(ends) < MIN_INDEX or max(ends) > MAX_INDEX:
            for each in (one, other):
                fits = bit_and(fits, _is_within(exactly(each), -(2**61), 2**61))
    return _if(fits, Range(*map(function, left, right)))


def _multiply(left: Range, right: Range) -> Range:
    if isinstance(left.exact, int):
        left, right = right, left
    if isinstance(factor := right.exact, int):
        limit = MAX_INDEX // max(abs(factor), 1)
        low, high = (integers.multiply(end, factor) for end in left[:: 1 if factor > 0 else -1])
        return _if(_is_within(left, -limit, limit), Range(low, high)) if factor else right
    fits = bit_and(*[_is_within(each, -(2**31), 2**31) for each in (left, right)])
    ends = [integers.multiply(one, other) for one in left for other in right]
    if min(low_of(left.low), low_of(right.low)) >= 0:
        return _if(fits, Range(ends[0], ends[-1]))
    return _if(fits, Range(minimum(*ends), maximum(*ends)))


def _minimum(*operands: Range) -> Range:
    high = minimum(*[each.high for each in operands])
    is_tile = 0 <= high_of(high) <= _TILE
    return Range(minimum(*[each.low for each in operands]), high_of(high) if is_tile else high)


def _maximum(*operands: Range) -> Range:
    return Range(*[maximum(*ends) for ends in zip(*operands, strict=True)])


def _unsigned_minimum(left: Range, right: Range) -> Range:
    plain = [each for each in (left, right) if low_of(each.low) >= 0]
    if len(plain) == 1:
        return Range(0, plain[0].high)
    return _minimum(left, right) if plain else either(left, right)


def _select(condition: Range, then: Range, otherwise: Range) -> Range:
    if condition.exact is None:
        return either(then, otherwise)
    return _if(condition.exact, then, otherwise)


def _quotient(function: Function, is_signed: bool) -> Callable[[Range, Range], Range]:
    def bounds(left: Range, right: Range) -> Range:
        if left.high == MAX_INDEX:  # A quotient of it would pass for a bound that is worth having.
            return Range(0, MAX_INDEX) if min(low_of(left.low), low_of(right.low)) >= 0 else ANY
        if right.exact is None:
            is_plain = less(-1, minimum(left.low, right.low))
            return _if(is_plain, Range(0, function(left.high, maximum(right.low, 1))))
        is_plain = less(-1, right.low if is_signed else minimum(left.low, right.low))
        return _if(is_plain, Range(*[function(end, right.low) for end in left]))

    return bounds


def _remainder(left: Range, right: Range) -> Range:
    """Only a signed one has the sign of `left`."""
    return _if(less(-1, left.low), _modulo(left, right), _signed_modulo(right))


def _signed_modulo(right: Range) -> Range:
    most = _modulo(ANY, right).high
    return ANY if most == MAX_INDEX else Range(integers.bit_xor(most, -1), most)


def _modulo(_: Range, right: Range) -> Range:
    return _if(less(-1, right.low), Range(0, counter(exactly(0), right).high))


def _bit_and(left: Range, right: Range) -> Range:
    highs = [each.high for each in (left, right) if low_of(each.low) >= 0]
    return Range(0, reduce(minimum, highs)) if highs else ANY


def _shift(function: Function) -> Callable[[Range, Range], Range]:
    def bounds(value: Range, by: Range) -> Range:
        is_known = isinstance(by.low, int) and by.exact is not None and 0 <= by.low < 63
        return applied(function, value, exactly(1 << low_of(by.low))) if is_known else ANY

    return bounds


_SIGNED = (integers.divide, integers.floor_divide, integers.ceil_divide)
_UNSIGNED = (integers.unsigned_divide, integers.unsigned_ceil_divide)
_BOUNDS: dict[Function, Callable[..., Range]] = {
    integers.add: _add,
    integers.subtract: _subtract,
    integers.multiply: _multiply,
    integers.minimum: _minimum,
    integers.maximum: _maximum,
    integers.unsigned_minimum: _unsigned_minimum,
    integers.unsigned_maximum: either,
    integers.select: _select,
    integers.remainder: _remainder,
    integers.unsigned_remainder: _modulo,
    integers.modulo: _modulo,
    integers.bit_and: _bit_and,
    integers.shift_left: _shift(integers.multiply),
    integers.shift_right: _shift(integers.floor_divide),
    integers.unsigned_shift_right: _shift(integers.unsigned_divide),
    **{each: _quotient(each, each in _SIGNED) for each in (*_SIGNED, *_UNSIGNED)},
}
