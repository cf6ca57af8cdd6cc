"""Scalar operands: numbers, bounded indices and conditions, from constants, arguments and tensors.

The evaluators also accept whole grids of scalars, so that a linalg body runs once for all points.
"""

import numpy as np

from .program import unused
from .values import I1, I32, Index, Tensor, high, is_nonempty, known, listed, low

BINARY_OPS = {
    "addi": np.add,
    "subi": np.subtract,
    "xori": np.bitwise_xor,
    "muli": np.multiply,
    "maxsi": np.maximum,
}
# Products and maxima lose information, which could hide a wrong element.
MOSTLY_LOSSLESS = ("addi", "subi", "xori") * 3 + ("muli", "maxsi")
PREDICATES = {"slt": np.less, "sgt": np.greater, "eq": np.equal, "ne": np.not_equal}
MAX_TRIPS = 3


def binary(b, name, left, right, type=None):
    text = f"arith.{name} {left}, {right} : {left.type}"
    return b.op(text, type or left.type, lambda f: BINARY_OPS[name](f[left], f[right]))


def compare(b, predicate, left, right, type=I1):
    text = f"arith.cmpi {predicate}, {left}, {right} : {left.type}"
    return b.op(text, type, lambda f: PREDICATES[predicate](f[left], f[right]))


def mixed(b, values):
    """An i32 that depends on all the values."""
    result, *rest = values
    for value in rest:
        result = binary(b, b.pick(MOSTLY_LOSSLESS), result, value)
    return result


def to_i32(b, position):
    return b.op(f"arith.index_cast {position} : index to i32", I32, lambda f: f[position])


def remainder(b, position, divisor):
    text = f"arith.remui {position}, {divisor} : index"
    return b.op(text, Index(0, divisor.type.high - 1), lambda f: f[position] % f[divisor])


def linear(b, position, scale, shift):
    """`position * scale + shift`, spelled with arith or affine."""
    if (scale, shift) == (1, 0):
        return position
    bounds = position.type
    scaled = Index(bounds.low * scale, bounds.high * scale)
    type = Index(scaled.low + shift, scaled.high + shift)
    if b.maybe("affine", 0.5):
        text = f"affine.apply affine_map<(d0) -> (d0 * {scale} + {shift})>({position})"
        return b.op(text, type, lambda f: f[position] * scale + shift)
    result = position if scale == 1 else binary(b, "muli", position, b.constant(scale), scaled)
    return binary(b, "addi", result, b.constant(shift), type) if shift else result


def size_of(b, dim):
    if isinstance(known(dim), int):
        return b.constant(known(dim))
    return dim.origin if dim.axis is None else dim_of(b, dim.origin, dim.axis)


def dim_of(b, tensor, axis):
    dim = tensor.shape[axis]
    text = f"tensor.dim {tensor}, {b.constant(axis)} : {tensor.type}"
    return b.op(text, Index(low(dim), high(dim)), lambda f: f[tensor].shape[axis])


def extract(b, tensor, indices):
    text = f"tensor.extract {tensor}[{listed(indices)}] : {tensor.type}"
    return b.op(text, I32, lambda f: f[tensor][f.all(indices)])


def insert_at(b, number, dest, indices, completes=False):
    """With `completes`, the caller knows that every element is defined before one is read."""

    def evaluate(f):
        array = f[dest].copy()
        array[f.all(indices)] = f[number]
        return array

    text = f"tensor.insert {number} into {dest}[{listed(indices)}] : {dest.type}"
    return b.op(text, Tensor(dest.shape) if completes else dest.type, evaluate)


def wrapped(b, position):
    """The same index, by arithmetic that overflows 64 bits."""

    def step(name, left, right):
        return b.op(f"arith.{name} {left}, {right} : index", "index", unused)

    quarter, half = b.constant(2**62), b.constant(-(2**63))
    kind = b.below(3)
    if kind == 0:
        left, right = position, step("muli", quarter, b.constant(4))
    elif kind == 1:
        left, right = step("addi", position, half), half
    else:
        left, right = position, step("muli", step("muli", position, quarter), b.constant(4))
    return b.op(f"arith.addi {left}, {right} : index", position.type, lambda f: f[position])


def _pooled(b, accepts):
    return [value for value in reversed(b.scope.pool) if accepts(value.type)]


def _varying_scalar(b):
    if (tensors := b.tensors(is_nonempty)) and b.chance(0.3):
        tensor = b.pick(tensors)
        return extract(b, tensor, [b.constant(b.below(low(dim))) for dim in tensor.shape])
    if pooled := _pooled(b, lambda type: type == I32):
        return b.pick(pooled)
    return b.shared_argument(I32) if b.may_add_argument() else None


def scalar(b):
    return (b.chance(0.5) and _varying_scalar(b)) or b.constant(int(b.numbers(())), I32)


def index(b, most, varying=0.6):
    """An index in [0, most]."""
    if most == 0 or not b.chance(varying):
        return b.constant(b.between(0, most))
    pooled = _pooled(b, lambda type: isinstance(type, Index))
    if pooled and b.chance(0.7):
        position = b.pick(pooled)
    elif b.chance(0.5) and (number := _varying_scalar(b)):
        text = f"arith.index_castui {number} : i32 to index"
        position = b.op(text, Index(0, 2**32 - 1), lambda f: int(f[number]) % 2**32)
    elif b.may_add_argument():
        position = b.shared_argument(Index(0, min(most, MAX_TRIPS)))
    else:
        return b.constant(b.between(0, most))
    if b.maybe("wrapping", 0.1):
        position = wrapped(b, position)
    return position if position.type.high <= most else remainder(b, position, b.constant(most + 1))


def indices_into(b, shape):
    """The position of one element of a shape that is never empty."""
    return [
        remainder(b, index(b, high(dim)), size_of(b, dim))
        if low(dim) < high(dim)
        else index(b, low(dim) - 1, varying=0.3)
        for dim in shape
    ]


def trip_count(b):
    if b.chance(0.5):
        return index(b, MAX_TRIPS, varying=1)
    return b.constant(b.pick((2, 3, 2, 1, 0)))


def condition(b):
    if (pooled := _pooled(b, lambda type: type == I1)) and b.chance(0.4):
        return b.pick(pooled)
    if b.may_add_argument() and not b.chance(0.5):
        return b.shared_argument(I1)
    return compare(b, b.pick(("eq", "ne")), index(b, 1, varying=0.9), b.constant(0))
