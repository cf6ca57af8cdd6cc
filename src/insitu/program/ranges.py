"""What an integer can be, as two formulas, and how that passes through arithmetic.

    scf.for %i = %c0 to %n          // 0 to %n - 1
      %size = arith.subi %n, %i     // 1 to %n

Invariant: a range holds the value as the program computes it, even if that wraps. An end that is a
formula is far off only for inputs that are; where sensible inputs could make it so, there is none.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from insitu.program import integers
from insitu.program.formula_nodes import MIN_INDEX, Formula, Kind, Size, high_of, low_of
from insitu.program.indices import FAR, MAX_INDEX
from insitu.program.integers import bit_and, less, maximum, minimum, select

_TILE = 1024  # A constant up to this is a better bound than a formula: it costs nothing on entry.


class Range(NamedTuple):
    low: Size
    high: Size

    @property
    def exact(self) -> Size | None:
        return self.low if self.low == self.high else None

    @property
    def is_bounded(self) -> bool:
        """Whether more than the width of an index limits it from above."""
        return self.low == self.high or low_of(self.high) < FAR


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
        is_bounded = all(each.is_bounded for each in operands)
        return Range(0, integers.remade(formula, *highs) if is_bounded else MAX_INDEX)
    if kind is Kind.PADDING:
        return Range(0, formula.high)
    return applied(integers.MAKERS[kind], *operands)


def anything(width: int) -> Range:
    """The width of an integer is no bound to allocate by."""
    return Range(integers.TRUE, integers.FALSE) if width == 1 else ANY


def narrowed(value: Range, width: int) -> Range:
    if value.exact is not None:
        return exactly(integers.narrowed(value.exact, width))
    half = 1 << width - 1
    fits = _is_within(value, -half, half - 1)
    is_worth_testing = isinstance(fits, int) or width >= 32
    return _if(fits, value, anything(width)) if is_worth_testing else anything(width)


def unsigned(value: Range, width: int) -> Range:
    if value.exact is not None:
        return exactly(integers.unsigned(value.exact, width))
    if width == 64 or low_of(value.low) >= 0:
        return value
    return Range(0, 1 if width == 1 else MAX_INDEX)


def counter(lower: Range, upper: Range) -> Range:
    """Of a loop's counter, in a trip that runs."""
    least = min(low_of(lower.low), MAX_INDEX - 1)
    return Range(lower.low, integers.add(maximum(upper.high, least + 1), -1))


def up_to(first: Range, last: Range) -> Range:
    """Likewise, where the upper bound is the last value."""
    return Range(first.low, maximum(last.high, low_of(first.low)))


def trip_count(lower: Range, upper: Range, step: Range) -> Range:
    length = applied(integers.subtract, upper, lower)
    if lower.exact is not None and upper.exact is not None:  # The difference may have wrapped.
        is_wrapped = bit_and(less(length.low, 0), less(lower.low, upper.low))
        is_wrapped = is_wrapped if low_of(lower.low) < 0 else integers.FALSE
        length = exactly(select(is_wrapped, MAX_INDEX, length.low))
    length = _maximum(length, exactly(0))
    return applied(integers.ceil_divide, length, _maximum(step, exactly(1)))


def grown(first: Range, trips: Range, *steps: Range) -> Range:
    """Of a number to which each trip of a loop adds the `steps`, as a trip begins."""
    done = counter(exactly(0), trips)
    step = reduce(partial(applied, integers.add), steps)
    return applied(integers.add, first, applied(integers.multiply, done, step))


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
    if condition.exact is None or not (
        isinstance(condition.low, int) or _are_closed(then, otherwise)
    ):
        return either(then, otherwise)
    return _if(condition.exact, then, otherwise)


def _are_closed(*ranges: Range) -> bool:
    return all(each.is_bounded and high_of(each.low) > -FAR for each in ranges)


def _less(left: Range, right: Range) -> Range:
    if high_of(left.high) < low_of(right.low):
        return exactly(integers.TRUE)
    return exactly(integers.FALSE) if low_of(left.low) >= high_of(right.high) else anything(1)


def _quotient(function: Function, is_signed: bool) -> Callable[[Range, Range], Range]:
    def bounds(left: Range, right: Range) -> Range:
        is_plain = low_of(left.low) >= 0
        if low_of(right.low) < 0 and is_plain and right.exact is None:
            return Range(MIN_INDEX if is_signed else 0, left.high)
        if not (is_plain or is_signed) or (low_of(right.low) < 0 and right.exact is None):
            return ANY
        if not left.is_bounded:  # A quotient of it would pass for a bound that is worth having.
            return Range(0, MAX_INDEX) if is_plain and low_of(right.low) >= 0 else ANY
        if right.exact is None:
            most = function(maximum(left.high, 0), maximum(right.low, 1))
            return Range(0 if is_plain else minimum(left.low, 0), most)
        ends = [function(end, right.low) for end in left]
        return Range(*ends) if low_of(right.low) >= 0 else Range(minimum(*ends), maximum(*ends))

    return bounds


def _remainder(left: Range, right: Range) -> Range:
    """A signed one has the sign of `left`."""
    found = _modulo(left, right)
    return found if low_of(left.low) >= 0 else Range(MIN_INDEX, found.high)


def _modulo(left: Range, right: Range) -> Range:
    if low_of(right.low) >= 0:
        return counter(exactly(0), right)
    return ANY if low_of(left.low) < 0 else Range(MIN_INDEX, maximum(left.high, right.high))


def _are_conditions(*ranges: Range) -> bool:
    return all(
        low_of(low) >= integers.TRUE and high_of(high) <= integers.FALSE for low, high in ranges
    )


def _bit_or(left: Range, right: Range) -> Range:
    return Range(*map(minimum, left, right)) if _are_conditions(left, right) else ANY


def _bit_and(left: Range, right: Range) -> Range:
    if _are_conditions(left, right):
        return _maximum(left, right)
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
    integers.less: _less,
    integers.equal: lambda *_: anything(1),
    integers.remainder: _remainder,
    integers.unsigned_remainder: _modulo,
    integers.modulo: _modulo,
    integers.bit_and: _bit_and,
    integers.bit_or: _bit_or,
    integers.shift_left: _shift(integers.multiply),
    integers.shift_right: _shift(integers.floor_divide),
    integers.unsigned_shift_right: _shift(integers.unsigned_divide),
    **{each: _quotient(each, each in _SIGNED) for each in (*_SIGNED, *_UNSIGNED)},
}
