"""How large the tensors of a function can be, as formulas that can be computed on entry.

Invariant: each answer holds on every path and every trip. None means that it depends on data.
Nothing is worked out before it is asked for, and nothing twice.
"""

from collections import defaultdict
from functools import cached_property, partial

from insitu.memory.guards import Guards
from insitu.memory.size_rules import (
    Integer,
    MemrefDim,
    ResultShapes,
    Rules,
    TripCount,
    countings,
)
from insitu.memory.size_solver import Solver
from insitu.program.formula_nodes import Formula, Kind, Size, in_order, low_of
from insitu.program.formulas import as_count, evaluate, product
from insitu.program.indices import MAX_INDEX
from insitu.program.integers import TRUE, bit_and, select
from insitu.program.lengths import Dim
from insitu.program.nodes import Block, Function, Op, Value
from insitu.program.ranges import Range, either, exactly
from insitu.program.scalar_ops import width_of
from insitu.program.side_effects import Role
from insitu.program.types import Shape, most_element_bytes
from insitu.program.views import Cast, Reshape

# Past this, the bound of a dynamic size comes from the width of an integer and not from the
# program.
_ABSURD_BYTES = 2**30
_LENGTHS = (1, 64, 1024)
_MODEST = 2**16  # A number that cannot pass this makes no size absurd.
_GROW_GENTLY = {
    *(Kind.SUM, Kind.PRODUCT, Kind.LARGEST, Kind.ADD, Kind.SUBTRACT, Kind.MULTIPLY),
    *(Kind.MIN, Kind.MAX),
}


class Capacities:
    def __init__(
        self, function: Function, result_shapes: ResultShapes, *, has_guards: bool = True
    ) -> None:
        """`result_shapes` gives those of a callee's results that are known, by result number.

        Without `has_guards` a count is the same whichever branches are taken.
        """
        self._function, self._rules = function, Rules(function, result_shapes)
        self._solver = Solver(self._rules)
        self._guards, self._has_guards = Guards(self._solver), has_guards
        self._estimated: set[Op] = set()  # the ops for which only a bound is known
        self._bytes: dict[Value, Size | None] = {}
        self._outgrowing: dict[Formula, bool] = {}
        self._samples: dict[int, dict[Formula, int]] = {length: {} for length in _LENGTHS}
        self._tame: dict[Formula, tuple[bool, bool]] = {}

    def shape(self, tensor: Value) -> tuple[Size, ...] | None:
        if tensor.type.shape is None:
            return None
        sizes = self._sizes(tensor)
        return None if any(n.exact is None for n in sizes) else tuple(n.low for n in sizes)

    def most_bytes(self, tensor: Value) -> Size | None:
        """A bound on the bytes of a contiguous buffer for it."""
        if tensor.type.bytes is not None:
            return tensor.type.bytes
        walked, each = [], tensor
        while each not in self._bytes:
            walked.append(each)
            self._bytes[each] = self._bytes_by_sizes(each)
            is_regrouped = isinstance(each.view, Reshape | Cast) and self.shape(each) is None
            if is_regrouped and each.source:  # It has as many elements as its source.
                each = each.source.value
        found = self._bytes[each]
        for each in reversed(walked):
            found = self._bytes[each] = self._bytes[each] if found is None else found
        return found

    def returned_integers(self) -> dict[int, Size]:
        """By result number, those that are the same formula at every return."""
        function, found = self._function, {}
        if function.recursive or not function.is_called:
            return {}
        columns = zip(*(op.inputs for op in function.returns), strict=True)
        for index, returned in enumerate(columns):
            if width_of(returned[0].type) is not None:
                value = either(*(self._solver.range_of(Integer(each)) for each in returned))
                if value.exact is not None:
                    found[index] = value.exact
        return found

    def at_call(self, call: Op, size: Size) -> Size | None:
        """A bound on a count of the callee's, in terms of this function's arguments."""
        if isinstance(size, int):
            return size
        rule = self._rules.at_call(call, size)
        return self._most_at(call, rule.compute(*map(self._solver.range_of, rule.sources)))

    def trips(self, loop: Op) -> list[Size] | None:
        """A bound on the number of values that each counter of a loop takes."""
        counters = [TripCount(loop, number) for number in range(len(countings(loop.anchor)))]
        counts = [self._most_at(loop, self._solver.range_of(each)) for each in counters]
        known = [count for count in counts if count is not None]
        return known if known and len(known) == len(counts) else None

    def most_sizes(self, allocation: Op, shape: Shape) -> list[Size] | None:
        """A bound on each size of the memref that one of the input's ops allocates."""
        dims = (MemrefDim(allocation.anchor.result, dim) for dim in range(len(shape)))
        sizes = [self._most_at(allocation, self._solver.range_of(dim)) for dim in dims]
        known = [size for size in sizes if size is not None]
        return known if len(known) == len(sizes) else None

    def where_run(self, block: Block, size: Size) -> Size:
        """A count that only this block needs: 0 for arguments that are sure to skip it.

        Most loops run, so theirs is tested only for a count that could be absurd.
        """
        if isinstance(size, int) or not self._has_guards:
            return size
        guard = self._guards.of(block)
        runs = bit_and(guard.is_chosen, TRUE if self._is_tame(size) else guard.has_trips)
        return size if runs == TRUE else product(size, select(runs, 1, 0))

    def _most_at(self, op: Op, count: Range) -> Size | None:
        if count.exact is None:
            self._estimated.add(op)
        most = _most(count)
        return most and self.where_run(op.block, most)

    def is_absurd(self, size: Size) -> bool:
        """Whether it is huge for small arguments and large ones alike, as `INT_MAX * n` is."""
        return all(
            evaluate([size], defaultdict(partial(int, length)), known)[0] > _ABSURD_BYTES
            for length, known in self._samples.items()
        )

    def is_speculative(self, tensor: Value) -> bool:
        """Whether its size on entry could be absurd in a run that never makes it.

        scf.if %is_small_by_data { tensor.empty(%n) }
        """
        size = self.most_bytes(tensor)
        return size is not None and self.is_speculative_at(self._rules.made_as(tensor), size)

    def is_speculative_at(self, made: Value | Op, size: Size) -> bool:
        """Likewise for any count that is needed only there, such as a callee's at its call."""
        if isinstance(size, int):
            return False
        guard = self._guards.of(made.block)
        is_sure = guard.is_exact and made.point <= self._first_stop
        is_exact = (
            self.shape(made) is not None if isinstance(made, Value) else made not in self._estimated
        )
        if is_sure and is_exact:
            return False
        return not self._is_tame(size) or (guard.is_obscure and self._outgrows_arguments(size))

    def _is_tame(self, size: Formula) -> bool:
        for each in in_order([size], self._tame):
            self._tame[each] = self._tameness(each)
        return self._tame[size][1] and not self.is_absurd(size)

    def _outgrows_arguments(self, size: Formula) -> bool:
        """Whether it multiplies more than the dimensions of one argument, as `n * n` does."""
        found = self._outgrowing
        for each in in_order([size], found):
            parts = [n for n in each.operands if isinstance(n, Formula) and n.high > _MODEST]
            found[each] = any(found[n] for n in parts)
            if each.kind in (Kind.PRODUCT, Kind.MULTIPLY) and parts[1:]:
                dims = {n.input for n in parts if n.kind is Kind.INPUT}
                found[each] = len(dims) < len(parts) or len({n.argument for n in dims}) > 1
        return found[size]

    @cached_property
    def _first_stop(self) -> int:
        sites = self._function.sites
        stops = (s.point for s in sites if s.effects.may_stop or s.effects.role is Role.CALL)
        return min(stops, default=MAX_INDEX)

    def _tameness(self, formula: Formula) -> tuple[bool, bool]:
        """Whether the arguments' dimensions keep it from going far down, and from going far up."""
        kind = formula.kind
        parts = [(True, True) if isinstance(n, int) else self._tame[n] for n in formula.operands]
        if kind is Kind.INPUT:
            down = up = formula.input.dim is not None
        elif kind in (Kind.DIVIDE, Kind.SHIFT_RIGHT):
            down = up = all(parts[0])
        elif kind is Kind.SELECT:
            down, up = map(all, zip(*parts[1:], strict=True))
        elif kind in (Kind.MIN, Kind.MAX):
            downs, ups = zip(*parts, strict=True)
            down, up = (all(downs), any(ups)) if kind is Kind.MIN else (any(downs), all(ups))
        else:
            is_plain = kind in _GROW_GENTLY or min(map(low_of, formula.operands)) >= 0
            down = up = is_plain and kind is not Kind.SHIFT_LEFT and all(map(all, parts))
        return down or formula.low >= -_MODEST, up or formula.high <= _MODEST

    def _sizes(self, tensor: Value) -> list[Range]:
        shape = enumerate(tensor.type.shape or ())
        return [
            self._solver.range_of(Dim(tensor, dim)) if n is None else exactly(n) for dim, n in shape
        ]

    def _bytes_by_sizes(self, tensor: Value) -> Size | None:
        if tensor.type.shape is None or tensor.type.plain.is_opaque:
            return None
        factors = [most_element_bytes(tensor.type.plain.element), *map(_most, self._sizes(tensor))]
        known = [factor for factor in factors if factor is not None]
        return product(*known) if len(known) == len(factors) or 0 in known else None


def _most(value: Range) -> Size | None:
    return as_count(value.high) if value.is_bounded else None
