"""What each op on integers computes, from the ranges of its operands to that of its result.

Invariant: an op that is not listed here may give anything.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from insitu.program import integers as i
from insitu.program.formula_nodes import Size
from insitu.program.index_ops import input_number
from insitu.program.models import traits_of
from insitu.program.ranges import ANY, Function, Range, applied, exactly, narrowed, unsigned
from insitu.program.traits import Scalar
from insitu.support.bindings import IrOperation, IrType, bindings_of


def _same(size: Size) -> Size:
    return size


def _table(rows: dict[str, Function]) -> dict[str, Function]:
    return {name: function for names, function in rows.items() for name in names.split()}


_SIGNED = _table(
    {
        "arith.addi index.add": i.add,
        "arith.subi index.sub": i.subtract,
        "arith.muli index.mul": i.multiply,
        "arith.divsi index.divs": i.divide,
        "arith.floordivsi index.floordivs": i.floor_divide,
        "arith.ceildivsi index.ceildivs": i.ceil_divide,
        "arith.remsi index.rems": i.remainder,
        "arith.minsi index.mins": i.minimum,
        "arith.maxsi index.maxs": i.maximum,
        "arith.andi index.and": i.bit_and,
        "arith.ori index.or": i.bit_or,
        "arith.xori index.xor": i.bit_xor,
        "arith.shli index.shl": i.shift_left,
        "arith.shrsi index.shrs": i.shift_right,
        "arith.select": i.select,
        "arith.index_cast arith.extsi arith.trunci index.casts": _same,
        # Extending the sign keeps the unsigned order.
        "arith.minui index.minu": i.unsigned_minimum,
        "arith.maxui index.maxu": i.unsigned_maximum,
    }
)
_UNSIGNED = _table(
    {
        "arith.divui index.divu": i.unsigned_divide,
        "arith.ceildivui index.ceildivu": i.unsigned_ceil_divide,
        "arith.remui index.remu": i.unsigned_remainder,
        "arith.shrui index.shru": i.unsigned_shift_right,
        "arith.index_castui arith.extui index.castu": _same,
    }
)
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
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
    name, traits = op.name, traits_of(op.name)
    widths = [width_of(value.type) or 0 for value in (*op.operands, *op.results)]
    if 0 in widths:
        return None
    if name in _SIGNED or name in _UNSIGNED:
        return partial(_compute, name, widths)
    if name == "arith.cmpi":
        return partial(_compare, _PREDICATES[op.attributes["predicate"].value])
    if name == "index.cmp":
        return partial(_compare, str(op.attributes["pred"]).rstrip(">").split()[-1])
    if traits.has_map and traits.computes in _OF_MAP:
        return partial(_of_map, _OF_MAP[traits.computes], op.attributes["map"].value)
    return None


def _compute(name: str, widths: Sequence[int], *operands: Range) -> Range:
    if name in _UNSIGNED:
        operands = tuple(map(unsigned, operands, widths))
    function = _SIGNED.get(name) or _UNSIGNED[name]
    return narrowed(operands[0] if function is _same else applied(function, *operands), widths[-1])


def _compare(predicate: str, left: Range, right: Range) -> Range:
    if left.exact is None or right.exact is None:
        return Range(i.TRUE, i.FALSE)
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
