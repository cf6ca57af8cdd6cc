"""Tensor operands: a pooled one wherever it fits, so that aliasing is dense, else a new one."""

from dataclasses import replace

import numpy as np

from .program import dense
from .scalars import scalar, size_of
from .values import Extent, Tensor, fits, is_open, is_static_shape, known, listed
from .windows import embedding, extract_slice, is_sliceable, window_of_shape


def choose_palette(b):
    """The few shapes of one program. They share their sizes, so values fit each other."""
    m, n = b.between(2, 4), b.between(2, 4)
    shapes = [(m,), (2 * m,), (m, n), (m, m), (m,), (2 * m,), (n, m), (m, m), (2, m, n)]
    for _ in range(b.between(1, 3)):
        shape = () if b.palette and b.chance(0.15) else b.pick(shapes)
        if shape and b.maybe("dynamic_shapes", 0.2):
            least = 0 if b.maybe("zero_size", 0.2) else b.between(1, shape[0])
            shape = (Extent(least, shape[0]), *shape[1:])
        elif shape and b.palette and b.maybe("zero_size", 0.06):
            shape = (0, *shape[1:])
        b.palette.append(shape)


def any_shape(b):
    """A shape whose dynamic sizes are available here."""
    pooled = b.tensors(defined=False)
    return b.pick(pooled).shape if pooled and b.chance(0.8) else _closed(b, b.pick(b.palette))


def _closed(b, shape):
    return tuple(b.between(dim.low, dim.high) if is_open(dim) else dim for dim in shape)


def any_tensor(b, accepts=None, defined=True):
    """A tensor that `accepts` holds for; None if neither the pool nor the palette has one."""
    if candidates := b.tensors(accepts, defined):
        return b.take(candidates)
    tensor = _new_tensor(b, b.pick(b.palette))
    return tensor if accepts is None or accepts(tensor) else None


def tensor_of(b, shape, exact=False, defined=True):
    """A tensor that fits the shape; with `exact`, its type is also spelled like the shape."""
    candidates = b.tensors(lambda t: fits(t.shape, shape), defined)
    tensor = b.take(candidates) if candidates and not b.chance(0.08) else _new_tensor(b, shape)
    return spelled_as(b, tensor, Tensor(shape)) if exact else tensor


def destination(b, shape):
    """A tensor for an op to overwrite, spelled like the shape."""
    if b.chance(0.3):
        return tensor_of(b, shape, exact=True, defined=False)
    blanks = b.tensors(lambda t: not t.defined and t.shape == shape, defined=False)
    return b.pick(blanks) if blanks and b.chance(0.7) else b.maybe_publish(empty(b, shape), 0.4)


def _new_tensor(b, shape):
    is_free = all(isinstance(dim, int) or dim.origin is None for dim in shape)
    # A low limit, since every further tensor argument thins out the aliasing.
    if is_free and b.may_add_argument(limit=3) and not b.chance(0.65):
        return b.shared_argument(Tensor(shape))
    shape = _closed(b, shape)
    larger = b.tensors(lambda t: is_sliceable(t) and embedding(shape, t.shape))
    if larger and b.maybe("slices", 0.6):
        source = b.take(larger)
        return b.maybe_publish(
            extract_slice(b, source, window_of_shape(b, source.shape, shape)), 0.3
        )
    sizes = tuple(map(known, shape))
    if is_static_shape(sizes) and not b.chance(0.3):
        return b.maybe_publish(constant(b, sizes), 0.5)
    return b.maybe_publish(splat(b, shape), 0.5)


def dynamic_sizes(b, shape):
    return listed(size_of(b, dim) for dim in shape if isinstance(dim, Extent))


def uninitialised(b, op_name, shape):
    type = Tensor(shape, defined=False)
    text = f"{op_name}({dynamic_sizes(b, shape)}) : {type}"
    return b.op(text, type, lambda f: np.full(f.shape(shape), f.garbage))


def empty(b, shape):
    return uninitialised(b, "tensor.empty", shape)


def constant(b, shape):
    contents = b.numbers(shape)
    type = Tensor(shape)
    return b.op(f"arith.constant {dense(contents)} : {type}", type, lambda f: contents)


def splat(b, shape):
    number, sizes, type = scalar(b), dynamic_sizes(b, shape), Tensor(shape)
    text = f"tensor.splat {number}{f'[{sizes}]' if sizes else ''} : {type}"
    return b.op(text, type, lambda f: np.full(f.shape(shape), f[number]))


def cast(b, tensor, type):
    return b.op(f"tensor.cast {tensor.typed} to {type}", type, lambda f: f[tensor])


def spelled_as(b, tensor, type):
    """The tensor, cast if its type is spelled differently from a type that it fits."""
    if str(tensor.type) == str(type):
        return tensor
    return cast(b, tensor, replace(type, defined=tensor.defined))
