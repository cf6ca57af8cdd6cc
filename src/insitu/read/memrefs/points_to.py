"""Follows the input's memrefs across calls.

Callees come first, and each leaves a summary for its callers. Then callers come first, and tell
each callee which of its arguments are one memory, or a global's. Only what the module cannot show
is assumed: that a caller from outside passes memrefs that do not overlap, and that a function with
no body neither keeps nor frees the buffer of a tensor.
"""

from collections import deque
from itertools import combinations, starmap
from typing import Any

from insitu.program.nodes import Callee, Function, Site
from insitu.program.side_effects import Role
from insitu.read.memrefs.address_graph import Node, mark_overlapping, onward, pass_fates_back
from insitu.read.memrefs.call_graph import PRINTERS, CallGraph
from insitu.read.memrefs.distinct import Distinct
from insitu.read.memrefs.fates import Fates, decide_fates
from insitu.read.memrefs.memref_flow import Callees, MemrefFlow
from insitu.read.memrefs.memref_summaries import Fate, MemrefSummary, Port
from insitu.read.memrefs.summarizing import (
    Names,
    fates_of,
    names_by_class,
    summary_of,
    worst_summary,
)
from insitu.support.graphs import predecessors
from insitu.support.limits import SEARCH
from insitu.support.partition import grouped

NOTHING = MemrefSummary()

Pairs = list[tuple[Node, Node]]  # each argument of a call, and its node in the callee


class PointsTo:
    """For the functions of one symbol table."""

    def __init__(self, calls: CallGraph, ir: Any, *, may_free: bool) -> None:
        self.flows: dict[Function, MemrefFlow] = {}
        self.fates: dict[Function, Fates] = {}
        self.callers, self.groups = calls.callers, calls.groups
        self._calls = calls
        self._ir = ir
        self._may_free = may_free
        self._summaries: dict[Function, MemrefSummary] = {}
        self._outside: dict[tuple[Any, ...], MemrefSummary] = {}
        declared = (s for f in self.callers for s in f.sites if s.effects.role is Role.DECLARE)
        globals_ = {s.ir.attributes["sym_name"].value: s.ir.attributes for s in declared}
        self.global_types = {name: attributes["type"] for name, attributes in globals_.items()}
        self.constants = {name for name, attributes in globals_.items() if "constant" in attributes}
        for group in calls.groups:
            self._summarize(group)
        self._join_escaped_globals()
        for group in reversed(calls.groups):
            self._tell_callees(group)

    def _summarize(self, group: list[Function]) -> None:
        """Functions that call each other start from no effects, and grow to a fixed point.

        A leap costs less than a round over the group, so one follows each round's worth of work.
        """
        members, queued = set(group), set(group)
        queue = deque(reversed(group))
        is_recursive = not members.isdisjoint(self.callers[group[0]])
        work, one_round = 0, sum(map(_size, group))
        while queue:
            function = queue.popleft()
            queued.remove(function)
            with function.limits_reached:
                found = {function: self._follow(function)}
            work += _size(function)
            if is_recursive and work >= one_round:
                work, found = 0, self._leap(group, found)
            for function, summary in found.items():
                if summary != self._summaries.get(function, NOTHING):
                    self._summaries[function] = summary
                    again = [f for f in self.callers[function] if f in members and f not in queued]
                    queue += again
                    queued.update(again)

    def _leap(
        self, group: list[Function], newest: dict[Function, MemrefSummary]
    ) -> dict[Function, MemrefSummary]:
        """Carries the fates of arguments along all the group's calls at once, as its rounds would.

        If a function passes each argument on in the next position, each would take a round.
        """
        flows = {function: self.flows[function] for function in group}
        nodes = [node for flow in flows.values() for node in flow.all]
        before = predecessors(nodes, onward)
        for callees, arguments in (call for flow in flows.values() for call in flow.calls.values()):
            for port, node in (each for f in callees if f in flows for each in flows[f].ports):
                if port in arguments:
                    before.setdefault(node, []).append(arguments[port])
        lent = {node for flow in flows.values() for node in flow.lent}
        pass_fates_back(before, lent)
        known = {f: newest.get(f) or self._summaries.get(f, NOTHING) for f in group}
        return {f: known[f]._replace(fates=fates_of(flows[f])) for f in group}

    def _follow(self, function: Function) -> MemrefSummary:
        known: dict[Callee | None, Callees] = {}

        def callees(call: Site) -> Callees:
            if call.callee not in known:
                known[call.callee] = self._callees(function, call)
            return known[call.callee]

        flow = self.flows[function] = MemrefFlow(function, callees, self._ir)
        self.fates[function] = decide_fates(flow, may_free=self._may_free)
        if not self.callers[function] or not function.blocks:
            return NOTHING
        return summary_of(flow, self._summaries.get(function, NOTHING))

    def _callees(self, function: Function, call: Site) -> Callees:
        assert call.callee is not None
        targets = self._calls.targets(function, call.callee)
        shown = [callee for callee in targets if callee is not None and callee.blocks]
        summaries: list[MemrefSummary] = []
        for summary in (self._summaries.get(callee, NOTHING) for callee in shown):
            summaries += [] if summary in summaries else [summary]
        if len(shown) < len(targets):
            is_unread = targets == [None] and isinstance(call.callee, str)
            summaries.append(self._outside_summary(call, is_unread=is_unread))
        return Callees(shown, summaries, is_whole=len(shown) == len(targets))

    def _outside_summary(self, call: Site, *, is_unread: bool) -> MemrefSummary:
        """For a callee with no body, or one whose body is not part of what is bufferized."""
        operands = list(call.ir.operands)[not isinstance(call.callee, str) :]
        inputs, results = tuple(value.type for value in operands), tuple(call.ir.results.types)
        is_printer = str(call.callee).startswith(PRINTERS) and not results
        key = (inputs, results, is_printer, is_unread)
        if key not in self._outside:
            given, returned = self._ports(inputs, False), self._ports(results, True)
            reading = MemrefSummary(fates=dict.fromkeys(given, Fate.READ))
            worst = worst_summary(given, returned, may_keep=is_unread)
            self._outside[key] = reading if is_printer else worst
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
            if flow.function.has_unseen_callers:
                for _, node in flow.ports:
                    flow.classes.join(flow.escaped, node)
                    flow.passed_together.join(flow.escaped, node)

    def open_classes(self, flow: MemrefFlow) -> set[Node]:
        """The memory that an op which is not known may write."""
        mutable = (node for name, node in flow.globals.items() if name not in self.constants)
        return set(map(flow.classes.find, (*mutable, *flow.passed_globals)))

    def _tell_callees(self, group: list[Function]) -> None:
        """Passes on what each call knows of its arguments, until no member learns any more."""
        members = set(group)
        pending = dict.fromkeys(group)
        while pending:
            flow = self.flows[pending.popitem()[0]]
            if not flow.calls:
                continue
            named = names_by_class(flow, flow.classes)
            open_, distinct = self.open_classes(flow), Distinct(flow)
            calls = ((f, arguments) for callees, arguments in flow.calls.values() for f in callees)
            for function, arguments in calls:
                callee = self.flows[function]
                pairs = [(arguments[p], node) for p, node in callee.ports if p in arguments]
                with flow.function.limits_reached:
                    grew = _tell_aliases(flow, callee, pairs, distinct)
                grew |= _tell_memory(flow, callee, pairs, named, open_)
                if grew and function in members:
                    pending[function] = None


def _tell_aliases(caller: MemrefFlow, callee: MemrefFlow, pairs: Pairs, distinct: Distinct) -> bool:
    """Joins the arguments that may be one memory at this call. Tells whether that was news."""
    grew = False
    for same in grouped(pairs, lambda pair: caller.classes.find(pair[0])).values():
        passed = combinations([node for node, _ in same], 2)
        if len(same) <= SEARCH.distinct_pairs and all(starmap(distinct.are_distinct, passed)):
            continue
        together, first = callee.passed_together, same[0][1]
        for _, parameter in same:
            grew |= together.find(first) is not together.find(parameter)
            together.join(first, parameter)
            callee.classes.join(first, parameter)
    return grew


def _tell_memory(
    caller: MemrefFlow, callee: MemrefFlow, pairs: Pairs, named: Names, open_: set[Node]
) -> bool:
    """Likewise for what else is known of each argument: its globals, and its strides."""
    grew = False
    for passed, parameter in pairs:
        if passed.may_overlap and not parameter.may_overlap:
            mark_overlapping([parameter])
            grew = True
        root = caller.classes.find(passed)
        if root in open_ and parameter not in callee.passed_globals:
            callee.passed_globals[parameter], grew = None, True
        for name in named.get(root, ()):
            # To join every global would make one class of two that are passed in either order.
            if name in callee.globals or callee.names_any_global:
                node = callee.global_node(name)
                grew |= callee.classes.find(node) is not callee.classes.find(parameter)
                callee.classes.join(node, parameter)
    return grew


def _size(function: Function) -> int:
    return 1 + len(function.sites) + len(function.memrefs)
