"""Slices that stay in bounds on every run, and the ops that read and write them."""

from dataclasses import dataclass

from .scalars import index, linear, size_of
from .values import Extent, Tensor, fits, high, known, listed, low


@dataclass(frozen=True)
class Window:
    """Offsets, sizes and strides are ints or index values. `shape` may drop unit sizes."""

    offsets: tuple
    sizes: tuple
    strides: tuple
    shape: tuple

    def __str__(self):
        return f"[{listed(self.offsets)}] [{listed(self.sizes)}] [{listed(self.strides)}]"

    def slices(self, frame):
        parts = zip(*map(frame.all, (self.offsets, self.sizes, self.strides)), strict=True)
        return tuple(slice(start, start + size * step, step) for start, size, step in parts)

    def read(self, frame, array):
        return array[self.slices(frame)].reshape(frame.shape(self.shape))

    def written(self, frame, array, part):
        array, slices = array.copy(), self.slices(frame)
        array[slices] = part.reshape(array[slices].shape)
        return array


def window_at(b, offsets, dims, strides=None, shape=None):
    sizes = tuple(dim if isinstance(dim, int) else size_of(b, dim) for dim in dims)
    if shape is None:
        shape = tuple(dim for dim in dims if dim != 1 or b.chance(0.5))
    return Window(tuple(offsets), sizes, tuple(strides or [1] * len(dims)), shape)


def is_sliceable(tensor):
    """MLIR rejects even offset 0 into a dimension of size 0."""
    return tensor.rank > 0 and all(high(dim) > 0 for dim in tensor.shape)


def embedding(part, whole):
    """`part` with leading unit dimensions up to the rank of `whole`, if it then fits inside."""
    dims = (1,) * (len(whole) - len(part)) + part
    if len(dims) == len(whole) and all(
        high(dim) <= low(room) or known(dim) == known(room)
        for dim, room in zip(dims, whole, strict=True)
    ):
        return dims
    return None


def window_of_shape(b, whole, part):
    dims = embedding(part, whole)
    return dims and _placed(b, whole, dims, part)


def any_window(b, whole):
    """A new window, one used before, or one that a pooled tensor fits into."""
    earlier = [window for shape, window in b.scope.windows if fits(shape, whole)]
    if earlier and b.chance(0.35):
        return b.pick(earlier)
    parts = b.tensors(lambda t: t.shape != whole and embedding(t.shape, whole))
    if parts and b.chance(0.5):
        return window_of_shape(b, whole, b.pick(parts).shape)
    return _placed(b, whole, [_part_of(b, room) for room in whole], None)


def _part_of(b, room):
    if low(room) == 0 or b.chance(0.25):
        return room
    least = 0 if b.maybe("zero_size", 0.06) else 1
    most = b.between(least, max(1, low(room) - 1))
    if most > least and b.maybe("dynamic_shapes", 0.3):
        size = linear(b, index(b, most - least, varying=0.9), 1, least)
        return Extent(size.type.low, size.type.high, size)
    return most


def _placed(b, whole, dims, shape):
    offsets, strides = [], []
    for room, dim in zip(whole, dims, strict=True):
        stride = 2 if 1 < high(dim) * 2 - 1 <= low(room) and b.chance(0.4) else 1
        slack = max(0, low(room) - max(0, high(dim) - 1) * stride - 1)
        offsets.append(index(b, slack, varying=0.85) if b.chance(0.3) else b.between(0, slack))
        strides.append(b.constant(stride) if b.maybe("dynamic_strides", 0.05) else stride)
    window = window_at(b, offsets, dims, strides, shape)
    b.scope.windows.append((whole, window))
    return window


def extract_slice(b, source, window):
    type = Tensor(window.shape, source.defined or window in source.patches)
    text = f"tensor.extract_slice {source}{window} : {source.type} to {type}"
    return b.op(text, type, lambda f: window.read(f, f[source]))


def insert_slice(b, part, dest, window, completes=False):
    """With `completes`, the caller knows that this defines the last uninitialised elements."""
    text = f"tensor.insert_slice {part} into {dest}{window} : {part.type} into {dest.type}"
    type = Tensor(dest.shape, dest.defined or completes)
    result = b.op(text, type, lambda f: window.written(f, f[dest], f[part]))
    result.patches = (*dest.patches, window)
    return result
