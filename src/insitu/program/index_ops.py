"""What is known of the scalar ops behind an index: which can run early, and what they can give."""

from collections.abc import Sequence
from typing import Any

from insitu.program.indices import ANY_INDEX, MAX_INDEX, MODULUS, Interval
from insitu.support.bindings import IrOperation, IrValue

CONSTANTS = ("arith.constant", "index.constant")
AFFINE = ("affine.apply", "affine.min", "affine.max")


def _names(arith: str, index: str) -> frozenset[str]:
    return frozenset([f"arith.{n}" for n in arith.split()] + [f"index.{n}" for n in index.split()])


# These are defined for every input. The worst that they give is poison.
TOTAL = _names(
    "constant addi subi muli andi ori xori shli shrsi shrui minsi minui maxsi maxui cmpi select "
    "index_cast index_castui extsi extui trunci",
    "constant add sub mul and or xor shl shrs shru mins minu maxs maxu cmp casts castu",
)
DIVISIONS = _names(
    "divsi divui ceildivsi ceildivui floordivsi remsi remui",
    "divs divu ceildivs ceildivu floordivs rems remu",
)


def constant_of(value: IrValue, ir: Any) -> int | None:
    """The signed value of an integer constant."""
    if isinstance(value.owner, ir.Block) or value.owner.operation.name not in CONSTANTS:
        return None
    attribute = value.owner.operation.attributes["value"]
    if isinstance(attribute, ir.BoolAttr):
        return -int(attribute.value)
    return int(attribute.value) if isinstance(attribute, ir.IntegerAttr) else None


def is_harmless(op: IrOperation, ir: Any) -> bool:
    """Whether the op may run before the checks that guard it, whatever its operands are."""
    if op.name in DIVISIONS:
        return (constant_of(op.operands[1], ir) or 0) > 0
    if op.name in AFFINE:
        return all(_divides_safely(each, ir) for each in op.attributes["map"].value.results)
    return op.name in TOTAL


def _divides_safely(expression: Any, ir: Any) -> bool:
    pending = [expression]
    while pending:
        part = pending.pop()
        if isinstance(part, ir.AffineAddExpr | ir.AffineMulExpr):
            pending += (part.lhs, part.rhs)
        elif isinstance(part, ir.AffineBinaryExpr):
            if not isinstance(part.rhs, ir.AffineConstantExpr) or part.rhs.value <= 0:
                return False
            pending.append(part.lhs)
    return True


def result_interval(name: str, inputs: Sequence[Interval]) -> Interval:
    """From the signed intervals of the op's index operands, or of its affine map's results."""
    lows, highs = [each.low for each in inputs], [each.high for each in inputs]
    match name:
        case "affine.min" | "arith.minsi" | "index.mins":
            return Interval(min(lows), min(highs))
        case "affine.max" | "arith.maxsi" | "index.maxs":
            return Interval(max(lows), max(highs))
        case "arith.select":
            return Interval(min(lows), max(highs))
        case "arith.minui" | "index.minu" if max(lows) >= 0:
            return Interval(max(min(lows), 0), min(i.high for i in inputs if i.low >= 0))
        case "arith.maxui" | "index.maxu" | "arith.ori" | "index.or" if max(lows) > 0:
            return Interval(max(lows), MAX_INDEX if min(lows) >= 0 else MODULUS - 1)
        case "arith.remui" | "index.remu" if lows[1] > 0:
            return Interval(0, highs[1] - 1)
        case "arith.divui" | "arith.divsi" | "index.divu" | "index.divs" if min(lows) >= 0:
            return Interval(0, highs[0])
    return ANY_INDEX
