"""Loop nests that go over a whole tensor tile by tile, or that only nearly do."""

from dataclasses import dataclass

import numpy as np

from ..rules import update
from ..scalars import extract, insert_at, scalar
from ..tensors import tensor_of
from ..values import Index, Tensor, has_rows
from .scf import for_op
from .vector import Transfer, constant_vector, vector_type


@dataclass
class Axis:
    start: int
    stop: int
    step: int
    size: int


def _axis(b, extent, most, may_miss):
    size = b.between(1, min(most, extent))
    axis = Axis(0, b.between(extent - (extent - 1) % size, extent), size, size)
    if may_miss and b.chance(0.25):
        field = b.pick(["start", "stop", "step"])
        setattr(axis, field, getattr(axis, field) + (-size if field == "stop" else 1))
    return axis


def _vector(b, shape, source, number, starts):
    """A splat, or the tile of `source` in the same place or in its corner."""
    type = vector_type(shape)
    if source is None and number.constant is not None and b.chance(0.5):
        return constant_vector(b, np.full(shape, number.constant, np.int32))
    if source is None:
        text = f"vector.broadcast {number} : i32 to {type}"
        return b.op(text, type, lambda f: np.full(shape, f[number], np.int32))
    at = starts if b.chance(0.8) else [b.constant(0), *starts[1:]]
    return Transfer(shape, at, [False] * len(shape)).read(b, source, number)


def _element(b, own, source, number, starts):
    if source is not None:
        number = extract(b, source, starts)
    return insert_at(b, number, own, starts, completes=True)


@update("sweeps", weight=4, nests=True, overwrites=True)
def sweep(b, dest):
    if dest.rank > 2 or not has_rows(dest):
        return None
    by_element = b.chance(0.25)
    axes = [_axis(b, extent, 1 if by_element else 3, dest.defined) for extent in dest.shape]
    shape, number = tuple(axis.size for axis in axes), scalar(b)
    source = tensor_of(b, dest.shape, exact=True) if b.chance(0.4) else None
    source = dest if source and dest.defined and b.chance(0.4) else source
    reads_own = dest.defined and b.chance(0.1)

    def nest(own, starts):
        if len(starts) == len(axes):
            read = own if reads_own else source
            if by_element:
                return _element(b, own, read, number, starts)
            vector = _vector(b, shape, read, number, starts)
            return Transfer(shape, starts, [False] * len(shape)).write(b, vector, own)
        axis = axes[len(starts)]
        with b.region([Index(axis.start, max(axis.stop - 1, axis.start)), own.type]) as body:
            position, carried = body.arguments
            b.terminate("scf.yield", [nest(carried, [*starts, position])])
        stop = b.constant(max(axis.stop, 0))
        return for_op(b, stop, [own], body, [Tensor(own.shape)], axis.start, axis.step)[0]

    result = nest(dest, [])
    return b.maybe_publish(result, 0.5)
