"""Condenses the flow of a function's memrefs into the summary that its callers go by.

Invariant: a summary may claim more than any one call does, but never less.
"""

from collections.abc import Iterator

from insitu.read.memrefs.address_graph import BEFORE_ENTRY, Node
from insitu.read.memrefs.memref_flow import MemrefFlow
from insitu.read.memrefs.memref_summaries import (
    ACCESSES,
    ESCAPED,
    Fate,
    FateBits,
    Group,
    MemrefSummary,
    Port,
    Source,
)
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import Partition, grouped

Names = dict[Node, list[str]]  # the globals in each class


def summary_of(flow: MemrefFlow, before: MemrefSummary) -> MemrefSummary:
    """`before` is that of the last round of a recursion, which this one must include."""
    sources = dict(before.sources)
    for port, node in flow.ports:
        if port.is_result and not port.is_elements:
            sources[port.position] = sources.get(port.position, Source.NONE) | node.source
    summary = MemrefSummary(
        tuple(_groups_of(flow)),
        fates_of(flow),
        sources,
        {name: node.fate & ACCESSES for name, node in flow.globals.items() if node.fate & ACCESSES},
        frozenset(p.position for p, node in flow.ports if p.is_result and node.may_overlap),
        bool(flow.opaque),
        shifted_views=_shifted_views(flow),
    )
    if len(summary.globals) > SEARCH.summary_globals:
        give_up("summary_globals")
        flow.names_any_global = True
    if flow.names_any_global or before.names_any_global:
        return summary._replace(globals={}, is_opaque=True, names_any_global=True)
    return summary


def worst_summary(given: list[Port], returned: list[Port], *, may_keep: bool) -> MemrefSummary:
    """An unseen callee may write every argument, and return any of them or other memory."""
    fate = ACCESSES | (Fate.ESCAPES if may_keep else Fate.LENT)
    fate |= Fate.INDIRECT if returned else Fate.NONE
    elements = [port for port in (*given, *returned) if port.is_elements]
    groups = [Group((*given, *returned), is_lent=True)] if returned else []
    if lost := (*given, *returned) if may_keep else elements:
        groups.append(Group(tuple(lost), (ESCAPED,)))
    fates = {port: fate | (Fate.ESCAPES if port.is_elements else Fate.NONE) for port in given}
    sources = {port.position: Source.FOREIGN for port in returned}
    return MemrefSummary(tuple(groups), fates, sources, is_opaque=True)


def fates_of(flow: MemrefFlow) -> dict[Port, FateBits]:
    return {port: node.fate for port, node in flow.ports if not port.is_result}


def names_by_class(flow: MemrefFlow, classes: Partition[Node]) -> Names:
    return grouped(flow.globals, lambda name: classes.find(flow.globals[name]))


def _groups_of(flow: MemrefFlow) -> Iterator[Group]:
    """Two arguments that only meet inside the callee stay apart in its callers."""
    end = flow.function.blocks[-1].end

    def outlasts_call(node: Node) -> bool:
        return node.last_use > end or node.stored_since == BEFORE_ENTRY

    joined: Partition[Node] = Partition()
    for node in filter(outlasts_call, flow.all):
        for later in filter(outlasts_call, node.onward):
            joined.join(node, later)
    first: dict[Port, Node] = {}  # A result has a node at each return.
    for port, node in flow.ports:
        joined.join(first.setdefault(port, node), node)
    ports = grouped(first, lambda port: joined.find(first[port]))
    names = names_by_class(flow, joined)
    for root, found in ports.items():
        if any(port.is_result or port.is_elements for port in found):
            yield Group(tuple(found), tuple(sorted(names.get(root, ()))))
    escaped = flow.classes.find(flow.escaped)
    for port in dict.fromkeys(p for p, node in flow.ports if flow.classes.find(node) is escaped):
        yield Group((port,), (ESCAPED,))


def _shifted_views(flow: MemrefFlow) -> dict[int, Port]:
    """A caller could not find these out by comparing base pointers."""
    bases: dict[Port, set[Node]] = {}  # A result has a node at each return.
    for port, node in flow.ports:
        is_shifted = node.is_memref and node.base.fate & Fate.SHIFTED
        if not port.is_elements:
            bases.setdefault(port, set()).add(node.base if is_shifted else flow.escaped)
    first: dict[Node, Port] = {}
    views: dict[int, Port] = {}
    for port, (base, *others) in bases.items():
        if others or base is flow.escaped:
            continue
        if base in first:
            views[port.position] = first[base]
        elif not port.is_result or flow.tells_views_apart:
            first[base] = port
    return views
