"""Reads index values as linear expressions, and the slices that are made of them.

    %a = arith.muli %i, %c4
    %b = arith.addi %a, %c1    // 4 * %i + 1, where %i is a *symbol*: a value that is not linear

Invariant: two equal expressions are equal at run time. Two unequal ones may be equal too. Each
`depth` counts the ops followed so far; past the search limit, a value is a symbol with no bounds.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from insitu.program.chains import Heads
from insitu.program.index_ops import constant_of, input_number, is_harmless, result_interval
from insitu.program.indices import (
    ANY_INDEX,
    MAX_INDEX,
    Index,
    Interval,
    Linear,
    Symbol,
    add,
    known_from,
    multiply,
    signed_interval,
    split,
)
from insitu.program.iterations import Counter, Counting
from insitu.program.models import traits_of
from insitu.program.nodes import HIDDEN, Block, Value
from insitu.program.products import expanded
from insitu.program.traits import Scalar, Traits
from insitu.program.types import SLICE_LISTS, Shape, TensorType, extents, mark, mixed_lists
from insitu.program.views import Slice
from insitu.program.windows import Span
from insitu.support.bindings import IrAttribute, IrBlock, IrOperation, IrValue, items
from insitu.support.editing import producer_of
from insitu.support.limits import SEARCH, give_up

RECOMPUTE_COST = 3  # of the limit `index_depth`, for each op that may be cloned
LINEAR = (Scalar.SUM, Scalar.DIFFERENCE, Scalar.PRODUCT, Scalar.APPLY)
NOT_FOLLOWED = (None, Scalar.DELINEARIZE, Scalar.LINEARIZE)

Definition = Callable[[IrValue], tuple[int, Block | None]]  # the point and the block of a value


class IndexReader:
    def __init__(self, ir: Any, tensors: Mapping[IrValue, Value], definition: Definition) -> None:
        self._ir = ir
        self.has_products = False  # of two indices that are only known at run time
        self._tensors = tensors
        self._definition = definition
        self._indices: dict[IrValue, Index] = {}
        self._symbols: dict[IrValue, Symbol] = {}
        # For each tensor, the first in its chain of updates, which has the same shape.
        self._shape_sources = Heads(_updated_from)
        # A symbol for each op on given inputs, size of a tensor, or product of two symbols.
        self._by_meaning: dict[Hashable, Symbol] = {}
        self.measured: dict[Symbol, tuple[Value, int]] = {}  # the sizes that only a buffer tells
        self._arrays: dict[IrAttribute, Shape] = {}
        self._slices: dict[tuple[Any, ...], Slice] = {}

    def index(self, value: IrValue, depth: int = 0) -> Index:
        """The value as a linear expression. One that is not linear is a symbol by itself."""
        known = self._indices.get(value)
        if known is None:
            known = self._expand(value, depth + 1)
            if known is not None and len(split(known)[0]) > SEARCH.index_terms:
                give_up("index_terms")
                known, self._symbol(value, depth).is_cut = None, True
            if known is None:
                known = self._opaque(self._symbol(value, depth), depth)
            self._indices[value] = known
        return known

    def countings(self, loop: IrOperation, depth: int = 0) -> list[Counting]:
        """The bounds and step of each counter of a loop. Empty if its bounds are not known."""
        bounds = traits_of(loop.name).bounds
        columns = [self._each(column, depth) for column in bounds(loop)] if bounds else []
        return [Counting(*counting) for counting in zip(*columns, strict=True)]

    def _each(self, mixed: Sequence[IrValue | int], depth: int = 0) -> list[Index]:
        return [n if isinstance(n, int) else self.index(n, depth) for n in mixed]

    def counters(self, body: IrBlock) -> list[Counter]:
        """Each counter of a loop's body, as a symbol with its bounds."""
        symbols = (split(self.index(value))[0][0][0] for value in body.arguments)
        pairs = zip(self.countings(body.owner.operation), symbols, strict=False)
        return [Counter(symbol, counting) for counting, symbol in pairs]

    def size(self, tensor: Value, dim: int, depth: int = 0) -> Index | None:
        """The size of a ranked tensor, if that is known without looking at its buffer."""
        source = self._shape_sources[tensor]
        shape = source.type.shape or ()
        if (static := shape[dim]) is not None:
            return static
        if isinstance(source.view, Slice):
            return source.view.box[source.view.dims[dim]].size
        if source.extents is not None:
            return source.extents[dim]
        return self.index(source.sizes[shape[:dim].count(None)], depth) if source.sizes else None

    def sizes(self, tensor: Value) -> list[Index | None]:
        """Like `size` for each dimension, and also those that a `tensor.dim` has asked for."""
        found = []
        for dim in range(len(tensor.type.shape or ())):
            size, asked = (
                self.size(tensor, dim),
                self._by_meaning.get((self._shape_sources[tensor], dim)),
            )
            found.append(Linear(((asked, 1),), 0) if size is None and asked else size)
        return found

    def _opaque(self, symbol: Symbol, depth: int) -> Linear:
        """The symbol, or an earlier one for the same op and operands. Tiling repeats offsets."""
        if symbol.op is None or depth >= SEARCH.index_depth:
            return Linear(((symbol, 1),), 0)
        attributes = [(name, mark(found)) for name, found in symbol.op.attributes.items()]
        inputs = [self.index(s.ir, depth + 1) if self._is_index(s) else s for s in symbol.inputs]
        return self._first_of((symbol.op.name, mark(symbol.ir.type), *attributes, *inputs), symbol)

    def _symbol(self, value: IrValue, depth: int) -> Symbol:
        if value in self._symbols:
            return self._symbols[value]
        point, block = self._definition(value)
        in_loop = block is None or block.loop is not None
        symbol = self._symbols[value] = Symbol(value, len(self._symbols), point, in_loop, point)
        if block is None:
            return symbol
        if (op := producer_of(value)) is None:
            if self._is_index(symbol) and depth < SEARCH.index_depth:
                self._study_counter(symbol, depth + RECOMPUTE_COST)
            return symbol
        traits = traits_of(op.name)
        if traits.computes is Scalar.SIZE:
            symbol.interval = Interval(0, MAX_INDEX)
        elif traits.computes not in NOT_FOLLOWED and len(op.results) == 1:
            if not self._may_follow(depth):
                symbol.is_cut = True
                return symbol
            symbol.op = op
            symbol.inputs = tuple([self._symbol(v, depth + RECOMPUTE_COST) for v in op.operands])
            self._allow_cloning(symbol, traits, block)
            if self._is_index(symbol):
                self._study_result(symbol, op, traits, depth + 1)
        return symbol

    def _may_follow(self, depth: int) -> bool:
        if depth >= SEARCH.index_depth:
            give_up("index_depth")
        return depth < SEARCH.index_depth

    def _allow_cloning(self, symbol: Symbol, traits: Traits, block: Block) -> None:
        """Notes how early the symbol could be computed again, for a view that is taken early.

        A long chain of ops is not cloned, since each of many users would repeat all of it.
        """
        clones = sum(each.clones for each in symbol.inputs)
        clones += traits.computes is not Scalar.CONSTANT
        if is_harmless(symbol.op, traits, self._ir) and self._may_follow(clones):
            symbol.earliest = max([block.start, *(each.earliest for each in symbol.inputs)])
            symbol.clones = clones

    def _study_counter(self, symbol: Symbol, depth: int) -> None:
        """A loop's counter lies between its bounds."""
        countings = self.countings(symbol.ir.owner.owner.operation, depth)
        number = self._ir.BlockArgument(symbol.ir).arg_number
        if number < len(countings):
            low = signed_interval(countings[number].lower).low
            high = signed_interval(countings[number].upper).high - 1
            symbol.interval = Interval(low, max(low, high))

    def _study_result(self, symbol: Symbol, op: IrOperation, traits: Traits, depth: int) -> None:
        """Notes the interval of a result that is not linear, and any bound or expansion."""
        computes = traits.computes
        inputs = [self.index(each.ir, depth) for each in symbol.inputs if self._is_index(each)]
        parts: Sequence[Index | None] = inputs
        if traits.has_map:
            affine_map = op.attributes["map"].value
            results = list(affine_map.results)
            parts = [self._evaluate(e, inputs, affine_map.n_dims, divides=True) for e in results]
            is_rounded = isinstance(affine_map.results[0], self._ir.AffineCeilDivExpr)
            if computes is Scalar.APPLY and is_rounded:
                evaluate = partial(self._evaluate, inputs=inputs, dims=affine_map.n_dims)
                symbol.ceil_of = evaluate(results[0].lhs), evaluate(results[0].rhs)
        known = [part for part in parts if part is not None]
        intervals = [ANY_INDEX if part is None else signed_interval(part) for part in parts]
        symbol.interval = result_interval(computes, intervals)
        if computes is Scalar.PRODUCT:
            symbol.expansion = self._product(*inputs)
        elif computes is Scalar.APPLY and known:
            symbol.expansion = expanded(known[0])
        elif computes is Scalar.MIN:
            symbol.bound, symbol.bounds = min(known, key=known_from, default=None), tuple(known)
            symbol.least_of = known if len(known) == len(parts) else ()
        elif computes is Scalar.MAX and len(parts) == 2 and 0 in parts:
            symbol.clamps = parts[1] if parts[0] == 0 else parts[0]
        elif computes is Scalar.UNSIGNED_MIN:
            symbol.bound = next((n for n in known if isinstance(n, int) and n >= 0), None)
            symbol.bounds = tuple([each for each in known if signed_interval(each).low >= 0])

    def _expand(self, value: IrValue, depth: int) -> Index | None:
        """The value in terms of its op's operands, if the op is linear."""
        if (op := producer_of(value)) is None:
            return None
        computes = traits_of(op.name).computes
        if computes is Scalar.CONSTANT:
            number = constant_of(value, self._ir)
            return number if number is not None and abs(number) <= MAX_INDEX + 1 else None
        is_dim = computes is Scalar.SIZE and op.operands[0] in self._tensors
        # A narrower integer wraps sooner than an index does.
        if not (is_dim or computes in LINEAR) or not isinstance(value.type, self._ir.IndexType):
            return None
        if not self._may_follow(depth - 1):
            return None
        if is_dim:
            return self._dim(op, depth)
        inputs = [self.index(operand, depth) for operand in op.operands]
        if computes is Scalar.APPLY:
            affine_map = op.attributes["map"].value
            return self._evaluate(affine_map.results[0], inputs, affine_map.n_dims, divides=False)
        if computes is Scalar.PRODUCT:
            return multiply(*inputs)
        return add(inputs[0], inputs[1], 1 if computes is Scalar.SUM else -1)

    def _dim(self, op: IrOperation, depth: int) -> Index | None:
        """The size that a `tensor.dim` gives. All that ask for one size get one expression.

        Exporters spell a size in many ways, and windows are equal only if their sizes are.
        """
        tensor, dim = self._tensors[op.operands[0]], self.index(op.operands[1], depth)
        if not isinstance(dim, int) or not 0 <= dim < len(tensor.type.shape or ()):
            return None
        if (size := self.size(tensor, dim, depth)) is not None:
            return size
        meaning = (self._shape_sources[tensor], dim)
        first = self._first_of(meaning, self._symbol(op.result, depth))
        self.measured[first.terms[0][0]] = meaning
        return first

    def _first_of(self, meaning: Hashable, own: Symbol) -> Linear:
        """An earlier symbol that means the same as `own`, if one is in scope wherever that is."""
        first = self._by_meaning.setdefault(meaning, own)
        _, block = self._definition(first.ir)
        if block is None or not first.point <= own.point <= (block.end or own.point):
            first = self._by_meaning[meaning] = own
        return Linear(((first, 1),), 0)

    def _evaluate(
        self, part: Any, inputs: list[Index], dims: int, divides: bool = False
    ) -> Index | None:
        """An affine expression of `inputs`, if it is linear.

        With `divides`, a quotient or a product counts as a symbol. No op computes that: it is only
        for proofs.
        """
        ir = self._ir
        if isinstance(part, ir.AffineConstantExpr):
            return int(part.value)
        if (number := input_number(part, dims, ir)) is not None:
            return inputs[number]
        left, right = (self._evaluate(side, inputs, dims, divides) for side in (part.lhs, part.rhs))
        if left is None or right is None:
            return None
        if isinstance(part, ir.AffineAddExpr):
            return add(left, right)
        if isinstance(part, ir.AffineMulExpr):
            return self._product(left, right) if divides else multiply(left, right)
        meaning = (type(part).__name__, left, right)
        return self._stand_in(meaning, known_from(left, right)) if divides else None

    def _product(self, left: Index, right: Index) -> Index | None:
        """The product, multiplied out into a symbol for each pair of terms. None if too long."""
        if (linear := multiply(left, right)) is not None:
            return linear
        left, right = expanded(left), expanded(right)
        (left_terms, left_constant), (right_terms, right_constant) = split(left), split(right)
        if len(left_terms) * len(right_terms) > SEARCH.index_terms:
            give_up("index_terms")
            return None
        total = add(add(0, left, right_constant), add(right, right_constant, -1), left_constant)
        for (one, scale), (other, other_scale) in product(left_terms, right_terms):
            factors = (one, other) if one.number < other.number else (other, one)
            term = self._stand_in(factors, max(one.point, other.point))
            term.terms[0][0].factors, self.has_products = factors, True
            total = add(total, term, scale * other_scale)
        return total

    def _stand_in(self, meaning: Hashable, point: int) -> Linear:
        """A symbol for something that no op of the input computes."""
        if meaning not in self._by_meaning:
            number = -1 - len(self._by_meaning)
            self._by_meaning[meaning] = Symbol(None, number, point, in_loop=True, earliest=point)
        return Linear(((self._by_meaning[meaning], 1),), 0)

    def slice(self, op: IrOperation, dynamic: Sequence[IrValue], tile: TensorType) -> Slice:
        """The window that an op with static_offsets, static_sizes and static_strides names."""
        attributes = op.attributes
        arrays = [attributes[name] for name in SLICE_LISTS]
        key = (*arrays, tile, *dynamic)
        known = self._slices.get(key)
        if known is None:
            spelled, shape = list(map(self._extents, arrays)), tile.shape or ()
            box = tuple(map(Span, *map(self._each, mixed_lists(spelled, dynamic))))
            known = self._slices[key] = Slice(box, kept_dims(spelled[1], shape), shape, *spelled)
        return known

    def _extents(self, array: IrAttribute) -> Shape:
        """Tiles mostly differ in their offsets alone, so each array is read once."""
        if array not in self._arrays:
            self._arrays[array] = extents(items(array))
        return self._arrays[array]

    def _is_index(self, symbol: Symbol) -> bool:
        return isinstance(symbol.ir.type, self._ir.IndexType)


def dense_slice(offsets: Sequence[Index], sizes: Sequence[Index], shape: Shape) -> Slice:
    """The window of unit strides that a tensor of `shape` fills at `offsets`."""
    box = tuple(Span(offset, size, 1) for offset, size in zip(offsets, sizes, strict=True))
    spelled = tuple(offset if isinstance(offset, int) else None for offset in offsets)
    return Slice(box, tuple(range(len(box))), shape, spelled, shape, (1,) * len(box))


def kept_dims(sizes: Shape, shape: Shape) -> tuple[int, ...]:
    """A slice of `sizes` may drop dimensions of size 1, to have the given `shape`."""
    kept: list[int] = []
    for dim, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(dim)
    return tuple(kept)


def _updated_from(value: Value) -> Value | None:
    source = value.source
    return source.value if source and source.index != HIDDEN and not value.view else None
