"""Reads index values as linear expressions, and the slices that are made of them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from insitu.bindings import IrOperation, IrValue
from insitu.graph.chains import Heads
from insitu.graph.indices import Index, Linear, Symbol, add, known_from, multiply, split
from insitu.graph.locations import Span
from insitu.graph.nodes import HIDDEN, Block, Value
from insitu.graph.read_types import extents
from insitu.graph.types import Shape, TensorType, mark
from insitu.graph.views import Slice
from insitu.limits import SEARCH

RECOMPUTE_COST = 3  # of the limit `index_depth`, for each op that may be cloned
LINEAR_OPS = ("arith.addi", "arith.subi", "arith.muli", "affine.apply")
PURE_OPS = ("arith.", "index.", "affine.apply", "affine.min", "affine.max")


class IndexReader:
    def __init__(
        self,
        ir: Any,
        tensors: Mapping[IrValue, Value],
        definition: Callable[[IrValue], tuple[int, Block | None]],
    ) -> None:
        self._ir = ir
        self._tensors = tensors
        self._definition = definition
        self._indices: dict[IrValue, Index] = {}
        self._symbols: dict[IrValue, Symbol] = {}
        # The tensor that each takes its shape from.
        self._shapers = Heads(lambda value, source: source.index != HIDDEN and not value.view)
        self._by_meaning: dict[Hashable, Symbol] = {}
        self._slices: dict[tuple[Any, ...], Slice] = {}

    def index(self, value: IrValue, depth: int = 0) -> Index:
        known = self._indices.get(value)
        if known is None:
            owner = value.owner
            op = None if isinstance(owner, self._ir.Block) else owner.operation
            known = (
                self._expand(op, depth + 1)
                if op is not None and depth < SEARCH.index_depth
                else None
            )
            if known is None or len(split(known)[0]) > SEARCH.index_terms:
                known = self._opaque(self._symbol(value, depth), depth)
            self._indices[value] = known
        return known

    def size(self, tensor: Value, dim: int, depth: int = 0) -> Index | None:
        """The size of a ranked tensor, if that is known without looking at its buffer."""
        shaper = self._shapers[tensor]
        shape = shaper.type.shape or ()
        if (static := shape[dim]) is not None:
            return static
        if isinstance(shaper.view, Slice):
            return shaper.view.box[shaper.view.dims[dim]].size
        if shaper.extents is not None:
            return shaper.extents[dim]
        return self.index(shaper.sizes[shape[:dim].count(None)], depth) if shaper.sizes else None

    def _opaque(self, symbol: Symbol, depth: int) -> Linear:
        """Tiling spells one offset several times over, and leaves it to CSE to notice."""
        if symbol.op is None:
            return Linear(((symbol, 1),), 0)
        attributes = [(name, mark(found)) for name, found in symbol.op.attributes.items()]
        inputs = [
            self.index(each.ir, depth + 1) if _is_index(each, self._ir) else each
            for each in symbol.inputs
        ]
        return self._first_of((symbol.op.name, mark(symbol.ir.type), *attributes, *inputs), symbol)

    def _symbol(self, value: IrValue, depth: int) -> Symbol:
        if value in self._symbols:
            return self._symbols[value]
        tick, block = self._definition(value)
        in_loop = block is None or block.loop is not None
        symbol = self._symbols[value] = Symbol(value, len(self._symbols), tick, in_loop, tick)
        owner = value.owner
        if block is None or isinstance(owner, self._ir.Block) or depth >= SEARCH.index_depth:
            return symbol
        op = owner.operation
        if op.name.startswith(PURE_OPS) and len(op.results) == 1:
            inputs = tuple(
                [self._symbol(operand, depth + RECOMPUTE_COST) for operand in op.operands]
            )
            symbol.earliest = max([block.start, *(each.earliest for each in inputs)])
            symbol.op, symbol.inputs = op, inputs
            symbol.bound = min(self._bounds(op, depth + 1), key=known_from, default=None)
        return symbol

    def _bounds(self, op: IrOperation, depth: int) -> list[Index]:
        if op.name not in ("affine.min", "arith.minsi", "arith.minui"):
            return []
        if not isinstance(op.result.type, self._ir.IndexType):
            return []
        inputs = [self.index(operand, depth) for operand in op.operands]
        if op.name == "arith.minui":
            return [index for index in inputs if isinstance(index, int) and index >= 0]
        if op.name == "arith.minsi":
            return inputs
        affine_map = op.attributes["map"].value
        results = (self.evaluate(each, inputs, affine_map.n_dims) for each in affine_map.results)
        return [result for result in results if result is not None]

    def _expand(self, op: IrOperation, depth: int) -> Index | None:
        name = op.name
        if name in ("arith.constant", "index.constant"):
            return int(op.attributes["value"].value)
        if name == "tensor.dim":
            return self._dim(op, depth)
        if name not in LINEAR_OPS or not isinstance(op.result.type, self._ir.IndexType):
            return None  # A narrow integer may wrap.
        inputs = [self.index(operand, depth) for operand in op.operands]
        if name == "affine.apply":
            affine_map = op.attributes["map"].value
            return self.evaluate(affine_map.results[0], inputs, affine_map.n_dims)
        if name == "arith.muli":
            return multiply(*inputs)
        return add(inputs[0], inputs[1], 1 if name == "arith.addi" else -1)

    def _dim(self, op: IrOperation, depth: int) -> Index | None:
        """Exporters spell one size in many ways, and windows are equal only if their sizes are."""
        tensor, dim = self._tensors.get(op.operands[0]), self.index(op.operands[1], depth)
        if (
            tensor is None
            or not isinstance(dim, int)
            or not 0 <= dim < len(tensor.type.shape or ())
        ):
            return None
        if (size := self.size(tensor, dim, depth)) is not None:
            return size
        return self._first_of((self._shapers[tensor], dim), self._symbol(op.result, depth))

    def _first_of(self, meaning: Hashable, own: Symbol) -> Linear:
        """An earlier symbol that means the same as `own`, if one is in scope wherever that is."""
        first = self._by_meaning.setdefault(meaning, own)
        _, block = self._definition(first.ir)
        if block is None or not first.tick <= own.tick <= (block.end or own.tick):
            first = self._by_meaning[meaning] = own
        return Linear(((first, 1),), 0)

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


def _is_index(symbol: Symbol, ir: Any) -> bool:
    return isinstance(symbol.ir.type, ir.IndexType)


def dense_slice(offsets: Sequence[Index], sizes: Sequence[Index], shape: Shape) -> Slice:
    """The window of unit strides that a tensor of `shape` fills at `offsets`."""
    box = tuple(Span(offset, size, 1) for offset, size in zip(offsets, sizes, strict=True))
    spelled = tuple(offset if isinstance(offset, int) else None for offset in offsets)
    return Slice(box, tuple(range(len(box))), shape, spelled, shape, (1,) * len(box))


def _kept_dims(sizes: Shape, shape: Shape) -> tuple[int, ...]:
    kept: list[int] = []
    for dim, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(dim)
    return tuple(kept)
