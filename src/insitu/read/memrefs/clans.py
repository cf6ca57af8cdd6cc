"""Ties together the input's allocations that one free may get, over a whole module.

Such a set is a *clan*. A free cannot tell which member it gets, so all move to an arena or none do.

    %s = arith.select %c, %a, %b
    memref.dealloc %s               // It can go only if neither %a nor %b lies on the heap.

Invariant: unless its tenures have a doubt, a clan's frees get no heap memory but theirs.
"""

from collections.abc import Hashable, Iterator, Mapping

from insitu.program.nodes import Clan, Doubt, Function, Op, Site, Tenure
from insitu.program.side_effects import Role
from insitu.read.memrefs.address_graph import Node, onward
from insitu.read.memrefs.memref_flow import MemrefFlow
from insitu.read.memrefs.points_to import PointsTo
from insitu.read.memrefs.tenures import Tenures, only_frees
from insitu.read.type_reader import TypeReader
from insitu.support.graphs import closure, predecessors
from insitu.support.partition import Partition, grouped

FOREIGN = "memory that no tenure stands for"
# A memref, and whether the way back to it may go on to any caller. Not so after it has gone into a
# callee, since that call's own arguments are reached through its summary.
Step = tuple[Node, bool]


def find_clans(
    points_to: PointsTo, owners: Mapping[Function, list[Node]], types: TypeReader
) -> None:
    """Gives each function its tenures, and each of those its clan.

    With no heap, one that gets no home ends the planning. Only then may a function count on the
    homes in another: it is planned before its callers.
    """
    ties, has_no_heap = _Ties(points_to), types.options.has_no_heap
    returned: dict[Function, set[int]] = {}
    for function in (function for group in points_to.groups for function in group):
        flow = points_to.flows[function]
        is_kept = has_no_heap and function.has_known_callers and not function.has_unseen_callers
        with function.limits_reached:
            tenures = Tenures(flow, types, returned, may_return=is_kept)
        function.tenures = list(tenures.starts)
        if tenures.returned:
            returned[function] = tenures.returned
        ties.add(flow, tenures, owners[function])
    ties.follow_frees()
    for clan, is_foreign in ties.clans():
        is_spread = len({function for function, _ in clan.tenures}) > 1
        for _, tenure in clan.tenures:
            tenure.clan = clan
            if is_foreign or (is_spread and not has_no_heap):
                tenure.doubt = tenure.doubt or Doubt.FREED_WITH_OTHERS


class _Ties:
    def __init__(self, points_to: PointsTo) -> None:
        self._points_to = points_to
        self._tied: Partition[Hashable] = Partition()
        self._tenures: list[tuple[Function, Tenure]] = []
        self._frees: list[tuple[Function, Op]] = []
        self._owners: list[tuple[Function, Node]] = []
        self._freed: list[Step] = []
        self._made: dict[Node, Hashable] = {}  # the tenure that gives each, or else FOREIGN
        self._before: dict[Node, list[Node]] = {}
        self._passed: dict[Node, list[Node]] = {}  # to each argument
        self._returned: dict[Node, list[Node]] = {}  # for each result of a call
        self._open: set[Node] = set()  # the arguments that unseen callers pass

    def add(self, flow: MemrefFlow, tenures: Tenures, owners: list[Node]) -> None:
        function = flow.function
        self._tenures += [(function, tenure) for tenure in tenures.starts]
        self._before.update(predecessors(flow.all, onward))
        self._made.update((node.elements, FOREIGN) for node in flow.all if node.elements)
        self._made[flow.escaped] = FOREIGN
        for tenure, nodes in tenures.starts.items():
            if free := tenures.sure_frees.get(tenure):
                self._tied.join(tenure, free)
            else:
                self._made.update(dict.fromkeys(nodes, tenure))
        sure = set(tenures.sure_frees.values())
        for site in function.sites if flow.nodes else ():
            self._add_site(site, flow, is_sure=site.op in sure)
        if not function.has_known_callers or function.has_unseen_callers:
            self._open.update(node for port, node in flow.ports if not port.is_result)
        for callees, arguments in flow.calls.values():
            for port, node in (p for f in callees for p in self._points_to.flows[f].ports):
                if port in arguments:
                    self._passed.setdefault(node, []).append(arguments[port])
        self._tie_owners(flow, owners)

    def _add_site(self, site: Site, flow: MemrefFlow, *, is_sure: bool) -> None:
        role, function = site.effects.role, flow.function
        if role in (Role.FREE, Role.REALLOCATE):
            assert site.op is not None
            self._frees += [(function, site.op)] * only_frees(site)
            for freed in () if is_sure else filter(None, map(flow.nodes.get, site.ir.operands)):
                self._tied.join(site.op if only_frees(site) else FOREIGN, (freed, True))
                self._freed.append((freed, True))
        elif role in (Role.CALL, Role.ACCESS):
            callee = function.scope.get(site.callee) if isinstance(site.callee, str) else None
            for position, node in enumerate(map(flow.nodes.get, site.ir.results)):
                if node and callee and callee.blocks:
                    self._returned[node] = self._points_to.flows[callee].results.get(position, [])
                elif node:
                    self._made[node] = FOREIGN

    def _tie_owners(self, flow: MemrefFlow, owners: list[Node]) -> None:
        """Our own frees get only what the input abandons, and that within one function."""
        self._owners += [(flow.function, owner) for owner in owners]
        abandoned = [made.node for made in self._points_to.fates[flow.function].abandoned]
        leading = closure(owners, lambda node: self._before.get(node, ()))
        for node in closure(abandoned, lambda node: leading.intersection(node.onward)):
            for later in leading.intersection(node.onward):
                self._tied.join(node, later)
        for node in abandoned:
            self._tied.join(node, self._made.get(node, FOREIGN))

    def follow_frees(self) -> None:
        closure(self._freed, self._step_back)

    def _step_back(self, step: Step) -> list[Step]:
        node, may_ascend = step
        earlier = [(each, may_ascend) for each in self._before.get(node, ())]
        earlier += [(each, False) for each in self._returned.get(node, ())]
        earlier += [(each, True) for each in self._passed.get(node, ()) if may_ascend]
        origin = FOREIGN if may_ascend and node in self._open else self._made.get(node, step)
        for other in (origin, *earlier):
            self._tied.join(step, other)
        return earlier

    def clans(self) -> Iterator[tuple[Clan, bool]]:
        """Each with whether its frees may get other memory too."""
        find = self._tied.find
        frees = grouped(self._frees, lambda pair: find(pair[1]))
        owners = grouped(self._owners, lambda pair: find(pair[1]))
        for root, tenures in grouped(self._tenures, lambda pair: find(pair[1])).items():
            memrefs = [(function, node.value) for function, node in owners.get(root, ())]
            yield Clan(tenures, frees.get(root, ()), memrefs), root == find(FOREIGN)
