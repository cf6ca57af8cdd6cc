"""One memory under two names: a store through one, between making and reading a tensor of the other."""

from dataclasses import replace

from ..checksums import checksum
from ..memrefs import (
    any_memref,
    any_sizes,
    get_global,
    memref_for,
    part_sizes,
    snapshot,
    some_global,
    spelled_as,
    to_buffer,
    view_of_sizes,
)
from ..outlining import in_both_branches, outlined, perhaps_outlined, type_here
from ..rules import statement, updated
from ..scalars import MAX_TRIPS, condition, trip_count
from ..tensors import splat, tensor_of
from ..values import Index, Memref
from .accesses import any_store, select
from .scf import for_op
from .state import any_global, load, store


def _rival(b, memref):
    """The memref and another, with one type that says nothing about their memory."""
    slot = replace(type_here(b, memref).with_any_layout(), addressable=False, root=None)
    return slot, spelled_as(b, memref, slot), memref_for(b, slot)


def _selected(b, memref):
    slot, *pair = _rival(b, memref)
    return perhaps_outlined(
        b, lambda which, *both: [select(b, which, *both, slot)], condition(b), *b.shuffled(pair)
    )[0]


def _swapped_in_loop(b, memref):
    slot, *pair = _rival(b, memref)
    trips = trip_count(b)
    with b.region([Index(0, MAX_TRIPS - 1), slot, slot]) as body:
        b.terminate("scf.yield", body.arguments[:0:-1])
    return b.pick(for_op(b, trips, pair, body, [slot, slot]))


def _passed_on(b, memref):
    if b.chance(0.5):
        return outlined(b, lambda inner: [inner], memref)[0]
    return in_both_branches(b, lambda: [memref])[0]


def alias_of(b, memref):
    """A memref that shares memory with this one, on some runs at least."""
    for _ in range(b.below(3)):
        if memref.rank and b.chance(0.3):
            memref = view_of_sizes(b, memref, part_sizes(b, memref.shape))
        elif memref.type.travels:
            memref = b.pick((_passed_on, _selected, _swapped_in_loop))(b, memref)
    return memref


def _store_behind_tensor(b, viewed, name_again):
    (tensor,) = perhaps_outlined(b, lambda inner: [snapshot(b, inner)], viewed)
    any_store(b, name_again())
    return [tensor if b.chance(0.5) else checksum(b, tensor)]


@statement("aliases", weight=5)
def store_through_alias(b):
    def kernel(viewed, stored):
        return _store_behind_tensor(b, viewed, lambda: stored)

    memref = any_memref(b, mutable=True)
    return perhaps_outlined(b, kernel, alias_of(b, memref), alias_of(b, memref), probability=0.6)


@statement("aliases", weight=3)
def store_to_global_by_name(b):
    if b.scope.parallel:
        return None
    variable = some_global(b, any_sizes(b), mutable=True)

    def named():
        return perhaps_outlined(b, lambda: [get_global(b, variable)], probability=0.6)[0]

    def kernel(viewed):
        return _store_behind_tensor(b, viewed, named)

    return perhaps_outlined(b, kernel, alias_of(b, named()), probability=0.5)


def exposed_while(b, tensor, change):
    """The contents of the tensor's `to_buffer`, read after `change()`."""
    type = Memref(tensor.shape, mutable=b.chance(0.2), root=b.name("r"))
    (memref,) = perhaps_outlined(b, lambda inner: [to_buffer(b, inner, type)], tensor)
    memref = alias_of(b, memref) if "aliases" in b.features else memref
    return *change(), checksum(b, memref)


@statement("exposed_tensors", weight=3)
def update_exposed_tensor(b):
    tensor = tensor_of(b, any_sizes(b), exact=True)
    return exposed_while(b, tensor, lambda: [updated(b, tensor)])


@statement("exposed_tensors")
def store_to_exposed_global(b):
    if b.scope.parallel or "globals" not in b.features or not (variable := any_global(b)).mutable:
        return None

    def replace_contents():
        new = updated(b, load(b, variable)) if b.chance(0.5) else splat(b, variable.type.shape)
        store(b, variable, new)

    return exposed_while(b, load(b, variable), lambda: perhaps_outlined(b, replace_contents))
