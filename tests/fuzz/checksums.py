"""Makes values reach the outputs, so that a clobbered one changes the result."""

import numpy as np

from .memory import read
from .scalars import binary, dim_of, extract, insert_at, scalar
from .values import I32, Memref, Tensor, is_nonempty, listed


def checksum(b, tensor):
    """A hash of a tensor or memref, by scalar loops that neither write nor make a tensor."""
    is_memref = isinstance(tensor.type, Memref)
    sizes = [
        b.constant(dim) if isinstance(dim, int) else dim_of(b, tensor, axis)
        for axis, dim in enumerate(tensor.type.sizes if is_memref else tensor.shape)
    ]
    indices = [b.name("%i") for _ in sizes]
    name = "memref.load" if is_memref else "tensor.extract"
    text = f"{name} {tensor}[{listed(indices)}] : {tensor.type}"
    if sizes:
        sums = [b.constant(0, I32), *(b.name("%h") for _ in sizes)]
        element, scaled, result = (b.name("%h") for _ in range(3))
        body = (
            f"{element} = {text}\n"
            f"{scaled} = arith.muli {sums[-1]}, {b.constant(31, I32)} : i32\n"
            f"{result} = arith.addi {scaled}, {element} : i32"
        )
        for axis in reversed(range(tensor.rank)):
            lines = f"{body}\nscf.yield {result} : i32".replace("\n", "\n  ")
            text = (
                f"scf.for {indices[axis]} = {b.constant(0)} to {sizes[axis]} step {b.constant(1)} "
                f"iter_args({sums[axis + 1]} = {sums[axis]}) -> (i32) {{\n  {lines}\n}}"
            )
            result = b.name("%h")
            body = f"{result} = {text}"
    return b.op(text, I32, lambda f: _hash(read(f[tensor]) if is_memref else f[tensor]))


def _hash(array):
    total = 0
    for element in array.ravel().tolist():
        total = (total * 31 + element) % 2**32
    return np.uint32(total)


def leftovers(b):
    """Most values of this scope that nothing has read, and some old ones that are still alive."""
    tensors, scalars = [], []
    for value in b.scope.published:
        if value.type == I32 and not value.used:
            scalars.append(value)
        elif (
            isinstance(value.type, Tensor)
            and value.defined
            and value in b.scope.pool
            and (b.chance(0.35) if value.used else not b.chance(0.07))
        ):
            tensors.append(value)
        elif isinstance(value.type, Memref) and value in b.scope.pool and b.chance(0.6):
            scalars.append(checksum(b, value))
    return tensors, scalars


def digest(b, tensors, scalars):
    """One i32 that depends on all of the values."""
    total, *rest = [*scalars, *(checksum(b, tensor) for tensor in tensors)] or [scalar(b)]
    for number in rest:
        total = binary(b, "addi", binary(b, "muli", total, b.constant(31, I32)), number)
    return total


def with_leftovers(b, tensor):
    """Adds a digest of the block's leftovers to one element, where no scalar leaves the block."""
    tensors, scalars = leftovers(b)
    tensors = [other for other in tensors if not other.used]
    if not (tensors or scalars) or not (tensor.defined and is_nonempty(tensor)):
        return tensor
    number = digest(b, tensors, scalars)
    first = [b.constant(0)] * tensor.rank
    return insert_at(b, binary(b, "addi", extract(b, tensor, first), number), tensor, first)
