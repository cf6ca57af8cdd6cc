"""What is known of the scalar ops behind an index: which can run early, and what they can give."""

from collections.abc import Sequence
from typing import Any

from insitu.program.indices import ANY_INDEX, MAX_INDEX, MODULUS, Interval
from insitu.program.models import traits_of
from insitu.program.traits import Scalar, Traits
from insitu.support.bindings import IrOperation, IrValue
from insitu.support.editing import producer_of

DIVISIONS = (Scalar.QUOTIENT, Scalar.QUOTIENT_UP, Scalar.REMAINDER, Scalar.UNSIGNED_REMAINDER)


def constant_of(value: IrValue | int, ir: Any) -> int | None:
    """The signed value of an integer constant."""
    if isinstance(value, int):
        return value
    op = producer_of(value)
    if op is None or traits_of(op.name).computes is not Scalar.CONSTANT:
        return None
    attribute = op.attributes["value"]
    if isinstance(attribute, ir.BoolAttr):
        return -int(attribute.value)
    return int(attribute.value) if isinstance(attribute, ir.IntegerAttr) else None


def is_harmless(op: IrOperation, traits: Traits, ir: Any) -> bool:
    """Whether a scalar op may run before the checks that guard it, whatever its operands are."""
    if traits.computes in DIVISIONS:
        return (constant_of(op.operands[1], ir) or 0) > 0
    if traits.has_map:
        return all(_divides_safely(each, ir) for each in op.attributes["map"].value.results)
    return traits.computes is not Scalar.OTHER


def _divides_safely(expression: Any, ir: Any) -> bool:
    """Whether an affine expression divides by positive constants only."""
    pending = [expression]
    for part in pending:
        if isinstance(part, ir.AffineBinaryExpr):
            is_positive = isinstance(part.rhs, ir.AffineConstantExpr) and part.rhs.value > 0
            if not (is_positive or isinstance(part, ir.AffineAddExpr | ir.AffineMulExpr)):
                return False
            pending += (part.lhs, part.rhs)
    return True


def input_number(part: Any, dims: int, ir: Any) -> int | None:
    """Which operand an affine expression is, if it is one. Symbols follow the `dims` dimensions."""
    if isinstance(part, ir.AffineSymbolExpr):
        return dims + int(part.position)
    return int(part.position) if isinstance(part, ir.AffineDimExpr) else None


def result_interval(computes: Scalar | None, inputs: Sequence[Interval]) -> Interval:
    """From the signed intervals of the op's index operands, or of its affine map's results."""
    lows, highs = [each.low for each in inputs], [each.high for each in inputs]
    match computes:
        case Scalar.MIN:
            return Interval(min(lows), min(highs))
        case Scalar.MAX:
            return Interval(max(lows), max(highs))
        case Scalar.SELECT:
            return Interval(min(lows), max(highs))
        case Scalar.UNSIGNED_MIN if max(lows) >= 0:
            return Interval(max(min(lows), 0), min(i.high for i in inputs if i.low >= 0))
        case Scalar.UNSIGNED_MAX | Scalar.OR if max(lows) > 0:
            return Interval(max(lows), MAX_INDEX if min(lows) >= 0 else MODULUS - 1)
        case Scalar.UNSIGNED_REMAINDER if lows[1] > 0:
            return Interval(0, highs[1] - 1)
        case Scalar.QUOTIENT if min(lows) >= 0:
            return Interval(0, highs[0])
    return ANY_INDEX
