"""Checks that each buffer fits the memory that it takes over, and has that memory to itself."""

from bisect import bisect_left
from heapq import heappop, heappush
from typing import NamedTuple

from insitu.check.faults import fault, origin_note
from insitu.memory.layouts import new_type
from insitu.program.nodes import Buffer, Function, Op, Operand, Storage
from insitu.support.errors import InsituError


class Tenant(NamedTuple):
    site: Operand
    until: int
    offset: int
    size: int


def check_storage(function: Function, tenancies: dict[Buffer, int], alignment: int) -> None:
    """`tenancies` has the last point at which each buffer that lies in a storage is held."""
    landlords = {storage: op for op in function.ops for storage in op.storage}
    tenants: dict[Storage, list[Tenant]] = {}
    for op in function.ops:
        for site in op.operands:
            buffer = site.buffer
            if buffer.site is not site or op.elided:
                continue
            if buffer.reuses is not None:
                _check_reuse(site, buffer.reuses)
            if buffer.home is not None and buffer in tenancies:
                if buffer.home is function.arena:
                    tenant = _in_arena(site, buffer.home, tenancies[buffer], alignment)
                else:
                    tenant = _hoisted(site, buffer.home, tenancies[buffer], landlords)
                tenants.setdefault(buffer.home, []).append(tenant)
    for sharing in tenants.values():
        _check_apart(sharing)


def _check_reuse(site: Operand, before: Buffer) -> None:
    is_alike = before.site is not None and new_type(before.site) == new_type(site)
    if not is_alike or not site.new_type.is_static or site.buffer.home is not None:
        raise _misplaced(site, "does not fit the buffer that it reuses")


def _in_arena(site: Operand, arena: Storage, until: int, alignment: int) -> Tenant:
    offset, size, type_ = site.buffer.offset, site.new_type.bytes, new_type(site)
    is_plain = type_.strides is None and type_.space == arena.type.space
    (room,) = arena.type.shape or (0,)
    if size is None or not is_plain or not 0 <= offset <= (room or 0) - size:
        raise _misplaced(site, "does not fit in the arena")
    if (room or 0) >= 2**63:
        raise _misplaced(site, "lies in an arena whose size no index can hold")
    if arena.result is site.buffer and offset:
        raise _misplaced(site, "is to be freed in the arena's stead, but is not at its start")
    if offset % max(alignment, 1):
        raise _misplaced(site, "is not aligned in the arena")
    _check_sequential(site, 0)
    return Tenant(site, until, offset, size)


def _hoisted(site: Operand, home: Storage, until: int, landlords: dict[Storage, Op]) -> Tenant:
    around = landlords.get(home)
    if around is None or site.op.start < around.start or around.end < until:
        raise _misplaced(site, "outlives the storage that it lies in")
    if new_type(site) != home.type or not site.new_type.is_static:
        raise _misplaced(site, "does not fit the storage that it lies in")
    _check_sequential(site, around.start)
    return Tenant(site, until, 0, 1)


def _check_sequential(site: Operand, allocated: int) -> None:
    loop = site.op.block.loop
    if loop is not None and loop.parallel_from > allocated:
        raise _misplaced(site, "lies in memory that parallel iterations share")


def _misplaced(site: Operand, problem: str) -> InsituError:
    return fault(f"the buffer for '{site.op.name}' {problem}", site.op.place)


def _check_apart(tenants: list[Tenant]) -> None:
    """Those present are disjoint and sorted by address, so a newcomer has only two to meet."""
    offsets: list[int] = []
    present: dict[int, Tenant] = {}
    departures: list[tuple[int, int]] = []
    for tenant in tenants:
        if not tenant.size:
            continue
        while departures and departures[0][0] < tenant.site.op.start:
            del offsets[bisect_left(offsets, heappop(departures)[1])]
        position = bisect_left(offsets, tenant.offset)
        for offset in offsets[max(position - 1, 0) : position + 1]:
            other = present[offset]
            if offset < tenant.offset + tenant.size and tenant.offset < offset + other.size:
                op = tenant.site.op
                message = f"the buffer for '{op.name}' overlaps one that is still live"
                raise fault(message, op.place, origin_note(other.site.buffer))
        offsets.insert(position, tenant.offset)
        present[tenant.offset] = tenant
        heappush(departures, (tenant.until, tenant.offset))
