"""Builds the view of an arena that stands in for one of the input's allocations: its *lease*.

Memrefs from earlier runs of the same allocation, its *rivals*, may still be in use. So a lease has
several slots, and the generated code takes the first that no rival points into.

Invariant: there is one more slot than there are rivals, and each rival is in one slot at most.
"""

from collections.abc import Sequence

from insitu.memory.storage import Lease
from insitu.program.nodes import Op
from insitu.program.types import BufferType
from insitu.rewriting.address_ops import address_of, any_of
from insitu.rewriting.builder import Builder
from insitu.rewriting.storage_ops import Storages
from insitu.support.bindings import IrValue
from insitu.support.editing import is_memref
from insitu.support.op_builder import UNSIGNED_LESS, Mixed


def take_lease(
    b: Builder, storages: Storages, lease: Lease, type_: BufferType, sizes: Sequence[IrValue]
) -> IrValue:
    storage = lease.homes[0].storage
    *others, offset = map(storages.offset, lease.homes)
    if others or lease.alignment:
        base = address_of(b, storages.memrefs[storage])
        held = [_subtract(b, address_of(b, rival), base) for rival in lease.rivals]
        for other in reversed(others):
            room = storages.size(lease.room)  # A rival may be a view from the middle of its slot.
            tests = [b.compare(UNSIGNED_LESS, _subtract(b, each, other), room) for each in held]
            is_taken = any_of(b, tests)
            offset = b.value(
                "arith.select", b.index_type, is_taken, b.index(offset), b.index(other)
            )
        if lease.alignment:
            missing = _subtract(b, 0, b.add(base, offset))
            mask = b.index(lease.alignment - 1)
            offset = b.add(offset, b.value("arith.andi", b.index_type, missing, mask))
    return storages.view(storage, offset, type_, sizes)


def allocate_in_lease(b: Builder, storages: Storages, lease: Lease, op: Op) -> IrValue:
    """Replaces an allocation, whose operands are its dynamic sizes, or a clone of a memref."""
    inputs, type_ = op.inputs, lease.type
    assert type_ is not None and type_.shape is not None
    if not (inputs and is_memref(inputs[0].type)):
        return take_lease(b, storages, lease, type_, inputs)
    sizes = b.dynamic(b.sizes(inputs[0], type_.shape), type_.shape)
    memref = take_lease(b, storages, lease, type_, sizes)
    b.copy(inputs[0], memref)
    return memref


def _subtract(b: Builder, left: Mixed, right: Mixed) -> IrValue:
    return b.value("arith.subi", b.index_type, b.index(left), b.index(right))
