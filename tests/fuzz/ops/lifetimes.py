"""Who frees a memref, and the *boxes* that keep one: memrefs of memrefs.

The input frees an allocation on every path or on none. One that it never frees does not escape, so
insitu must free it.
"""

from dataclasses import replace

from ..checksums import digest, leftovers
from ..memrefs import (
    WRITABLE,
    allocated,
    any_memref,
    any_sizes,
    exposed,
    plain_type,
    pooled,
    snapshot,
    spelled_as,
    to_tensor,
)
from ..outlining import perhaps_outlined, somewhere, type_here
from ..rules import add_effect, add_statements, statement
from ..scalars import MAX_TRIPS, trip_count
from ..tensors import tensor_of
from ..values import Index
from .accesses import any_load, any_store, has_plain_address, tensor_near, use_pointer
from .scf import for_op


def _on_heap(b, type, any_layout=True):
    if b.maybe("exposed_tensors", 0.5):
        return exposed(b, type, mutable=b.chance(0.6), any_layout=any_layout)
    return allocated(b, type)


def _perhaps_from_callee(b, type):
    def build(*tensors):
        b.publish(*tensors)
        return [_on_heap(b, type)]

    return perhaps_outlined(b, build, tensor_of(b, type.sizes))[0]


@statement("unfreed", weight=4)
def leave_to_insitu(b):
    return _perhaps_from_callee(b, plain_type(b, any_sizes(b)))


@statement("exposed_tensors", weight=4)
def expose_tensor(b):
    memref = exposed(b, plain_type(b, any_sizes(b)), mutable=b.chance(0.5))
    if memref.type.mutable and b.chance(0.6):
        any_store(b, memref)
    return memref


def _use_for_a_while(b, memref):
    """Returns values that outlive the memref."""
    b.publish(memref)
    add_effect(b, 0.6)
    add_statements(b, most=2)
    results = [snapshot(b, memref)] if b.chance(0.5) else []
    return [*results, digest(b, *leftovers(b))]


def _free(b, memref):
    if b.chance(0.15):
        memref = spelled_as(b, memref, memref.type.with_any_layout())
    somewhere(b, lambda inner: b.write(f"memref.dealloc {inner.typed}"), memref)


def _renewed_in_loop(b, memref):
    """Each trip frees the last one's buffer, and yields a new one."""
    type, trips = replace(memref.type, root=None), trip_count(b)
    with b.region([Index(0, MAX_TRIPS - 1), type]) as body:
        _, old = body.arguments
        contents = snapshot(b, old)
        _free(b, old)
        b.scope.pool = [contents]
        b.terminate("scf.yield", [spelled_as(b, allocated(b, plain_type(b, type.sizes)), type)])
    return for_op(b, trips, [memref], body, [type])[0]


@statement("frees", weight=5, nests=True)
def free_by_itself(b):
    type = replace(plain_type(b, any_sizes(b)), addressable=True)
    with b.enclosure():
        if b.maybe("carried_memrefs", 0.15):
            memref = _renewed_in_loop(b, allocated(b, type))
        else:
            memref = _perhaps_from_callee(b, type)
        results = _use_for_a_while(b, memref)
        _free(b, memref)
    return results


@statement("frees", nests=True)
def use_stack(b):
    type = replace(plain_type(b, any_sizes(b)), addressable=True)
    with b.enclosure():
        return _use_for_a_while(b, allocated(b, type, "alloca"))


def _keep(b, memref, box):
    """Stores the memref in the box, and later accesses what is loaded from there."""

    def dialect():
        return "affine" if b.maybe("affine", 0.4) else "memref"

    def put(memref, box):
        text = f"{dialect()}.store {memref}, {box}[] : {box.type}"
        b.effect(text, lambda f: f[box].append(f[memref]))

    somewhere(b, put, memref, box)
    made = tensor_near(b, memref)
    text = f"{dialect()}.load {box}[] : {box.type}"
    loaded = b.op(text, type_here(b, memref), lambda f: f[box][-1])
    if loaded.type.mutable and b.chance(0.6):
        any_store(b, loaded)
    return [*made, any_load(b, loaded)]


def _local_box(b, memref):
    type = f"memref<{memref.type}>"
    return b.op(f"memref.alloca() : {type}", type, lambda f: [])


def _global_box(b, memref):
    name, type = b.name("box"), f"memref<{memref.type}>"
    b.declarations.append(f'memref.global "private" @{name} : {type} = uninitialized')
    b.scope.function.has_effects = True
    return b.op(f"memref.get_global @{name} : {type}", type, lambda f: [])


@statement("boxes", weight=3)
def keep_in_box(b):
    any_memref(b)
    if not (candidates := pooled(b, lambda type: type.addressable and type.travels)):
        return None
    memref = b.pick(candidates)
    is_global = not b.scope.parallel and b.chance(0.4)
    return _keep(b, memref, (_global_box if is_global else _local_box)(b, memref))


@statement("boxes", weight=3, nests=True)
def give_address_of_unfreed(b):
    """The allocation stays in its block, so its address does not make it escape."""
    type = replace(plain_type(b, any_sizes(b)), travels=False, addressable=True)
    with b.enclosure():
        b.scope.allows_branches = False
        memref = _on_heap(b, type)
        if has_plain_address(memref.type) and b.maybe("pointers", 0.4):
            results = use_pointer(b, memref)
        else:
            results = _keep(b, memref, _local_box(b, memref))
        return [*results, digest(b, *leftovers(b))]


@statement("writable_tensors", weight=3)
def give_up_to_tensor(b):
    """Nothing uses the memref again, so the tensor may go anywhere."""
    type = plain_type(b, any_sizes(b))
    memref = exposed(b, type, True) if b.maybe("exposed_tensors", 0.3) else allocated(b, type)
    return perhaps_outlined(b, lambda inner: [to_tensor(b, inner, WRITABLE)], memref)
