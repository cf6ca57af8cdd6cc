"""Says where an op that only moves elements puts each of them, as plain data.

Invariant: an op has a rearrangement only if all its sizes are static, and it neither repeats an
element nor makes one up.
"""

from collections.abc import Sequence
from typing import NamedTuple

from insitu.program.nodes import Op, Value
from insitu.program.types import element_count
from insitu.program.views import Cast, Permute, Reshape, Slice

MAX_RANK = 32  # NumPy's, before its version 2


class Rearrangement(NamedTuple):
    """Takes the elements in row-major order as `shape`, cuts out `window`, and transposes that."""

    shape: tuple[int, ...]
    window: tuple[range, ...]
    order: tuple[int, ...]

    @property
    def moves_elements(self) -> bool:
        """False if it is only a reshape."""
        order = [dim for dim in self.order if self.shape[dim] != 1]
        return order != sorted(order) or self.window != tuple(map(range, self.shape))


def transposition(shape: Sequence[int], order: Sequence[int]) -> Rearrangement:
    return Rearrangement(tuple(shape), tuple(map(range, shape)), tuple(order))


def sizes_of(value: Value) -> tuple[int, ...] | None:
    """Its shape, if that is static and not empty."""
    shape = value.type.shape
    if shape is None or not all(shape) or len(shape) > MAX_RANK:
        return None
    return tuple([size or 0 for size in shape])


def rearrangement_of(op: Op) -> Rearrangement | None:
    """How the op makes its one result from its first operand, if that is all that it does."""
    if len(op.results) != 1 or not op.operands:
        return None
    source, result, traits = op.operands[0], op.results[0], op.model.traits
    before, after = sizes_of(source.value), sizes_of(result)
    if before is None or after is None or source.value.type.plain.space != result.type.plain.space:
        return None
    if source.value.type.layout or result.type.layout:
        return None
    view = result.view if result.source is source and traits.pure else None
    if isinstance(view, Slice):
        return _of_slice(view, before)
    if element_count(before) != element_count(after):
        return None
    if isinstance(view, Reshape | Cast):
        return transposition(before, range(len(before)))
    if op.permutes is not None:
        return _of_permutation(op.permutes, before)
    return traits.rearranges(op) if traits.rearranges else None


def _of_slice(view: Slice, shape: tuple[int, ...]) -> Rearrangement | None:
    window = []
    for offset, size, stride, end in zip(
        view.offsets, view.sizes, view.strides, shape, strict=True
    ):
        if offset is None or size is None or stride is None or offset < 0 or stride <= 0:
            return None
        window.append(range(offset, offset + size * stride, stride))
        if window[-1][-1] >= end:
            return None
    return Rearrangement(shape, tuple(window), tuple(range(len(shape))))


def _of_permutation(view: Permute, shape: tuple[int, ...]) -> Rearrangement | None:
    order = [dim for dim in view.dims if dim is not None]
    dropped = [dim for dim in range(len(shape)) if dim not in order]
    return transposition(shape, order + dropped) if all(shape[d] == 1 for d in dropped) else None
