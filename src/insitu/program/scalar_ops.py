"""What each op on integers computes, from the ranges of its operands to that of its result.

Invariant: an op whose traits do not tell may give anything.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from insitu.program import integers as i
from insitu.program.index_ops import input_number
from insitu.program.models import traits_of
from insitu.program.ranges import (
    ANY,
    Function,
    Range,
    anything,
    applied,
    exactly,
    narrowed,
    unsigned,
)
from insitu.program.traits import Scalar, Traits
from insitu.support.bindings import IrOperation, IrType, bindings_of
from insitu.support.editing import producer_of

# Their results fit any width that their operands do.
_NEVER_WRAP = (
    *(i.minimum, i.maximum, i.unsigned_minimum, i.unsigned_maximum, i.select),
    *(i.bit_and, i.bit_or, i.bit_xor, i.remainder, i.shift_right),
)
_OF_MAP = {Scalar.APPLY: i.minimum, Scalar.MIN: i.minimum, Scalar.MAX: i.maximum}
_AFFINE: dict[str, Function] = {
    "AffineAddExpr": i.add,
    "AffineMulExpr": i.multiply,
    "AffineModExpr": i.modulo,
    "AffineFloorDivExpr": i.floor_divide,
    "AffineCeilDivExpr": i.ceil_divide,
}


def width_of(type_: IrType) -> int | None:
    """Of an integer that a formula can hold."""
    ir = bindings_of(type_)
    if isinstance(type_, ir.IndexType):
        return 64
    is_plain = isinstance(type_, ir.IntegerType) and type_.is_signless
    return type_.width if is_plain and 0 < type_.width <= 64 else None


def meaning_of(op: IrOperation) -> Callable[..., Range] | None:
    """For an op whose one result is an integer."""
    traits = traits_of(op.name)
    widths = [width_of(value.type) or 0 for value in (*op.operands, *op.results)]
    if 0 in widths:
        return None
    if traits.arithmetic is i.select and (choose := _choice_of(op)):
        return lambda _, then, otherwise: applied(choose, then, otherwise)
    if traits.arithmetic:
        return partial(_compute, traits, widths)
    if traits.predicate:
        return partial(_compare, traits.predicate(op))
    if traits.has_map and traits.computes in _OF_MAP:
        return partial(_of_map, _OF_MAP[traits.computes], op.attributes["map"].value)
    return None


def _choice_of(select: IrOperation) -> Function | None:
    """The minimum or maximum that a select spells, as in `a < b ? a : b`."""
    test, arms = producer_of(select.operands[0]), list(select.operands[1:])
    if test is None or (predicate_of := traits_of(test.name).predicate) is None:
        return None
    predicate, compared = predicate_of(test), list(test.operands)
    if predicate[0] not in "su" or compared not in (arms, arms[::-1]):
        return None
    choices = (
        (i.minimum, i.maximum) if predicate[0] == "s" else (i.unsigned_minimum, i.unsigned_maximum)
    )
    return choices[(predicate[1] == "l") != (compared == arms)]


def _compute(traits: Traits, widths: Sequence[int], *operands: Range) -> Range:
    function = traits.arithmetic
    assert function is not None
    if traits.is_unsigned:
        operands = tuple(map(unsigned, operands, widths))
    found = operands[0] if function is i.same else applied(function, *operands)
    is_widened = function is i.same and widths[0] < widths[1]
    return found if is_widened or function in _NEVER_WRAP else narrowed(found, widths[-1])


def _compare(predicate: str, left: Range, right: Range) -> Range:
    if left.exact is None or right.exact is None:
        return anything(1)
    test = {"s": i.less, "u": i.unsigned_less}.get(predicate[0], i.equal)
    if predicate[1:] in ("gt", "le"):
        left, right = right, left
    holds = test(left.low, right.low)
    return exactly(i.negation(holds) if predicate.endswith("e") else holds)


def _of_map(function: Function, affine_map: Any, *operands: Range) -> Range:
    results = [_affine(each, affine_map.n_dims, operands) for each in affine_map.results]
    return applied(function, *results) if results[1:] else results[0] if results else ANY


def _affine(expression: Any, dims: int, operands: Sequence[Range]) -> Range:
    ir = bindings_of(expression)
    pending, parts = [expression], []
    while pending:
        parts.append(part := pending.pop())
        if isinstance(part, ir.AffineBinaryExpr):
            pending += (part.lhs, part.rhs)
    stack: list[Range] = []
    for part in reversed(parts):
        if isinstance(part, ir.AffineBinaryExpr):
            stack[-2:] = [applied(_AFFINE[type(part).__name__], *stack[-2:])]
        elif (number := input_number(part, dims, ir)) is not None:
            stack.append(operands[number])
        else:
            stack.append(exactly(int(part.value)))
    return stack[0]
