"""Rewrites one function's body: emits the plan's edits, and lets each op's model lower it.

Invariant: nothing is decided here. Each allocation, copy, fill and free is an edit, and each memref
has the type that the plan gives it.

New ops go in beside the old, which are erased together at the end. Until then every handle that the
Program holds stays valid, and replaced scalars may still be used.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from insitu.memory.lifetimes import Position
from insitu.memory.storage import Delivery, Home
from insitu.plan.edits import Alloc, Edits, Free
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.formulas import Size
from insitu.program.marks import SEGMENTS, marks_of
from insitu.program.models import REGISTRY, traits_of
from insitu.program.nodes import (
    HIDDEN,
    Block,
    Buffer,
    Edge,
    Function,
    Op,
    Operand,
    Origin,
    Ownership,
    Splat,
    Value,
)
from insitu.program.side_effects import Role
from insitu.program.types import BufferType
from insitu.program.views import Memref, View
from insitu.read.type_reader import TypeReader
from insitu.rewriting.address_ops import address_of
from insitu.rewriting.builder import Builder
from insitu.rewriting.epilogue import Epilogue
from insitu.rewriting.formula_ops import Formulas
from insitu.rewriting.globals import Globals, folded_constants
from insitu.rewriting.lease_ops import allocate_in_lease, take_lease
from insitu.rewriting.pool_ops import Pools
from insitu.rewriting.release_ops import Releases
from insitu.rewriting.storage_ops import Storages, input_value
from insitu.rewriting.view_ops import allocate_like, get_global, reshape, take_view
from insitu.support.bindings import IrAttribute, IrOperation, IrValue, ops_in
from insitu.support.op_builder import NOT_EQUAL


class Rewriter(Builder):
    """What a lowering works with. Each op's operands are ready by the time it is called."""

    # Of the function that is being rewritten.
    function: Function
    plan: FunctionPlan
    edits: Edits
    _pools: Pools
    _storages: Storages
    _releases: Releases
    _epilogue: Epilogue

    def __init__(self, ir: Any, plan: Plan) -> None:
        super().__init__(ir, plan.options)
        self.summaries, self.provisions = plan.summaries, plan.provisions
        self.globals = Globals(self)
        self._folded = folded_constants(plan)
        self._memrefs: dict[Value | Operand, IrValue] = {}
        self._flags: dict[Buffer, IrValue] = {}  # the `i1` that tells whether each is owned
        self._replaced: list[tuple[IrValue, IrValue]] = []
        self._erased: list[IrOperation] = []
        self._clean_ups: list[Callable[[], object]] = []
        self._is_kept = False
        self._type_reader = TypeReader(ir, plan.options)
        self._left: set[Edge] = set()  # whose exit code has been built
        self._lent: list[tuple[IrValue, BufferType]] = []  # workspaces to free after this call

    def type_of(self, node: Value | Operand) -> BufferType:
        """The type of a value's memref, or of the one that `buffer` gives for an operand."""
        return self.plan.type_of(node) if isinstance(node, Operand) else self.plan.types[node]

    def operands(self, op: Op) -> list[IrValue]:
        """The op's operands, with a memref for each tensor."""
        operands = op.inputs
        for operand in op.operands:
            if operand.index != HIDDEN:
                operands[operand.index] = self.buffer(operand)
        return operands

    def attributes(self, op: Op, without: Iterable[str] = ()) -> dict[str, IrAttribute]:
        found = dict((op.ir or op.anchor).attributes.items())
        for name in without:
            found.pop(name, None)
        return found

    def result_buffer(
        self, op: Op, result: int = 0, sizes: Sequence[IrValue] = (), like: IrValue | None = None
    ) -> IrValue:
        """The buffer for a result that aliases no operand.

        If its shape is dynamic, give its dynamic `sizes`, or a memref that it is shaped `like`.
        """
        source = next(value.source for value in op.results if value.index == result)
        assert source is not None
        if like is not None and source in self.edits.allocs and source not in self._memrefs:
            self._allocate(self.edits.allocs[source], like, ())
        return self.buffer(source, sizes)

    def buffer(self, operand: Operand, sizes: Sequence[IrValue] = ()) -> IrValue:
        """The memref that the op is to work on. A view op gets the memref to take its view of."""
        edits = self.edits
        alloc, value = edits.allocs.get(operand), edits.value_of(operand)
        # A copy of only the part that a view shows is made from that view, in `define`.
        if alloc.part if alloc else operand not in edits.fills:
            return self.memref(value)
        if operand not in self._memrefs:
            old = None if alloc and alloc.sizes is not None else self.memref(value)
            self._prepare(operand, old, sizes)
        return self._memrefs[operand]

    def memref(self, value: Value) -> IrValue:
        memref = self._memrefs.get(value)
        if memref is None:
            memref = self._memrefs[value] = self._from_tensor(value)
        return memref

    def define(self, value: Value, memref: IrValue) -> None:
        """Says which memref a result is. One that is just its operand's buffer needs no call."""
        alloc = value.source and self.edits.allocs.get(value.source)
        copied = self._prepare(alloc.at, memref, ()) if alloc and alloc.part else memref
        self._memrefs[value] = copied

    def define_constant(self, result: Value, data: IrAttribute, /, **marks: IrAttribute) -> None:
        """Puts the data in a global, and defines the result as that."""
        type_ = self.type_of(result)
        name = self.globals.constant(self.function.module, data, type_)
        outer = self.ip
        if result.op and (holder := _outermost_unregistered(result.op.anchor)):
            self.ip = self.ir.InsertionPoint(holder)
        memref = get_global(self, name.value, type_, **marks)
        self.ip = outer
        self.define(result, memref)

    def insert(self, source: Operand, window: Callable[[], IrValue]) -> None:
        """Brings `source` to the memref that `window` builds, if the plan says so."""
        if source in self.edits.fills:
            self.refill(self.edits.fills[source].splat, window())
        elif source in self.edits.insertions:
            self.copy(self.buffer(source), window())

    def has_flag(self, value: Value) -> bool:
        """Whether an `i1` goes with the value, to tell at run time whether its buffer is owned."""
        is_unsure = self.edits.ownership(value) is Ownership.SOMETIMES
        return is_unsure and not self._pools.needs_no_flag(value)

    def define_flag(self, value: Value, flag: IrValue) -> None:
        self._flags[value] = flag

    def replace(self, old: IrValue, new: IrValue) -> None:
        """Gives the uses of a result that is not a tensor to another value."""
        self._replaced.append((old, new))

    def keep(self) -> None:
        """The op that is being lowered stays in the module."""
        self._is_kept = True

    def erase(self, op: IrOperation) -> None:
        self._erased.append(op)

    def clean_up(self, action: Callable[[], object]) -> None:
        """Runs `action` once the old ops are gone."""
        self._clean_ups.append(action)

    def pass_operand(self, operand: Operand, type_: BufferType) -> IrValue:
        """The memref that an edge passes. It is a clone if the edge must own it and does not."""
        memref, clone = self.buffer(operand), self.edits.clones.get(operand)
        if clone is None:
            return self.cast(memref, type_)

        def copied() -> list[IrValue]:
            if draw := self.edits.draws.get(operand):
                shape = clone.type.shape or ()
                sizes = self.dynamic(self.sizes(memref, shape), shape)
                fresh = self._pools.draw(draw, clone.type, lambda: sizes)
            else:
                fresh = allocate_like(self, memref, clone.type)
            self.copy(memref, fresh)
            return [self.cast(fresh, type_)]

        flag, types = self._flags[clone.buffer], [self.memref_type(type_)]
        (passed,) = self.branch(flag, types, lambda: [self.cast(memref, type_)], copied)
        self._memrefs[operand] = passed  # Another draw on this edge avoids it.
        return passed

    def deliver(self, operand: Operand) -> IrValue:
        """Brings the operand of a return to its out param, and gives that."""
        _, out, delivery, _ = self.edits.deliveries[operand]
        memref, target = self.buffer(operand), self._storages.memrefs[out]

        def copied() -> Sequence[IrValue]:
            self.copy(memref, target)
            return ()

        if delivery is Delivery.COPY:
            copied()
        elif delivery is Delivery.COPY_UNLESS_THERE:
            addresses = (address_of(self, each) for each in (memref, target))
            self.branch(self.compare(NOT_EQUAL, *addresses), (), copied)
        return target

    def supply(self, call: Op, arguments: Sequence[IrValue]) -> list[IrValue]:
        """The out params and the workspaces that a call passes after its `arguments`."""
        formulas = Formulas(self, partial(input_value, self, arguments))
        return self._out_params(call, formulas) + self._workspaces(call, formulas)

    def _dynamic_sizes(
        self, formulas: Formulas, sizes: Sequence[Size], type_: BufferType
    ) -> list[IrValue]:
        pairs = zip(sizes, type_.shape or (), strict=True)
        return [self.index(formulas.build(size)) for size, known in pairs if known is None]

    def _out_params(self, call: Op, formulas: Formulas) -> list[IrValue]:
        passed = []
        for result in filter(self.edits.supplies.__contains__, call.results):
            _, out, home = self.edits.supplies[result]
            sizes = self._dynamic_sizes(formulas, out.sizes, out.type)
            if draw := self.edits.draws.get(result):
                memref = self._pools.draw(draw, out.type, partial(list, sizes))
            elif home:
                memref = self._storages.take(home, out.type, sizes)
            else:
                memref = self.allocate(out.type, sizes)
            self._memrefs[result] = memref
            passed.append(memref)
        return passed

    def _workspaces(self, call: Op, formulas: Formulas) -> list[IrValue]:
        passed = []
        leases = {lease.workspace: lease for lease in self.edits.leases.get(call, ())}
        for _, workspace, home, size in self.edits.lends.get(call, ()):
            type_ = workspace.type
            if home is not None:
                sizes = self.dynamic([self._storages.size(size)], type_.shape or ())
                if lease := leases.get(workspace):
                    passed.append(take_lease(self, self._storages, lease, type_, sizes))
                else:
                    passed.append(self._storages.take(home, type_, sizes))
            elif workspace.bytes == 0:
                marks = {SEGMENTS: self.segments(0, 0)}
                passed.append(self.value("memref.alloca", self.memref_type(type_), **marks))
            else:
                sizes = self._dynamic_sizes(formulas, [workspace.bytes], type_)
                passed.append(self.allocate(type_, sizes))
                self._lent.append((passed[-1], type_))
        return passed

    def end_call(self) -> None:
        """Frees the workspaces that `supply` has allocated for the last call alone."""
        while self._lent:
            self.free(*self._lent.pop())

    def pass_flag(self, operand: Operand) -> IrValue:
        """Whether the other end of an edge owns what `operand` passes."""
        move = self.edits.moves.get(operand)
        if move is not None and move.buffer in self._flags:
            return self._flags[move.buffer]
        return self.bit(move is not None or operand in self.edits.clones)

    def pass_edge(self, edge: Edge, operands: list[IrValue], first: int = 0) -> list[IrValue]:
        """Builds an edge's copies and frees. Gives what it passes, and then the ownership flags.

        `operands` are those of its op from number `first` on.
        """
        flags = []
        for operand in edge.operands:
            phi = operand.targets[0]
            operands[operand.index - first] = self.pass_operand(operand, self.plan.types[phi])
            if self.has_flag(phi):
                flags.append(self.pass_flag(operand))
        self.leave(edge)
        return operands + flags

    def has_own_code(self, edge: Edge) -> bool:
        """Whether something must happen only if this edge is taken."""
        edits = self.edits
        releases = edge.exit is not None and self._releases.has_code(edge.exit)
        if releases or not all(f.keeps_memory for f in edits.frees.get(edge, ())):
            return True
        return any(operand in edits.allocs or operand in edits.clones for operand in edge.operands)

    def leave(self, edge: Edge) -> None:
        """Frees what ends on an edge, once its operands are ready."""
        self.free_at(edge)
        self._take_exit(edge)

    def _take_exit(self, edge: Edge) -> None:
        if edge.exit is not None and edge not in self._left:
            self._left.add(edge)
            self._releases.leave(edge.exit)

    def free_at(self, position: Position) -> None:
        for free in self.edits.frees.get(position, ()):
            if free.keeps_memory:
                continue
            if free.buffer in self._epilogue.deferred:
                self._epilogue.free(free.buffer)
            elif free.buffer in self._flags:
                self.branch(self._flags[free.buffer], (), partial(self._free, free))
            else:
                self._free(free)

    def free_arenas(self) -> None:
        self._storages.end()

    def _free(self, free: Free) -> Sequence[IrValue]:
        self.free(self._memrefs[free.buffer], free.type)
        return ()

    def _prepare(self, operand: Operand, old: IrValue | None, sizes: Sequence[IrValue]) -> IrValue:
        """The operand's buffer, with the contents that the plan gives it."""
        edits = self.edits
        alloc = edits.allocs.get(operand)
        memref = self._memrefs[operand] = self._allocate(alloc, old, sizes) if alloc else old
        if operand in edits.copies:
            self.copy(old, memref)
        elif operand in edits.fills:
            self.refill(edits.fills[operand].splat, memref)
        return memref

    def refill(self, splat: Splat, memref: IrValue) -> None:
        outer, self.loc = self.loc, splat.op.anchor.location
        self.fill(self.scalar_of(splat, memref), memref, marks_of(splat.op))
        self.loc = outer

    def scalar_of(self, splat: Splat, memref: IrValue) -> IrValue:
        if splat.scalar is not None:
            return splat.scalar
        return self.value("arith.constant", memref.type.element_type, value=splat.attribute)

    def _allocate(self, alloc: Alloc, like: IrValue | None, sizes: Sequence[IrValue]) -> IrValue:
        """The memory of a new buffer, from wherever the plan takes it."""
        if alloc.reuses is not None:
            assert isinstance(alloc.reuses, Operand)
            old = self.edits.allocs[alloc.reuses].type
            memref = reshape(self, self._memrefs[alloc.reuses], old, alloc.type)
        elif alloc.storage is not None:
            home = Home(alloc.storage, alloc.offset)
            memref = self._storages.take(home, alloc.type, self._sizes(alloc, like, sizes))
        elif leases := self.edits.leases.get(alloc.at):
            dynamic = self._sizes(alloc, like, sizes)
            memref = take_lease(self, self._storages, leases[0], alloc.type, dynamic)
        elif draw := self.edits.draws.get(alloc.at):
            memref = self._pools.draw(draw, alloc.type, partial(self._sizes, alloc, like, sizes))
        elif like is not None:
            memref = allocate_like(self, like, alloc.type)
        else:
            memref = self.allocate(alloc.type, self._sizes(alloc, None, sizes))
        self._memrefs[alloc.at] = memref
        return memref

    def _sizes(
        self, alloc: Alloc, like: IrValue | None, given: Sequence[IrValue]
    ) -> Sequence[IrValue]:
        """The dynamic sizes of a new buffer that has a rank."""
        shape = alloc.tensor.shape or ()
        if like is not None:
            return self.dynamic(self.sizes(like, shape), shape)
        if (extents := alloc.at.value.extents) and not given:
            return self.dynamic([*map(self.compute, extents)], shape)
        return given or alloc.sizes or ()

    def _from_tensor(self, value: Value) -> IrValue:
        """The buffer behind a value that stays a tensor."""
        assert value.origin is Origin.TENSOR and value.ir is not None
        points, outer = self.ir.InsertionPoint, self.ip
        self.ip = points.after(value.op.ir) if value.op else points.at_block_begin(value.block.ir)
        memref = self.to_buffer(value.ir, value.type, self.plan.types[value])
        self.ip = outer
        return memref

    def rewrite_body(self, plan: FunctionPlan) -> None:
        function = self.function = plan.function
        self.plan, self.edits, self.loc = plan, plan.edits, function.ir.location
        move_ops(plan.edits)
        self._storages = Storages(self, plan)
        self._pools = Pools(self, plan, self._storages, self._memrefs, self._flags.get)
        self._releases = Releases(self, self._type_reader, plan.edits.disowned)
        self._releases.begin(function)
        self._epilogue = Epilogue(self, plan, self._releases, self._memrefs, self._flags)
        for terminator, _, exit_ in function.exits:
            self.ip, self.loc = self.ir.InsertionPoint(terminator), terminator.location
            self._releases.leave(exit_)
        self.loc = function.ir.location
        for block in function.blocks:
            self._rewrite_block(block)
        for old, new in reversed(self._replaced):
            old.replace_all_uses_with(new)
        self._drop_unreachable(function)
        self._erase_old()
        for action in self._clean_ups:
            action()
        self._epilogue.build()
        self._pools.pop_frames()
        self._memrefs, self._flags = {}, {}
        self._replaced, self._erased, self._clean_ups = [], [], []

    def _erase_old(self) -> None:
        for op in reversed(self._erased):
            op.erase()

    def _drop_unreachable(self, function: Function) -> None:
        """Such blocks may use each other, so they are erased together, inside a throwaway op."""
        if function.unreachable:
            self.ip = False
            bin_ = self.create("scf.execute_region", regions=1)
            for ir_block in function.unreachable:
                ir_block.append_to(bin_.regions[0])
            bin_.erase()

    def _rewrite_block(self, block: Block) -> None:
        for phi in block.arguments:
            if phi.mirrors is not None:
                self.define(phi, self.buffer(phi.mirrors))
            elif phi.origin is not Origin.TENSOR:
                phi.ir.set_type(self.memref_type(self.plan.types[phi]))  # type: ignore[union-attr]
                self.define(phi, phi.ir)
                if self.has_flag(phi):
                    self.define_flag(phi, block.ir.add_argument(self.bit_type, self.loc))
        is_entry = block is self.function.blocks[0] and self.options.plans_memory
        if is_entry or block in self.edits.storages:
            self.ip = self.ir.InsertionPoint.at_block_begin(block.ir)
            if is_entry:
                self._storages.begin(self.provisions[self.function], self.globals)
            else:
                self._storages.begin_iteration(block)
        if block in self.edits.slots:
            self.ip, self.point = self.ir.InsertionPoint.at_block_begin(block.ir), block.start + 1
            self._pools.begin_frame(block)
        if block in self.edits.frees or self.edits.deferred:
            self.ip = self.ir.InsertionPoint.at_block_begin(block.ir)
            self._epilogue.note(block.arguments)
            self.free_at(block)
        for op in self.plan.ops_in(block):
            if op in self.edits.omitted:
                self._erased.append(op.ir)
            else:
                self._rewrite_op(op)

    def _rewrite_op(self, op: Op) -> None:
        """Emits the edits before the op, then the op and its regions, then the edits after it."""
        anchor, edits = op.anchor, self.edits
        ip = self.ip = self.ir.InsertionPoint(anchor)
        self.point = op.start
        loc = self.loc = (op.ir or anchor).location
        storages = edits.storages.get(op, ())
        for storage in storages:
            self._storages.memrefs[storage] = self.allocate(storage.type)
        for operand in op.operands:
            if (operand in edits.allocs or operand in edits.fills) and _is_made_before_lowering(
                operand
            ):
                self.buffer(operand)
        if op in edits.slots:
            self._pools.begin_loop(op)
        self._is_kept = False
        if op in edits.views:
            self._take_view(op, edits.views[op].view)
        elif op in edits.folds:
            self.define_constant(op.results[0], self._folded[op])
        elif op in edits.leases and op not in edits.lends:
            memref = allocate_in_lease(self, self._storages, edits.leases[op][0], op)
            self.replace(anchor.result, memref)
        elif op not in edits.skipped and op not in edits.forgone:
            self._lower(op)
        is_kept = self._is_kept
        if not is_kept and op.ir is anchor:
            self._erased.append(anchor)
        if is_kept:
            for edge in op.edges:
                self._take_exit(edge)
        for region in op.regions:
            for block in region:
                self._rewrite_block(block)
        for result in op.results:
            if result.source is not None and result not in self._memrefs:
                self._memrefs[result] = self.buffer(result.source)
        if op in edits.frees or storages or op.receipts or op in edits.slots or edits.deferred:
            self.ip, self.loc = self.ir.InsertionPoint.after(anchor) if is_kept else ip, loc
            self._epilogue.note([*op.operands, *op.results])
            for receipt in op.receipts:
                self._releases.receive(receipt)
            if op in edits.slots:
                self._pools.end_loop(op)
            self.free_at(op)
            for storage in storages:
                self.free(self._storages.memrefs[storage], storage.type)

    def _lower(self, op: Op) -> None:
        op.model.lower(op, self)

    def _take_view(self, op: Op, view: View) -> None:
        source, result = op.operands[0], op.results[0]
        memref = None if isinstance(view, Memref) else self.buffer(source)
        old, new = self.type_of(source), self.type_of(result)
        self.define(result, take_view(self, view, memref, old, new))


def _outermost_unregistered(op: IrOperation) -> IrOperation | None:
    """The outermost unregistered loop or branch around `op`, if there is one.

    MLIR looks up no symbol from inside such an op, so a global must be loaded before it.
    """
    found = None
    while REGISTRY.users_names and (op := op.parent) is not None:
        traits = traits_of(op.name)
        if traits.side_effects.role is not Role.CONTROL and not traits.parallel:
            break  # It may be isolated from above.
        if not op.context.is_registered_operation(op.name):
            found = op
    return found


def _is_made_before_lowering(operand: Operand) -> bool:
    """Whether the operand's buffer can be made before its op's lowering is asked."""
    if operand.op.is_exit or operand.on_memref or operand.inserted_at:
        return False  # It is made on the edge that passes it, or where the lowering has its memref.
    return operand.value.ir is not None or operand.value.type.is_static


def move_ops(edits: Edits) -> None:
    """Puts the ops of each reordered block in their planned order."""
    for block, (numbers, moved) in edits.reorders.values():
        ops = list(ops_in(block.ir))
        for position in reversed(moved):
            ops[numbers[position]].move_before(ops[numbers[position + 1]])
