"""Builds the view of an arena that stands in for one of the input's allocations.

Invariant: a rival points into one slot at most, so of one more slot than rivals, some is vacant.
"""

from collections.abc import Sequence
from functools import partial, reduce

from insitu.memory.storage import Lease
from insitu.program.nodes import Op
from insitu.program.types import BufferType
from insitu.rewriting.builder import UNSIGNED_LESS, Builder, Mixed
from insitu.rewriting.storage_ops import Storages
from insitu.support.bindings import IrValue
from insitu.support.editing import is_memref


def take_lease(
    b: Builder, storages: Storages, lease: Lease, type_: BufferType, sizes: Sequence[IrValue]
) -> IrValue:
    storage = lease.homes[0].storage
    *others, offset = map(storages.offset, lease.homes)
    if others or lease.alignment:
        base = _address(b, storages.memrefs[storage])
        held = [_less(b, _address(b, rival), base) for rival in lease.rivals]
        for other in reversed(others):
            room = storages.size(lease.room)  # A rival may be a view from the middle of its slot.
            tests = [b.compare(UNSIGNED_LESS, _less(b, each, other), room) for each in held]
            is_taken = reduce(partial(b.value, "arith.ori", b.bit_type), tests)
            offset = b.value(
                "arith.select", b.index_type, is_taken, b.index(offset), b.index(other)
            )
        if lease.alignment:
            missing = _less(b, 0, b.add(base, offset))
            mask = b.index(lease.alignment - 1)
            offset = b.add(offset, b.value("arith.andi", b.index_type, missing, mask))
    return storages.view(storage, offset, type_, sizes)


def allocate_in_lease(b: Builder, storages: Storages, lease: Lease, op: Op) -> IrValue:
    """The op takes the dynamic sizes, or else a memref to copy."""
    inputs, type_ = op.inputs, lease.type
    assert type_ is not None and type_.shape is not None
    if not (inputs and is_memref(inputs[0].type)):
        return take_lease(b, storages, lease, type_, inputs)
    sizes = b.dynamic(b.sizes(inputs[0], type_.shape), type_.shape)
    memref = take_lease(b, storages, lease, type_, sizes)
    b.copy(inputs[0], memref)
    return memref


def _address(b: Builder, memref: IrValue) -> IrValue:
    return b.value("memref.extract_aligned_pointer_as_index", b.index_type, memref)


def _less(b: Builder, left: Mixed, right: Mixed) -> IrValue:
    return b.value("arith.subi", b.index_type, b.index(left), b.index(right))
