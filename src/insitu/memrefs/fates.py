"""Decides who answers for each memref that a function makes: its tensor, insitu, or the input."""

from dataclasses import dataclass, field

from insitu.graph.nodes import Block, Function, Site
from insitu.graph.side_effects import Role
from insitu.limits import SEARCH, give_up
from insitu.memrefs.flow import Made, MemrefFlow, Node, Use, spread
from insitu.memrefs.summaries import Fate, Source

ENDS_BLOCK = (Role.TERMINATE, Role.RETURN)


@dataclass(slots=True)
class Fates:
    # The `to_buffer` memrefs that stay in sight, with every use. Each lies in its tensor's buffer.
    in_sight: dict[Node, list[Use]] = field(default_factory=dict)
    # The allocations that nothing in the input frees or keeps, so that insitu must.
    abandoned: list[Made] = field(default_factory=list)
    terminators: dict[Block, int] = field(default_factory=dict)  # the number of each one's site


def decide_fates(flow: MemrefFlow, *, may_free: bool) -> Fates:
    """Also settles the `source` of every node."""
    fates, sites = Fates(), flow.function.sites
    if not flow.nodes:
        return fates
    fates.terminators = {s.block: n for n, s in enumerate(sites) if s.effects.role in ENDS_BLOCK}
    regions = _Regions(flow.function, fates.terminators)
    for made in flow.made:
        site, node = sites[made.site], made.node
        uses = _uses_in_sight(node, site, sites) if site.effects.role is Role.EXPOSE else None
        if uses is not None:
            fates.in_sight[node] = uses
            node.source = Source.FOREIGN
        elif may_free and _is_abandoned(made, site.block) and regions.allow_frees(node, site.block):
            fates.abandoned.append(made)
            node.source = made.source
        else:
            node.source = Source.FOREIGN
    for source in Source:
        seeds = [node for node in flow.all if source in node.source]
        for _, node in spread(seeds, lambda node: node.onward):
            node.source |= source
    return fates


def scope_end(block: Block) -> int:
    """The tick until which a block's memrefs can stay. An entry block's outlast their region."""
    return (block.region[-1] if block is block.region[0] else block).end


def leaves_scope(node: Node, block: Block) -> bool:
    return node.last_use > scope_end(block)


def _is_stored_outside(node: Node, block: Block) -> bool:
    return node.stored_since is not None and node.stored_since < block.start


def _is_abandoned(made: Made, block: Block) -> bool:
    """Whether the input neither frees nor keeps the memory, and its last use can be found."""
    node = made.node
    if node.fate & (Fate.FREED | Fate.ESCAPES) or _is_stored_outside(node, block):
        return False
    if Fate.LENT in node.fate and Source.ALLOCATION in made.source:
        return False  # That function may be how the input frees its own memory.
    return not (Fate.INDIRECT in node.fate and leaves_scope(node, block))


def _uses_in_sight(start: Node, made: Site, sites: list[Site]) -> list[Use] | None:
    """All uses of a new memref's memory, if those end within its region."""
    block = made.block
    if start.fate & (Fate.FREED | Fate.ESCAPES) or _is_stored_outside(start, block):
        return None
    if start.stored_since is not None and start.last_use > block.end:
        return None
    uses, shared = [], 0
    for _, node in spread([start], lambda node: node.onward):
        is_view = node.base is start
        # Each of the memrefs that meet in a select would list all that select's uses.
        shared += 0 if is_view else 1 + len(node.uses) + len(node.onward)
        if shared > SEARCH.memref_uses:
            give_up("memref_uses")
            return None
        for use in node.uses:
            site = sites[use.site]
            role = site.effects.role
            if role in ENDS_BLOCK and site.block.depth <= block.depth:
                return None
            if role is Role.BORROW and not is_view:
                return None  # A tensor must be known to lie in this buffer and no other.
            if site.tick > made.tick and role not in (Role.CONTROL, Role.TERMINATE):
                uses.append(use)
    return uses


class _Regions:
    """Frees go on the ways out of a block, so each of those must be a known terminator."""

    def __init__(self, function: Function, terminators: dict[Block, int]) -> None:
        self._sites, self._terminators = function.sites, terminators
        self._first_memref = min(block.start for _, block in function.memrefs)
        self._known: dict[Block, bool] = {}

    def allow_frees(self, node: Node, block: Block) -> bool:
        while self._is_known(block.region[0]):
            if not leaves_scope(node, block) or block.parent is None:
                return True
            block = block.parent.block
        return False

    def _is_known(self, entry: Block) -> bool:
        if entry not in self._known:
            self._known[entry] = all(map(self._has_known_exits, entry.region))
        return self._known[entry]

    def _has_known_exits(self, block: Block) -> bool:
        if block not in self._terminators:
            return block.end < self._first_memref  # Ops are not listed until then.
        op = self._sites[self._terminators[block]].op
        return not block.successors or bool(op and op.edges)
