"""Tensors that lie in the input's memrefs, and results that go back there.

A result *lands* in memory by a `materialize_in_destination`.

From `to_tensor restrict writable` until the memref is overwritten, its cells are lent. No tensor
that derives from it outlives that stretch, since a later update would lend them again.
"""

from contextlib import contextmanager

import numpy as np

from ..checksums import checksum, digest, leftovers
from ..memory import lend, write
from ..memrefs import (
    WRITABLE,
    allocated,
    any_memref,
    any_sizes,
    fill,
    hide_aliases,
    materialize,
    memref_of,
    part_sizes,
    plain_type,
    snapshot,
    to_tensor,
)
from ..outlining import in_both_branches, is_mutable, outlined, perhaps_outlined
from ..producers import produced, source_of
from ..rules import add_effect, add_statements, statement, updated
from ..scalars import MAX_TRIPS, binary, indices_into, insert_at, scalar, trip_count
from ..tensors import empty, splat, tensor_of
from ..values import Index, Memref, Tensor, known
from ..windows import extract_slice, insert_slice, window_of_shape
from .accesses import any_load, any_store, store
from .linalg import added
from .scf import for_op


@statement("snapshots", weight=8)
def take_snapshot(b):
    memref = any_memref(b)
    (tensor,) = perhaps_outlined(b, lambda inner: [snapshot(b, inner)], memref)
    if b.maybe("accesses", 0.5):
        any_store(b, memref if is_mutable(b, memref) and b.chance(0.4) else any_memref(b, True))
    return tensor


def materialize_result(b, memref):
    source = (
        b.maybe_publish(produced(b, memref.shape)) if b.chance(0.5) else source_of(b, memref.shape)
    )
    made = [any_load(b, memref)] if b.chance(0.3) else []
    add_effect(b, 0.4)
    perhaps_outlined(b, lambda *operands: materialize(b, *operands), source, memref)
    return made


@statement("landings", weight=6)
def land_in_memref(b):
    return materialize_result(b, any_memref(b, mutable=True))


def _reversed(b, source):
    """A new tensor that cannot be computed in the place of its source."""
    dest = empty(b, source.shape)
    dims = [f"d{axis}" for axis in range(source.rank)]
    mirrored = [f"{size - 1} - {dim}" for dim, size in zip(dims, source.shape, strict=True)]
    maps = ", ".join(
        f"affine_map<({', '.join(dims)}) -> ({', '.join(terms)})>" for terms in (mirrored, dims)
    )
    iterators = ", ".join(['"parallel"'] * source.rank)
    element, old = b.name("%e"), b.name("%e")
    text = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}} ins({source.typed}) outs({dest.typed}) {{\n^bb0({element}: i32, {old}: i32):\n  linalg.yield {element} : i32\n}} -> {source.type}"
    return b.op(text, source.type, lambda f: np.flip(f[source]))


@statement("landings", weight=4)
def land_where_the_input_may_lie(b):
    """`out = f(in)`, where the callee cannot see that `in` and `out` may be one memory."""
    target = any_memref(b, mutable=True)
    sizes = target.type.sizes
    if target.shape != sizes:
        return None
    origin = target if b.chance(0.4) else memref_of(b, sizes)
    if origin.shape != sizes:
        return None

    def compute(tensor, out):
        materialize(b, _reversed(b, tensor), out)

    def kernel(origin, out):
        perhaps_outlined(b, compute, snapshot(b, origin), out, probability=0.5)

    return perhaps_outlined(b, kernel, origin, target, probability=0.5)


@contextmanager
def _lent(b, memref, cells=None):
    """Inside, the memref's contents are unspecified. The caller overwrites them at the end."""
    cells = cells or (lambda f: f[memref])
    b.effect(None, lambda f: lend(cells(f)))
    b.lent.append(memref.type.root)
    with b.enclosure():
        hide_aliases(b, memref)
        yield
    b.lent.pop()
    b.effect(None, lambda f: lend(cells(f), -1))


def _accumulate(b, memref):
    """`out += f(x)`, where `f(x)` comes first and could be built in `out` too early."""
    term = produced(b, memref.shape)
    add_effect(b, 0.3)
    tensor = to_tensor(b, memref, WRITABLE)
    return added(b, *b.shuffled([term, tensor]), tensor)


@statement("writable_tensors", weight=3)
def accumulate_in_spent_memref(b):
    def kernel(memref, tensor):
        b.publish(tensor)
        return [_accumulate(b, memref)]

    memref = allocated(b, plain_type(b, any_sizes(b)))
    return perhaps_outlined(b, kernel, memref, tensor_of(b, memref.type.sizes), probability=0.6)


def update_in_memref(b, memref):
    term = produced(b, memref.shape) if b.chance(0.4) else None
    tensor = to_tensor(b, memref, WRITABLE)
    made = [any_load(b, memref)] if b.chance(0.3) else []
    with _lent(b, memref):
        if b.chance(0.15):
            store(b, memref)
        b.maybe_publish(tensor, 0.4)
        result = added(b, term, tensor, tensor) if term else updated(b, tensor)
        b.maybe_publish(result, 0.3)
        add_statements(b, most=2, probability=0.3)
        made.append(digest(b, *leftovers(b)))
        if is_dropped := b.chance(0.15):
            fill(b, memref)
        else:
            materialize(b, result, memref)
    if is_dropped or b.chance(0.2):
        made.append(checksum(b, b.pick((result, tensor))))
    return made


def _on_some_memref(b, pattern):
    def kernel(memref, tensor):
        b.maybe_publish(tensor, 1)
        return pattern(b, memref)

    memref = any_memref(b, mutable=True)
    if b.maybe("memref_calls", 0.3):
        return outlined(b, kernel, memref, tensor_of(b, memref.type.sizes))
    return pattern(b, memref)


@statement("writable_tensors", weight=6, nests=True)
def update_and_store_back(b):
    return _on_some_memref(b, update_in_memref)


@statement("writable_tensors")
def only_read_writable_tensor(b):
    """No op takes the tensor as its destination, so the memref keeps its contents."""
    memref = any_memref(b, mutable=True)
    other, tensor = tensor_of(b, memref.shape, exact=True), to_tensor(b, memref, WRITABLE)
    if b.chance(0.5):
        return binary(b, "addi", tensor, other), any_load(b, memref)
    return added(b, tensor, other, empty(b, memref.shape)), any_load(b, memref)


def _in_place_step(b, tensor, depth=0):
    """A tensor that derives from this one, by an update that needs no copy."""

    def deeper(inner):
        return [_in_place_step(b, inner, depth + 1)]

    kind = b.pick(("insert", "slice", "loop", "branch", "call")) if depth < 2 else "insert"
    sizes = tuple(map(known, tensor.shape))
    if kind == "slice" and sizes:
        window = window_of_shape(b, sizes, part_sizes(b, sizes))
        is_tile = b.chance(0.5)
        (part,) = deeper(extract_slice(b, tensor, window)) if is_tile else [splat(b, window.shape)]
        return insert_slice(b, part, tensor, window)
    if kind == "loop":
        trips = trip_count(b)
        with b.region([Index(0, MAX_TRIPS - 1), tensor.type]) as body:
            b.terminate("scf.yield", deeper(body.arguments[1]))
        return for_op(b, trips, [tensor], body, [tensor.type])[0]
    if kind == "branch":
        return in_both_branches(b, lambda: deeper(tensor))[0]
    if kind == "call" and "memref_calls" in b.features:
        return outlined(b, deeper, tensor)[0]
    return insert_at(b, scalar(b), tensor, indices_into(b, sizes))


def _passed_through_loop(b, tensor):
    trips = trip_count(b)
    with b.region([Index(0, MAX_TRIPS - 1), tensor.type]) as body:
        b.terminate("scf.yield", [body.arguments[1]])
    return for_op(b, trips, [tensor], body, [tensor.type])[0]


@statement("writable_tensors", weight=4)
def put_back_after_store(b):
    """A window goes back to its tensor after a store to the memref, which must keep the store."""
    sizes = any_sizes(b)
    if not sizes:
        return None
    memref = allocated(b, Memref(sizes, root=b.name("r")))
    tensor = to_tensor(b, memref, WRITABLE)
    window = window_of_shape(b, sizes, sizes if b.chance(0.4) else part_sizes(b, sizes))
    is_whole = window.shape == sizes and b.chance(0.7)
    part = tensor if is_whole else extract_slice(b, tensor, window)

    def moved_on(part):
        part = _passed_through_loop(b, part) if b.chance(0.3) else part
        return _in_place_step(b, part) if b.chance(0.3) else part

    part = moved_on(part)
    if b.chance(0.3):
        fill(b, memref)
    else:
        stored = tensor if b.chance(0.6) else part if is_whole else splat(b, sizes)
        materialize(b, stored, memref)
    result = insert_slice(b, moved_on(part), tensor, window)
    return checksum(b, result), checksum(b, memref)


def _materialize_in_tensor(b, source, dest):
    text = f"bufferization.materialize_in_destination {source} in {dest} : ({source.type}, {dest.type}) -> {dest.type}"
    return [b.op(text, Tensor(dest.shape), lambda f: f[source])]


def _materialize_in_loop(b, source, dest):
    with b.region([Index(0, 1), dest.type]) as body:
        b.terminate("scf.yield", _materialize_in_tensor(b, source, body.arguments[1]))
    return for_op(b, b.constant(2), [dest], body, [dest.type])


def land_through_tensor(b, memref, is_alone=False):
    """With `is_alone`, no other tensor can lie in the memref."""
    sizes, window = memref.type.sizes, None
    if sizes and b.chance(0.3):
        window = window_of_shape(b, sizes, part_sizes(b, sizes))

    def cells(f):
        return window.read(f, f[memref]) if window else f[memref]

    source = source_of(b, window.shape if window else memref.shape)
    dest = whole = to_tensor(b, memref, WRITABLE)
    if window:
        dest = extract_slice(b, whole, window)
    functions = len(b.functions)
    with _lent(b, memref, cells):
        versions = [whole, dest]
        if is_own := b.chance(0.3):
            source = _in_place_step(b, dest) if b.chance(0.5) else added(b, source, dest, dest)
        for _ in range(0 if is_own else 20 if b.maybe("chains", 0.1) else b.below(3)):
            dest = _in_place_step(b, dest, depth=2 * (len(versions) > 4))
            versions.append(dest)
        if not is_own and b.chance(0.15):
            (result,) = _materialize_in_loop(b, source, dest)
        elif is_own:
            (result,) = _materialize_in_tensor(b, source, dest)
        else:
            (result,) = perhaps_outlined(
                b, lambda *both: _materialize_in_tensor(b, *both), source, dest
            )
        b.effect(None, lambda f: write(cells(f), f[source]))
    # A callee takes the identity layout in the default space, so anything else is copied for it.
    is_plain = not (window or memref.type.space) and memref.type.strides is None
    b.may_conflict |= len(b.functions) > functions and not (is_plain or is_own)
    made = [checksum(b, result)] if b.chance(0.3) else []
    if b.chance(0.08):
        b.may_conflict = True
        made.append(checksum(b, b.pick(versions)))
    b.may_share_destination |= not is_alone
    return [*made, checksum(b, memref)]


@statement("tensor_landings", weight=5)
def land_in_writable_tensor(b):
    if b.chance(0.4):
        return _on_some_memref(b, land_through_tensor)
    return land_through_tensor(b, allocated(b, plain_type(b, any_sizes(b))), is_alone=True)
