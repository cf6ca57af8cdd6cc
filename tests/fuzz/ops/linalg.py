"""Named linalg ops."""

import numpy as np

from ..rules import statement, update
from ..scalars import binary, mixed, scalar
from ..tensors import any_tensor, destination, tensor_of
from ..values import I32, Tensor, declared, high, most_elements, spliced, typed_list

ELEMENTWISE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "elementwise kind=#linalg.elementwise_kind<add>": np.add,
}


def named(b, name, ins, dest, evaluate, suffix=None):
    suffix = suffix or f"-> {dest.type}"
    text = f"linalg.{name} ins({typed_list(ins)}) outs({dest.typed}) {suffix}"
    return b.op(text, Tensor(dest.shape), evaluate)


def added(b, left, right, dest):
    return named(b, "add", [left, right], dest, lambda f: np.add(f[left], f[right]))


def _input(b, shape, dest):
    """Often the destination itself, where its shape allows."""
    return dest if dest.defined and dest.shape == shape and b.chance(0.25) else tensor_of(b, shape)


@update("linalg", weight=4, overwrites=True)
def fill(b, dest):
    number = scalar(b)
    return named(b, "fill", [number], dest, lambda f: np.full_like(f[dest], f[number]))


@update("linalg", overwrites=True)
def copy(b, dest):
    source = tensor_of(b, dest.shape)
    return named(b, "copy", [source], dest, lambda f: f[source])


@update("linalg", weight=4, overwrites=True)
def named_elementwise(b, dest):
    name = b.pick(list(ELEMENTWISE))
    ins = [_input(b, dest.shape, dest) for _ in range(2)]
    return named(b, name, ins, dest, lambda f: ELEMENTWISE[name](*f.all(ins)))


@update("linalg", overwrites=True)
def map_elements(b, dest):
    ins = [tensor_of(b, dest.shape, exact=True) for _ in range(b.between(1, 2))]
    with b.region([I32] * (len(ins) + 1)) as body:
        *elements, old = body.arguments
        last = old if dest.defined and b.chance(0.5) else scalar(b)
        b.terminate("linalg.yield", [mixed(b, [*elements, last])])
    suffix = f"({declared(body.arguments)}) {body}"
    return named(b, "map", ins, dest, lambda f: body(f, *f.all(ins), f[dest])[0], suffix)


@update("linalg", weight=3)
def matmul(b, dest):
    if dest.rank not in (1, 2):
        return None
    inner = b.pick([dim for dim in (*dest.shape, 2) if high(dim) <= 4])
    left, right = _input(b, (dest.shape[0], inner), dest), _input(b, (inner, *dest.shape[1:]), dest)
    name = "matmul" if dest.rank == 2 else "matvec"
    return named(b, name, [left, right], dest, lambda f: f[dest] + f[left] @ f[right])


@statement("linalg", weight=3)
def transpose(b):
    source = any_tensor(b, lambda t: t.rank > 1)
    return source and transposed(b, source)


def transposed(b, source, make_destination=destination):
    order = b.shuffled(reversed(range(source.rank))) if source.rank > 2 else [1, 0]
    shape = tuple(source.shape[axis] for axis in order)
    dest = source if shape == source.shape and b.chance(0.2) else make_destination(b, shape)
    suffix = f"permutation = {order}"
    return named(b, "transpose", [source], dest, lambda f: f[source].transpose(order), suffix)


@statement("linalg")
def broadcast(b):
    source = any_tensor(b, lambda t: t.rank < 3 and most_elements(t.shape) <= 12)
    if source is None:
        return None
    axis = b.below(source.rank + 1)
    size = b.pick([dim for dim in (*source.shape, 2, 3) if high(dim) <= 4])
    dest = destination(b, (*source.shape[:axis], size, *source.shape[axis:]))

    def evaluate(f):
        return np.broadcast_to(np.expand_dims(f[source], axis), f[dest].shape)

    return named(b, "broadcast", [source], dest, evaluate, f"dimensions = [{axis}]")


@statement("linalg")
def reduce(b):
    source = any_tensor(b, lambda t: t.rank)
    if source is None:
        return None
    axis = b.below(source.rank)
    return sum_along(b, source, axis, tensor_of(b, spliced(source.shape, axis), exact=True))


def sum_along(b, source, axis, dest):
    with b.region([I32, I32]) as body:
        b.terminate("linalg.yield", [binary(b, "addi", *body.arguments)])
    suffix = f"dimensions = [{axis}] ({declared(body.arguments)}) {body}"
    return named(b, "reduce", [source], dest, lambda f: f[dest] + f[source].sum(axis), suffix)
