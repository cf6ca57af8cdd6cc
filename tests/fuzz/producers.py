"""Tensors that are computed into a `tensor.empty` and then consumed, as by an `insert_slice`.

A bufferizer wants such a producer to write straight into the final place. What happens between
producer and consumer decides whether it may.
"""

from math import prod

from .checksums import checksum
from .rules import MAX_DEPTH, add_effect, add_statements, updated
from .scalars import condition, index, size_of
from .tensors import empty, spelled_as, tensor_of
from .values import Extent, Tensor, combined, is_static_shape, listed, spliced


def _groups(rank, axis):
    """The reassociation that joins `axis` and the next, of a tensor of the given rank."""
    singles = [[i] for i in range(rank)]
    return [*singles[:axis], [axis, axis + 1], *singles[axis + 2 :]] if rank > 1 else []


def collapse(b, source, axis):
    """Joins `axis` and the next; a `tensor<1xi32>` becomes rank 0."""
    dims = source.shape
    joined = (combined(prod, dims[axis : axis + 2]),) if source.rank > 1 else ()
    type = Tensor((*dims[:axis], *joined, *dims[axis + 2 :]), source.defined)

    def evaluate(f):
        sizes = f[source].shape
        middle = [prod(sizes[axis : axis + 2])] * len(joined)
        return f[source].reshape((*sizes[:axis], *middle, *sizes[axis + 2 :]))

    text = (
        f"tensor.collapse_shape {source} {_groups(source.rank, axis)} : {source.type} into {type}"
    )
    return b.op(text, type, evaluate)


def expand(b, source, axis, *dims):
    shape = spliced(source.shape, axis, *dims)
    type = Tensor(shape, source.defined)
    sizes = listed(size_of(b, dim) if isinstance(dim, Extent) else dim for dim in shape)
    text = f"tensor.expand_shape {source} {_groups(len(shape), axis)} output_shape [{sizes}] : {source.type} into {type}"
    return b.op(text, type, lambda f: f[source].reshape(f.shape(shape)))


def factors(b, size):
    first = b.pick([n for n in range(2, size) if size % n == 0] or [1, max(size, 1)])
    return first, size // first


def produced(b, shape):
    if shape and is_static_shape(shape) and b.maybe("reshapes", 0.3):
        if len(shape) > 1 and b.chance(0.6):
            flat = updated(b, empty(b, (shape[0] * shape[1], *shape[2:])))
            return expand(b, b.maybe_publish(flat), 0, *shape[:2])
        split = updated(b, empty(b, (*factors(b, shape[0]), *shape[1:])))
        return collapse(b, b.maybe_publish(split), 0)
    if shape and isinstance(shape[0], int) and b.maybe("casts", 0.15):
        hidden = updated(
            b, empty(b, (Extent(shape[0], shape[0], b.constant(shape[0])), *shape[1:]))
        )
        return spelled_as(b, b.maybe_publish(hidden), Tensor(shape))
    return updated(b, b.maybe_publish(empty(b, shape)))


def _any_source(b, shape):
    """Mostly a new tensor; else an update of an old one, or whichever a branch chooses."""
    if b.scope.depth < MAX_DEPTH and b.maybe("chosen_parts", 0.25):
        return _chosen(b, shape)
    if b.chance(0.25):
        return updated(b, tensor_of(b, shape, exact=True))
    return produced(b, shape)


def _chosen(b, shape):
    is_switch, type, arms = b.chance(0.3), Tensor(shape), []
    which = index(b, 2, varying=0.9) if is_switch else condition(b)
    count = 1 + b.chance(0.2)
    for _ in range(2 + is_switch):
        with b.region() as arm:
            part = tensor_of(b, shape, exact=True) if b.chance(0.25) else _any_source(b, shape)
            add_effect(b, 0.2)
            other = part if b.chance(0.4) else tensor_of(b, shape, exact=True)
            b.terminate("scf.yield", [spelled_as(b, each, type) for each in (part, other)[:count]])
        arms.append(arm)
    types = listed([type] * count)
    if is_switch:
        text = f"scf.index_switch {which} -> {types}\ncase 0 {arms[0]}\ncase 1 {arms[1]}\ndefault {arms[2]}"
    else:
        text = f"scf.if {which} -> ({types}) {arms[1]} else {arms[0]}"
    first, *others = b.ops(text, [type] * count, lambda f: arms[int(f[which])](f))
    b.publish(*others)
    return first


def source_of(b, shape, dest=None):
    """A tensor spelled like the shape, for an op that will put it into `dest`."""
    if not b.maybe("producers", 0.5):
        return tensor_of(b, shape, exact=True)
    source = b.maybe_publish(_any_source(b, shape))
    if dest is not None and dest.defined and b.chance(0.25):
        b.publish(checksum(b, dest))
    add_statements(b, most=2, probability=0.25)
    add_effect(b, 0.3)
    return source
