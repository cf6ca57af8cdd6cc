"""The dynamic sizes of tensors: how large each can be, and which stay the same through a loop.

    %r = scf.for ... iter_args(%a = %t) {
      %n = tensor.dim %a, %c0
      %b = tensor.empty(%n)      // as long as %a, which is as long as %t or as the last %b,
      scf.yield %b               // and so always as long as %t
    }

Invariant: each answer holds on every path and every trip. None means that nothing is known.
"""

from math import prod
from typing import NamedTuple

from insitu.program.indices import Index, known_from, signed_interval, split
from insitu.program.nodes import HIDDEN, Function, Operand, Origin, Value
from insitu.program.types import element_bytes
from insitu.program.views import Cast, Slice
from insitu.support.limits import SEARCH, give_up


class Dim(NamedTuple):
    tensor: Value
    number: int


class Length(NamedTuple):
    """`base + more`."""

    base: Dim | Index
    more: int = 0


def tensor_in(buffer: Operand, part: Value | None) -> Value:
    """A tensor that has the sizes of the operand's new buffer."""
    is_result = buffer.value.ir is None and len(buffer.targets) == 1
    return part or (buffer.targets[0] if is_result else buffer.value)


def sized_like(tensor: Value) -> Value | None:
    """An earlier tensor of the input that has the same sizes."""
    source = tensor.source or tensor.mirrors
    if source is None or not (tensor.view is None or isinstance(tensor.view, Cast)):
        return None
    if source.index == HIDDEN and source.indexing is not None:  # an elementwise op's result
        source = next(each for each in source.op.operands if each.indexing == source.indexing)
    return None if source.value.ir is None else source.value


class Lengths:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._traced: dict[Dim, Length] = {}

    def most_bytes(self, tensor: Value) -> int | None:
        type_ = tensor.type
        if type_.is_static or type_.shape is None:
            return type_.bytes
        factors = [element_bytes(type_.plain.element)]
        factors += [self._most(Dim(tensor, number)) for number in range(len(type_.shape))]
        known = [factor for factor in factors if factor is not None]
        return prod(known) if len(known) == len(factors) else None

    def before(self, point: int, tensor: Value) -> tuple[Length, ...] | None:
        """The tensor's dynamic sizes, in terms of what is defined before `point`."""
        lengths = []
        for number, static in enumerate(tensor.type.shape or ()):
            if static is None:
                found = self._origins(Dim(tensor, number), point)
                if len(found) != 1 or _known_from(found[0].base) >= point:
                    return None
                lengths += found
        return tuple(lengths)

    def _most(self, dim: Dim) -> int | None:
        highs = []
        for base, more in self._origins(dim, 0):
            if isinstance(base, Dim):
                return None
            highs.append(max(signed_interval(base).high + more, 0))
        return max(highs, default=None)

    def _origins(self, dim: Dim, point: int) -> list[Length]:
        """All that the size can be, seen through the phis from `point` on. Empty if unknown."""
        origins: dict[Length, None] = {}
        seen: dict[Dim, int] = {}
        pending = [Length(dim)]
        for length in pending:
            base, more = length = self._trace(length)
            if not isinstance(base, Dim) or not _is_phi_from(point, base.tensor):
                origins[length] = None
            elif base not in seen:
                seen[base] = more
                if len(pending) + len(base.tensor.incoming) > SEARCH.size_edges:
                    give_up("size_edges")
                    return []
                pending += [Length(Dim(o.value, base.number), more) for o in base.tensor.incoming]
            elif seen[base] != more:
                return []  # It may grow with each trip.
        return list(origins)

    def _trace(self, length: Length) -> Length:
        """The same number, in terms of the earliest size that it follows from with no phi."""
        walked: list[tuple[Dim, int]] = []
        base, total = length
        while isinstance(base, Dim) and (step := self._traced.get(base) or self._step(base)):
            walked.append((base, total))
            base, total = step.base, total + step.more
        self._traced.update((dim, Length(base, total - so_far)) for dim, so_far in walked)
        return Length(base, total)

    def _step(self, dim: Dim) -> Length | None:
        tensor, number = dim
        shape, view = tensor.type.shape or (), tensor.view
        if (static := shape[number]) is not None:
            return Length(static)
        if isinstance(view, Slice):
            return self._of_index(view.box[view.dims[number]].size)
        if tensor.extents is not None:
            return self._of_index(tensor.extents[number])
        if sizes := self._function.given_sizes.get(tensor):
            return self._of_index(sizes[shape[:number].count(None)])
        source = sized_like(tensor)
        return Length(Dim(source, number)) if source and source.type.shape is not None else None

    def _of_index(self, index: Index) -> Length:
        terms, constant = split(index)
        if len(terms) == 1 and terms[0][1] == 1 and terms[0][0] in self._function.measured:
            return Length(Dim(*self._function.measured[terms[0][0]]), constant)
        return Length(index)


def _is_phi_from(point: int, tensor: Value) -> bool:
    return tensor.origin is Origin.PHI and tensor.point >= point


def _known_from(base: Dim | Index) -> int:
    return base.tensor.point if isinstance(base, Dim) else known_from(base)
