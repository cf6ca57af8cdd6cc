"""Plans the frees of abandoned memrefs: those that the input holds and never frees.

An owner lives to the end of its block, or of its region if that block is the entry. On each way
out, an owner that goes no further passes its memory to a memref that does, or frees it. Where it is
not known which memref that is, base pointers are compared at run time (`program/releases.py`).
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from insitu.program.dominance import Dominance
from insitu.program.models import traits_of
from insitu.program.nodes import Block, Flow, Site
from insitu.program.releases import Exit, Flag, Flags, Heir, Receipt, Release
from insitu.program.side_effects import Role
from insitu.read.memrefs.address_graph import Node, onward, spread
from insitu.read.memrefs.fates import Fates, leaves_scope
from insitu.read.memrefs.live_owners import LiveOwners
from insitu.read.memrefs.memref_flow import Made, MemrefFlow, Passing, Way
from insitu.read.memrefs.memref_summaries import Fate, Source
from insitu.read.memrefs.points_to import PointsTo
from insitu.read.memrefs.scopes import Anchor, Scope, reach_of
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.graphs import first_to_reach
from insitu.support.limits import SEARCH

Heirs = list[Passing]
Ending = tuple[Node, Heirs, bool]  # an owner, its heirs, and whether the one heir is certain


@dataclass(slots=True)
class Frees:
    exits: dict[Way, Exit] = field(default_factory=dict)
    last_exit: Exit | None = None
    receipts: dict[Site, list[Receipt]] = field(default_factory=dict)
    flags: list[Flags] = field(default_factory=list)
    scopes: list[tuple[Node, Scope]] = field(default_factory=list)  # of memory that ends early
    anchors: dict[int, Anchor] = field(default_factory=dict)  # by the number of each `to_tensor`
    owners: list[Node] = field(default_factory=list)
    held: set[int] = field(default_factory=set)  # the bridges whose memrefs outlast their tensors


def plan_frees(flow: MemrefFlow, points_to: PointsTo, *, has_free_hook: bool) -> Frees:
    fates = points_to.fates[flow.function]
    frees = _FreePlanner(flow, fates, points_to).frees if fates.abandoned else Frees()
    owners = frees.owners
    # Stack memory ends with each trip of a loop.
    in_loops = [node for node in flow.on_stack if node.block and _is_loop_body(node.block)]
    frees.scopes = [(node, Scope.of(node.block)) for node in (*owners, *in_loops) if node.block]
    for number, base in _tensor_bases(flow) if frees.scopes else ():
        if block := base.block:
            is_in_entry = block is block.region[0]
            frees.anchors[number] = Anchor(block.depth, is_in_entry, number in frees.held)
    for owner in owners if has_free_hook else ():
        if owner.source & Source.ALLOCATION and owner.source & Source.BUFFER:
            raise InsituError(
                "this memref may come from the allocate hook or from a memref.alloc, "
                "so nothing tells how to free it",
                place_of(owner.value.location if owner.value else flow.function.ir.location),
                [Note("free it in the input, or make both with bufferization.to_buffer")],
            )
    return frees


def _tensor_bases(flow: MemrefFlow) -> Iterator[tuple[int, Node]]:
    """The number of each bridge that takes a tensor from a memref, and the base of that memref."""
    for number, bridge in enumerate(flow.function.bridges):
        if bridge.operand.targets and not isinstance(bridge.memory, str):
            yield number, flow.nodes[bridge.memory].base


def _is_loop_body(block: Block) -> bool:
    return block.parent is not None and block.parent.flow is Flow.LOOP


class _FreePlanner:
    """Finds the owners, and on each edge the owners that end there and their heirs.

    An *owner* is an abandoned allocation, or a block argument or result that may inherit one. A
    *receiver* is any argument or result that a memref is passed to. An owner gets a flag only if
    it owns on some paths and not on others.
    """

    def __init__(self, flow: MemrefFlow, fates: Fates, points_to: PointsTo) -> None:
        self.frees = Frees()
        self._flow, self._fates = flow, fates
        self._scopes: dict[Block, Flags] = {}
        self._flags: dict[Node, Flag | None] = {}  # of each owner; None if it always owns
        self._users = self._hold_for_tensors()  # the points at which tensors use each memref
        self._held_classes = {flow.classes.find(node) for node in self._users}
        # For each memref that may be an allocation from another block, the last such one's point.
        travellers = [made for made in fates.abandoned if self._travels(made)]
        points = {made.node: made.site.point for made in reversed(travellers)}
        self._carried = {
            node: points[seed] for node, seed in first_to_reach(points, onward).items()
        }
        # How many edges lead to each receiver, and on how many it is sure to inherit.
        self._arrivals: Counter[Node] = Counter()
        self._sure_arrivals: Counter[Node] = Counter()
        self._first_receiver: dict[Node, Node] = {}  # A loop's argument and result share a flag.
        # Memory from before this point keeps its owner for as long as the receiver is in scope.
        self._opens: dict[Node, int] = {}
        self._note_receivers()
        self._allocated = {made.node for made in fates.abandoned}
        self._receive_from_calls(points_to)
        self._owned_in: dict[Block, list[Node]] = {}
        for node in flow.nodes.values():
            if node.block is not None and self._may_own(node):
                self._owned_in.setdefault(node.block, []).append(node)
                self.frees.owners.append(node)
        self._live, self._live_heirs = self._find_live_owners()
        self._plan_exits()

    def _hold_for_tensors(self) -> dict[Node, list[int]]:
        """A tensor that is used in later blocks of a region counts as a use of its memref."""
        flow, dominance = self._flow, Dominance()
        made = (made.node for made in self._fates.abandoned)
        hidden = Fate.INDIRECT | Fate.SHIFTED
        indirect = {flow.classes.find(node) for node in made if node.fate & hidden}
        users: dict[Node, list[int]] = {}
        for number, base in _tensor_bases(flow):
            operand = flow.function.bridges[number].operand
            block = operand.op.block
            if base.block is None or base.block is base.block.region[0]:
                continue
            while block.depth > base.block.depth and block.parent is not None:
                block = block.parent.block
            is_followed = flow.classes.find(base) not in indirect
            if is_followed and (reach := reach_of(operand, block, set(), dominance)):
                users.setdefault(base, []).extend(reach.points)
                self.frees.held.add(number)
        return users

    def _travels(self, made: Made) -> bool:
        """Whether the allocation may be in use under another name after its own has ended."""
        is_held = self._flow.classes.find(made.node) in self._held_classes
        leaves = leaves_scope(made.node, made.site.block)
        return made.node not in self._fates.held_until and (is_held or leaves)

    def _note_receivers(self) -> None:
        for (site, _), passings in self._flow.passings.items():
            block = site.block
            if site is not self._fates.terminators.get(block):
                opens = site.point
            elif block.successors or block.parent is None:
                opens = block.region[0].end
            else:
                opens = block.parent.start
            for _, receivers in passings:
                self._arrivals.update(receivers[:1])
                for receiver in receivers:
                    self._first_receiver[receiver], self._opens[receiver] = receivers[0], opens

    def _receive_from_calls(self, points_to: PointsTo) -> None:
        """An allocation always owns. A call's result may not, if it may be an older memref."""
        for made in self._fates.abandoned:
            flag = self._new_flag(made.node) if made.known or made.globals else None
            self._flags[made.node] = flag
            if flag is not None:
                known = [node.value for node in made.known]
                typed = [(name, points_to.global_types[name]) for name in made.globals]
                receipt = Receipt(made.node.value, flag, known, typed)
                self.frees.receipts.setdefault(made.site, []).append(receipt)

    def _may_own(self, node: Node) -> bool:
        """Whether it is an allocation, or may go on where the owner of its memory does not."""
        if node in self._flags:
            return True
        block, made_at = node.block, self._carried.get(node)
        if made_at is None or block is None or node.viewed or not node.is_memref:
            return False
        if block is not block.region[0] and made_at > block.region[0].end:
            return True  # It may be live on an edge between two blocks.
        return made_at > self._opens.get(node, made_at)

    def _new_flag(self, node: Node) -> Flag:
        """Among the flags of its function, or of the parallel body that it is in."""
        block = node.block
        assert block is not None
        while block.parent is not None and block.parent.flow is not Flow.BODY:
            block = block.parent.block
        entry = block.region[0]
        if entry not in self._scopes:
            has_stack = entry.parent is None and traits_of(entry.ir.owner.operation.name).has_stack
            self._scopes[entry] = Flags(entry.ir, on_heap=not has_stack)
            self.frees.flags.append(self._scopes[entry])
        flags = self._scopes[entry]
        flags.count += 1
        return Flag(flags, flags.count - 1)

    def _flag_of(self, owner: Node) -> Flag | None:
        """Ask only once every edge that could make it always own has been planned."""
        owner = self._first_receiver.get(owner, owner)
        if owner not in self._flags:
            is_sure = 0 < self._arrivals[owner] == self._sure_arrivals[owner]
            self._flags[owner] = None if is_sure else self._new_flag(owner)
        return self._flags[owner]

    def _find_live_owners(self) -> tuple[LiveOwners, LiveOwners]:
        """All from outside an entry block, and those of them that may inherit from another."""
        users = {**self._users, **self._fates.held_until}
        for node in self._carried:
            users.setdefault(node.base, []).extend(site.point for site in node.uses)
        homes = (home for home in self._owned_in if home is not home.region[0])
        owners = [owner for home in homes for owner in self._owned_in[home]]
        heirs = [each for each in owners if each not in self._allocated or self._flags[each]]
        return LiveOwners(owners, users), LiveOwners(heirs, users)

    def _plan_exits(self) -> None:
        """Gives each way out of a block its releases, and the free of any flags on the heap."""
        shared = self._take_shared_owners()
        planned = []  # All edges come first, since any of them may decide whether a flag is needed.
        for block, site in self._fates.terminators.items():
            for number, successor in enumerate(block.successors or [None]):
                passed = self._flow.passings.get((site, number), [])
                planned.append(((site, number), list(self._endings(block, successor, passed))))
        for key, releases in planned:
            if releases:
                self.frees.exits[key] = Exit([self._spelled(*release) for release in releases])
        if shared:
            self.frees.last_exit = Exit([self._spelled(owner, [], False) for owner in shared])
        for entry, flags in self._scopes.items():
            for block in entry.region if flags.on_heap else ():
                if not block.successors and block in self._fates.terminators:
                    key = (self._fates.terminators[block], 0)
                    self.frees.exits.setdefault(key, Exit()).ends = flags

    def _take_shared_owners(self) -> list[Node]:
        """Those that every return would free alike, if that would repeat many frees."""
        function, terminators = self._flow.function, self._fates.terminators
        entry = function.blocks[0]
        owners = self._owned_in.get(entry, [])
        shared = [owner for owner in owners if owner not in self._carried]
        last_blocks = [block for block in function.blocks if not block.successors]
        if len(shared) * (len(last_blocks) - 1) <= SEARCH.live_edges:
            return []
        ends = (terminators.get(block) for block in last_blocks if not block.is_dead_end)
        all_return = all(end is not None and end.effects.role is Role.RETURN for end in ends)
        if not (all_return and traits_of(function.ir.name).has_stack):
            return []
        self._owned_in[entry] = [owner for owner in owners if owner in self._carried]
        return shared

    def _endings(self, block: Block, after: Block | None, passed: Heirs) -> Iterator[Ending]:
        """For the edge from `block` to the block `after`, or else out of the region."""
        entry, opens = block.region[0], block.parent.start if block.parent else 0
        ending = self._live.dying(block, after)
        ending += self._owned_in.get(entry, ()) if after is None else ()
        if not ending:
            return
        staying = self._live_heirs.on_entry(after) if after else ()
        by_base: dict[Node, Passing] = {}
        possible: dict[Node, Heirs] = {}
        for heir in (*passed, *(Passing(owner, (owner,)) for owner in staying)):
            base = heir.node.base
            if self._carried.get(base, 0) <= opens:
                continue
            by_base.setdefault(base, heir)
            if not self._always_owns(base):  # Otherwise no other owner's memory is behind it.
                possible.setdefault(self._flow.classes.find(base), []).append(heir)
        for owner in ending:
            is_sure = self._flag_of(owner) is None
            if owner in by_base:
                self._sure_arrivals.update(by_base[owner].receivers[:1] if is_sure else ())
                yield owner, [by_base[owner]], True
            else:
                heirs = possible.get(self._flow.classes.find(owner), [])
                yield owner, self._narrow(owner, heirs, block, by_base), False

    def _narrow(self, owner: Node, heirs: Heirs, block: Block, bases: dict[Node, Passing]) -> Heirs:
        """What this very block has allocated can only be behind a memref that comes from it."""
        if owner not in self._carried:
            return []
        if len(heirs) < 2 or owner.block is not block or owner not in self._allocated:
            return heirs

        def within(node: Node) -> list[Node]:
            start, end = block.start, block.end
            return [n for n in node.onward if not n.block or start <= n.block.start <= end]

        reached = (node for node in spread([owner], within) if node in bases)
        return [bases[node] for node in reached if not self._always_owns(node)]

    def _always_owns(self, node: Node) -> bool:
        return self._may_own(node) and self._flag_of(node) is None

    def _spelled(self, owner: Node, heirs: Heirs, is_certain: bool) -> Release:
        """An ending in terms of MLIR's values, for the rewriter."""
        spelled = [
            Heir(node.value, receivers[0].value, self._flag_of(receivers[0]))
            if receivers
            else Heir(node.value, None, None)
            for node, receivers in heirs
            if not receivers or self._may_own(receivers[0])
        ]
        is_buffer = bool(owner.source & Source.BUFFER)
        return Release(owner.value, self._flag_of(owner), spelled, is_certain, is_buffer)
