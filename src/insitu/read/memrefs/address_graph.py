"""The graph of addresses that `memref_flow` builds, and the ways in which facts travel along it.

Every address is a *node*: a memref value, a pointer made from one, a global, or the elements of a
memref of memrefs. An edge leads *onward* from a node to each that may come from it.

    %v = memref.subview %m[0] [2] [1]    // %m leads to %v
    memref.store %x, %v[%i]              // %v is written, and so that is the fate of %m too

Invariant: facts only grow, so the order in which nodes are visited changes none of them.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from insitu.program.nodes import Block, Site
from insitu.read.memrefs.memref_summaries import Fate, FateBits, Source, SourceBits
from insitu.support.bindings import IrValue
from insitu.support.graphs import first_to_reach, predecessors

BEFORE_ENTRY = -1  # in place of a point, for what the caller made

Use = tuple[Site, FateBits]  # with READ, WRITTEN, both, or NONE if no element is touched


@dataclass(slots=True, eq=False, repr=False)
class Node:
    value: IrValue | None = None
    block: Block | None = None  # where the value is defined
    is_memref: bool = False
    is_explained: bool = False  # a known op or the caller gives it; otherwise it may be anything
    viewed: "Node | None" = None  # the node behind a chain of views that ends in this one
    elements: "Node | None" = None
    onward: list["Node"] = field(default_factory=list)
    uses: dict[Site, FateBits] = field(default_factory=dict)  # each `Use`, in the order of points
    # Each of these also covers what comes from the node, once `settle` has run.
    fate: FateBits = Fate.NONE
    last_use: int = 0  # a point; past the end of any block that passes it on
    stored_since: int | None = None  # the start of the oldest block whose memory may hold it
    # And these cover what the node comes from.
    source: SourceBits = Source.NONE
    may_overlap: bool = False  # two of its elements may have one address

    @property
    def base(self) -> "Node":
        return self.viewed or self

    def use(self, site: Site, access: FateBits) -> None:
        self.uses[site] = self.uses.get(site, Fate.NONE) | access
        self.fate |= access
        self.last_use = max(self.last_use, site.point)


def onward(node: Node) -> list[Node]:
    return node.onward


def spread(
    starts: Iterable[Node], step: Callable[[Node], Iterable[Node]] = onward
) -> Iterator[Node]:
    """`starts`, and each node that `step` leads to. It is lazy, so a search can stop at a limit."""
    seen: set[Node] = set()
    pending = list(starts)[::-1]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += step(node)


def settle(nodes: Sequence[Node], lent: Container[Node]) -> None:
    """Gives each node the fate, the last use and the holders of all that comes from it."""
    before = predecessors(nodes, onward)
    if not before:
        return

    def back(node: Node) -> Iterable[Node]:
        return before.get(node, ())

    pass_fates_back(before, lent)
    latest_first = sorted(before, key=lambda node: -node.last_use)
    for node, latest in first_to_reach(latest_first, back).items():
        node.last_use = max(node.last_use, latest.last_use)
    holders = [node for node in nodes if node.stored_since is not None]
    holders.sort(key=lambda node: node.stored_since or 0)
    for node, oldest in first_to_reach(holders, back).items():
        node.stored_since = oldest.stored_since


def pass_fates_back(before: Mapping[Node, list[Node]], lent: Container[Node]) -> None:
    """Gives each node's fate to all that it may come from. A free does not go back past `lent`."""
    pending = list(before)
    while pending:
        node = pending.pop()
        fate = node.fate & ~Fate.FREED if node in lent else node.fate
        for earlier in before.get(node, ()):
            if fate & ~earlier.fate:
                earlier.fate |= fate
                pending.append(earlier)


def pass_sources_on(nodes: Iterable[Node]) -> None:
    """Gives each node's source to all that may come from it."""
    pending = [node for node in nodes if node.source]
    while pending:
        node = pending.pop()
        for later in node.onward:
            if node.source & ~later.source:
                later.source |= node.source
                pending.append(later)


def mark_overlapping(nodes: Iterable[Node]) -> None:
    """These may overlap themselves, and so may all that come from them."""
    for node in spread(nodes, lambda node: [n for n in node.onward if not n.may_overlap]):
        node.may_overlap = True
