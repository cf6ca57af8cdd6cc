"""Shows the analysis what the input does to memrefs that it also uses as tensors.

Memrefs that may share memory form a group, and a group that meets a tensor becomes one value of the
graph. Each op on the group gets a hidden operand, so the conflict test covers it like any other.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from insitu.bindings import IrAttribute, IrOperation, IrValue
from insitu.graph.models import REGISTRY, UNKNOWN
from insitu.graph.nodes import Block, Cause, Op, Operand, Origin, Priority, Reason, Value
from insitu.graph.types import TensorType
from insitu.graph.views import Memref
from insitu.partition import Partition

if TYPE_CHECKING:
    from insitu.graph.read import Reader

# Any other op may write each memref that it is given.
READERS = {
    "affine": ("load", "vector_load"),
    "bufferization": ("clone", "to_tensor"),
    "memref": (
        *("assume_alignment", "dim", "extract_strided_metadata", "load", "rank"),
        *("cast", "memory_space_cast", "reinterpret_cast", "subview", "transpose", "view"),
        *("collapse_shape", "expand_shape", "reshape"),
    ),
    "vector": ("gather", "load", "maskedload", "transfer_read"),
}
# After these, nothing tells how long a memref is in use.
LOSES_SIGHT = frozenset(
    {"memref.dealloc", "bufferization.dealloc", "memref.extract_aligned_pointer_as_index"}
)


class Survey(NamedTuple):
    groups: Partition[IrValue]
    users: list[tuple[tuple[IrOperation, int, Block], list[tuple[int, IrValue]]]]
    lost: list[IrValue]  # memrefs that pass out of sight
    globals: dict[IrAttribute, IrValue]  # a memref of each, which any call may write


@dataclass(slots=True)
class Bridges:
    reader: Reader
    has_memrefs: bool = False
    walked: list[tuple[IrOperation, int, Block]] = field(default_factory=list)  # from then on
    _exposed: list[Value] = field(default_factory=list)
    _borrowed: list[tuple[Op, IrValue, TensorType]] = field(default_factory=list)
    _globals: dict[str, Value] = field(default_factory=dict)
    _views: dict[IrValue, Memref] = field(default_factory=dict)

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
        for variable in self._globals.values():
            for op in (*function.calls, *function.returns):  # Anyone may store to it then.
                self.access(op, variable, writes=True)
        if not self._exposed and not self._borrowed:
            return
        found = self._group()
        groups = found.groups
        memories = self._memories(groups, found.lost)
        for group in {groups.find(memref): None for memref in found.globals.values()}:
            for call in function.calls if group in memories else ():
                self.access(call, memories[group], writes=True)
        for op, memref, _ in self._borrowed:
            self._join(op, memref, memories[groups.find(memref)])
        bridges = {op.start for op, _, _ in self._borrowed}
        ops = {id(op.ir): op for op in function.ops}
        for (ir_op, tick, block), memrefs in found.users:
            function.memref_ticks.append(tick)
            written: dict[Value, bool] = {}
            for index, memref in memrefs:
                memory = memories.get(groups.find(memref))
                if memory is not None and tick not in bridges:
                    is_promised = memory.read_only and memory.origin is not Origin.MEMREF
                    writes = _may_write(ir_op, index) and not is_promised
                    written[memory] = written.get(memory, False) or writes
            for memory, writes in written.items():
                if id(ir_op) not in ops:
                    ops[id(ir_op)] = self._add_op(ir_op, tick, block)
                self.access(ops[id(ir_op)], memory, writes=writes)
        for memref in self._exposed:
            memref.read_only = False  # The promise binds the memref's users, not the tensor's.
        function.ops.sort(key=lambda op: op.start)
        for changed in {op.block for op in function.ops}:
            changed.ops.sort(key=lambda op: op.start)

    def _memory(self, type_: TensorType) -> Value:
        function = self.reader.function
        memory = self.reader.hidden_value(type_, function.blocks[0])
        memory.origin = Origin.MEMREF
        function.values.insert(0, memory)
        return memory

    def _group(self) -> Survey:
        ir = self.reader.ir
        kinds = (ir.MemRefType, ir.UnrankedMemRefType)
        found = Survey(Partition(), [], [], {})
        groups, users, lost, by_global = found
        for ir_op, tick, block in self.walked:
            if ir_op.name == "memref.get_global":
                first = by_global.setdefault(ir_op.attributes["name"], ir_op.result)
                groups.join(first, ir_op.result)
            memrefs = [
                pair for pair in enumerate(ir_op.operands) if isinstance(pair[1].type, kinds)
            ]
            if not memrefs:
                continue
            users.append(((ir_op, tick, block), memrefs))
            reached = [] if ir_op.name == "bufferization.clone" else list(ir_op.results)
            holders = [ir_op]
            leaves = ir_op.name.endswith(("yield", "return", "condition")) or len(ir_op.successors)
            if leaves and block.parent is not None:
                holders.append(block.parent.anchor)
                reached += block.parent.anchor.results
            inner = [b for holder in holders for region in holder.regions for b in region.blocks]
            reached += [slot for b in (*inner, *ir_op.successors) for slot in b.arguments]
            reached = [value for value in reached if isinstance(value.type, kinds)]
            if reached:
                for value in (*reached, *(memref for _, memref in memrefs)):
                    groups.join(reached[0], value)
            if leaves or ir_op.name in LOSES_SIGHT:
                lost += [memref for _, memref in memrefs]
            elif ir_op.name == "memref.store":
                lost += [memref for index, memref in memrefs if index == 0]
        return found

    def _memories(self, groups: Partition[IrValue], lost: list[IrValue]) -> dict[IrValue, Value]:
        memories: dict[IrValue, Value] = {}
        out_of_sight = {groups.find(memref) for memref in lost}
        by_group: dict[IrValue, list[Value]] = {}
        for memref in self._exposed:
            by_group.setdefault(groups.find(memref.ir), []).append(memref)
        for group, memrefs in by_group.items():
            if len(memrefs) == 1 and group not in out_of_sight:
                memories[group] = memrefs[0]
                continue
            for memref in memrefs:
                memref.escapes = True
                # Only a buffer of its own can be left to the input without a leak or a clash.
                if memref.source and (self.reader.options.deallocate or memref.block.loop):
                    memref.source.priority = Priority.NEVER
                    memref.source.reason = Reason(Cause.OWNERSHIP)
        for _, memref, type_ in self._borrowed:
            if groups.find(memref) not in memories:
                memories[groups.find(memref)] = self._memory(type_)
        return memories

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
            memory.read_only |= (
                memory.origin is Origin.MEMREF and "writable" not in op.anchor.attributes
            )
        else:
            op.destination = self.access(op, memory, writes=True)
            op.destination.window = op.operands[0].lands = view

    def _add_op(self, ir_op: IrOperation, tick: int, block: Block) -> Op:
        op = Op(
            ir_op, ir_op.name, REGISTRY.by_name[UNKNOWN], block, tick, tick, tick, [], [], ir_op
        )
        block.ops.append(op)
        self.reader.function.ops.append(op)
        return op


def _may_write(op: IrOperation, index: int) -> bool:
    if op.name.startswith("linalg.") and "operandSegmentSizes" in op.attributes:
        return bool(index >= op.attributes["operandSegmentSizes"][0])
    dialect, _, name = op.name.partition(".")
    return index == 1 if op.name == "memref.copy" else name not in READERS.get(dialect, ())
