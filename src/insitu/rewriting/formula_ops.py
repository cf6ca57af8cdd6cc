"""Builds the arith ops that compute formulas.

They compute in `i64`, since a target may have a narrower `index`, in which the bounds that keep a
count from wrapping would not fit.

Invariant: each node is built once, so all uses must come after the point of the first.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from insitu.program.formula_nodes import HUGE, Formula, Input, Kind, Size, in_order
from insitu.program.indices import MAX_INDEX
from insitu.support.bindings import IrValue
from insitu.support.op_builder import AT_MOST, EQUAL, NOT_EQUAL, Mixed, OpBuilder

_LESS = 2  # arith.cmpi slt
_OPS = {
    Kind.ADD: "addi",
    Kind.SUBTRACT: "subi",
    Kind.MULTIPLY: "muli",
    Kind.DIVIDE: "divsi",
    Kind.UNSIGNED_DIVIDE: "divui",
    Kind.MIN: "minsi",
    Kind.MAX: "maxsi",
    Kind.LARGEST: "maxsi",
    Kind.AND: "andi",
    Kind.OR: "ori",
    Kind.XOR: "xori",
    Kind.SHIFT_LEFT: "shli",
    Kind.SHIFT_RIGHT: "shrsi",
    Kind.UNSIGNED_SHIFT_RIGHT: "shrui",
}


class _Count(NamedTuple):
    """A value that may have passed `HUGE`, but has not wrapped."""

    value: IrValue
    high: int  # the most that it can be


class Formulas:
    """Builds formulas at one point. `leaf` gives the value of each input that they name."""

    def __init__(self, b: OpBuilder, leaf: Callable[[Input], IrValue]) -> None:
        self._b, self._leaf = b, leaf
        self._values: dict[Formula, IrValue] = {}  # a comparison's is an `i1`
        self._ops: dict[tuple[object, ...], IrValue] = {}

    def build(self, size: Size) -> Mixed:
        """An int, or an index."""
        if isinstance(size, int):
            return size
        for each in in_order([size], self._values):
            self._values[each] = self._node(each)
        return self._op("index_cast", self._number(size), type_=self._b.index_type)

    def is_at_most(self, size: Size, index: IrValue) -> IrValue:
        """Compares a size that has been built, in `i64`, where it cannot have wrapped."""
        return self._compare(AT_MOST, self._number(size), self._op("index_cast", index))

    def _op(self, name: str, *operands: IrValue, type_: object = None, **numbers: int) -> IrValue:
        b, key = self._b, (name, *numbers.values(), str(type_), *operands)
        if key not in self._ops:
            attributes = {each: b.integer(number) for each, number in numbers.items()}
            self._ops[key] = b.value(f"arith.{name}", type_ or b.i64_type, *operands, **attributes)
        return self._ops[key]

    def _number(self, size: Size) -> IrValue:
        if isinstance(size, int):
            return self._op("constant", value=size)
        value = self._values[size]
        return value if value.type == self._b.i64_type else self._op("extsi", value)

    def _compare(self, predicate: int, left: IrValue, right: IrValue) -> IrValue:
        return self._op("cmpi", left, right, type_=self._b.bit_type, predicate=predicate)

    def _node(self, formula: Formula) -> IrValue:
        kind, operands = formula.kind, formula.operands
        if kind is Kind.INPUT:
            value = self._leaf(formula.input)
            return self._op("index_cast", value) if value.type == self._b.index_type else value
        if kind in _OPS:
            return reduce(lambda a, b: self._op(_OPS[kind], a, b), map(self._number, operands))
        if kind is Kind.SELECT:
            return self._op("select", self._test(operands[0]), *map(self._number, operands[1:]))
        if kind in (Kind.EQUAL, Kind.LESS):
            return self._compare(
                EQUAL if kind is Kind.EQUAL else _LESS, *map(self._number, operands)
            )
        counts = [self._count(each) for each in operands]
        if kind is Kind.PADDING:
            return self._padding(self._capped(counts[0]).value, formula.numbers[0])
        if kind is Kind.PRODUCT:
            return reduce(self._multiply, counts).value
        *factors, constant = formula.numbers
        terms = list(map(self._scale, counts, factors))
        if constant:
            terms.append(self._count(constant))
        return self._capped(reduce(self._add, terms)).value

    def _test(self, condition: Size) -> IrValue:
        if isinstance(condition, Formula) and self._values[condition].type == self._b.bit_type:
            return self._values[condition]
        return self._compare(NOT_EQUAL, self._number(condition), self._number(0))

    def _count(self, size: Size) -> _Count:
        if isinstance(size, int):
            return _Count(self._number(size), size)
        return _Count(self._number(size), size.high)

    def _capped(self, count: _Count, cap: int = HUGE) -> _Count:
        if count.high <= cap:
            return count
        return _Count(self._op("minsi", count.value, self._number(cap)), cap)

    def _add(self, left: _Count, right: _Count) -> _Count:
        if left.high + right.high > MAX_INDEX:
            left, right = self._capped(left), self._capped(right)
        return _Count(self._op("addi", left.value, right.value), left.high + right.high)

    def _scale(self, count: _Count, factor: int) -> _Count:
        if factor == 1:
            return count
        # The cap is a power of two, so that terms with like factors share the op that applies it.
        value, high = self._capped(count, HUGE >> factor.bit_length() - 1)
        return _Count(self._op("muli", value, self._number(factor)), high * factor)

    def _multiply(self, left: _Count, right: _Count) -> _Count:
        b = self._b
        if left.high * right.high <= MAX_INDEX:
            return self._capped(
                _Count(self._op("muli", left.value, right.value), left.high * right.high)
            )
        operands = left.value, right.value
        low, high = b.create("arith.mului_extended", operands, [b.i64_type] * 2).results
        fits, huge = self._compare(EQUAL, high, self._number(0)), self._number(HUGE)
        return _Count(self._op("select", fits, self._op("minui", low, huge), huge), HUGE)

    def _padding(self, count: IrValue, alignment: int) -> IrValue:
        """What rounds `count` up to a multiple of `alignment`."""
        if alignment & (alignment - 1) == 0:
            negated = self._op("subi", self._number(0), count)
            return self._op("andi", negated, self._number(alignment - 1))
        unit = self._number(alignment)
        return self._op("remui", self._op("subi", unit, self._op("remui", count, unit)), unit)
