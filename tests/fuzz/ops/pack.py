"""`linalg.pack` and `linalg.unpack`."""

from dataclasses import dataclass

import numpy as np

from ..rules import statement, update, updated
from ..scalars import scalar
from ..tensors import any_tensor, destination, tensor_of
from ..values import Tensor, has_rows


@dataclass
class Packing:
    shape: tuple
    tiles: dict
    outer_order: list

    def __str__(self):
        return f"outer_dims_perm = {self.outer_order} inner_dims_pos = {list(self.tiles)} inner_tiles = {list(self.tiles.values())}"

    @property
    def packed_shape(self):
        outer = (-(-self.shape[axis] // self.tiles.get(axis, 1)) for axis in self.outer_order)
        return (*outer, *self.tiles.values())

    def positions(self):
        """Where each element of the plain tensor lies in the packed one."""
        grid = np.indices(self.shape)
        outer = (grid[axis] // self.tiles.get(axis, 1) for axis in self.outer_order)
        return (*outer, *(grid[axis] % tile for axis, tile in self.tiles.items()))


def _is_packable(tensor):
    return tensor.rank <= 2 and has_rows(tensor)


def _any_packing(b, shape):
    axes = b.shuffled(range(len(shape)))[: b.between(1, len(shape))]
    return Packing(shape, {axis: b.pick((2, 2, 3)) for axis in axes}, b.shuffled(range(len(shape))))


def packed(b, source):
    return _pack(b, source, _any_packing(b, source.shape))


def _pack(b, source, packing):
    is_ragged = any(source.shape[axis] % tile for axis, tile in packing.tiles.items())
    number = scalar(b) if is_ragged else None
    dest = destination(b, packing.packed_shape)

    def evaluate(f):
        array = np.full_like(f[dest], f[number] if is_ragged else 0)
        array[packing.positions()] = f[source]
        return array

    padding = f"padding_value({number.typed}) " if is_ragged else ""
    text = f"linalg.pack {source} {padding}{packing} into {dest} : {source.type} -> {dest.type}"
    return b.op(text, Tensor(dest.shape), evaluate)


@statement("pack", weight=1)
def pack(b):
    source = any_tensor(b, _is_packable)
    return source and packed(b, source)


@update("pack", weight=1, overwrites=True)
def unpack(b, dest):
    if not _is_packable(dest):
        return None
    packing = _any_packing(b, dest.shape)
    if dest.defined and b.chance(0.5):
        source = updated(b, b.maybe_publish(_pack(b, dest, packing)))
    else:
        source = tensor_of(b, packing.packed_shape, exact=True)
    text = f"linalg.unpack {source} {packing} into {dest} : {source.type} -> {dest.type}"
    return b.op(text, Tensor(dest.shape), lambda f: f[source][packing.positions()])
