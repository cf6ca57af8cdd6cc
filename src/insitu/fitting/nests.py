"""Reads an op as a *nest* of loops over its operands, and counts the arithmetic that it does."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from insitu.dialects.linalg import indexing_maps
from insitu.program.nodes import Op
from insitu.support.bindings import IrAttribute, bindings_of
from insitu.support.editing import all_ops

ELEMENTWISE = ("arith.", "math.")
_NO_NEST = ("linalg.pack", "linalg.unpack", "linalg.softmax", "arith.constant")
_NO_ARITHMETIC = ("linalg.yield", "linalg.index", "arith.constant", "scf.yield")
SOFTMAX_WORK = 5  # for each element: max, subtract, exp, add and divide


class Subscript(NamedTuple):
    """One index into an operand: a sum of loops, each times a factor, and a constant."""

    factors: dict[int, int]
    constant: int = 0

    @property
    def loop(self) -> int | None:
        """The loop that it is, if it is just that."""
        is_plain = [*self.factors.values()] == [1] and not self.constant
        return next(iter(self.factors)) if is_plain else None


class Nest(NamedTuple):
    extents: Sequence[int]  # the trips of each loop
    maps: Sequence[Any]  # an AffineMap for each operand of the op in MLIR, and then for each result
    subscripts: Sequence[Sequence[Subscript]]  # those of each of the maps
    parallel: Sequence[bool]
    outputs: int  # where the maps of the outputs begin


def nest_of(op: Op) -> Nest | None:
    """None unless the op is structured, with static sizes and linear subscripts."""
    tensors = (*(each.value for each in op.operands), *op.results)
    if op.name in _NO_NEST or not op.results or not all(v.type.is_static for v in tensors):
        return None
    ir = bindings_of(op.anchor)
    shapes = [tuple(getattr(each.type, "shape", ())) for each in op.inputs]
    if op.name.startswith(ELEMENTWISE) and not op.edges:
        shapes += [result.type.shape or () for result in op.results]
        rank = len(shapes[-1])
        maps = [ir.AffineMap.get_minor_identity(rank, len(shape)) for shape in shapes]
    elif op.name.startswith("linalg.") and (listed := indexing_maps(op)) is not None:
        maps = [listed[number].value for number in range(len(shapes))]
    else:
        return None
    linear = [[_linear(index, ir) for index in each.results] for each in maps]
    subscripts = [[index for index in indices if index is not None] for indices in linear]
    if subscripts != linear or any(len(s) != len(i) for s, i in zip(shapes, linear, strict=True)):
        return None
    sizes = {
        index.loop: size
        for indices, shape in zip(subscripts, shapes, strict=True)
        for index, size in zip(indices, shape, strict=True)
    }
    loops, outputs = range(maps[0].n_dims), len(maps) - len(op.results)
    if any(loop not in sizes for loop in loops):
        return None
    written = [{index.loop for index in indices} for indices in subscripts[outputs:]]
    parallel = [all(loop in each for each in written) for loop in loops]
    return Nest([sizes[loop] for loop in loops], maps, subscripts, parallel, outputs)


def _linear(index: IrAttribute, ir: Any) -> Subscript | None:
    if isinstance(index, ir.AffineDimExpr):
        return Subscript({index.position: 1})
    if isinstance(index, ir.AffineConstantExpr):
        return Subscript({}, index.value) if index.value >= 0 else None
    if not isinstance(index, ir.AffineAddExpr | ir.AffineMulExpr):
        return None
    left, right = _linear(index.lhs, ir), _linear(index.rhs, ir)
    if left is None or right is None:
        return None
    if isinstance(index, ir.AffineAddExpr):
        loops = {**left.factors, **right.factors}
        summed = {n: left.factors.get(n, 0) + right.factors.get(n, 0) for n in loops}
        return Subscript(summed, left.constant + right.constant)
    scaled = {loop: factor * right.constant for loop, factor in left.factors.items()}
    return None if right.factors else Subscript(scaled, left.constant * right.constant)


def arithmetic_of(op: Op, nest: Nest | None) -> int:
    """The scalar operations of one run, as far as sizes are static."""
    if op.name == "linalg.softmax":
        return SOFTMAX_WORK * prod(size or 0 for size in op.operands[0].value.type.shape or ())
    if nest is None:
        return 0
    body = (each for each in all_ops(op.anchor)[:-1] if each.name not in _NO_ARITHMETIC)
    return prod(nest.extents) * (sum(1 for _ in body) if len(op.anchor.regions) else 1)
