"""How an op makes one *strip* of its result: which strips of its operands it needs for that.

    rows [4, 8) of a 3x3 convolution need rows [4, 10) of its input, and all of its filter

Invariant: only a parallel loop is cut, so each element still comes from one run of all the others.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from insitu.fitting.building import Builder
from insitu.fitting.nests import Nest
from insitu.fitting.survey import Numbers, Profile
from insitu.program.marks import marks_of
from insitu.program.nodes import Op, Value
from insitu.program.types import SLICE_LISTS
from insitu.support.bindings import IrValue, items
from insitu.support.editing import all_ops


class Need(NamedTuple):
    """Element `i` of the result needs `(scale * i + first) // per` to `(... + last) // per`."""

    dim: int
    scale: int = 1
    first: int = 0
    last: int = 0
    per: int = 1

    def of(self, start: Numbers, end: Numbers, size: int) -> tuple[Numbers, Numbers]:
        """A strip that is empty comes out as [size, 0), which any union ignores."""
        low = np.maximum((self.scale * start + self.first) // self.per, 0)
        high = np.minimum((self.scale * (end - 1) + self.last) // self.per + 1, size)
        is_empty = (end <= start) | (high <= low)
        return np.where(is_empty, size, low), np.where(is_empty, 0, high)


# Builds one strip of an op. It takes the operands' strips, with None for an empty one, and the
# start and end of the result's.
Build = Callable[[Builder, Sequence[IrValue | None], int, int], Sequence[IrValue]]


class Cut(NamedTuple):
    """How one op is cut along one dimension of its result."""

    needs: Mapping[int, Need]  # by operand number; any other is needed whole
    dims: Sequence[int]  # along which each result is cut
    build: Build
    grain: int = 1  # its strips start and end at multiples of this
    loop: int | None = None  # the one that is cut, if the op has loops


def cut_of(profile: Profile, result: Value, dim: int) -> Cut | None:
    """None if the op that gives `result` cannot be cut along that dimension."""
    op = result.op
    assert op is not None
    tensors = (*(each.value for each in op.operands), *op.results)
    if not all(each.type.bytes and each.type.ir.encoding is None for each in tensors):
        return None
    if nest := profile.survey.nest(op):
        return _cut_nest(op, nest, result, dim)
    return _RULES[op.name](op, dim) if op.name in _RULES else None


def shape_of(value: Value) -> list[int]:
    return [size or 0 for size in value.type.shape or ()]


def _clone(
    op: Op, dims: Sequence[int], b: Builder, inputs: Sequence[IrValue | None], start: int, end: int
) -> Sequence[IrValue]:
    pairs = zip(op.results, dims, strict=True)
    types = [b.resized(result.type.ir, dim, end - start) for result, dim in pairs]
    return list(b.clone(op.anchor, inputs, types).results)


def _cut_nest(op: Op, nest: Nest, result: Value, dim: int) -> Cut | None:
    loop = nest.subscripts[nest.outputs + result.index][dim].loop
    if loop is None or not nest.parallel[loop]:
        return None
    # A strip must shift each linalg.index, which the fixed body of a named op does not allow.
    if not op.model.traits.element_body and all_ops(op.anchor, ["linalg.index"]):
        return None
    needs = {}
    for number, subscripts in enumerate(nest.subscripts):
        along = [n for n, index in enumerate(subscripts) if index.factors.get(loop)]
        if along[1:]:
            return None
        for n in along:
            factors, constant = subscripts[n]
            halo = sum(
                by * (nest.extents[other] - 1) for other, by in factors.items() if other != loop
            )
            needs[number] = Need(n, factors[loop], 0, halo + constant)
    dims = [needs[number].dim for number in range(nest.outputs, len(nest.maps))]
    return Cut(needs, dims, partial(_clone, op, dims), loop=loop)


def _cut_softmax(op: Op, dim: int) -> Cut | None:
    if dim == op.anchor.attributes["dimension"].value:
        return None
    return Cut({0: Need(dim), 1: Need(dim)}, [dim], partial(_clone, op, [dim]))


def _groups(op: Op) -> list[list[int]]:
    return [[dim.value for dim in group] for group in op.anchor.attributes["reassociation"]]


def _leader(group: list[int], shape: list[int]) -> tuple[int, int]:
    """The outermost dimension that is longer than 1, and how many elements each step of it has."""
    dim = next((dim for dim in group if shape[dim] > 1), group[-1])
    return dim, prod(shape[dim + 1 : group[-1] + 1])


def _cut_collapse(op: Op, dim: int) -> Cut:
    leader, inner = _leader(_groups(op)[dim], shape_of(op.operands[0].value))
    return Cut({0: Need(leader, per=inner)}, [dim], partial(_clone, op, [dim]), grain=inner)


def _cut_expand(op: Op, dim: int) -> Cut | None:
    found = [(n, group) for n, group in enumerate(_groups(op)) if dim in group]
    if not found or op.arity > 1:
        return None
    ((source, group),) = found
    leader, inner = _leader(group, shape_of(op.results[0]))

    def build(
        b: Builder, inputs: Sequence[IrValue | None], start: int, end: int
    ) -> Sequence[IrValue]:
        (made,) = _clone(op, [dim], b, inputs, start, end)
        made.owner.attributes["static_output_shape"] = b.integers(made.type.shape)
        return [made]

    return Cut({0: Need(source, inner, 0, inner - 1)}, [dim], build) if leader == dim else None


def _cut_slice(op: Op, dim: int) -> Cut | None:
    offsets, sizes, strides = (items(op.anchor.attributes[name]) for name in SLICE_LISTS)
    source = getattr(op.results[0].view, "dims", ())[dim]
    if op.arity > 1 or strides[source] < 1:
        return None

    def build(
        b: Builder, inputs: Sequence[IrValue | None], start: int, end: int
    ) -> Sequence[IrValue]:
        (made,) = _clone(op, [dim], b, inputs, start, end)
        made.owner.attributes["static_offsets"] = b.integers(offsets, {source: 0})
        made.owner.attributes["static_sizes"] = b.integers(sizes, {source: end - start})
        return [made]

    return Cut({0: Need(source, strides[source], offsets[source], offsets[source])}, [dim], build)


def _cut_pad(op: Op, dim: int) -> Cut | None:
    low, high = (items(op.anchor.attributes[name]) for name in ("static_low", "static_high"))
    if op.arity > 1 or op.detail is None:
        return None
    first, size = low[dim], shape_of(op.operands[0].value)[dim]

    def build(
        b: Builder, inputs: Sequence[IrValue | None], start: int, end: int
    ) -> Sequence[IrValue]:
        if inputs[0] is None:
            return [b.blank(b.resized(op.results[0].type.ir, dim, end - start), op.detail)]
        (made,) = _clone(op, [dim], b, inputs, start, end)
        made.owner.attributes["static_low"] = b.integers(low, {dim: max(first - start, 0)})
        made.owner.attributes["static_high"] = b.integers(high, {dim: max(end - first - size, 0)})
        return [made]

    return Cut({0: Need(dim, 1, -first, -first)}, [dim], build)


def _cut_concat(op: Op, dim: int) -> Cut | None:
    if marks_of(op):  # A strip that lies within one part has no concat to carry them.
        return None
    is_along, needs, offset = dim == op.anchor.attributes["dim"].value, {}, 0
    for part in op.operands[:-1]:
        needs[part.index] = Need(dim, 1, -offset, -offset)
        if is_along:
            offset += shape_of(part.value)[dim]

    def build(
        b: Builder, inputs: Sequence[IrValue | None], start: int, end: int
    ) -> Sequence[IrValue]:
        parts = [part for part in inputs if part is not None]
        if not parts[1:]:
            return parts
        type_ = b.resized(op.results[0].type.ir, dim, end - start)
        return [b.value(op.name, type_, *parts, **dict(op.anchor.attributes.items()))]

    return Cut(needs, [dim], build)


_RULES: dict[str, Callable[[Op, int], Cut | None]] = {
    "linalg.softmax": _cut_softmax,
    "tensor.collapse_shape": _cut_collapse,
    "tensor.concat": _cut_concat,
    "tensor.expand_shape": _cut_expand,
    "tensor.extract_slice": _cut_slice,
    "tensor.pad": _cut_pad,
}
