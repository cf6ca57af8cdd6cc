"""Decides who answers for each memref that a function makes: its tensor, insitu, or the input.

A `to_buffer` whose every use is known stays *in sight*, and lives as its tensor does. An allocation
that the input neither frees nor keeps is *abandoned*, and insitu frees it. In any doubt the memref
is left to the input: a leak is safe, and a second free is not.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

from insitu.program.dominance import Dominance
from insitu.program.nodes import Block, Site
from insitu.program.side_effects import Role
from insitu.read.memrefs.address_graph import Node, Use, pass_sources_on, spread
from insitu.read.memrefs.memref_flow import Made, MemrefFlow
from insitu.read.memrefs.memref_summaries import Fate, Source
from insitu.support.limits import SEARCH, give_up

ENDS_BLOCK = (Role.TERMINATE, Role.RETURN)


@dataclass(slots=True)
class Fates:
    # The `to_buffer` memrefs that stay in sight, with every use. Each lies in its tensor's buffer.
    in_sight: dict[Node, list[Use]] = field(default_factory=dict)
    # The allocations that nothing in the input frees or keeps, so that insitu must.
    abandoned: list[Made] = field(default_factory=list)
    # Of those, each that is reached indirectly beyond its block, with the points of all its uses.
    held_until: dict[Node, list[int]] = field(default_factory=dict)
    terminators: dict[Block, Site] = field(default_factory=dict)


def decide_fates(flow: MemrefFlow, *, may_free: bool) -> Fates:
    """Also settles the `source` of every node."""
    fates, sites = Fates(), flow.function.sites
    if not flow.function.memrefs:
        return fates
    fates.terminators = {site.block: site for site in sites if site.effects.role in ENDS_BLOCK}
    has_known_exits = cache(
        partial(_has_known_exits, flow.function.memrefs_from, fates.terminators)
    )
    dominance = Dominance()
    for made in flow.made:
        site, node = made.site, made.node
        node.source = Source.FOREIGN
        if node.fate & (Fate.FREED | Fate.ESCAPES):
            continue
        is_exposed = site.effects.role is Role.EXPOSE
        # A comparison of pointers could not tell where such a memref has got to.
        is_hidden = node.fate & Fate.INDIRECT
        is_hidden = is_hidden or (node.fate & Fate.SHIFTED and not _has_one_way_on(node, flow))
        needs_sight = is_hidden and not _stays_in_scope(node, site.block)
        uses = _uses_in_sight(made, dominance) if is_exposed or needs_sight else None
        if is_exposed and uses is not None:
            fates.in_sight[node] = uses
            continue
        # A function with no body may be how the input frees its own memory.
        is_lost = node.fate & Fate.LENT and made.source & Source.ALLOCATION
        is_lost = is_lost or (needs_sight and uses is None)
        if may_free and not is_lost and _can_be_freed(node, site.block, has_known_exits):
            fates.abandoned.append(made)
            node.source = made.source
            if uses is not None:
                fates.held_until[node] = [user.point for user, _ in uses]
    # A caller could not tell a shifted argument from new memory.
    new = {made.node for made in fates.abandoned if not made.known and not made.globals}
    for node in flow.shifted:
        node.source |= Source.NONE if node.base in new else Source.FOREIGN
    pass_sources_on(flow.all)
    return fates


def leaves_scope(node: Node, block: Block) -> bool:
    """A block's memrefs stay until it ends, and an entry block's until their region does."""
    return node.last_use > (block.region[-1] if block is block.region[0] else block).end


def _stays_in_scope(node: Node, block: Block) -> bool:
    is_stored_outside = node.stored_since is not None and node.stored_since < block.start
    return not is_stored_outside and not leaves_scope(node, block)


def _has_one_way_on(start: Node, flow: MemrefFlow) -> bool:
    """Whether just one view of the memref goes on, so that no two base pointers can meet."""
    views = list(spread([start], lambda node: [v for v in node.onward if v.viewed is start]))
    later = [node for view in views for node in view.onward if node.viewed is not start]
    exits = list({site for view in views for site in view.uses if site.effects.role in ENDS_BLOCK})
    if len(exits) != 1 or exits[0].block is not start.block or exits[0].block.successors:
        return False
    times_passed = sum(operand == view.value for view in views for operand in exits[0].ir.operands)
    if exits[0].effects.role is Role.RETURN:
        return not later and (times_passed == 1 or flow.tells_views_apart)
    return times_passed == 1 and len(later) == 1 and not later[0].fate & Fate.SHIFTED


def _uses_in_sight(new: Made, dominance: Dominance) -> list[Use] | None:
    """All uses of a new memref's memory, if each of them is one that the memref itself could be."""
    start, made = new.node, new.site
    block, since = made.block, start.stored_since
    if since is not None and since < (block.loop.start if block.loop else 0):
        return None  # The caller or the next trip may load it.
    uses, shared = [], 0
    for node in spread([start]):
        is_view = node.base is start
        # Each of the memrefs that meet in a select would list all that select's uses.
        shared += 0 if is_view else 1 + len(node.uses) + len(node.onward)
        if shared > SEARCH.memref_uses:
            give_up("memref_uses")
            return None
        for site, access in node.uses.items():
            role = site.effects.role
            if site.point <= made.point:
                continue  # It loaded another memref from where this one is stored later.
            is_passed_out = role in ENDS_BLOCK and site.block.depth <= block.depth
            if is_passed_out or not dominance.covers(block, site.point):
                return None
            if role is Role.BORROW and not is_view:
                return None  # A tensor must be known to lie in this buffer and no other.
            if role not in (Role.CONTROL, Role.TERMINATE):
                uses.append((site, access))
    return uses


def _can_be_freed(node: Node, block: Block, has_known_exits: Callable[[Block], bool]) -> bool:
    """Frees go on the ways out of each region that the memref may reach."""
    while has_known_exits(block.region[0]):
        if not leaves_scope(node, block) or block.parent is None:
            return True
        block = block.parent.block
    return False


def _has_known_exits(memrefs_from: int, terminators: dict[Block, Site], entry: Block) -> bool:
    """Whether every block of the region ends in a known terminator, where frees can go."""
    for block in entry.region:
        if block not in terminators:
            if block.end > memrefs_from:  # Ops are not listed until then.
                return False
        elif block.successors and not ((op := terminators[block].op) and op.edges):
            return False
    return True
