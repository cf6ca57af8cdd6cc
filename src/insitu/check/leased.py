"""Checks the input's allocations that lie in an arena, and the frees that are left out for them.

Invariant: no free that runs gets leased memory, and none that is left out gets the heap's. This
finds when each lease is in use, and `tenants` proves that it has its bytes to itself meanwhile.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from insitu.check.control_flow import last_blocks_of
from insitu.check.faults import fault, fault_of
from insitu.check.pointees import Holder, Pointees, Port, Reach, arguments_of, callees_of
from insitu.check.replay import Replay
from insitu.memory.storage import Lease
from insitu.plan.result import Plan
from insitu.program.allocations import allocation_behind
from insitu.program.dominance import Dominance
from insitu.program.nodes import Block, Function, Op, Operand, Origin, Site, Value, op_of
from insitu.program.side_effects import Role
from insitu.program.views import Memref
from insitu.read.concurrency import detached_regions
from insitu.support.bindings import IrValue
from insitu.support.editing import is_memref, producer_of
from insitu.support.errors import Note, place_of
from insitu.support.partition import grouped

Spans = dict[Op | Operand, tuple[int, int]]  # the first and the last point, by a lease's `at`


def check_leases(plan: Plan, replays: Mapping[Function, Replay]) -> dict[Function, Spans]:
    all_edits = [replay.edits for replay in replays.values()]
    if not any(edits.leases or edits.forgone or edits.disowned for edits in all_edits):
        return {}
    module = _Module(plan)
    spans = {f: _Function(replays[f], module).check() for f in module.pointees.functions}
    is_settled = False
    while not is_settled:  # Recursive functions may return each other's heap memory.
        before = sum(map(len, module.on_heap.values()))
        for function in module.pointees.functions:
            _Function(replays[function], module).check_heap()
        is_settled = before == sum(map(len, module.on_heap.values()))
    return spans


class _Module:
    def __init__(self, plan: Plan) -> None:
        self.forgone = {op for each in plan.functions.values() for op in each.edits.forgone}
        self.pointees = Pointees(plan.program, self.forgone)
        # The results of each function that may lie in its workspace, or be a new allocation.
        self.leased: dict[Function | None, set[Port]] = {}
        self.on_heap: dict[Function | None, set[Port]] = {}


class _Function:
    def __init__(self, replay: Replay, module: _Module) -> None:
        self._replay, self._module = replay, module
        self._function, self._edits = replay.function, replay.edits
        self._abandoned = {memref for memref, _ in self._function.abandoned}
        self._dominance, self._returns = Dominance(), set(self._function.returns)

    def _follow(self, starts: list[Holder]) -> Reach:
        return self._module.pointees.follow(self._function, starts)

    def _allocations(self) -> Iterator[tuple[Site, Op | Operand | None]]:
        """Each op that gives the input new memory, and what would have the lease for that."""
        buffers = self._replay.plan.buffers
        given = {each.op: buffers[each] for each in self._function.exposed if each.escapes}
        for site in self._function.sites:
            if site.effects.role in (Role.ALLOCATE, Role.REALLOCATE):
                yield site, site.op
            elif site.op in given:
                buffer = given[site.op]
                yield site, buffer if isinstance(buffer, Operand) else None

    def _calls(
        self, given: Mapping[Function | None, set[Port]]
    ) -> Iterator[tuple[Op, list[Holder]]]:
        for site in self._function.sites:
            callees = callees_of(self._function, site) if site.effects.role is Role.CALL else ()
            if site.op and (ports := {port for each in callees for port in given.get(each, ())}):
                yield site.op, [Holder(site.ir.results[n], is_box) for n, is_box in sorted(ports)]

    def check(self) -> Spans:
        spans, leases = Spans(), self._edits.leases
        for site, at in self._allocations():
            if at is not None and site.op and at in leases:
                if site.effects.role is Role.REALLOCATE:
                    raise fault_of(site.op, "has a lease, but takes over the memory of its operand")
                maker = op_of(at)
                if maker.block is not site.block:
                    raise fault_of(site.op, "gives a buffer whose lease begins in another block")
                first, last = self._span(site.op, [Holder(site.ir.result)], leases[at])
                spans[at] = min(first, maker.start), last
        for call, starts in self._calls(self._module.leased):
            lent = {lend.workspace for lend in self._edits.lends.get(call, ())}
            if not lent or lent != {lease.workspace for lease in leases.get(call, ())}:
                raise fault_of(call, "returns a memref from a workspace that is not kept for it")
            spans[call] = self._span(call, starts, leases[call])
        for at in (at for at in leases if at not in spans):
            op = op_of(at)
            if op not in self._edits.lends or op is not at:
                raise fault_of(op, "has a lease, but gives the input no new memory")
            spans[at] = op.start, op.end
        return spans

    def _span(self, op: Op, starts: list[Holder], leases: list[Lease]) -> tuple[int, int]:
        if (free := self._sure_frees.get(starts[0].value)) and not op.model.traits.call_like:
            self._require_forgone(op, [free])
            return op.start, free.start
        reach = self._follow(starts)
        self._require_in_sight(op, reach)
        self._require_forgone(op, reach.outcome.frees.values())
        owners = self._owners_among([each for each in starts if each.value in self._abandoned])
        if not self._edits.disowned.keys() >= owners:
            raise fault_of(op, "has a lease, but is freed as if it were abandoned on the heap")
        first, last = op.start, max((self._end_of(use, op) for use in reach.uses), default=op.end)
        for block, holder in self._carried(op, reach):
            assert block.loop is not None
            first, last = min(first, block.start), max(last, block.loop.end)
            is_avoided = all(holder in lease.rivals for lease in leases)
            if self._dominance.covers(block, op.start) and not is_avoided:
                raise fault_of(op, "may take the memory that an earlier trip still uses")
        if any(len(lease.homes) <= len(lease.rivals) for lease in leases):
            raise fault_of(op, "may find no vacant slot")
        return first, max(last, self._end_of_tensors(op, reach))

    def _require_in_sight(self, op: Op, reach: Reach) -> None:
        outcome, function = reach.outcome, self._function
        # A function with no body is taken to leave a tensor's buffer alone, as ever.
        is_own = not (op.model.traits.exposes or op.model.traits.call_like)
        if outcome.is_lost or outcome.boxes or (outcome.is_lent and is_own):
            raise fault_of(op, "has a lease, but its memory gets out of sight")
        is_kept = function.has_known_callers and not function.has_unseen_callers
        if outcome.results and not is_kept:
            raise fault_of(op, "has a lease, but its memory is returned")
        self._module.leased.setdefault(function, set()).update(outcome.results)

    def _require_forgone(self, op: Op, frees: Iterable[Op]) -> None:
        for free in frees:
            if free not in self._module.forgone:
                note = Note("made here", op.place)
                raise fault_of(free, "frees memory that lies in an arena", note)

    def _end_of(self, use: Site, op: Op) -> int:
        point, block = use.op.end if use.op and not use.op.edges else use.point, use.block
        while self._detached and block.parent is not None and block.parent.start > op.start:
            is_waited_for = self._detached.get(block.parent)
            if is_waited_for is False:
                raise fault_of(op, "has a lease, but a region may use its memory at any time")
            block = block.parent.block
            point = block.end if is_waited_for else point
        return max(point, use.block.lasts_until(point, op.start))

    def _carried(self, op: Op, reach: Reach) -> Iterator[tuple[Block, IrValue]]:
        """The block arguments that may hold what an earlier trip has allocated."""
        loop = op.block.loop
        for value, is_box in reach.holders if loop else ():
            if (block := self._homes.get(value)) is None or loop is None:
                continue
            is_earlier = block.start < op.start and producer_of(value) is None
            if is_box and (is_earlier or block.start < loop.start):
                raise fault_of(op, "has a lease, but a memref may hold those of many trips")
            if is_earlier and block.loop:
                yield block, value

    def _end_of_tensors(self, op: Op, reach: Reach) -> int:
        """The last use of a tensor that lies in the memory."""
        edits, last = self._edits, 0
        taken = [value for holder in reach.holders for value in self._tensors.get(holder.value, ())]
        for value in self._replay.lying_in(taken):
            loop = value.block.loop
            is_phi = value.origin is Origin.PHI and value.op is None
            if is_phi and loop and value.point < op.start < loop.end:
                raise fault_of(op, "may take the memory of a tensor from an earlier trip")
            for use in self._readers.get(value, ()):
                user = use.op
                is_copied = use in edits.allocs or use in edits.clones or use in edits.deliveries
                if user in self._returns and not is_copied:
                    raise fault_of(op, "has a lease, but a tensor in its memory is returned")
                point = user.start if user.edges else user.end
                last = max(last, user.block.lasts_until(point, op.start))
        return last

    def check_heap(self) -> None:
        """Follows all that may be heap memory at once."""
        function, module = self._function, self._module
        made = ((site.ir.result, at) for site, at in self._allocations())
        starts = [Holder(memref) for memref, at in made if at not in self._edits.leases]
        starts += [holder for _, given in self._calls(module.on_heap) for holder in given]
        owners = self._owners_among([each for each in starts if each.value in self._abandoned])
        for owner in (each for each in self._edits.disowned if each in owners):
            raise fault("a memref leaks: nothing frees it on some path", place_of(owner.location))
        sure = [free for each in starts if (free := self._sure_frees.get(each.value))]
        starts = [each for each in starts if each.value not in self._sure_frees]
        starts += map(Holder, self._from_elsewhere())
        inner = self._follow(starts).outcome
        module.on_heap.setdefault(function, set()).update(inner.results)
        passed = [] if function.has_known_callers else [each for _, each in arguments_of(function)]
        outer = self._follow(passed).outcome
        for free in (*sure, *inner.frees.values(), *outer.frees.values()):
            if free in module.forgone:
                raise fault_of(free, "is left out, but may get memory from the heap")

    def _from_elsewhere(self) -> Iterator[IrValue]:
        for site in self._function.sites:
            role = site.effects.role
            callees = callees_of(self._function, site) if role is Role.CALL else ()
            if role in (Role.UNKNOWN, Role.ACCESS) or not all(f and f.blocks for f in callees):
                yield from (each for each in site.ir.results if is_memref(each.type))

    def _owners_among(self, starts: list[Holder]) -> set[IrValue]:
        """The memrefs that these may get to, and that an exit releases."""
        reached = self._follow(starts).holders
        return self._released.intersection(value for value, is_box in reached if not is_box)

    @cached_property
    def _released(self) -> set[IrValue]:
        function = self._function
        exits = [exit_ for _, _, exit_ in function.exits]
        exits += [edge.exit for op in function.ops for edge in op.edges if edge.exit]
        exits += filter(None, [function.last_exit])
        return {release.owner for exit_ in exits for release in exit_.releases}

    @cached_property
    def _sure_frees(self) -> dict[IrValue, Op]:
        """By allocation. A valid program neither uses nor frees it after that, by any name."""
        found, last_blocks = {}, cache(last_blocks_of)
        for site in self._function.sites:
            if site.effects.role is Role.FREE and site.op and len(site.ir.operands) == 1:
                memref = allocation_behind(site.ir.operands[0], or_buffer=True)
                home, entry = memref and self._homes[memref], site.block.region[0]
                if home is site.block or (home is entry and last_blocks(entry) == [site.block]):
                    found[memref] = site.op
        return found

    @cached_property
    def _homes(self) -> dict[IrValue, Block]:
        return dict(self._function.memrefs)

    @cached_property
    def _detached(self) -> dict[Op, bool]:
        return dict(detached_regions(self._function))

    @cached_property
    def _tensors(self) -> dict[IrValue, list[Value]]:
        flow, found = self._replay.flow, dict[IrValue, list[Value]]()
        for value in flow.values:
            view = flow.view[value]
            if isinstance(view, Memref) and flow.source[value] not in self._edits.allocs:
                found.setdefault(view.ir, []).append(value)
        return found

    @cached_property
    def _readers(self) -> dict[Value, list[Operand]]:
        values = self._replay.flow.value
        return grouped(values, values.__getitem__)
