"""Checks that each buffer fits the memory that it takes over, and has that memory to itself.

A *tenant* is a buffer that lies in a storage: the arena, or an allocation hoisted out of a loop.

Invariant: two tenants of one storage that are held at one point have no byte in common.
"""

from bisect import bisect_left
from heapq import heappop, heappush
from typing import NamedTuple

from insitu.check.faults import fault, origin_note
from insitu.memory.storage import Storage
from insitu.plan.edits import Alloc, Edits
from insitu.program.nodes import Buffer, Operand
from insitu.program.types import element_bytes
from insitu.support.errors import InsituError


class Tenant(NamedTuple):
    buffer: Operand
    until: int
    offset: int
    size: int


def check_storage(edits: Edits, tenancies: dict[Buffer, int], alignment: int) -> None:
    """`tenancies` has the last point at which each buffer that lies in a storage is held."""
    made = {storage for storages in edits.storages.values() for storage in storages}
    tenants: dict[Storage, list[Tenant]] = {}
    for alloc in sorted(edits.allocs.values(), key=lambda alloc: alloc.at.op.start):
        storage, before = alloc.storage, alloc.reuses
        if before is not None:
            is_alike = isinstance(before, Operand) and _is_as_large(edits.allocs[before], alloc)
            if not is_alike or not alloc.tensor.is_static or storage is not None:
                raise _misplaced(alloc, "does not fit the buffer that it reuses")
        if storage is None or alloc.at not in tenancies:
            continue
        until, loop, around = tenancies[alloc.at], alloc.at.op.block.loop, storage.at
        is_within = not around or around.start <= alloc.at.op.start <= until <= around.end
        if storage not in made or not is_within:
            raise _misplaced(alloc, "outlives the storage that it lies in")
        if loop is not None and loop.parallel_from > (around.start if around else 0):
            raise _misplaced(alloc, "lies in memory that parallel iterations share")
        if around is not None and (alloc.type != storage.type or not alloc.tensor.is_static):
            raise _misplaced(alloc, "does not fit the storage that it lies in")
        size = 1 if around else _size_in_arena(alloc, storage, alignment)
        tenants.setdefault(storage, []).append(Tenant(alloc.at, until, alloc.offset, size))
    for sharing in tenants.values():
        _check_apart(sharing)


def _is_as_large(one: Alloc, other: Alloc) -> bool:
    """Whether they have one type, or are contiguous and differ only in how they are shaped."""
    if one.type == other.type:
        return True
    is_plain = one.type.strides is None and bool(one.type.shape and other.type.shape)
    is_alike = one.type._replace(shape=None) == other.type._replace(shape=None)
    return is_plain and is_alike and one.tensor.bytes == other.tensor.bytes


def _size_in_arena(alloc: Alloc, arena: Storage, alignment: int) -> int:
    offset, size = alloc.offset, alloc.tensor.bytes
    room, *more = arena.type.shape or (0,)
    is_plain = not more and alloc.type.is_static and alloc.type.space == arena.type.space
    if size and is_plain and alloc.type.strides is not None:  # It reaches to its last element.
        steps = zip(alloc.type.shape or (), alloc.type.strides, strict=True)
        last = (alloc.type.offset or 0) + sum(max(((n or 0) - 1) * (by or 0), 0) for n, by in steps)
        size = (last + 1) * (element_bytes(alloc.type.element) or 0)
    if size is None or not is_plain or not 0 <= offset <= (room or 0) - size:
        raise _misplaced(alloc, "does not fit in the arena")
    if (room or 0) >= 2**63:
        raise _misplaced(alloc, "lies in an arena whose size no index can hold")
    if arena.result is alloc.at and offset:
        raise _misplaced(alloc, "is to be freed in the arena's stead, but is not at its start")
    if offset % max(alignment, 1):
        raise _misplaced(alloc, "is not aligned in the arena")
    return size


def _misplaced(alloc: Alloc, problem: str) -> InsituError:
    return fault(f"the buffer for '{alloc.at.op.name}' {problem}", alloc.at.op.place)


def _check_apart(tenants: list[Tenant]) -> None:
    """Those present are disjoint and sorted by address, so a newcomer has only two to meet."""
    offsets: list[int] = []
    present: dict[int, Tenant] = {}
    departures: list[tuple[int, int]] = []
    for tenant in (tenant for tenant in tenants if tenant.size):
        while departures and departures[0][0] < tenant.buffer.op.start:
            del offsets[bisect_left(offsets, heappop(departures)[1])]
        position = bisect_left(offsets, tenant.offset)
        for offset in offsets[max(position - 1, 0) : position + 1]:
            other = present[offset]
            if offset < tenant.offset + tenant.size and tenant.offset < offset + other.size:
                op = tenant.buffer.op
                message = f"the buffer for '{op.name}' overlaps one that is still live"
                raise fault(message, op.place, origin_note(other.buffer))
        offsets.insert(position, tenant.offset)
        present[tenant.offset] = tenant
        heappush(departures, (tenant.until, tenant.offset))
