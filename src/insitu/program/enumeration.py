"""Tries every iteration of a small parallel loop, where its windows are not linear in its counters.

scf.forall (%k) in (64) {
  %row, %column = affine.delinearize_index %k into (8, 8)    // no two iterations get one pair
"""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any

from insitu.program.index_ops import constant_of, input_number
from insitu.program.indices import FAR, Index, known_from, split
from insitu.program.iterations import Counter
from insitu.program.models import traits_of
from insitu.program.traits import Scalar
from insitu.program.types import extents
from insitu.program.windows import Box
from insitu.support.bindings import IrOperation, IrValue
from insitu.support.limits import SEARCH, give_up

Column = list[int]  # a value in each iteration

# On numbers that are not negative, the signed and the unsigned op agree.
_BINARY: dict[Scalar | None, Callable[[int, int], int]] = {
    Scalar.SUM: operator.add,
    Scalar.DIFFERENCE: operator.sub,
    Scalar.PRODUCT: operator.mul,
    Scalar.QUOTIENT: operator.floordiv,
    **dict.fromkeys([Scalar.REMAINDER, Scalar.UNSIGNED_REMAINDER], operator.mod),
    **dict.fromkeys([Scalar.MIN, Scalar.UNSIGNED_MIN], min),
    **dict.fromkeys([Scalar.MAX, Scalar.UNSIGNED_MAX], max),
}
_AFFINE_BINARY: dict[str, Callable[[int, int], int]] = {
    "AffineAddExpr": operator.add,
    "AffineMulExpr": operator.mul,
    "AffineModExpr": operator.mod,
    "AffineFloorDivExpr": operator.floordiv,
    "AffineCeilDivExpr": lambda left, right: -(-left // right),
}


class UnknownIndexError(Exception):
    """An index depends on something other than the counters and constants."""


class Evaluation:
    """Computes index values for a list of iterations at once."""

    def __init__(self, counters: Sequence[IrValue], iterations: Sequence[Sequence[int]], ir: Any):
        self._ir, self._count = ir, len(iterations)
        self._known = {c: [each[n] for each in iterations] for n, c in enumerate(counters)}

    def of_index(self, index: Index) -> Column:
        terms, constant = split(index)
        total = [constant] * self._count
        for symbol, scale in terms:
            total = [sum_ + scale * n for sum_, n in zip(total, self.of(symbol.ir), strict=True)]
        return total

    def of(self, value: IrValue | None, depth: int = 0) -> Column:
        ir = self._ir
        if value is None or not isinstance(value.type, ir.IndexType):
            raise UnknownIndexError
        if value not in self._known:
            if (constant := constant_of(value, ir)) is not None:
                column = [constant] * self._count
            elif isinstance(value.owner, ir.Block) or depth >= SEARCH.index_depth:
                raise UnknownIndexError
            else:
                op = value.owner.operation
                inputs = [self.of(operand, depth + 1) for operand in op.operands]
                column = self._of_result(op, ir.OpResult(value).result_number, inputs)
            self._known[value] = _unwrapped(column)
        return self._known[value]

    def _of_result(self, op: IrOperation, result: int, inputs: list[Column]) -> Column:
        traits = traits_of(op.name)
        computes = traits.computes
        if traits.has_map:
            affine_map = op.attributes["map"].value
            parts = [self._of_affine(e, inputs, affine_map.n_dims) for e in affine_map.results]
            return list(map(max if computes is Scalar.MAX else min, zip(*parts, strict=True)))
        if any(number < 0 for column in inputs for number in column):
            raise UnknownIndexError
        if computes in _BINARY:
            return _combined(_BINARY[computes], *inputs)
        if computes not in (Scalar.DELINEARIZE, Scalar.LINEARIZE):
            raise UnknownIndexError
        basis = [size or 0 for size in extents(op.attributes["static_basis"])]
        count = len(inputs) if computes is Scalar.LINEARIZE else len(op.results)
        if 0 in basis:
            raise UnknownIndexError
        inner = basis[len(basis) - count + 1 :]  # The outermost size may be left out.
        weights = [prod(inner[position:]) for position in range(count)]
        if computes is Scalar.LINEARIZE:
            return [sum(map(operator.mul, digits, weights)) for digits in zip(*inputs, strict=True)]
        digits = [number // weights[result] for number in inputs[0]]
        return [digit % inner[result - 1] for digit in digits] if result else digits

    def _of_affine(self, expression: Any, inputs: list[Column], dims: int) -> Column:
        ir = self._ir
        if isinstance(expression, ir.AffineConstantExpr):
            return [int(expression.value)] * self._count
        if (number := input_number(expression, dims, ir)) is not None:
            return inputs[number]
        sides = (self._of_affine(side, inputs, dims) for side in (expression.lhs, expression.rhs))
        return _combined(_AFFINE_BINARY[type(expression).__name__], *sides)


def _combined(function: Callable[[int, int], int], left: Column, right: Column) -> Column:
    try:
        return _unwrapped(list(map(function, left, right)))
    except ZeroDivisionError:
        raise UnknownIndexError from None


def _unwrapped(column: Column) -> Column:
    """Python's integers do not wrap, so a number this large may not be what the op gives."""
    if not all(-FAR < number < FAR for number in column):
        raise UnknownIndexError
    return column


def do_windows_meet(box: Box, counters: Sequence[Counter], ir: Any) -> bool | None:
    """Whether two iterations may have an element in common. None if they cannot all be tried."""
    ranges = []
    for lower, upper, step in (counter.counting for counter in counters):
        if not (isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int)):
            return None
        ranges.append(range(lower, upper, max(step, 1)))
    if prod(max(0, -((r.start - r.stop) // r.step)) for r in ranges) > SEARCH.tried_iterations:
        give_up("tried_iterations")
        return None
    iterations = list(product(*ranges))
    evaluation = Evaluation([counter.symbol.ir for counter in counters], iterations, ir)
    # A dimension that is the same in all iterations tells none apart.
    varying = [span for span in box if known_from(*span) >= counters[0].symbol.point]
    try:
        columns = [zip(*map(evaluation.of_index, span), strict=True) for span in varying]
    except UnknownIndexError:
        return None
    spans = [[range(o, o + n * s, s) if s > 0 else None for o, n, s in c] for c in columns]
    windows = [window for window in zip(*spans, strict=True) if range(0) not in window]
    if any(None in window for window in windows) or not varying:
        return None
    if len(set(windows)) < len(windows):
        return True
    # They are a grid's different cells if, in each dimension, different spans have no common index.
    distinct = [{span for span in dimension if span} for dimension in spans]
    if sum(len(span) for some in distinct for span in some) > SEARCH.tried_indices:
        give_up("tried_indices")
        return None
    is_grid = all(len(set().union(*some)) == sum(map(len, some)) for some in distinct)
    return False if is_grid else True if len(distinct) == 1 else None
