"""Checks that each buffer fits the memory that it takes over, and has that memory to itself.

A *tenant* is whatever lies in a storage: a buffer, a pool's slot, a callee's workspace, a lease,
or the storages of all iterations of a parallel loop. How large a buffer can be is geometry, which
it shares with the planner.

Invariant: two tenants of one storage that are held at one point have no byte in common.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from insitu.check.faults import fault, origin_note
from insitu.check.leased import Spans
from insitu.check.replay import Replay
from insitu.memory.capacities import Capacities
from insitu.memory.leases import alignment_for
from insitu.memory.lodgers import bytes_for, elements_in
from insitu.memory.storage import MIN_ALIGNMENT, Delivery, Home, Lease, Lend, Pool, Storage
from insitu.plan.edits import Alloc
from insitu.program.formulas import (
    HUGE,
    Size,
    find_overlap,
    is_at_most,
    is_multiple,
    product,
    total,
)
from insitu.program.lengths import tensor_in
from insitu.program.models import traits_of
from insitu.program.nodes import Block, Buffer, Op, Operand, Value, op_of, start_of
from insitu.program.types import BufferType, element_bytes, footprint
from insitu.support.errors import InsituError
from insitu.support.partition import grouped


class Tenant(NamedTuple):
    op: Op  # that makes it
    home: Home
    first: int
    until: int
    size: Size
    buffer: Buffer | None = None


def check_storage(
    replay: Replay,
    tenancies: Mapping[Buffer, int],
    leased: Spans,
    sizes: Capacities,
    alignment: int,
) -> None:
    """`tenancies` has the last point at which each buffer that lies in a storage is held."""
    made = {storage for storages in replay.edits.storages.values() for storage in storages}
    tenants = _Tenants(replay, tenancies, sizes, alignment).all(leased)
    for storage, sharing in grouped(tenants, lambda tenant: tenant.home.storage).items():
        for tenant in sharing:
            _check_place(tenant, storage in made, alignment)
        _check_apart(storage, sharing)


def check_reuse(replay: Replay) -> None:
    """That a reused buffer is dead is proved in `owners`. Its successor must also fit it."""
    allocs = replay.edits.allocs
    for alloc in (alloc for alloc in allocs.values() if alloc.reuses is not None):
        before = alloc.reuses
        is_alike = isinstance(before, Operand) and _is_as_large(allocs[before], alloc)
        if not is_alike or not alloc.tensor.is_static or alloc.storage is not None:
            raise _misplaced(alloc.at.op, "does not fit the buffer that it reuses")


def _is_as_large(one: Alloc, other: Alloc) -> bool:
    """Whether they have one type, or are contiguous and differ only in how they are shaped."""
    if one.type == other.type:
        return True
    is_plain = one.type.strides is None and bool(one.type.shape and other.type.shape)
    is_alike = _differ_only_in_shape(one.type, other.type)
    return is_plain and is_alike and one.tensor.bytes == other.tensor.bytes


def _differ_only_in_shape(one: BufferType, other: BufferType) -> bool:
    return one._replace(shape=None) == other._replace(shape=None)


def _is_in_row_for(home: Home | None, type_: BufferType) -> bool:
    """Whether it lies in a row of bytes in the memory space of that type."""
    return home is not None and _is_row(home.storage) and home.storage.type.space == type_.space


def _is_row(storage: Storage) -> bool:
    """Whether it is a row of bytes. Any other has the type of a buffer."""
    return not storage.is_result and not isinstance(storage.at, Op)


def _all_of(storage: Storage) -> Size:
    """Its bytes. Where an element's are not known, any number above 0 will do."""
    return storage.bytes if _is_row(storage) or storage.bytes else 1


class _Tenants:
    def __init__(
        self, replay: Replay, tenancies: Mapping[Buffer, int], sizes: Capacities, alignment: int
    ) -> None:
        self._replay, self._edits, self._alignment = replay, replay.edits, alignment
        self._tenancies, self._sizes = tenancies, sizes

    def all(self, leased: Spans) -> Iterator[Tenant]:
        edits = self._edits
        buffers: list[Buffer] = [*edits.allocs, *edits.supplies]
        for buffer in buffers:
            if buffer in self._tenancies and (home := edits.home_of(buffer)):
                until, size = self._tenancies[buffer], self._size_in(buffer, home.storage)
                yield Tenant(_maker(buffer), home, start_of(buffer), until, size, buffer)
        for pool in (pool for listed in edits.pools.values() for pool in listed):
            yield from self._of_pool(pool)
        for lend in (lend for listed in edits.lends.values() for lend in listed if lend.home):
            tenant = self._of_lend(lend)
            if all(each.workspace is not lend.workspace for each in edits.leases.get(lend.at, ())):
                yield tenant
        for lease in (lease for listed in edits.leases.values() for lease in listed):
            self._check_lease(lease)
            op, (first, until) = op_of(lease.at), leased[lease.at]
            yield from (Tenant(op, home, first, until, lease.room) for home in lease.homes)
        for at, storages in edits.storages.items():
            for storage in storages if isinstance(at, Block) else ():
                yield self._of_iterations(storage)
        for operand, out, delivery, _ in edits.deliveries.values():
            if delivery is Delivery.COPY:
                op = operand.op
                yield Tenant(op, Home(out, 0), op.start, op.start, _all_of(out))

    def _made(self, buffer: Buffer) -> tuple[BufferType, Value]:
        edits = self._edits
        if not isinstance(buffer, Operand):
            return edits.supplies[buffer].out.type, buffer
        if clone := edits.clones.get(buffer):
            return clone.type, buffer.value
        return edits.allocs[buffer].type, tensor_in(buffer, edits.allocs[buffer].part)

    def _size_in(self, buffer: Buffer, storage: Storage) -> Size:
        """The bytes that the buffer takes of the storage, which must be able to hold it."""
        type_, tensor = self._made(buffer)
        size = self._bytes_of(type_, tensor)
        if _is_row(storage):
            if size is None or type_.space != storage.type.space:
                raise _misplaced(_maker(buffer), "does not fit in the arena")
            _, needed = footprint(type_.element) or (0, 1)
            if needed > max(self._alignment, MIN_ALIGNMENT):
                raise _misplaced(_maker(buffer), "is less aligned than its elements need")
            return self._sizes.where_run(_maker(buffer).block, size)
        home = self._edits.home_of(buffer)
        if home and home.offset:
            if not (storage.is_result and _is_shifted(type_, storage.type, home.offset)):
                raise _misplaced(_maker(buffer), "does not lie where its layout says")
            return tensor.type.bytes or 0
        is_same = type_ == storage.type and tensor.type.is_static
        is_plain = type_.strides is None and _differ_only_in_shape(type_, storage.type)
        is_smaller = size is not None and is_at_most(size, storage.bytes)
        is_viewed = storage.is_result and is_plain
        if not (is_same or (is_viewed and (is_smaller or self._is_result(buffer, storage)))):
            raise _misplaced(_maker(buffer), "does not fit the storage that it lies in")
        return size if size is not None and is_smaller else _all_of(storage)

    def _bytes_of(self, type_: BufferType, tensor: Value) -> Size | None:
        """Up to the end of its last element. None if no formula bounds that."""
        item, _ = footprint(type_.element) or (0, 1)
        if type_.shape is None or not (type_.is_strided and item):
            return None
        if not type_.is_static:
            return bytes_for(type_, tensor, self._sizes)
        steps = zip(type_.shape, type_.explicit_strides(), strict=True)
        last = sum(max(((n or 0) - 1) * (by or 0), 0) for n, by in steps) + (type_.offset or 0)
        return 0 if 0 in type_.shape else (last + 1) * item

    def _is_result(self, buffer: Buffer, out: Storage) -> bool:
        """Whether all of it is sure to be that out param's result, which has the same size."""
        function = self._replay.function
        is_sure = len(function.blocks) == 1 and _maker(buffer).block.parent is None
        is_sure &= bisect_left(function.stops, start_of(buffer)) == len(function.stops)
        return is_sure and (buffer, out) in self._delivered_in_place

    @cached_property
    def _delivered_in_place(self) -> set[tuple[Buffer, Storage]]:
        there = (d for d in self._edits.deliveries.values() if d.delivery is Delivery.THERE)
        return {(self._replay.plan.buffer_of(each.at), each.out) for each in there}

    def _of_pool(self, pool: Pool) -> Iterator[Tenant]:
        """Going down from the last slot, ever more draws may take each."""
        draws = [draw for each in pool.members if (draw := self._edits.draws.get(each))]
        by_reach = grouped(draws, lambda draw: min(draw.reach, len(pool.slots) - 1))
        begins = min(map(start_of, pool.members))
        until = max(self._tenancies.get(each, start_of(each)) for each in pool.members)
        takers: list[Buffer] = []
        fitted: dict[tuple[Storage, Size], int] = {}  # how many of them are known to fit there
        first, tenants = until, []
        for number, slot in reversed(list(enumerate(pool.slots))):
            for draw in by_reach.get(number, ()):
                takers.append(draw.at)
                first = min(first, _carried_back(draw.at))
            if slot.home is None or not takers:
                continue
            storage = slot.home.storage
            room = slot.room if _is_row(storage) else _all_of(storage)
            for taker in takers[fitted.get((storage, room), 0) :]:
                if not is_at_most(self._size_in(taker, storage), room):
                    raise _misplaced(_maker(taker), "does not fit its slot")
            fitted[storage, room], taker = len(takers), takers[-1]
            since = max(first, begins) if number else begins
            tenants.append(Tenant(_maker(taker), slot.home, since, until, room, taker))
        return reversed(tenants)

    def _of_lend(self, lend: Lend) -> Tenant:
        call, workspace, home, size = lend
        needed = self._sizes.at_call(call, workspace.bytes)
        is_alike = _is_in_row_for(home, workspace.type)
        if home is None or needed is None or not is_alike or not is_at_most(needed, size):
            raise _misplaced(call, "is smaller than the workspace that its callee needs")
        return Tenant(call, home, call.start, call.end, size)

    def _check_lease(self, lease: Lease) -> None:
        at, storage, op = lease.at, lease.homes[0].storage, op_of(lease.at)
        size: Size | None
        if isinstance(at, Operand):
            size, space = self._size_in(at, storage), self._edits.allocs[at].type.space
        elif lease.workspace is not None:
            lent = (each for each in self._edits.lends[at] if each.workspace is lease.workspace)
            size, space = next((each.bytes for each in lent), None), lease.workspace.type.space
        else:
            type_ = lease.type
            if type_ is None or type_.in_mlir() != at.anchor.result.type:
                raise _misplaced(op, "has another type than its allocation")
            unit, space = footprint(type_.element), type_.space
            shape = None if type_.shape is None else self._sizes.most_sizes(at, type_.shape)
            if unit is None or shape is None or not type_.is_strided:
                raise _misplaced(op, "does not fit its lease")
            size = product(unit[0], elements_in(type_, shape))
            if alignment_for(at, type_) > max(lease.alignment, self._alignment, MIN_ALIGNMENT):
                raise _misplaced(op, "is less aligned than the input asks")
        is_alike = _is_row(storage) and all(home.storage is storage for home in lease.homes)
        is_alike &= storage.type.space == space
        if size is None or not is_alike or not is_at_most(total(size, lease.alignment), lease.room):
            raise _misplaced(op, "does not fit its lease")

    def _of_iterations(self, storage: Storage) -> Tenant:
        assert isinstance(storage.at, Block) and storage.at.parent is not None
        loop, home = storage.at.parent, storage.home
        trips = self._sizes.trips(loop) if traits_of(loop.name).parallel else None
        is_alike = _is_in_row_for(home, storage.type)
        if home is None or not is_alike or trips is None or tuple(trips) != storage.sizes:
            raise _misplaced(loop, "does not give each iteration a part of its own")
        return Tenant(loop, home, loop.start, loop.end, product(storage.bytes, *trips))


def _is_shifted(type_: BufferType, whole: BufferType, offset: Size) -> bool:
    """Whether its layout puts it densely at that byte of `whole`, whose base pointer it keeps."""
    plain, unit = type_.contiguous(type_.shape), element_bytes(type_.element) or 0
    is_dense = type_.is_static and type_.explicit_strides() == plain.explicit_strides()
    return is_dense and _differ_only_in_shape(plain, whole) and (type_.offset or 0) * unit == offset


def _maker(buffer: Buffer) -> Op:
    assert buffer.op is not None
    return buffer.op


def _carried_back(buffer: Buffer) -> int:
    """The earliest point that a path from where it is made can get to."""
    loop = _maker(buffer).block.loop
    return loop.outermost_after(0).start if loop else start_of(buffer)


def _check_place(tenant: Tenant, is_made: bool, alignment: int) -> None:
    (storage, offset), op = tenant.home, tenant.op
    around, loop = storage.at, op.block.loop
    end = around.region[-1].end if isinstance(around, Block) else around and around.end
    if not is_made or (around and not around.start <= tenant.first <= tenant.until <= (end or 0)):
        raise _misplaced(op, "outlives the storage that it lies in")
    if loop is not None and loop.parallel_from > (around.start if around else 0):
        raise _misplaced(op, "lies in memory that parallel iterations share")
    if not _is_row(storage):
        return
    (room,) = storage.type.shape or (0,)
    if room != (storage.bytes if isinstance(storage.bytes, int) else None):
        raise _misplaced(op, "does not fit in the arena")
    if (room or 0) >= HUGE:
        raise _misplaced(op, "lies in an arena whose size no index can hold")
    if storage.result is tenant.buffer is not None and offset:
        raise _misplaced(op, "is to be freed in the arena's stead, but is not at its start")
    numbers = (offset, storage.bytes) if around else (offset,)
    if not all(is_multiple(number, max(alignment, 1)) for number in numbers):
        raise _misplaced(op, "is not aligned in the arena")


def _misplaced(op: Op, problem: str) -> InsituError:
    return fault(f"the buffer for '{op.name}' {problem}", op.place)


def _check_apart(storage: Storage, tenants: list[Tenant]) -> None:
    spans = [(each.first, each.until + 1) for each in tenants]
    sizes, offsets = [each.size for each in tenants], [each.home.offset for each in tenants]
    found = find_overlap(spans, sizes, offsets, _all_of(storage))
    if found is None:
        return
    if found[1] is None:
        raise _misplaced(tenants[found[0]].op, "does not fit in the arena")
    older, newer = sorted((tenants[found[0]], tenants[found[1]]), key=lambda tenant: tenant.first)
    notes = [origin_note(older.buffer)] if older.buffer else []
    message = f"the buffer for '{newer.op.name}' overlaps one that is still live"
    raise fault(message, newer.op.place, *notes)
