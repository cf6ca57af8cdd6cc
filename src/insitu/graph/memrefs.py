"""Shows the analysis what the input does to memrefs that it also uses as tensors.

The memory behind such memrefs becomes a value of the graph. Each op on it gets a hidden operand, so
the conflict test covers it like any other.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from insitu.bindings import IrValue
from insitu.graph.memref_flow import MemrefFlow, Site, Use
from insitu.graph.models import REGISTRY, UNKNOWN
from insitu.graph.nodes import Cause, Op, Operand, Origin, Priority, Reason, Value
from insitu.graph.types import TensorType
from insitu.graph.views import Memref

if TYPE_CHECKING:
    from insitu.graph.read import Reader

CALLS = ("func.call", "func.call_indirect", "llvm.call")
# Their own models show what they do to their memref.
BORROWERS = ("bufferization.to_tensor", "bufferization.materialize_in_destination")


@dataclass(slots=True)
class Bridges:
    reader: Reader
    has_memrefs: bool = False
    walked: list[Site] = field(default_factory=list)  # every op, from the first memref on
    _exposed: list[Value] = field(default_factory=list)
    _borrowed: list[tuple[Op, IrValue, TensorType]] = field(default_factory=list)
    _globals: dict[str, Value] = field(default_factory=dict)
    _views: dict[IrValue, Memref] = field(default_factory=dict)
    _ops: dict[int, Op] = field(default_factory=dict)  # by the identity of their handles

    def expose(self, memref: Value) -> None:
        """`memref` is the buffer of a tensor, handed to the input's own ops."""
        self._exposed.append(memref)

    def borrow(self, op: Op, memref: IrValue, type_: TensorType) -> None:
        """`op` reads its result from `memref`, or copies its operand there."""
        self._borrowed.append((op, memref, type_))

    def global_memory(self, name: str, type_: TensorType) -> Value:
        if name not in self._globals:
            self._globals[name] = self._memory(type_)
            self._globals[name].read_only = True
        return self._globals[name]

    def access(self, op: Op, memory: Value, *, writes: bool) -> Operand:
        operand = self.reader.hidden_operand(op, memory)
        operand.on_memref, operand.writes = True, writes
        operand.priority = Priority.REQUIRED
        return operand

    def link(self) -> None:
        function = self.reader.function
        calls = (
            [op for op in function.ops if op.name in CALLS]
            if self._borrowed or self._globals
            else []
        )
        for variable in self._globals.values():
            for op in (*calls, *function.returns):  # Anyone may store to it then.
                self.access(op, variable, writes=True)
        if not self._exposed and not self._borrowed:
            return
        flow = MemrefFlow(self.walked, self.reader.ir)
        function.memref_ticks = flow.ticks
        self._ops = {id(op.ir): op for op in function.ops}
        members: dict[IrValue, list[IrValue]] = {}
        for memref in flow.uses:
            members.setdefault(flow.groups.find(memref), []).append(memref)
        borrowed = {flow.groups.find(memref): type_ for _, memref, type_ in self._borrowed}
        memories = {}
        for exposed in self._exposed:
            group, views = flow.groups.find(exposed.ir), flow.views_of(exposed.ir)
            # A tensor taken from it must be known to lie in this buffer and no other.
            is_mixed = group in borrowed and any(view not in views for view in members[group])
            if self._follow(exposed, _uses_of(views, flow), is_lost=is_mixed):
                memories[group] = exposed
        with_globals = {flow.groups.find(memref) for memref in flow.globals.values()}
        for group, type_ in borrowed.items():
            if group not in memories:
                memory = memories[group] = self._memory(type_)
                self._show(_uses_of(members[group], flow), memory)
                for call in calls if group in with_globals else ():
                    self.access(call, memory, writes=True)
        for op, memref, _ in self._borrowed:
            self._join(op, memref, memories[flow.groups.find(memref)])
        function.ops.sort(key=lambda op: op.start)
        for block in {op.block for op in function.ops}:
            block.ops.sort(key=lambda op: op.start)

    def _memory(self, type_: TensorType) -> Value:
        function = self.reader.function
        memory = self.reader.hidden_value(type_, function.blocks[0])
        memory.origin = Origin.MEMREF
        function.values.insert(0, memory)
        return memory

    def _follow(self, memref: Value, uses: list[Use], *, is_lost: bool) -> bool:
        """Makes each use an access of the tensor's buffer, unless the memref gets out of sight."""
        # A caller could not tell that its argument lives on in a memref.
        is_strict = self.reader.options.deallocate or bool(self.reader.function.parameters)
        memref.escapes = is_lost or any(use.loses_sight(memref.block.depth) for use in uses)
        if not memref.escapes:
            self._show(uses, memref)
        elif memref.source and (is_strict or memref.block.loop):
            # Only a buffer of its own can be left to the input without a clash.
            memref.source.priority, memref.source.reason = Priority.NEVER, Reason(Cause.OWNERSHIP)
        memref.read_only = False  # That promise binds the memref's users, not the tensor's.
        return not memref.escapes

    def _show(self, uses: list[Use], memory: Value) -> None:
        written: dict[Op, bool] = {}
        for use in uses:
            if use.site.op.name not in BORROWERS:
                op = self._op_at(use.site)
                written[op] = written.get(op, False) or (use.may_write and not memory.read_only)
        for op, writes in written.items():
            self.access(op, memory, writes=writes)

    def _join(self, op: Op, memref: IrValue, memory: Value) -> None:
        reader = self.reader
        if memref not in self._views:
            type_ = reader.types.buffer_type(memref.type)
            self._views[memref] = Memref(memref, type_, reader.definition(memref)[0])
        view = self._views[memref]
        if op.results:
            (operand,) = op.operands
            operand.value = memory
            memory.uses.append(operand)
            op.results[0].view = view
            is_writable = "writable" in op.anchor.attributes
            memory.read_only |= memory.origin is Origin.MEMREF and not is_writable
        else:
            op.destination = self.access(op, memory, writes=True)
            op.destination.window = op.operands[0].lands = view
            # Without the promise, another tensor may lie in this very memory.
            op.may_forward = "restrict" in op.anchor.attributes or len(self._borrowed) == 1

    def _op_at(self, site: Site) -> Op:
        ir_op, tick, block = site
        if id(ir_op) not in self._ops:
            anchor = ir_op.parent if ir_op.parent.name == "vector.mask" else ir_op
            model = REGISTRY.by_name[UNKNOWN]
            op = Op(ir_op, ir_op.name, model, block, tick, tick, tick, [], [], anchor)
            block.ops.append(op)
            self.reader.function.ops.append(op)
            self._ops[id(ir_op)] = op
        return self._ops[id(ir_op)]


def _uses_of(memrefs: Iterable[IrValue], flow: MemrefFlow) -> list[Use]:
    return [use for memref in memrefs for use in flow.uses.get(memref, ())]
