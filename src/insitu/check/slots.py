"""Checks that the memory of each pool lasts, fits its members, and passes only among them.

That a member never takes a slot which another still holds is proved in `owners`, on every path.

Invariant: a buffer that lies in a slot is a member of that slot's pool, or a result that the
pool's loop hands it on to. So no slot is freed by a member, or outlived by one.
"""

from bisect import bisect_left
from collections.abc import Iterator

from insitu.check.faults import fault, origin_note
from insitu.memory.storage import Draw, Pool, Slot
from insitu.plan.result import FunctionPlan
from insitu.program.lengths import Lengths, tensor_in
from insitu.program.models import traits_of
from insitu.program.nodes import Block, Buffer, Flow, Op, Operand, Origin, start_of

Problems = Iterator[tuple[Buffer, str]]


def check_pools(plan: FunctionPlan) -> None:
    if plan.edits.pools or plan.edits.draws:
        for buffer, problem in _Pools(plan).problems():
            place = buffer.op.place if isinstance(buffer, Operand) else buffer.place
            raise fault(f"a buffer in a pool {problem}", place, origin_note(buffer))


class _Pools:
    def __init__(self, plan: FunctionPlan) -> None:
        self._plan, self._edits, self._lengths = plan, plan.edits, Lengths(plan.function)
        self._pools = [pool for listed in plan.edits.pools.values() for pool in listed]
        self._counts = {pool: len(set(pool.slots)) for pool in self._pools}
        self._housed = {pool for pool in self._pools if all(slot.home for slot in pool.slots)}
        self._made = {slot for listed in plan.edits.slots.values() for slot in listed}
        self._calls = sorted(call.start for call in plan.function.calls)

    def problems(self) -> Problems:
        users: dict[Slot, Pool] = {}
        for pool in self._pools:
            for slot in pool.slots:
                other = users.setdefault(slot, pool)
                changes_hands = pool.entering or pool.leaving or other.entering or other.leaving
                if other is not pool and changes_hands:
                    yield pool.members[0], "shares a slot that changes hands"
            yield from self._of_place(pool)
            for member in pool.members:
                yield from self._of_member(member, pool)
        for at, draw in self._edits.draws.items():
            yield from self._of_rivals(draw)
            if draw.slot is not None and (draw.avoids or at in self._edits.clones):
                yield at, "names a slot that it may not take"
            if self._edits.pool_of.get(at) is not draw.pool:
                yield at, "draws from another pool"
        yield from self._of_moves()

    def _of_place(self, pool: Pool) -> Problems:
        at, first, function = pool.at, pool.members[0], self._plan.function
        if any(slot.at is not at or slot not in self._made for slot in pool.slots):
            yield first, "has a slot that is not made for it"
        if isinstance(at, Op):
            border: list[Buffer] = [*pool.entering, *pool.leaving]
            if at.flow is not Flow.LOOP or any(node.op is not at for node in border):
                yield first, "changes hands elsewhere than at its loop"
        elif pool.entering or pool.leaving:
            yield first, "changes hands, but is on the stack"
        elif pool in self._housed:
            pass  # `tenants` proves their places.
        elif at.loop and at not in self._edits.pops and not _is_in_kernel(at):
            yield first, "grows the stack with each trip"
        elif function.recursive and self._has_call(at):
            yield first, "grows the stack with the recursion"
        if any(init not in self._edits.moves for init in pool.entering):
            yield first, "frees an init that its loop is only lent"
        for slot in pool.slots:
            if slot.donor and not (slot.donor in pool.entering and self._is_like(slot.donor, slot)):
                yield first, "takes an init's buffer that it may not have, or does not fit"

    def _has_call(self, block: Block) -> bool:
        first = bisect_left(self._calls, block.start)
        return first < len(self._calls) and _holds(block, self._calls[first])

    def _of_rivals(self, draw: Draw) -> Problems:
        """The rewriter may make the buffers of one op in any order."""
        at, draws = draw.at, self._edits.draws
        rivals = [each for each in draw.avoids if each in draws and start_of(each) == start_of(at)]
        if isinstance(at, Operand) and at in self._edits.clones:
            (edge,) = (edge for edge in at.op.edges if at in edge.operands)
            rivals += (o for o in edge.operands if o in draws and draws[o].pool is draw.pool)
        for other in (each for each in rivals if each is not at):
            if at not in draws[other].avoids or other not in draw.avoids:
                yield at, "may take the slot of another that its op makes"

    def _is_like(self, init: Operand, slot: Slot) -> bool:
        buffer = self._edits.moves[init].buffer
        if isinstance(buffer, Operand):
            alloc = self._edits.allocs[buffer]
            type_, tensor = alloc.type, tensor_in(buffer, alloc.part)
        else:
            type_, tensor = self._plan.types[buffer], buffer
        return type_ == slot.type and self._lengths.before(init.op.start + 1, tensor) == slot.sizes

    def _of_member(self, member: Buffer, pool: Pool) -> Problems:
        at, loop = pool.at, (member.op.block if isinstance(member, Operand) else member.block).loop
        if self._edits.pool_of[member] is not pool or not _holds(at, start_of(member)):
            yield member, "outlives its slot"
        if loop is not None and loop.parallel_from > at.start:
            yield member, "lies in memory that parallel iterations share"
        if not isinstance(member, Operand) and member.origin is Origin.PHI:
            return
        edits = self._edits
        draw = edits.draws.get(member)
        alloc = edits.allocs.get(member) if isinstance(member, Operand) else None
        is_housed = pool in self._housed
        is_made = is_housed and (member in edits.supplies or member in edits.clones)
        if not is_made and (alloc is None or alloc.type.shape is None):
            yield member, "is no new buffer of a known rank"
        elif draw is None or edits.home_of(member) or (alloc and alloc.reuses):
            yield member, "has other memory than a slot"
        elif not 0 <= draw.reach < self._counts[pool]:
            yield member, "may find no vacant slot"
        if alloc is None or is_housed:
            return
        tensor = tensor_in(alloc.at, alloc.part)
        for slot in (slot for slot in pool.slots if slot.home is None):
            if slot.type == alloc.type:
                point = at.start + isinstance(at, Block)
                fits = self._lengths.before(point, tensor) == slot.sizes
            else:
                (room, *more), most = slot.type.shape or (0,), self._lengths.most_bytes(tensor)
                is_row = not more and str(slot.type.element) == "i8"
                is_plain = alloc.type.strides is None and alloc.type.space == slot.type.space
                fits = is_row and is_plain and most is not None and most <= (room or 0)
            if not fits:
                yield member, "does not fit its slot"

    def _of_moves(self) -> Problems:
        edits = self._edits
        givers = {init: pool for pool in self._pools for init in pool.entering}
        takers = {result: pool for pool in self._pools for result in pool.leaving}
        for operand in (*edits.moves, *edits.clones):
            buffer = self._plan.buffer_of(operand)
            own = edits.pool_of.get(buffer)
            source = givers.get(operand, own)
            is_stray = operand in edits.clones and edits.pool_of.get(operand) is not own
            is_stray |= operand in edits.clones and bool(own and not own.needs_flags)
            if own and (not operand.targets or is_stray or operand in givers):
                yield buffer, "is handed to another owner"
            for phi in operand.targets:
                if takers.get(phi, edits.pool_of.get(phi)) is not source:
                    yield phi, "changes hands with one that is not in it"
                elif source and operand in edits.clones and not own:
                    yield phi, "may be a clone"


def _holds(at: Block | Op, point: int) -> bool:
    if isinstance(at, Op):
        return at.start < point < at.end
    return at.start <= point <= at.region[-1].end


def _is_in_kernel(block: Block) -> bool:
    op = block.parent
    test = op and traits_of(op.name).on_gpu
    return bool(op and test and test(op.ir))
