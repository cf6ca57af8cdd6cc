"""Shows the analysis what the input does to memory that it also uses as tensors.

Such memory becomes a value of the Program. Each op that may touch it gets a hidden operand, so the
conflict test covers that op like any other.

    %t = bufferization.to_tensor %m restrict    // a view of the memory behind %m
    call @clear(%m)                             // writes that memory, by its summary
    tensor.extract %t[%i]                       // so %t must be a copy
"""

from insitu.program.models import REGISTRY, UNKNOWN, traits_of
from insitu.program.nodes import HIDDEN, Bridge, Cause, Constraint, Op, Operand, Origin, Site, Value
from insitu.program.side_effects import Role
from insitu.read.memrefs.address_graph import Node, Use
from insitu.read.memrefs.frees import Frees
from insitu.read.memrefs.memref_flow import MemrefFlow
from insitu.read.memrefs.memref_summaries import Fate
from insitu.read.memrefs.points_to import PointsTo
from insitu.read.memrefs.scopes import confine_tensors
from insitu.read.reader import appended
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options

IN_STEP = "a memref.copy"  # the `indexing` of its two operands


def link_memrefs(flow: MemrefFlow, points_to: PointsTo, frees: Frees, options: Options) -> None:
    if flow.nodes or flow.function.bridges or flow.function.values:
        linker = _Linker(flow, points_to, options)
        linker.link()
        linker.attach(frees)


class _Linker:
    """For one function. To *show* an access is to give its op a hidden operand for it."""

    def __init__(self, flow: MemrefFlow, points_to: PointsTo, options: Options) -> None:
        self._flow, self._points_to, self._options = flow, points_to, options
        self._function = flow.function
        self._fates = points_to.fates[flow.function]
        self._memories: dict[Node, Value] = {}  # by class
        self._accesses: dict[tuple[Op, Value], Operand] = {}
        self._added: list[Op] = []
        self._bridged = {bridge.operand.op for bridge in self._function.bridges}

    def link(self) -> None:
        function, flow = self._function, self._flow
        exposed = {flow.nodes[memref.ir]: memref for memref in function.exposed}
        in_sight = {node: exposed[node] for node in self._fates.in_sight if node in exposed}
        bridged = [(bridge, self._node_of(bridge)) for bridge in function.bridges]
        self._make_memories([pair for pair in bridged if pair[1].base not in in_sight])
        classes = {flow.classes.find(n) for b, n in bridged if not isinstance(b.memory, str)}
        for bridge, node in bridged:
            memory = in_sight.get(node.base) or self._memories[flow.classes.find(node)]
            _join(bridge, memory, is_only_class=len(classes) == 1)
        for node, memref in exposed.items():
            if node in in_sight:
                self._show(self._fates.in_sight[node], memref)
            else:
                self._give_away(memref, node)
            memref.read_only = False  # That promise binds the memref's users, not the tensor's.
        self._show_accesses()
        function.overlapping = {node.value for _, node in bridged if node.may_overlap}
        memories = (bridge.operand.value for bridge in function.bridges if bridge.is_restrict)
        function.restricted = {memory for memory in memories if memory.origin is Origin.MEMREF}
        self._match_copies(exposed)
        for site in function.sites if self._options.has_arenas else ():
            if site.effects.role in (Role.ALLOCATE, Role.REALLOCATE, Role.FREE):
                self._op_at(site)  # An edit may replace it.
        self._put_in_order()

    def _show_accesses(self) -> None:
        """Those to each class that a tensor lies in. It also lists the points of all accesses."""
        flow = self._flow
        accessing = set(flow.opaque)
        for node in flow.all:
            if accesses := [(site, access) for site, access in node.uses.items() if access]:
                accessing.update(site for site, _ in accesses)
                if memory := self._memories.get(flow.classes.find(node)):
                    self._show(accesses, memory)
        self._function.memref_points = sorted([site.point for site in accessing])

    def _node_of(self, bridge: Bridge) -> Node:
        flow, memory = self._flow, bridge.memory
        return flow.globals[memory] if isinstance(memory, str) else flow.nodes[memory]

    def _make_memories(self, bridged: list[tuple[Bridge, Node]]) -> None:
        """One value for each class that a tensor lies in or is copied to."""
        flow, function, find = self._flow, self._function, self._flow.classes.find
        if not bridged:
            return
        open_ = self._points_to.open_classes(flow)
        classes = {find(node): bridge for bridge, node in reversed(bridged)}
        shared = [root for root in classes if root in open_]
        as_one = bool(flow.opaque) and len(shared) > SEARCH.shared_memories
        if as_one:
            give_up("shared_memories")  # Otherwise each such op would list them all.
        made: list[Value] = []
        for root, bridge in classes.items():
            if as_one and root in open_ and shared[0] in self._memories:
                self._memories[root] = self._memories[shared[0]]
                continue
            type_ = bridge.operand.value.type
            memory = Value(None, type_, None, function.blocks[0], HIDDEN, 0, [], Origin.MEMREF)
            self._memories[root] = memory
            made.append(memory)
            if root in open_:
                self._show([(site, Fate.WRITTEN) for site in flow.opaque], memory)
        function.values[:0] = made
        # Memory that may change or end after the function returns, so no result may lie in it.
        changing = {find(node) for node in flow.on_stack}
        changing |= {find(node) for bridge, node in bridged if isinstance(bridge.memory, str)}
        if function.is_called:
            changing |= open_ | {find(node) for _, node in flow.ports}
        function.transient = {self._memories[root] for root in classes if root in changing}

    def _give_away(self, memref: Value, node: Node) -> None:
        """A memref that gets out of sight takes its buffer along."""
        function, source = self._function, memref.source
        assert source is not None
        memref.escapes = True
        # The buffer must be nobody else's, unless all who could tell are in this function.
        others = function.parameters or function.result_types or function.bridges
        is_freed = self._options.convention.frees_buffers or node.fate & Fate.FREED
        if is_freed or others or memref.block.loop:
            source.needs_own_buffer(Cause.OWNERSHIP)

    def _show(self, uses: list[Use], memory: Value) -> None:
        for site, access in uses:
            op = self._op_at(site)
            if op in self._bridged:
                continue  # Its model has shown the access.
            operand = self._accesses.get((op, memory))
            if operand is None:
                operand = self._accesses[op, memory] = Operand(op, HIDDEN, memory, on_memref=True)
                operand.constraint = Constraint.IN_PLACE
                op.operands.append(operand)
                memory.uses.append(operand)
            operand.writes |= bool(access & Fate.WRITTEN) and not memory.read_only

    def _op_at(self, site: Site) -> Op:
        if site.op is None:
            ir_op, point = site.ir, site.point
            anchor = ir_op.parent if traits_of(ir_op.parent.name).closed_body else ir_op
            model = REGISTRY.by_name[UNKNOWN]
            site.op = Op(ir_op, ir_op.name, model, site.block, point, point, point, [], [], anchor)
            self._added.append(site.op)
        return site.op

    def _match_copies(self, exposed: dict[Node, Value]) -> None:
        """A tensor that is copied to the very memref that it lies in is not spoilt by that.

        %b = bufferization.to_buffer %updated read_only
        memref.copy %b, %m
        """
        views = {bridge.memory: bridge.view for bridge in self._function.bridges}
        for node, uses in self._fates.in_sight.items() if views else ():
            for site, _ in uses:
                op = site.op
                if op is None or node not in exposed or not traits_of(op.name).copies_memref:
                    continue
                source, target = site.ir.operands
                if source == node.value and target in views and len(op.operands) == 2:
                    read, write = sorted(op.operands, key=lambda operand: operand.writes)
                    if read.value is exposed[node] and not read.writes:
                        read.indexing = write.indexing = IN_STEP
                        write.window = views[target]

    def _put_in_order(self) -> None:
        """Adds the ops that touch no tensor and were only made to show an access."""
        for op in self._added:
            op.block.ops.append(op)
        self._function.ops += self._added
        lists = [block.ops for block in dict.fromkeys(op.block for op in self._added)]
        for ops in (self._function.ops, *lists) if lists else ():
            ops.sort(key=lambda op: op.start)

    def attach(self, frees: Frees) -> None:
        """Puts the frees of abandoned memrefs on their nodes. No tensor may outlive those."""
        function, flow = self._function, self._flow
        function.flags, function.last_exit = frees.flags, frees.last_exit
        function.abandoned = [(made.node.value, made.site.block) for made in self._fates.abandoned]
        for (site, edge), exit_ in frees.exits.items():
            if site.op is not None and site.op.edges:
                site.op.edges[edge].exit = exit_
            else:
                function.exits = appended(function.exits, (site.ir, site.block, exit_))
        for site, receipts in frees.receipts.items():
            self._op_at(site).receipts = receipts
        memories = ((self._memories.get(flow.classes.find(n)), scope) for n, scope in frees.scopes)
        confine_tensors(function, [(m, scope) for m, scope in memories if m], frees.anchors)


def _join(bridge: Bridge, memory: Value, *, is_only_class: bool) -> None:
    """Gives the bridge's hidden operand the memory that it stands for."""
    operand = bridge.operand
    operand.value = memory
    memory.uses.append(operand)
    if memory.origin is not Origin.MEMREF:
        operand.read_only = False  # The memref's own live range keeps its contents.
    if operand.writes and not bridge.is_restrict:
        # Without the promise, a tensor from another class may lie in this very memory.
        operand.op.may_forward = is_only_class
