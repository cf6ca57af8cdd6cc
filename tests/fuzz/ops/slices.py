"""Ops that take a tensor apart or put one together: slices, concat and pad."""

import numpy as np

from ..producers import source_of
from ..rules import statement, update
from ..scalars import index, scalar
from ..tensors import any_shape, any_tensor, destination
from ..values import (
    Extent,
    Index,
    Tensor,
    combined,
    declared,
    high,
    listed,
    most_elements,
    spliced,
    types_of,
)
from ..windows import any_window, extract_slice, insert_slice, is_sliceable, window_of_shape
from .elements import element_body

MAX_ELEMENTS = 48


@statement("slices", weight=6)
def take_slice(b):
    source = any_tensor(b, is_sliceable, defined=False)
    if source is None:
        return None
    if not source.defined and source.patches:
        return extract_slice(b, source, b.pick(source.patches))
    return extract_slice(b, source, any_window(b, source.shape))


@update("slices", weight=6)
def put_slice(b, dest):
    if not is_sliceable(dest):
        return None
    window = any_window(b, dest.shape)
    return insert_slice(b, source_of(b, window.shape, dest), dest, window)


@update("slices")
def move_slice(b, dest):
    """Source and target lie in one tensor and may overlap."""
    if not is_sliceable(dest):
        return None
    part = b.maybe_publish(extract_slice(b, dest, any_window(b, dest.shape)))
    window = window_of_shape(b, dest.shape, part.shape)
    return window and insert_slice(b, part, dest, window)


@statement("slices")
def initialise_part(b):
    dest = destination(b, any_shape(b))
    if not is_sliceable(dest):
        return None
    result = put_slice(b, dest)
    if b.chance(0.4):
        result = put_slice(b, b.maybe_publish(result))
    return result, extract_slice(b, result, b.pick(result.patches))


def _is_small(tensor):
    return tensor.rank > 0 and most_elements(tensor.shape) <= MAX_ELEMENTS // 3


def concat(b, parts, axis):
    dim = combined(sum, [part.shape[axis] for part in parts])
    type = Tensor(spliced(parts[0].shape, axis, dim))
    text = f"tensor.concat dim({axis}) {listed(parts)} : ({types_of(parts)}) -> {type}"
    return b.op(text, type, lambda f: np.concatenate(f.all(parts), axis))


@statement("concat", weight=3)
def concat_parts(b):
    model = any_tensor(b, _is_small)
    if model is None:
        return None
    axis = b.below(model.rank)
    parts = []
    for _ in range(b.pick((2, 2, 3, 1))):
        shape = spliced(model.shape, axis, b.between(1, 2)) if b.chance(0.3) else model.shape
        parts.append(source_of(b, shape) if b.chance(0.7) else model)
    return concat(b, parts, axis)


def pad(b, source, before, after, computed=False):
    def as_dim(amount):
        return amount if isinstance(amount, int) else Extent(amount.type.low, amount.type.high)

    sides = zip(source.shape, before, after, strict=True)
    shape = tuple(
        dim if (lo, hi) == (0, 0) else combined(sum, [dim, as_dim(lo), as_dim(hi)])
        for dim, lo, hi in sides
    )
    if computed:
        body = element_body(b, shape)
    else:
        number = scalar(b)
        with b.region([Index(0, high(dim)) for dim in shape]) as body:
            b.write(f"^bb0({declared(body.arguments)}):")
            b.terminate("tensor.yield", [number])

    def evaluate(f):
        widths = list(zip(f.all(before), f.all(after), strict=True))
        if not computed:
            return np.pad(f[source], widths, constant_values=f[number])
        array = np.pad(f[source], widths)
        for point in np.argwhere(np.pad(np.zeros_like(f[source]), widths, constant_values=1)):
            array[tuple(point)] = body(f, *point)[0]
        return array

    nofold = " nofold" * b.chance(0.15)
    text = f"tensor.pad {source}{nofold} low[{listed(before)}] high[{listed(after)}] {body} : {source.type} to {Tensor(shape)}"
    return b.op(text, Tensor(shape), evaluate)


def _pad_any(b, computed):
    shape = any_shape(b)
    if not shape or most_elements([high(dim) + 2 for dim in shape]) > MAX_ELEMENTS:
        return None
    source = source_of(b, shape)
    before, after = (
        [index(b, 1) if b.maybe("dynamic_shapes", 0.1) else b.below(2) for _ in shape]
        for _ in range(2)
    )
    return pad(b, source, before, after, computed)


@statement("pad")
def pad_with_constant(b):
    return _pad_any(b, computed=False)


@statement("pad", weight=1, nests=True)
def pad_with_computed_elements(b):
    return _pad_any(b, computed=True)
