"""Finds how long the input holds each of its allocations, so that one can lie in an arena.

    %m = memref.alloc()
    %s = arith.select %c, %m, %argument
    memref.load %s[%i]                     // the tenure of %m ends here, whoever frees it

That span of points is the allocation's *tenure*. A *doubt* is a reason why it must stay on the
heap. Its *rivals* are the block arguments that may still hold what an earlier trip has allocated.

Invariant: unless a tenure has a doubt, no memref touches its memory outside its span. And each time
its op runs, whatever it made earlier and is still in use lies behind one of its rivals.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cache, cached_property

from insitu.program.allocations import allocation_behind
from insitu.program.dominance import Dominance
from insitu.program.nodes import Block, Doubt, Function, Op, Site, Tenure
from insitu.program.side_effects import Role
from insitu.read.concurrency import detached_regions
from insitu.read.memrefs.address_graph import BEFORE_ENTRY, Node, spread
from insitu.read.memrefs.memref_flow import MemrefFlow
from insitu.read.memrefs.memref_summaries import Fate, Source
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrValue
from insitu.support.editing import producer_of
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped

Returned = Mapping[Function, Set[int]]  # the results that may lie in each callee's workspace


def only_frees(site: Site) -> bool:
    """Whether nothing is left of the op if there is nothing to free."""
    return site.effects.role is Role.FREE and len(site.ir.operands) == 1 and not site.ir.results


class Tenures:
    """Those of one function."""

    def __init__(
        self, flow: MemrefFlow, types: TypeReader, returned: Returned, *, may_return: bool
    ) -> None:
        self.starts: dict[Tenure, Sequence[Node]] = {}  # the memrefs that the op of each gives
        self.returned: set[int] = set()
        self.sure_frees: dict[Tenure, Op] = {}
        self._flow, self._may_return = flow, may_return
        self._dominance = Dominance()
        self._only_exit = cache(_only_exit)
        self._allowance = SEARCH.memref_uses * len(flow.all)
        self._holders = {node.elements: node for node in flow.nodes.values() if node.elements}
        self._bridged = {bridge.memory for bridge in flow.function.bridges}
        self._buffers = {made.node for made in flow.made if made.source == Source.BUFFER}
        self._frees = grouped(filter(only_frees, flow.function.sites), _freed_allocation)
        self._results: dict[Node, list[int]] = {}
        for position, given in flow.results.items():
            for node in given:
                self._results.setdefault(node, []).append(position)
        for op, role, nodes in self._allocations(returned):
            tenure = Tenure(op, role, op.start, op.end)
            if role is Role.ALLOCATE:
                tenure.type = types.buffer_type(op.anchor.result.type)
            self.starts[tenure] = nodes
            tenure.doubt = self._follow(tenure, nodes)

    def _allocations(self, returned: Returned) -> Iterator[tuple[Op, Role, list[Node]]]:
        function, nodes = self._flow.function, self._flow.nodes
        escaping = {memref.op for memref in function.exposed if memref.escapes}
        for site in function.sites:
            op, role = site.op, site.effects.role
            if op is None:
                continue
            if role in (Role.ALLOCATE, Role.REALLOCATE) or op in escaping:
                yield op, role, [nodes[site.ir.result]]
            elif role is Role.CALL and (callee := function.callee(op)) and callee in returned:
                yield op, role, [nodes[site.ir.results[n]] for n in sorted(returned[callee])]

    def _follow(self, tenure: Tenure, starts: list[Node]) -> Doubt | None:
        """Widens the tenure over each use of what comes from `starts`, or tells why it cannot."""
        if tenure.role is Role.REALLOCATE:
            return Doubt.REALLOCATED
        if tenure.role is not Role.CALL and (free := self._sure_free(tenure.op)):
            self.sure_frees[tenure], tenure.last = free, free.start
            return None
        if any(node.fate & Fate.ESCAPES or node.stored_since == BEFORE_ENTRY for node in starts):
            return Doubt.ESCAPES
        if any(node.fate & Fate.LENT and node not in self._buffers for node in starts):
            return Doubt.LENT
        rivals, bridged = [], []
        for node in spread(starts):
            self._allowance -= 1 + len(node.uses)
            if self._allowance < 0:
                give_up("memref_uses")
                return Doubt.TANGLED
            if doubt := self._doubt_of(node, tenure.op):
                return doubt
            self.returned.update(self._results.get(node, ()))
            self._cover_uses(node, tenure)
            if (block := _entered_before(node, tenure.op)) and block.loop:
                tenure.first = min(tenure.first, block.start)
                tenure.last = max(tenure.last, block.loop.end)
                rivals += [node.value] * self._dominance.covers(block, tenure.op.start)
            if node.value is not None and node.value in self._bridged:
                bridged.append(node.value)
        tenure.rivals, tenure.bridged = rivals, bridged
        if any(node.fate & Fate.INDIRECT for node in starts):
            running = (op for op in self._detached if tenure.first < op.start <= tenure.last)
            tenure.last = max(tenure.last, *(op.block.end for op in running), 0)
        return None

    def _sure_free(self, op: Op) -> Op | None:
        """A free that each allocation comes to. Nobody else can then free it, or use it later."""
        for site in self._frees.get(op.anchor.result, ()):
            if site.block is op.block or self._only_exit(op.block) is site.block:
                return site.op
        return None

    def _doubt_of(self, node: Node, op: Op) -> Doubt | None:
        if any(site.effects.role is Role.REALLOCATE for site in node.uses):
            return Doubt.REALLOCATED
        holder = self._holders.get(node)
        if node in self._results and (holder or not self._may_return):
            return Doubt.MEMREF_RETURNED
        if holder is None or holder.block is None:
            return None
        if (maker := producer_of(holder.value)) is not None and maker in self._calls:
            return Doubt.ESCAPES
        loop = op.block.loop  # A memref of memrefs that outlasts a trip may hold those of all.
        if loop and (holder.block.start < loop.start or _entered_before(holder, op)):
            return Doubt.CARRIED
        return None

    def _cover_uses(self, node: Node, tenure: Tenure) -> None:
        for site in node.uses:
            point = site.op.end if site.op and not site.op.edges else site.point
            tenure.last = max(tenure.last, site.block.lasts_until(point, tenure.op.start))

    @cached_property
    def _calls(self) -> set[object]:
        return {call.ir for call in self._flow.function.calls}

    @cached_property
    def _detached(self) -> list[Op]:
        return [op for op, _ in detached_regions(self._flow.function)]


def _freed_allocation(free: Site) -> IrValue | None:
    return allocation_behind(free.ir.operands[0], or_buffer=True)


def _only_exit(entry: Block) -> Block | None:
    """If each run of a region begins with this block, the one with which each ends."""
    exits = [b for b in entry.region if not b.successors] if entry is entry.region[0] else []
    return exits[0] if len(exits) == 1 else None


def _entered_before(node: Node, op: Op) -> Block | None:
    """The block of an argument that comes before the op."""
    if node.block is None or node.block.start >= op.start or producer_of(node.value) is not None:
        return None
    return node.block
