"""Tensor ops that read, write or make single elements."""

import numpy as np

from ..checksums import checksum, digest, leftovers
from ..program import dense
from ..rules import add_statements, statement, update, updated
from ..scalars import dim_of, extract, index, indices_into, insert_at, mixed, scalar, to_i32
from ..tensors import any_shape, any_tensor, constant, dynamic_sizes, empty, splat, tensor_of
from ..values import (
    Index,
    Tensor,
    declared,
    has_rows,
    high,
    is_nonempty,
    is_static_shape,
    listed,
    most_elements,
    spliced,
)


@update("elements", weight=8)
def insert(b, dest):
    return insert_at(b, scalar(b), dest, indices_into(b, dest.shape)) if is_nonempty(dest) else None


@statement("elements", weight=3)
def read_element(b):
    tensor = any_tensor(b, is_nonempty)
    return tensor and extract(b, tensor, indices_into(b, tensor.shape))


@statement("elements")
def read_everything(b):
    return checksum(b, any_tensor(b))


@statement("elements", weight=3)
def read_old_value_after_update(b):
    old = any_tensor(b)
    return updated(b, old), checksum(b, old)


@statement("elements", weight=1)
def read_size(b):
    tensor = any_tensor(b, lambda t: t.rank, defined=False)
    if tensor is None:
        return None
    size = dim_of(b, tensor, b.below(tensor.rank))
    return size, to_i32(b, size)


@statement("elements", weight=3)
def new_tensor(b):
    shape = any_shape(b)
    return b.pick((splat, empty, constant) if is_static_shape(shape) else (splat, empty))(b, shape)


@statement("elements", weight=1)
def from_elements(b):
    shape = any_shape(b)
    if not is_static_shape(shape) or not 0 < most_elements(shape) <= 6:
        return None
    numbers = [scalar(b) for _ in range(most_elements(shape))]
    text = f"tensor.from_elements {listed(numbers)} : {Tensor(shape)}"
    return b.op(text, Tensor(shape), lambda f: np.reshape(f.all(numbers), shape))


def element_body(b, shape):
    """The region of a `tensor.generate` or `tensor.pad`."""
    with b.region([Index(0, max(0, high(dim) - 1)) for dim in shape], parallel=True) as body:
        b.write(f"^bb0({declared(body.arguments)}):")
        b.publish(*body.arguments)
        # The body is evaluated once for each element, so it has to stay cheap.
        b.scope.depth += 1
        if most_elements(shape) <= 9:
            add_statements(b, most=2, probability=0.5)
        numbers = [digest(b, *leftovers(b)), *(to_i32(b, i) for i in body.arguments)]
        b.terminate("tensor.yield", [mixed(b, numbers)])
    return body


@statement("generate", nests=True)
def generate(b):
    shape = any_shape(b)
    if not shape or most_elements(shape) > 16:
        return None
    sizes = dynamic_sizes(b, shape)
    body = element_body(b, shape)

    def evaluate(f):
        sizes = f.shape(shape)
        return np.reshape([body(f, *point)[0] for point in np.ndindex(sizes)], sizes)

    return b.op(f"tensor.generate {sizes} {body} : {Tensor(shape)}", Tensor(shape), evaluate)


def _gathered_shape(b, shape, axis, count):
    return (count, *spliced(shape, axis, *[1] * b.chance(0.3)))


@statement("gather_scatter", weight=1)
def gather(b):
    source = any_tensor(b, has_rows)
    if source is None:
        return None
    axis = b.below(source.rank)
    positions = [index(b, source.shape[axis] - 1) for _ in range(b.between(1, 3))]
    coordinates = Tensor((len(positions), 1), element="index")
    text = f"tensor.from_elements {listed(positions)} : {coordinates}"
    at = b.op(text, coordinates, lambda f: np.reshape(f.all(positions), (-1, 1)))
    type = Tensor(_gathered_shape(b, source.shape, axis, len(positions)))
    text = (
        f"tensor.gather {source}[{at}] gather_dims([{axis}]) : ({source.type}, {at.type}) -> {type}"
    )
    return b.op(
        text, type, lambda f: np.moveaxis(f[source], axis, 0)[f[at][:, 0]].reshape(type.shape)
    )


@update("gather_scatter", weight=1)
def scatter(b, dest):
    if not has_rows(dest):
        return None
    axis = b.below(dest.rank)
    positions = b.shuffled(range(dest.shape[axis]))[: b.between(1, dest.shape[axis])]
    column = np.reshape(positions, (-1, 1))
    coordinates = Tensor(column.shape, element="index")
    at = b.op(f"arith.constant {dense(column)} : {coordinates}", coordinates, lambda f: column)
    source = tensor_of(b, _gathered_shape(b, dest.shape, axis, len(positions)), exact=True)

    def evaluate(f):
        array = f[dest].copy()
        rows = f[source].reshape(len(positions), *spliced(dest.shape, axis))
        np.moveaxis(array, axis, 0)[positions] = rows
        return array

    text = f"tensor.scatter {source} into {dest}[{at}] scatter_dims([{axis}]) unique : ({source.type}, {dest.type}, {at.type}) -> {dest.type}"
    return b.op(text, dest.type, evaluate)
