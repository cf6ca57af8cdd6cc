"""Keeps the allocator out of loops: gives each family of buffers a pool of slots, made beforehand.

A small family that stays within one frame gets slots on the stack. Of any other, the members that
are in a sequential loop get slots on the heap, for as long as that loop runs:

    %x = memref.alloc()
    %y = memref.alloc()
    %r = scf.for ... iter_args(%a = %t) {
      %b = arith.select (%a lies in %x), %y, %x
      scf.yield %b
    }
    ... free each of %x and %y that %r does not own

Invariant: a pool has more slots than members are held when one is made, and two pools share a slot
only if all of one ends before any of the other begins. No free is moved.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from operator import itemgetter
from typing import NamedTuple

from insitu.memory.families import Avoids, Families, Need
from insitu.memory.frames import Frame, Frames, is_gpu_space
from insitu.memory.ownership import Owners
from insitu.memory.storage import Draw, Homes, Pool, Pop, Slot, alignment_of, row_of_bytes
from insitu.program.lengths import Dim
from insitu.program.nodes import Block, Buffer, Flow, Op, Operand, Value, start_of
from insitu.support.limits import SEARCH
from insitu.support.partition import grouped

# A buffer this small may end up in registers, unless it shares its slot with a larger one.
TINY = 256
# Past this many bytes, a bound may be so far above the real size that it is not worth allocating.
LARGEST_BOUND = 64 * 2**20


class Request(NamedTuple):
    """Buffers that ask for slots, over the points [start, end)."""

    members: Sequence[Buffer]
    need: Need
    avoids: Avoids
    start: int
    end: int

    @property
    def slots(self) -> int:
        return 1 + max(map(len, self.avoids.values()))


@dataclass(slots=True, eq=False)
class _LoopPool:
    """A pool on the heap that has no slots yet."""

    loop: Op
    request: Request
    entering: Sequence[Operand]  # the inits that are moved into the loop
    leaving: Sequence[Value]  # the results that may take a slot with them
    guests: list[Buffer] = field(default_factory=list)  # temporaries that need no further slot


def loops_around(block: Block, known: dict[Block, tuple[Op, ...]]) -> tuple[Op, ...]:
    """The loop ops that run `block` in order, outermost first, up to any parallel one."""
    if block not in known:
        op = block.parent
        if op is None or op.flow is Flow.BODY:
            return ()
        known[block] = loops_around(op.block, known) + (op,) * (op.flow is Flow.LOOP)
    return known[block]


def _allocations(members: Sequence[Buffer]) -> list[Operand]:
    return [member for member in members if isinstance(member, Operand)]


class _Shelf:
    """The slots at one place. It is asked for them in the order of the requests' starts."""

    def __init__(self, at: Block | Op, alignment: int = 1, room: int | None = None) -> None:
        self.slots: list[Slot] = []
        self.taken = 0  # bytes
        self._at, self._alignment, self._room = at, alignment, room
        self._vacant: dict[Hashable, list[Slot]] = {}
        self._busy: list[tuple[int, int, list[Slot]]] = []
        self._requests = 0

    def take(self, request: Request) -> list[Slot] | None:
        """Vacant slots if there are any, and else new ones. None if those would exceed the room."""
        while self._busy and self._busy[0][0] <= request.start:
            for slot in heappop(self._busy)[2]:
                self._vacant.setdefault((slot.type, slot.sizes), []).append(slot)
        need, count = request.need, request.slots
        slots = self._vacant.get((need.type, need.sizes), [])[-count:]
        if len(slots) < count and self._room is not None and not is_gpu_space(need.type.space):
            slots += self._others(need, count - len(slots))
            growth = sum(max(self._size(need) - self._size(slot), 0) for slot in slots)
            if self.taken + growth + (count - len(slots)) * self._size(need) > self._room:
                return None
        for slot in slots:
            self._occupy(slot, need)
        while len(slots) < count:
            slots.append(Slot(self._at, *need))
            self.slots.append(slots[-1])
            self.taken += self._size(need)
        self._requests += 1
        heappush(self._busy, (request.end, self._requests, slots))
        return slots

    def _size(self, of: Need | Slot) -> int:
        return -(-max(of.bytes or 0, 1) // self._alignment) * self._alignment

    def _others(self, need: Need, count: int) -> list[Slot]:
        """Vacant slots of other types, those nearest in size first."""
        size = self._size(need)
        kinds = (kind for kind in self._vacant.values() if kind and kind[0].type != need.type)
        fitting = [
            slot
            for kind in kinds
            for slot in kind[-count:]
            if slot.type.space is None and min(size, self._size(slot)) > TINY
        ]
        return sorted(fitting, key=lambda slot: abs(self._size(slot) - size))[:count]

    def _occupy(self, slot: Slot, need: Need) -> None:
        kind = self._vacant[slot.type, slot.sizes]
        del kind[next(n for n in reversed(range(len(kind))) if kind[n] is slot)]
        if not kind:
            del self._vacant[slot.type, slot.sizes]
        if slot.type != need.type:
            self.taken += max(self._size(need) - self._size(slot), 0)
            slot.bytes = max(slot.bytes or 0, need.bytes or 0)
            slot.type = row_of_bytes(slot.bytes, slot.type.space, slot.type.element)


class Pooler:
    """Makes the pools of one function, and writes them to `homes`."""

    def __init__(
        self, owners: Owners, families: Families, moved: Mapping[Operand, Buffer], homes: Homes
    ) -> None:
        self.families, self._moved, self._homes = families, moved, homes
        self._assigned, self._options = owners.assignment, owners.assignment.problem.options
        self._loops: dict[Block, tuple[Op, ...]] = {}
        self._shelves: dict[Op, _Shelf] = {}
        self._borders: dict[Op, Mapping[Buffer, list[Buffer]]] = {}

    def _request(self, members: Sequence[Buffer], need: Need | None) -> Request | None:
        if need is None or (avoids := self.families.avoids(members)) is None:
            return None
        end = max(self.families.lives[member].end for member in members)
        return Request(members, need, avoids, start_of(members[0]), end)

    def _add(self, pool: Pool, request: Request) -> None:
        self._homes.pooled.update(pool.members)
        self._homes.pooling.append(pool)
        self._homes.pooling.extend(Draw(at, pool, held) for at, held in request.avoids.items())

    def fill_stack(self, families: list[list[Buffer]], frames: Frames) -> None:
        """Gives slots on the stack to as many of these as their frames have room for."""
        lives = self.families.lives
        alignment = alignment_of(self._options)
        closed = filter(self.families.can_pool, families)
        by_frame = grouped(closed, lambda family: frames.of(lives[family[0]].block))
        if self._options.workspace:  # It is for all but what each thread needs for itself.
            by_frame = {f: by_frame[f] for f in by_frame if f.outer is not None or f.on_gpu}
        for frame in frames.inner_first():
            if frame in by_frame and (room := frames.room(frame)) is not None:
                shelf = _Shelf(frame.entry, alignment, room)
                for family in by_frame[frame]:
                    request = self._request(family, self._need_on_stack(family, frame, room))
                    if request and (slots := shelf.take(request)):
                        self._add(Pool(frame.entry, family, slots), request)
                frame.taken = shelf.taken
                self._homes.pooling.extend(shelf.slots)
                is_gpu_memory = all(is_gpu_space(slot.type.space) for slot in shelf.slots)
                if shelf.slots and frames.must_pop(frame, is_gpu_memory):
                    self._homes.pooling.append(Pop(frame.entry))
            frames.close(frame)

    def _need_on_stack(self, family: list[Buffer], frame: Frame, room: int) -> Need | None:
        """A kernel has no allocator for its own memory spaces, so the limit is not for those."""
        allocations = _allocations(family)
        need = self.families.bounded_need(allocations)
        size = need.bytes if need else None
        space = self._assigned.new_type(allocations[0]).space
        if not (frame.on_gpu and is_gpu_space(space)):
            return need if space is None and size is not None and size <= room else None
        if size is not None and size <= LARGEST_BOUND:
            return need
        return self.families.exact_need(allocations, frame.entry.start + 1)

    def fill_loops(self, families: list[list[Buffer]]) -> None:
        """Gives slots on the heap to the members that are made in sequential loops."""
        passed = (family for family in families if family[1:])
        found = [pool for family in passed for pool in self._in_loops(family)]
        hosts = grouped(found, lambda pool: (pool.loop, pool.request.need))
        for (single,) in (family for family in families if not family[1:]):
            if not (self._add_guest(single, hosts) or self._is_left_to_reuse(single)):
                found += self._in_loops([single])
        for pool in (each for each in found if each.guests):
            members = sorted([*pool.request.members, *pool.guests], key=start_of)
            pool.request = self._request(members, pool.request.need) or pool.request
        for pool in sorted(found, key=lambda each: each.request.start):
            loop, request = pool.loop, pool.request
            entering, leaving = pool.entering, pool.leaving
            if entering or leaving:  # Its slots change hands, so no other may use them.
                slots = [Slot(loop, *request.need) for _ in range(request.slots)]
                donors = (each for each in entering if self._fits(each, request.need))
                for slot, donor in zip(slots, donors, strict=False):
                    slot.donor = donor
                self._homes.pooling.extend(slots)
            else:
                slots = self._shelves.setdefault(loop, _Shelf(loop)).take(request) or []
            self._add(Pool(loop, request.members, slots, entering, leaving), request)
        self._homes.pooling.extend(slot for each in self._shelves.values() for slot in each.slots)

    def _fits(self, init: Operand, need: Need) -> bool:
        return self.families.exact_need([self._moved[init]], init.op.start + 1) == need

    def _add_guest(self, single: Buffer, hosts: Mapping[tuple[Op, Need], list[_LoopPool]]) -> bool:
        """Puts a temporary in the slots of a loop's tensor, if one is vacant for all its life."""
        if not (hosts and isinstance(single, Operand) and self.families.can_pool([single])):
            return False
        lives, few = self.families.lives, SEARCH.pool_slots
        for loop in loops_around(single.op.block, self._loops)[: SEARCH.pool_depth]:
            need = self.families.exact_need([single], loop.start)
            for host in hosts.get((loop, need), [])[:few] if need else ():
                members, guests = host.request.members, host.guests
                if len(members) > few or (guests and lives[guests[-1]].end > start_of(single)):
                    continue
                request = self._request(sorted([*members, single], key=start_of), need)
                if request and request.slots == host.request.slots:
                    guests.append(single)
                    return True
        return False

    def _is_left_to_reuse(self, single: Buffer) -> bool:
        """Whether `reuse.hoist` will take it out of its loops."""
        life = self.families.lives[single]
        if life.bytes is None or not isinstance(single, Operand) or single.op.is_exit:
            return False
        return life.is_local

    def _in_loops(self, family: list[Buffer]) -> Iterator[_LoopPool]:
        """Each part of the family, in the outermost loop that can have a pool for it."""
        starts = list(map(start_of, family))
        nests = (loops_around(each.op.block, self._loops) for each in _allocations(family))
        pending = [(0, [nest for nest in nests if nest])]
        for depth, inside in pending:
            for loop, deeper in grouped(inside, itemgetter(depth)).items():
                first, end = bisect_left(starts, loop.start + 1), bisect_left(starts, loop.end)
                if found := self._in_loop(loop, family[first:end]):
                    yield found
                elif depth + 1 < SEARCH.pool_depth:
                    pending.append((depth + 1, [nest for nest in deeper if len(nest) > depth + 1]))

    def _in_loop(self, loop: Op, members: list[Buffer]) -> _LoopPool | None:
        families, allocations = self.families, _allocations(members)
        if not families.can_pool(members):
            return None
        border = self._border(loop).get(families.sharing.find(members[0]), [])
        entering = _allocations(border)
        leaving = [each for each in border if not isinstance(each, Operand)]
        tensors = (*(init.value for init in entering), *leaving)
        if any(tensor.type.shape is None for tensor in tensors):
            return None
        need = families.exact_need(allocations, loop.start)
        if need and not all(isinstance(size.base, Dim | int) for size in need.sizes):
            # A branch may be what keeps such a number from being absurd.
            need = None if any(_is_in_branch(each.op, loop) for each in allocations) else need
        if need is None and not border:
            need = families.bounded_need(allocations)
            need = need if need and (need.bytes or 0) <= LARGEST_BOUND else None
        request = self._request(members, need)
        return request and _LoopPool(loop, request, entering, leaving)

    def _border(self, loop: Op) -> Mapping[Buffer, list[Buffer]]:
        """By family: the inits that are moved into the loop, and its results."""
        if loop not in self._borders:
            find, moved = self.families.sharing.find, self._moved
            nodes: list[Buffer] = [*filter(moved.__contains__, loop.operands), *loop.results]
            self._borders[loop] = grouped(
                nodes, lambda node: find(moved[node] if isinstance(node, Operand) else node)
            )
        return self._borders[loop]


def _is_in_branch(op: Op, loop: Op) -> bool:
    while op is not loop and op.block.parent is not None:
        if op.block.parent.flow is Flow.BRANCH or len(op.block.region) > 1:
            return True
        op = op.block.parent
    return False
