"""Vector transfers, gathers and scatters on tensors."""

from dataclasses import dataclass

import numpy as np

from ..program import dense
from ..rules import statement, update
from ..scalars import index, indices_into, scalar
from ..tensors import any_tensor
from ..values import (
    I1,
    I32,
    Tensor,
    Value,
    has_elements,
    has_rows,
    is_nonempty,
    listed,
    low,
)


def vector_type(shape, element=I32):
    return f"vector<{'x'.join(map(str, shape))}x{element}>"


def constant_vector(b, contents):
    type = vector_type(contents.shape)
    return b.op(f"arith.constant {dense(contents)} : {type}", type, lambda f: contents)


def _mask(b, shape):
    bounds = [index(b, size) if b.chance(0.7) else b.constant(size) for size in shape]

    def evaluate(f):
        mask = np.zeros(shape, bool)
        mask[tuple(map(slice, f.all(bounds)))] = True
        return mask

    type = vector_type(shape, I1)
    return b.op(f"vector.create_mask {listed(bounds)} : {type}", type, evaluate)


@dataclass
class Transfer:
    """The elements that a vector covers, along the last dimensions of a tensor."""

    shape: tuple
    starts: list
    in_bounds: list
    mask: Value | None = None
    mask_is_region: bool = False

    def lanes(self, frame, array):
        """Which lanes are active, and the positions of those in the array."""
        grid = [0] * (array.ndim - len(self.shape)) + list(np.indices(self.shape))
        at = [
            np.broadcast_to(s + g, self.shape)
            for s, g in zip(frame.all(self.starts), grid, strict=True)
        ]
        active = np.all([i < size for i, size in zip(at, array.shape, strict=True)], axis=0)
        if self.mask:
            active &= frame[self.mask]
        return active, tuple(i[active] for i in at)

    def spell(self, head, types, result_type):
        flags = listed(str(flag).lower() for flag in self.in_bounds)
        operand = f", {self.mask}" if self.mask and not self.mask_is_region else ""
        text = f"{head}{operand} {{in_bounds = [{flags}]}} : {types}"
        if self.mask_is_region:
            return f"vector.mask {self.mask} {{ {text} }} : {self.mask.type} -> {result_type}"
        return text

    def read(self, b, source, padding):
        def evaluate(f):
            active, at = self.lanes(f, f[source])
            vector = np.full(self.shape, f[padding], np.int32)
            vector[active] = f[source][at]
            return vector

        head, type = (
            f"vector.transfer_read {source}[{listed(self.starts)}], {padding}",
            vector_type(self.shape),
        )
        return b.op(self.spell(head, f"{source.type}, {type}", type), type, evaluate)

    def write(self, b, vector, dest):
        def evaluate(f):
            array = f[dest].copy()
            active, at = self.lanes(f, array)
            array[at] = f[vector][active]
            return array

        head = f"vector.transfer_write {vector}, {dest}[{listed(self.starts)}]"
        text = self.spell(head, f"{vector.type}, {dest.type}", dest.type)
        return b.op(text, Tensor(dest.shape), evaluate)


def _any_transfer(b, tensor, shape):
    leading = tensor.rank - len(shape)
    transfer = Transfer(shape, indices_into(b, tensor.shape[:leading]), [])
    for room, size in zip(map(low, tensor.shape[leading:]), shape, strict=True):
        inside = size <= room and not b.chance(0.25)
        transfer.starts.append(index(b, room - size if inside else room - 1, varying=0.3))
        transfer.in_bounds.append(inside)
    if b.chance(0.35):
        transfer.mask = _mask(b, shape)
        transfer.mask_is_region = b.maybe("vector_mask", 0.5)
    return transfer


def _any_vector_shape(b, tensor):
    dims = tensor.shape[-b.between(1, min(2, tensor.rank)) :]
    return tuple(b.between(1, 4) if b.chance(0.4) else low(dim) for dim in dims)


def _read(b, source, shape):
    return _any_transfer(b, source, shape).read(b, source, scalar(b))


def _vector_of(b, shape):
    sources = b.tensors(lambda t: t.rank >= len(shape) and is_nonempty(t))
    if sources and b.chance(0.6):
        return _read(b, b.take(sources), shape)
    return constant_vector(b, b.numbers(shape))


def _write(b, dest, transfer):
    return transfer.write(b, _vector_of(b, transfer.shape), dest)


def _sum(b, vector):
    return b.op(f"vector.reduction <add>, {vector.typed} into i32", I32, lambda f: f[vector].sum())


@statement("vector", weight=1)
def transfer_read(b):
    source = any_tensor(b, has_elements)
    return source and _sum(b, _read(b, source, _any_vector_shape(b, source)[-1:]))


@update("vector", weight=3)
def transfer_write(b, dest):
    if not has_elements(dest):
        return None
    return _write(b, dest, _any_transfer(b, dest, _any_vector_shape(b, dest)))


def _whole(b, dest):
    if dest.rank > 2 or not has_rows(dest):
        return None
    return Transfer(dest.shape, [b.constant(0)] * dest.rank, [True] * dest.rank)


@update("vector", weight=1, overwrites=True)
def write_everything(b, dest):
    transfer = _whole(b, dest)
    return transfer and _write(b, dest, transfer)


@update("vector_mask", weight=1)
def write_everything_under_mask(b, dest):
    """Only the op around the write tells that it leaves elements alone."""
    if transfer := _whole(b, dest):
        transfer.mask, transfer.mask_is_region = _mask(b, dest.shape), True
    return transfer and _write(b, dest, transfer)


def _is_row(tensor):
    return tensor.rank == 1 and is_nonempty(tensor)


def _distinct_lanes(b, row):
    size = low(row.shape[0])
    positions = np.array(b.shuffled(range(size))[: b.between(1, min(4, size))])
    return positions, constant_vector(b, positions), _mask(b, positions.shape)


@statement("vector_gather", weight=1)
def gather(b):
    source = any_tensor(b, _is_row)
    if source is None:
        return None
    positions, at, mask = _distinct_lanes(b, source)
    rest = _vector_of(b, positions.shape)
    text = f"vector.gather {source}[{b.constant(0)}] [{at}], {mask}, {rest} : {source.type}, {at.type}, {mask.type}, {rest.type} into {rest.type}"
    return _sum(
        b, b.op(text, rest.type, lambda f: np.where(f[mask], f[source][positions], f[rest]))
    )


@update("vector_gather", weight=1)
def scatter(b, dest):
    if not _is_row(dest):
        return None
    positions, at, mask = _distinct_lanes(b, dest)
    vector = _vector_of(b, positions.shape)

    def evaluate(f):
        array = f[dest].copy()
        array[positions[f[mask]]] = f[vector][f[mask]]
        return array

    text = f"vector.scatter {dest}[{b.constant(0)}] [{at}], {mask}, {vector} : {dest.type}, {at.type}, {mask.type}, {vector.type} -> {dest.type}"
    return b.op(text, dest.type, evaluate)
