"""Follows the memrefs of one function: which may be the same memory, and what becomes of each.

Each address gets a node (`address_graph.py`). Two relations are kept, and neither depends
on the order of the ops:

- `classes` joins nodes that may be the same memory. It tells which stores may change a tensor.
- `onward` leads from a node to those that may come from it. It tells who frees or keeps a buffer.

    %s = arith.select %c, %a, %b    // all three are one class; %a and %b lead to %s
    memref.dealloc %a               // so %a is freed, and %b is not
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from insitu.program.models import traits_of
from insitu.program.nodes import Block, Function, Site
from insitu.program.side_effects import Role, Writes, is_written
from insitu.program.strides import may_start_overlap
from insitu.program.traits import Shows
from insitu.read.concurrency import detached_regions, inside
from insitu.read.memrefs.address_graph import BEFORE_ENTRY, Node, mark_overlapping, settle
from insitu.read.memrefs.memref_summaries import (
    ACCESSES,
    ESCAPED,
    Fate,
    FateBits,
    Group,
    MemrefSummary,
    Port,
    Source,
    SourceBits,
)
from insitu.support.bindings import IrValue
from insitu.support.partition import Partition

Way = tuple[Site, int]  # an op that passes values on, and the number of one of its edges
Ports = dict[Port, Node]  # the arguments and results of a call
Operands = dict[int, Node]  # the addresses among those of an op, by number


class Made(NamedTuple):
    """A memref that may be a new allocation."""

    node: Node
    site: Site
    source: SourceBits
    known: Sequence[Node] = ()  # a call's result may be one of these instead
    globals: Sequence[str] = ()


class Passing(NamedTuple):
    """A memref on an edge, and the block arguments and results that it arrives in."""

    node: Node
    receivers: tuple[Node, ...]


class Callees(NamedTuple):
    """All that one call may run."""

    functions: list[Function]  # those with a body
    summaries: list[MemrefSummary]  # each only once
    is_whole: bool  # there are no others


class MemrefFlow:
    """One pass over the function's sites. `callees` tells what each call may run."""

    def __init__(self, function: Function, callees: Callable[[Site], Callees], ir: Any) -> None:
        self.function = function
        self.classes: Partition[Node] = Partition()
        self.all: list[Node] = []
        self.nodes: dict[IrValue, Node] = {}
        self.globals: dict[str, Node] = {}
        self.ports: list[tuple[Port, Node]] = []  # its arguments, and what each return gives
        self.made: list[Made] = []
        self.on_stack: list[Node] = []
        self.shifted: list[Node] = []  # the views that may have another base pointer
        self.passings: dict[Way, list[Passing]] = {}
        # Each different call once: the functions that it may run, and its arguments.
        self.calls: dict[Hashable, tuple[list[Function], Ports]] = {}
        self.opaque: list[Site] = []  # those that may write escaped memory and any global
        self.names_any_global = False
        # What its callers tell: which arguments may be one memory, and which a mutable global's.
        self.passed_together: Partition[Node] = Partition()
        self.passed_globals: dict[Node, None] = {}
        self.lent: set[Node] = set()  # To free what comes from one of these frees no argument.
        self._callees = callees
        self._memref_types = (ir.MemRefType, ir.UnrankedMemRefType)
        self.escaped = self.globals[ESCAPED] = self._add_node(Node(fate=Fate.ESCAPES))
        for value, block in function.memrefs:
            self._add_memref(value, block)
        self._add_arguments()
        for site in function.sites:
            self._add_site(site)
        if self.nodes:
            self._add_detached_uses()
        for node in self.nodes.values():
            if not node.is_explained:
                self._make_foreign(node)
        settle(self.all, self.lent)
        mark_overlapping(node for node in self.nodes.values() if node.may_overlap)

    @cached_property
    def tells_views_apart(self) -> bool:
        """Whether its callers can be told which of its results are views of one memref."""
        results = [port for port, _ in self.ports if port.is_result]
        return not self.function.address_taken and len(results) == len(set(results))

    @cached_property
    def results(self) -> dict[int, list[Node]]:
        """For each result, what the returns give for it, and the elements of that."""
        results: dict[int, list[Node]] = {}
        for port, node in self.ports:
            if port.is_result:
                results.setdefault(port.position, []).append(node)
        return results

    def global_node(self, name: str) -> Node:
        if name not in self.globals:
            self.globals[name] = self._add_node(Node())
        return self.globals[name]

    def _add_node(self, node: Node) -> Node:
        self.all.append(node)
        return node

    def _add_memref(self, value: IrValue, block: Block) -> None:
        node = self.nodes[value] = self._add_node(Node(value, block, is_memref=True))
        element = value.type.element_type
        if isinstance(element, self._memref_types):
            node.elements = self._add_node(Node(fate=Fate.INDIRECT, source=Source.FOREIGN))
            node.elements.stored_since = block.start
            if isinstance(element.element_type, self._memref_types):
                self._share(node.elements, self.escaped)  # Only one level is followed.

    def _add_arguments(self) -> None:
        blocks = self.function.blocks
        for pointer in self.function.pointers.values():
            self.classes.join(self.escaped, self._pointer(pointer, blocks[0]))
        for position, value in enumerate(blocks[0].ir.arguments if blocks and self.nodes else ()):
            if node := self.nodes.get(value):
                node.may_overlap = may_start_overlap(value, None)
                node.is_explained = True
                self.ports += _ports_of(node, position, is_result=False)
                if node.elements:
                    node.elements.stored_since = BEFORE_ENTRY

    def _add_site(self, site: Site) -> None:
        role = site.effects.role
        operands = self._addresses(site.ir.operands) if self.nodes else {}
        for node in operands.values():
            node.use(site, Fate.NONE)
        if role is Role.UNKNOWN:
            self.opaque.append(site)
            for successor in site.block.successors if len(site.ir.successors) else ():
                for node in self._addresses(successor.ir.arguments).values():
                    self._make_foreign(node)
        if rule := _RULES.get(role):
            rule(self, site, operands)
        for node in operands.values():  # Each rule removes the operands that it accounts for.
            self._escape(node, site)

    def _addresses(self, values: Iterable[IrValue]) -> dict[int, Node]:
        return {n: node for n, node in enumerate(map(self.nodes.get, values)) if node}

    def _lead(self, node: Node, later: Node) -> None:
        """`later` may come from `node`."""
        node.onward.append(later)
        later.is_explained = True
        self.classes.join(node, later)
        if node.elements or later.elements:
            self._share(node.elements or self.escaped, later.elements or self.escaped)

    def _share(self, one: Node, other: Node) -> None:
        self._lead(one, other)
        self._lead(other, one)

    def _escape(self, node: Node, site: Site) -> None:
        """The op may do anything with the address, now or later."""
        node.use(site, ACCESSES)
        node.fate |= Fate.ESCAPES
        self.classes.join(self.escaped, node)
        if node.elements:
            self._share(node.elements, self.escaped)

    def _make_foreign(self, node: Node) -> None:
        """Nothing tells where it comes from, so it may be any memory that has escaped."""
        node.source = Source.FOREIGN
        self._lead(self.escaped, node)

    def _pointer(self, value: IrValue, block: Block) -> Node:
        if value not in self.nodes:
            self.nodes[value] = self._add_node(Node(value, block, fate=Fate.INDIRECT))
        return self.nodes[value]

    # The rule for each role. It removes from `operands` those that it accounts for.

    def _inspect(self, site: Site, operands: Operands) -> None:
        operands.clear()

    def _compute(self, site: Site, operands: Operands) -> None:
        for node in operands.values():
            for result in site.ir.results:
                self._lead(node, self._pointer(result, site.block))
        operands.clear()

    def _view(self, site: Site, operands: Operands) -> None:
        for position, view in self._addresses(site.ir.results).items():
            node = operands.get(position)
            if node is not None and node.is_memref:
                self._add_view(operands.pop(position), view, shifts=site.effects.role is Role.SHIFT)
                view.may_overlap = may_start_overlap(view.value, site.ir)
                if traits_of(site.ir.name).shows in (Shows.ANY, Shows.RESTRIDED):
                    view.fate |= Fate.WIDENED
        if site.effects.role is Role.VIEW:
            self._access(site, operands)  # the shape of a memref.reshape

    def _add_view(self, node: Node, view: Node, *, shifts: bool) -> None:
        self._lead(node, view)
        view.viewed = node.base
        if shifts:
            view.fate |= Fate.SHIFTED
            self.shifted.append(view)

    def _take_pointer(self, site: Site, operands: Operands) -> None:
        if not operands[0].elements:
            self.classes.join(self.escaped, operands[0])
            self._compute(site, operands)

    def _access(self, site: Site, operands: Operands) -> None:
        memrefs = {position: node for position, node in operands.items() if node.is_memref}
        if not memrefs:
            return
        holders = [node for node in memrefs.values() if node.elements]  # memrefs of memrefs
        if holders and (len(site.ir.regions) or site.effects.writes is Writes.ALL):
            return  # Nothing tells where the memrefs in them go.
        for position, node in memrefs.items():
            del operands[position]
            writes = is_written(site.ir, site.effects, position)
            node.use(site, ACCESSES if writes else Fate.READ)
        results = self._addresses(site.ir.results).values()
        for holder in holders:
            assert holder.elements is not None
            for node in memrefs.values():
                self._lead(node.elements or node, holder.elements)
            for result in results:
                self._lead(holder.elements, result)
        for result in () if holders else results:  # A user's op may give a view of any operand.
            result.fate, result.source = result.fate | Fate.INDIRECT, Source.FOREIGN
            for node in memrefs.values():
                self._lead(node, result)

    def _dereference(self, site: Site, operands: Operands) -> None:
        self.escaped.use(site, _access_of(site))
        if pointer := operands.pop(len(site.ir.operands) - 1, None):
            pointer.use(site, _access_of(site))

    def _allocate(self, site: Site, operands: Operands) -> None:
        node, role = self.nodes[site.ir.result], site.effects.role
        node.is_explained = True
        old = operands.get(0)
        if old is not None and old.elements and node.elements:
            self._share(old.elements, node.elements)
        if role is Role.REALLOCATE and old is not None:
            self.classes.join(old, node)
            self._free(site, operands)
        elif old is not None and old.is_memref:
            operands.pop(0).use(site, Fate.READ)
        if role is Role.STACK:
            self.on_stack.append(node)
        if role is Role.STACK or "bufferization.manual_deallocation" in site.ir.attributes:
            node.source = Source.FOREIGN
        else:
            source = Source.BUFFER if role is Role.EXPOSE else Source.ALLOCATION
            self.made.append(Made(node, site, source))

    def _free(self, site: Site, operands: Operands) -> None:
        for node in operands.values():
            node.use(site, ACCESSES)
            node.fate |= Fate.FREED
        operands.clear()

    def _get_global(self, site: Site, operands: Operands) -> None:
        self._lead(self.global_node(site.ir.attributes["name"].value), self.nodes[site.ir.result])

    def _access_variable(self, site: Site, operands: Operands) -> None:
        self.global_node(_variable_name(site)).use(site, _access_of(site))

    def _pass(self, site: Site, operands: Operands) -> None:
        op, block = site.op, site.block
        is_terminator = site.effects.role is Role.TERMINATE
        for position, edge in enumerate(op.edges if op and operands else ()):
            owner = block.parent if is_terminator else op
            results = owner.anchor.results if owner else ()
            lists = [to.ir.arguments if to else results for to in edge.destinations]
            for index in edge.span:
                node = operands.get(index)
                if node is None or not node.is_memref:
                    continue
                # Whatever else an op takes or gives comes first, so the lists line up at the end.
                back = edge.span.stop - index
                receivers = tuple(self.nodes[values[len(values) - back]] for values in lists)
                for receiver in receivers:
                    self._lead(node, receiver)
                self.passings.setdefault((site, position), []).append(Passing(node, receivers))
                if is_terminator:
                    self._pass_out(node, site)
                del operands[index]

    def _pass_out(self, node: Node, site: Site) -> None:
        """A terminator passes the memref on, so it is in use beyond its block or region."""
        block = site.block
        left = block if block.successors else block.region[-1]
        for passed in filter(None, (node, node.elements)):
            passed.use(site, Fate.NONE)
            passed.last_use = max(passed.last_use, left.end + 1)

    def _return(self, site: Site, operands: Operands) -> None:
        for position, node in list(operands.items()):
            if node.is_memref and site.block.parent is None:
                self.ports += _ports_of(operands.pop(position), position, is_result=True)
                self.passings.setdefault((site, 0), []).append(Passing(node, ()))
                self._pass_out(node, site)

    def _call(self, site: Site, operands: Operands) -> None:
        first = 0 if isinstance(site.callee, str) else 1  # An indirect call's callee comes first.
        arguments: Ports = {}
        functions, summaries, is_whole = self._callees(site)
        for position, node in list(operands.items()):
            number = position - first
            if node.is_memref or (is_whole and all(number in f.pointers for f in functions)):
                arguments.update(_ports_of(operands.pop(position), number, is_result=False))
        results = self._addresses(site.ir.results)
        ports = dict(arguments)
        for position, node in results.items():
            node.is_explained = True
            ports.update(_ports_of(node, position, is_result=True))
        views = summaries[0].shifted_views if isinstance(site.callee, str) and is_whole else {}
        for position, viewed in views.items():
            self._add_view(ports[viewed], results.pop(position), shifts=True)
        for summary in summaries:
            self._apply(_without_views(summary) if views else summary, site, ports)
        if arguments and functions:
            self.calls[site.callee, *arguments.items()] = (functions, arguments)
        if results:
            self._receive(results, site, summaries, ports)

    def _apply(self, summary: MemrefSummary, site: Site, ports: Ports) -> None:
        if summary.is_opaque:
            self.opaque.append(site)
        self.names_any_global |= summary.names_any_global
        for position in summary.overlapping:
            ports[Port(position, is_result=True)].may_overlap = True
        # A pointer that is not followed here points into escaped memory.
        fates = [(ports.get(port, self.escaped), fate) for port, fate in summary.fates.items()]
        fates += [(self.global_node(name), fate) for name, fate in summary.globals.items()]
        for node, fate in fates:
            node.use(site, fate & ACCESSES)
            node.fate |= fate
        for group in summary.groups:
            self._join_group(group, ports)

    def _join_group(self, group: Group, ports: Ports) -> None:
        """A result may come from any member of its group. A hub saves an edge for each pair."""
        hub = self._add_node(Node())
        if group.is_lent:
            self.lent.add(hub)
        has_elements = any(port.is_elements for port in group.ports)
        members = [(self.global_node(g), has_elements and g == ESCAPED) for g in group.globals]
        members += [(ports.get(p, self.escaped), p.is_result or p.is_elements) for p in group.ports]
        for node, may_come_from_others in members:
            node.onward.append(hub)
            self.classes.join(hub, node)
            if may_come_from_others:
                hub.onward.append(node)

    def _receive(
        self, results: Operands, site: Site, summaries: list[MemrefSummary], ports: Ports
    ) -> None:
        """Notes which results of a call may be new memory, and what else each may be instead."""
        groups: dict[Port, list[Group]] = {}
        for group in (group for summary in summaries for group in summary.groups):
            for port in group.ports:
                groups.setdefault(port, []).append(group)
        for position, node in results.items():
            source, port = Source.NONE, Port(position, is_result=True)
            for summary in summaries:
                source |= summary.sources.get(position, Source.NONE)
            if source & Source.FOREIGN:
                node.source = Source.FOREIGN
            elif source:
                known, names = _alternatives(port, groups.get(port, ()), ports)
                self.made.append(Made(node, site, source, known, names))

    def _add_detached_uses(self) -> None:
        """A region that runs on after its op uses memory for longer than its points say."""
        sites = self.function.sites
        # Nothing can be freed after a terminator, so its regions count as never waited for.
        last = {
            site.op: False
            for site in sites
            if site.op and site.op.regions and site.effects.role is Role.TERMINATE
        }
        for op, is_waited_for in (*detached_regions(self.function), *last.items()):
            for site in inside(op, sites, lambda site: site.point):
                for node in self._addresses(site.ir.operands).values():
                    if node.block is not None and node.block.start < op.start:
                        for used in filter(None, (node, node.elements)):
                            used.fate |= Fate.INDIRECT if is_waited_for else Fate.ESCAPES
                            if op not in last:
                                # Its accesses may fall at any op that waits or signals, and all
                                # of those count as writing escaped memory.
                                self.classes.join(self.escaped, used)


def _access_of(site: Site) -> FateBits:
    return Fate.READ if site.effects.writes is None else ACCESSES


def _variable_name(site: Site) -> str:
    """The global tensor that an op loads or stores."""
    name = site.ir.attributes["global"].value
    return name if isinstance(name, str) else "::".join(name)


def _ports_of(node: Node, position: int, *, is_result: bool) -> list[tuple[Port, Node]]:
    ports = [(Port(position, is_result), node)]
    if node.elements:
        ports.append((Port(position, is_result, is_elements=True), node.elements))
    return ports


def _alternatives(
    result: Port, groups: Iterable[Group], ports: Ports
) -> tuple[list[Node], list[str]]:
    """The arguments and earlier results, and the globals, that a call's result may be."""
    known: dict[Node, None] = {}
    names: dict[str, None] = {}
    for group in groups:
        names.update((name, None) for name in group.globals if name != ESCAPED)
        for other in group.ports:
            is_earlier = not (other.is_elements or (other.is_result and other >= result))
            if is_earlier and other in ports and ports[other].is_memref:
                known[ports[other]] = None
    return list(known), list(names)


def _without_views(summary: MemrefSummary) -> MemrefSummary:
    """Its groups without the results that the caller follows as views."""
    views = {Port(position, is_result=True) for position in summary.shifted_views}
    groups = [g._replace(ports=tuple(p for p in g.ports if p not in views)) for g in summary.groups]
    return summary._replace(groups=tuple(g for g in groups if len(g.ports) + len(g.globals) > 1))


_RULES: dict[Role, Callable[[MemrefFlow, Site, Operands], None]] = {
    Role.INSPECT: MemrefFlow._inspect,
    Role.COMPUTE: MemrefFlow._compute,
    **dict.fromkeys([Role.VIEW, Role.SHIFT], MemrefFlow._view),
    Role.POINTER: MemrefFlow._take_pointer,
    **dict.fromkeys([Role.ACCESS, Role.BORROW], MemrefFlow._access),
    Role.DEREFERENCE: MemrefFlow._dereference,
    **dict.fromkeys([Role.ALLOCATE, Role.REALLOCATE, Role.STACK], MemrefFlow._allocate),
    Role.EXPOSE: MemrefFlow._allocate,
    Role.FREE: MemrefFlow._free,
    Role.GLOBAL: MemrefFlow._get_global,
    Role.VARIABLE: MemrefFlow._access_variable,
    **dict.fromkeys([Role.CONTROL, Role.TERMINATE], MemrefFlow._pass),
    Role.RETURN: MemrefFlow._return,
    Role.CALL: MemrefFlow._call,
}
