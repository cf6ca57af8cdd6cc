"""Ops that give the same elements another type."""

from dataclasses import replace
from math import prod

import numpy as np

from ..producers import collapse, expand, factors
from ..rules import statement, update, updated
from ..scalars import to_i32
from ..tensors import any_tensor, cast
from ..values import Extent, Index, Tensor, has_rows, is_static, known, listed


@statement("reshapes")
def collapse_shape(b):
    source = any_tensor(b, lambda t: t.rank > 1 or t.shape == (1,), defined=False)
    return source and collapse(b, source, b.below(source.rank - 1))


@statement("reshapes")
def expand_shape(b):
    source = any_tensor(b, lambda t: t.rank < 3, defined=False)
    if source is None:
        return None
    if source.rank == 0:
        return expand(b, source, 0, 1)
    axis = b.below(source.rank)
    dim = source.shape[axis]
    if isinstance(dim, int):
        return expand(b, source, axis, *factors(b, dim))
    if isinstance(known(dim), int):
        outer, inner = factors(b, known(dim))
        return expand(b, source, axis, outer, Extent(inner, inner))
    return expand(b, source, axis, *b.shuffled([dim, 1]))


@update("reshapes", overwrites=True, nests=True)
def update_flattened(b, dest):
    if dest.rank < 2 or not is_static(dest):
        return None
    return expand(b, updated(b, b.maybe_publish(collapse(b, dest, 0))), 0, *dest.shape[:2])


@statement("reshapes", weight=1)
def reshape(b):
    source = any_tensor(b, has_rows)
    if source is None:
        return None
    count = prod(source.shape)
    sizes = b.pick(((count,), source.shape[::-1], factors(b, count)))
    sizes_type = Tensor((len(sizes),), element="index")
    if b.chance(0.5):
        text = f"tensor.from_elements {listed(map(b.constant, sizes))} : {sizes_type}"
    else:
        text = f"arith.constant dense<{list(sizes)}> : {sizes_type}"
    shape = b.op(text, sizes_type, lambda f: np.array(sizes))
    type = Tensor(_partly_hidden(b, sizes) if b.chance(0.3) else sizes)
    text = f"tensor.reshape {source}({shape}) : ({source.type}, {shape.type}) -> {type}"
    return b.op(text, type, lambda f: f[source].reshape(sizes))


def _partly_hidden(b, shape):
    return tuple(
        Extent(dim, dim) if isinstance(dim, int) and b.maybe("dynamic_shapes", 0.6) else dim
        for dim in map(known, shape)
    )


@statement("casts")
def cast_sizes(b):
    source = any_tensor(b, defined=False)
    return cast(b, source, replace(source.type, shape=_partly_hidden(b, source.shape)))


@statement("unranked", weight=1)
def cast_through_unranked(b):
    source = any_tensor(b)
    unranked = cast(b, source, replace(source.type, ranked=False))
    bounds = Index(source.rank, source.rank)
    rank = b.op(f"tensor.rank {unranked.typed}", bounds, lambda f: f[unranked].ndim)
    return cast(b, unranked, source.type), to_i32(b, rank)


@statement("bitcast", weight=1)
def bitcast_and_back(b):
    def bitcast(tensor, element, dtype):
        type = replace(tensor.type, element=element)
        text = f"tensor.bitcast {tensor.typed} to {type}"
        return b.op(text, type, lambda f: f[tensor].view(dtype))

    return bitcast(bitcast(any_tensor(b), "f32", np.float32), "i32", np.int32)
