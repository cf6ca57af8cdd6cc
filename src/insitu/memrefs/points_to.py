"""Follows the input's memrefs across calls.

Callees come first, and each leaves a summary for its callers. Then callers come first, and tell
each callee which of its arguments are one memory, or a global's. Only what the module cannot show
is assumed: that a caller from outside passes memrefs that do not overlap, and that a function with
no body neither keeps nor frees the buffer of a tensor.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from insitu.bindings import IrAttribute
from insitu.graph.nodes import Function, Site
from insitu.graph.side_effects import Role
from insitu.limits import SEARCH, give_up
from insitu.memrefs.call_graph import PRINTERS, CallGraph
from insitu.memrefs.fates import Fates, decide_fates
from insitu.memrefs.flow import ACCESSES, Call, MemrefFlow, Node
from insitu.memrefs.summaries import ESCAPED, Fate, Group, MemrefSummary, Port, Source

NOTHING = MemrefSummary()


class PointsTo:
    """For the functions of one symbol table."""

    def __init__(self, calls: CallGraph, ir: Any, *, may_free: bool) -> None:
        self.flows: dict[Function, MemrefFlow] = {}
        self.fates: dict[Function, Fates] = {}
        self.callers = calls.callers
        self.global_types: dict[str, IrAttribute] = {}
        self.constants: set[str] = set()
        self._calls = calls
        self._ir = ir
        self._may_free = may_free
        self._summaries: dict[Function, MemrefSummary] = {}
        self._outside: dict[tuple[Any, ...], MemrefSummary] = {}
        for function in self.callers:
            self._note_globals(function)
        for group in calls.groups:
            self._summarize(group)
        self._join_escaped_globals()
        for group in reversed(calls.groups):
            self._tell_callees(group)

    def _note_globals(self, function: Function) -> None:
        for site in function.sites:
            if site.effects.role is Role.DECLARE:
                attributes = site.ir.attributes
                name = attributes["sym_name"].value
                self.global_types[name] = attributes["type"]
                if "constant" in attributes:
                    self.constants.add(name)

    def _summarize(self, group: list[Function]) -> None:
        """Functions that call each other start from no effects, and grow to a fixed point."""
        members, queued = set(group), set(group)
        queue = deque(reversed(group))
        while queue:
            function = queue.popleft()
            queued.remove(function)
            with function.limits_reached:
                summary = self._follow(function)
            if summary != self._summaries.get(function, NOTHING):
                self._summaries[function] = summary
                again = [f for f in self.callers[function] if f in members and f not in queued]
                queue += again
                queued.update(again)

    def _follow(self, function: Function) -> MemrefSummary:
        def callees(call: Site) -> Iterator[tuple[Function | None, MemrefSummary]]:
            for callee in self._calls.targets(function, call):
                if callee is not None and callee.blocks:
                    yield callee, self._summaries.get(callee, NOTHING)
                else:
                    is_unread = callee is None and call.callee is not None
                    yield None, self._outside_summary(call, is_unread=is_unread)

        flow = self.flows[function] = MemrefFlow(function, callees, self._ir)
        self.fates[function] = decide_fates(flow, may_free=self._may_free)
        if not self.callers[function]:
            return NOTHING
        return _summary_of(flow, self._summaries.get(function, NOTHING))

    def _outside_summary(self, call: Site, *, is_unread: bool) -> MemrefSummary:
        """For a callee with no body, or one whose body is not part of what is bufferized."""
        operands = list(call.ir.operands)[call.callee is None :]
        inputs, results = tuple(value.type for value in operands), tuple(call.ir.results.types)
        is_printer = (call.callee or "").startswith(PRINTERS) and not results
        key = (inputs, results, is_printer, is_unread)
        if key not in self._outside:
            given, returned = self._ports(inputs, False), self._ports(results, True)
            if is_printer:
                summary = MemrefSummary(fates=dict.fromkeys(given, Fate.READ))
            else:
                summary = _worst_summary(given, returned, may_keep=is_unread)
            self._outside[key] = summary
        return self._outside[key]

    def _ports(self, types: tuple[Any, ...], is_result: bool) -> list[Port]:
        memrefs = (self._ir.MemRefType, self._ir.UnrankedMemRefType)
        return [
            Port(position, is_result, is_elements)
            for position, type_ in enumerate(types)
            if isinstance(type_, memrefs)
            for is_elements in (False, True)[: 1 + isinstance(type_.element_type, memrefs)]
        ]

    def _join_escaped_globals(self) -> None:
        """A global whose address one function lets out may be behind a pointer in any other."""
        flows = [flow for flow in self.flows.values() if len(flow.all) > 1]
        escaped = {
            name
            for flow in flows
            for name, node in flow.globals.items()
            if flow.classes.find(node) is flow.classes.find(flow.escaped)
        }
        for flow in flows:
            for name in escaped.intersection(flow.globals):
                flow.classes.join(flow.escaped, flow.globals[name])
            if _has_unseen_callers(flow.function):
                for _, node in flow.ports:
                    flow.classes.join(flow.escaped, node)

    def _tell_callees(self, group: list[Function]) -> None:
        members = set(group)
        pending = dict.fromkeys(group)
        while pending:
            flow = self.flows[pending.popitem()[0]]
            named: dict[Node, list[str]] = {}
            for name, node in flow.globals.items() if flow.calls else ():
                named.setdefault(flow.classes.find(node), []).append(name)
            for call in flow.calls:
                if self._tell(flow, call, named) and call.callee in members:
                    pending[call.callee] = None

    def _tell(self, caller: MemrefFlow, call: Call, named: dict[Node, list[str]]) -> bool:
        """Joins in the callee what is one class at this call. Tells whether that was news."""
        callee, grew = self.flows[call.callee], False
        first: dict[Node, Node] = {}
        for port, parameter in callee.ports:
            if port.is_result or port not in call.arguments:
                continue
            passed = caller.classes.find(call.arguments[port])
            same = [first.setdefault(passed, parameter)]
            for name in named.get(passed, ()) if same[0] is parameter else ():
                # To join every global would make one class of two that are passed in either order.
                if name in callee.globals or callee.names_any_global:
                    same.append(callee.global_node(name))
            for node in same:
                grew |= callee.classes.find(node) is not callee.classes.find(parameter)
                callee.classes.join(node, parameter)
        return grew


def _has_unseen_callers(function: Function) -> bool:
    """A function of another dialect is called by ops that are not followed, unless a kernel."""
    return function.ir.name != "func.func" and "gpu.kernel" not in function.ir.attributes


def _worst_summary(given: list[Port], returned: list[Port], *, may_keep: bool) -> MemrefSummary:
    fate = ACCESSES | (Fate.ESCAPES if may_keep else Fate.LENT)
    fate |= Fate.INDIRECT if returned else Fate.NONE
    elements = [port for port in (*given, *returned) if port.is_elements]
    groups = [Group((*given, *returned), is_lent=True)] if returned else []
    if lost := (*given, *returned) if may_keep else elements:
        groups.append(Group(tuple(lost), (ESCAPED,)))
    fates = {port: fate | (Fate.ESCAPES if port.is_elements else Fate.NONE) for port in given}
    sources = {port.position: Source.FOREIGN for port in returned}
    return MemrefSummary(tuple(groups), fates, sources, is_opaque=True)


def _summary_of(flow: MemrefFlow, before: MemrefSummary) -> MemrefSummary:
    ports: dict[Node, dict[Port, None]] = {}
    returned: dict[Port, Node] = {}
    sources = dict(before.sources)
    for port, node in flow.ports:
        if port.is_result:
            flow.classes.join(returned.setdefault(port, node), node)
            if not port.is_elements:
                sources[port.position] = sources.get(port.position, Source.NONE) | node.source
    for port, node in flow.ports:
        ports.setdefault(flow.classes.find(node), {})[port] = None
    names: dict[Node, list[str]] = {}
    for name in sorted(flow.globals):
        names.setdefault(flow.classes.find(flow.globals[name]), []).append(name)
    groups = [Group(tuple(found), tuple(names.get(root, ()))) for root, found in ports.items()]
    summary = MemrefSummary(
        tuple(group for group in groups if _outlasts_call(group)),
        {port: node.fate for port, node in flow.ports if not port.is_result},
        sources,
        {name: node.fate & ACCESSES for name, node in flow.globals.items() if node.fate & ACCESSES},
        bool(flow.opaque),
    )
    if len(summary.globals) > SEARCH.summary_globals:
        give_up("summary_globals")
        flow.names_any_global = True
    if flow.names_any_global or before.names_any_global:
        return replace(summary, globals={}, is_opaque=True, names_any_global=True)
    return summary


def _outlasts_call(group: Group) -> bool:
    """Two arguments that only meet inside the callee stay apart in its callers."""
    return ESCAPED in group.globals or any(p.is_result or p.is_elements for p in group.ports)
