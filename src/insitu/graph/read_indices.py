"""Reads index values as linear expressions, and the slices that are made of them."""

from collections.abc import Callable, Sequence
from typing import Any

from insitu.bindings import IrOperation, IrValue
from insitu.graph.indices import Index, Linear, Symbol, add, multiply, split
from insitu.graph.locations import Span
from insitu.graph.read_types import extents
from insitu.graph.types import Shape, TensorType
from insitu.graph.views import Slice

# Past these an index counts as a symbol of its own, which is always safe.
MAX_DEPTH = 16
MAX_TERMS = 6


class IndexReader:
    def __init__(self, ir: Any, definition: Callable[[IrValue], tuple[int, bool]]) -> None:
        self._ir = ir
        self._definition = definition
        self._indices: dict[IrValue, Index] = {}
        self._slices: dict[tuple[Any, ...], Slice] = {}

    def index(self, value: IrValue, depth: int = 0) -> Index:
        known = self._indices.get(value)
        if known is None:
            known = self._expand(value.owner, depth + 1) if depth < MAX_DEPTH else None
            if known is None or len(split(known)[0]) > MAX_TERMS:
                symbol = Symbol(value, len(self._indices), *self._definition(value))
                known = Linear(((symbol, 1),), 0)
            self._indices[value] = known
        return known

    def _expand(self, owner: Any, depth: int) -> Index | None:
        name = None if isinstance(owner, self._ir.Block) else owner.operation.name
        if name in ("arith.constant", "index.constant"):
            return int(owner.attributes["value"].value)
        if name not in ("arith.addi", "arith.subi", "arith.muli", "affine.apply"):
            return None
        if not isinstance(owner.result.type, self._ir.IndexType):
            return None  # A narrow integer may wrap.
        inputs = [self.index(operand, depth) for operand in owner.operands]
        if name == "affine.apply":
            affine_map = owner.attributes["map"].value
            return self.evaluate(affine_map.results[0], inputs, affine_map.n_dims)
        if name == "arith.muli":
            return multiply(*inputs)
        return add(inputs[0], inputs[1], 1 if name == "arith.addi" else -1)

    def evaluate(self, expression: Any, inputs: Sequence[Index], dims: int) -> Index | None:
        """An affine expression of `inputs`, if it is linear."""
        ir = self._ir
        if isinstance(expression, ir.AffineConstantExpr):
            return int(expression.value)
        if isinstance(expression, ir.AffineDimExpr):
            return inputs[int(expression.position)]
        if isinstance(expression, ir.AffineSymbolExpr):
            return inputs[dims + int(expression.position)]
        if not isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr):
            return None
        left = self.evaluate(expression.lhs, inputs, dims)
        right = self.evaluate(expression.rhs, inputs, dims)
        if left is None or right is None:
            return None
        return (
            add(left, right) if isinstance(expression, ir.AffineAddExpr) else multiply(left, right)
        )

    def slice(self, op: IrOperation, dynamic: Sequence[IrValue], tile: TensorType) -> Slice:
        """The window that an op with static_offsets, static_sizes and static_strides names."""
        attributes = op.attributes
        arrays = (
            attributes["static_offsets"],
            attributes["static_sizes"],
            attributes["static_strides"],
        )
        key = (*arrays, tile, *dynamic)
        known = self._slices.get(key)
        if known is None:
            spelled = [extents([array[i] for i in range(len(array))]) for array in arrays]
            values = iter(dynamic)
            columns = [
                [self.index(next(values)) if number is None else number for number in numbers]
                for numbers in spelled
            ]
            shape = tile.shape or ()
            box = tuple(map(Span, *columns))
            known = self._slices[key] = Slice(box, _kept_dims(spelled[1], shape), shape, *spelled)
        return known


def static_slice(offsets: Sequence[int], sizes: Sequence[int]) -> Slice:
    box = tuple(Span(offset, size, 1) for offset, size in zip(offsets, sizes, strict=True))
    shape = tuple(sizes)
    return Slice(box, tuple(range(len(box))), shape, tuple(offsets), shape, (1,) * len(box))


def _kept_dims(sizes: Shape, shape: Shape) -> tuple[int, ...]:
    kept: list[int] = []
    for dim, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(dim)
    return tuple(kept)
