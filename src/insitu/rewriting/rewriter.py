"""Rewrites one function's body: makes each op's buffers, lets its model lower it, and frees.

New ops go in beside the old, which are erased together at the end. Until then every handle that the
graph holds stays valid, and replaced scalars may still be used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from insitu.memory.layouts import buffer_type, new_type
from insitu.memory.ownership import arriving_ownership
from insitu.program.nodes import (
    HIDDEN,
    Block,
    Buffer,
    Contents,
    Edge,
    Fill,
    Function,
    Op,
    Operand,
    Origin,
    Ownership,
    Storage,
    Transfer,
    Value,
)
from insitu.program.types import BufferType
from insitu.program.views import Memref
from insitu.rewriting.builder import Builder
from insitu.rewriting.globals import Globals
from insitu.rewriting.release_ops import Releases
from insitu.rewriting.view_ops import allocate_like, take_view
from insitu.support.bindings import IrAttribute, IrOperation, IrValue

if TYPE_CHECKING:
    from insitu.plan.result import Plan


class Rewriter(Builder):
    """What a lowering works with. Each op's operands are ready by the time it is called."""

    def __init__(self, ir: Any, plan: Plan) -> None:
        super().__init__(ir, plan.options)
        self.plan = plan
        self.globals = Globals(self)
        self.function: Function = None  # type: ignore[assignment]
        self._memrefs: dict[Value | Operand | Buffer | Storage, IrValue] = {}
        self._flags: dict[Buffer, IrValue] = {}
        self._replaced: list[tuple[IrValue, IrValue]] = []
        self._erased: list[IrOperation] = []
        self._clean_ups: list[Callable[[], object]] = []
        self._is_kept = False
        self._releases = Releases(self)
        self._left: set[Edge] = set()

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
        if like is not None and not source.in_place and source not in self._memrefs:
            self._memrefs[source] = self._allocate(source, like, ())
        return self.buffer(source, sizes)

    def buffer(self, operand: Operand, sizes: Sequence[IrValue] = ()) -> IrValue:
        """The memref that the op is to work on. A view op gets the memref to take its view of."""
        if operand.in_place and operand.contents is Contents.NONE:
            return self.memref(operand.value)
        if operand.unbufferized or operand.narrowed_to:
            return self.memref(operand.value)
        memref = self._memrefs.get(operand)
        if memref is None:
            old = self.memref(operand.value) if operand.touches_value else None
            memref = self._memrefs[operand] = self._prepare(operand, old, sizes)
        return memref

    def memref(self, value: Value) -> IrValue:
        memref = self._memrefs.get(value)
        if memref is None:
            memref = self._memrefs[value] = self._from_tensor(value)
        return memref

    def define(self, value: Value, memref: IrValue) -> None:
        """Says which memref a result is. One that is just its operand's buffer needs no telling."""
        source = value.source
        if source is not None and not source.in_place and source.narrowed_to is value:
            memref = self._prepare(source, memref, ())
        self._memrefs[value] = memref
        if value.buffer.value is value:
            self._memrefs[value.buffer] = memref

    def land(self, source: Operand, target: Callable[[], IrValue]) -> None:
        """Brings `source` to the memref that `target` builds, unless it is there already."""
        if source.contents is Contents.RECOMPUTE and source.value.fill is not None:
            self.refill(source.value.fill, target())
        elif source.lands_by_copy or (source.lands is None and not source.value.undefined):
            self.copy(self.buffer(source), target())

    def define_flag(self, value: Value, flag: IrValue) -> None:
        self._flags[value.buffer] = flag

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
        """The memref that an edge passes for `operand`."""
        memref = self.buffer(operand)
        if operand.transfer is not Transfer.CLONE_IF_UNOWNED:
            return self.cast(memref, type_)

        def copied() -> list[IrValue]:
            plain = type_.contiguous(operand.value.type.shape)
            fresh = allocate_like(self, memref, plain if plain.fits(type_) else type_)
            self.copy(memref, fresh)
            return [self.cast(fresh, type_)]

        flag, types = self._flags[operand.buffer], [self.memref_type(type_)]
        return self.branch(flag, types, lambda: [self.cast(memref, type_)], copied)[0]

    def pass_flag(self, operand: Operand) -> IrValue:
        """Whether the other end of an edge owns what `operand` passes."""
        ownership = arriving_ownership(operand)
        if ownership is Ownership.SOMETIMES:
            return self._flags[operand.buffer]
        return self.bit(ownership is Ownership.ALWAYS)

    def pass_edge(self, edge: Edge, operands: list[IrValue], first: int = 0) -> list[IrValue]:
        """Builds an edge's code. Takes its operands from `first` on; gives them, then its flags."""
        flags = []
        for operand in edge.operands:
            phi = operand.targets[0]
            operands[operand.index - first] = self.pass_operand(operand, phi.layout)
            if has_flag(phi):
                flags.append(self.pass_flag(operand))
        self.leave(edge)
        return operands + flags

    def leave(self, edge: Edge) -> None:
        """Frees what ends on an edge, once its operands are ready."""
        self.free_all(edge.frees)
        self._take_exit(edge)

    def _take_exit(self, edge: Edge) -> None:
        if edge.exit is not None and edge not in self._left:
            self._left.add(edge)
            self._releases.leave(edge.exit)

    def free_all(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.ownership is Ownership.NEVER or buffer.is_reused or buffer.home:
                continue
            if buffer.ownership is Ownership.ALWAYS:
                self._free(buffer)
            else:
                self.branch(self._flags[buffer], (), lambda buffer=buffer: self._free(buffer))  # type: ignore[misc]

    def free_arena(self) -> None:
        arena = self.function.arena
        if arena is not None and arena.result is None:
            self.free(self._memrefs[arena], arena.type)

    def _free(self, buffer: Buffer) -> Sequence[IrValue]:
        type_ = new_type(buffer.site) if buffer.site else buffer.holder.layout
        self.free(self._memrefs[buffer], type_)
        return ()

    def _prepare(self, operand: Operand, old: IrValue | None, sizes: Sequence[IrValue]) -> IrValue:
        """The operand's buffer, with the contents that the plan gives it."""
        memref = old if operand.in_place else self._allocate(operand, old, sizes)
        if operand.contents is Contents.COPY:
            self.copy(old, memref)
        elif operand.contents is Contents.RECOMPUTE:
            assert operand.named.fill is not None
            self.refill(operand.named.fill, memref)
        return memref

    def refill(self, fill: Fill, memref: IrValue) -> None:
        outer, self.loc = self.loc, fill.op.anchor.location
        self.fill(self.scalar_of(fill, memref), memref, self.attributes(fill.op, ["value"]))
        self.loc = outer

    def scalar_of(self, fill: Fill, memref: IrValue) -> IrValue:
        if fill.scalar is not None:
            return fill.scalar
        return self.value("arith.constant", memref.type.element_type, value=fill.attribute)

    def _allocate(self, operand: Operand, old: IrValue | None, sizes: Sequence[IrValue]) -> IrValue:
        buffer, type_ = operand.buffer, new_type(operand)
        if buffer.reuses is not None:
            memref = self._memrefs[buffer.reuses]
        elif buffer.home is not None:
            memref = self._memrefs[buffer.home]
            if buffer.home.is_arena:
                offset = self.index(buffer.offset)
                memref = self.value("memref.view", self.memref_type(type_), memref, offset)
        elif old is not None:
            memref = allocate_like(self, old, type_)
        else:
            named = operand.named
            if named.extents and not sizes:
                sizes = self.dynamic([*map(self.compute, named.extents)], named.type.shape or ())
            memref = self.allocate(type_, sizes or named.sizes or ())
        self._memrefs[buffer] = memref
        return memref

    def _from_tensor(self, value: Value) -> IrValue:
        """The buffer behind a value that stays a tensor."""
        assert value.origin is Origin.TENSOR and value.ir is not None
        points, outer = self.ir.InsertionPoint, self.ip
        self.ip = points.after(value.op.ir) if value.op else points.at_block_begin(value.block.ir)
        type_, mark = self.memref_type(value.layout), self.ir.UnitAttr.get()
        memref = self.value("bufferization.to_buffer", type_, value.ir, read_only=mark)
        self.ip = outer
        return memref

    def rewrite_body(self, function: Function) -> None:
        self.function, self.loc = function, function.ir.location
        for flags in function.flags:
            self._releases.begin(flags)
        for terminator, _, exit_ in function.exits:
            self.ip, self.loc = self.ir.InsertionPoint(terminator), terminator.location
            self._releases.leave(exit_)
        self.loc = function.ir.location
        if function.arena is not None:
            self.ip = self.ir.InsertionPoint.at_block_begin(function.blocks[0].ir)
            self._memrefs[function.arena] = self.allocate(function.arena.type)
        for block in function.blocks:
            self._rewrite_block(block)
        for old, new in reversed(self._replaced):
            old.replace_all_uses_with(new)
        self._drop_unreachable(function)
        self._erase_old()
        for action in self._clean_ups:
            action()
        self._memrefs, self._flags = {}, {}
        self._replaced, self._erased, self._clean_ups = [], [], []

    def _erase_old(self) -> None:
        for op in reversed(self._erased):
            op.erase()

    def _drop_unreachable(self, function: Function) -> None:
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
                phi.ir.set_type(self.memref_type(phi.layout))  # type: ignore[union-attr]
                self.define(phi, phi.ir)
                if has_flag(phi):
                    self.define_flag(phi, block.ir.add_argument(self.bit_type, self.loc))
        if block.frees:
            self.ip = self.ir.InsertionPoint.at_block_begin(block.ir)
            self.free_all(block.frees)
        for op in block.ops:
            if op.elided:
                self._erased.append(op.ir)
            else:
                self._rewrite_op(op)

    def _rewrite_op(self, op: Op) -> None:
        anchor = op.anchor
        ip = self.ip = self.ir.InsertionPoint(anchor)
        self.point = op.start
        loc = self.loc = (op.ir or anchor).location
        for storage in op.storage:
            self._memrefs[storage] = self.allocate(storage.type)
        for operand in op.operands:
            if (operand.contents is not Contents.NONE or not operand.in_place) and _is_early(
                operand
            ):
                self.buffer(operand)
        self._is_kept = False
        if op.as_view:
            self.take_view(op)
        else:
            self._lower(op)
        is_kept = self._is_kept
        if not is_kept and op.ir is anchor:
            self._erased.append(anchor)
        for edge in op.edges if is_kept else ():
            self._take_exit(edge)
        for region in op.regions:
            for block in region:
                self._rewrite_block(block)
        for result in op.results:
            if result.source is not None and result not in self._memrefs:
                self._memrefs[result] = self.buffer(result.source)
        if op.frees or op.storage or op.receipts:
            self.ip, self.loc = self.ir.InsertionPoint.after(anchor) if is_kept else ip, loc
            for receipt in op.receipts:
                self._releases.receive(receipt)
            self.free_all(op.frees)
            for storage in op.storage if self.options.convention.frees_buffers else ():
                self.free(self._memrefs[storage], storage.type)

    def _lower(self, op: Op) -> None:
        op.model.lower(op, self)

    def take_view(self, op: Op) -> None:
        source, result = op.operands[0], op.results[0]
        if result.view is not None:
            old = source.value.layout if result.view.narrows else buffer_type(source)
            memref = None if isinstance(result.view, Memref) else self.buffer(source)
            self.define(result, take_view(self, result.view, memref, old, result.layout))


def has_flag(value: Value) -> bool:
    return value.buffer.value is value and value.buffer.ownership is Ownership.SOMETIMES


def _is_early(operand: Operand) -> bool:
    """Whether the operand's buffer is made before its op's lowering is asked."""
    if operand.op.edges and not operand.op.regions:
        return False  # It is made on the edge that passes it.
    if operand.on_memref or operand.unbufferized or operand.narrowed_to or operand.lands:
        return False
    return operand.named.ir is not None or operand.named.type.is_static
