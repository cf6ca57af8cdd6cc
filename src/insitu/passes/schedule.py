"""The order of the ops in each block, kept up while pure ops move earlier.

MLIR's own `is_before_in_block` renumbers the block after a few insertions, which is quadratic.
"""

from collections.abc import Iterable
from itertools import count
from math import inf

from insitu.bindings import IrBlock, IrOperation, IrValue
from insitu.limits import SEARCH
from insitu.passes.editing import Editor

MOVABLE = (
    *("arith.", "index.", "affine.apply", "affine.min", "affine.max", "linalg.fill"),
    *("tensor.cast", "tensor.collapse_shape", "tensor.dim", "tensor.empty", "tensor.expand_shape"),
    *("tensor.extract_slice", "tensor.insert_slice", "memref.cast", "memref.subview"),
)
# Ops of these dialects reach memory only through memrefs that they name.
TRANSPARENT = (
    *("affine.", "arith.", "complex.", "index.", "linalg.", "math.", "scf.", "tensor.", "vector."),
    "bufferization.alloc_tensor",
)
MEMREF_VIEWS = ("memref.cast", "memref.dim", "memref.subview")


class Schedule:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._ticks = count()
        # Ordered as tuples. Each ends in infinity, which leaves room just before it.
        self._positions: dict[IrValue | IrBlock, tuple[float, ...]] = {}
        self._last_access: dict[IrBlock, tuple[float, ...]] = {}
        self._hold_accesses: set[IrOperation] = set()

    def enter(self, op: IrOperation) -> None:
        """Takes the ops in program order, and each after those in its regions."""
        if op.name == "tensor.parallel_insert_slice":
            op = op.parent.operation  # Ops are put before this one, ahead of its own turn.
        self._positions[_key(op)] = (next(self._ticks), inf)

    def leave(self, op: IrOperation) -> None:
        if op in self._hold_accesses or self._may_access(op):
            self._hold_accesses.discard(op)
            self._last_access[op.block] = self._positions[_key(op)]
            self._hold_accesses.add(op.parent.operation)

    def note_before(self, op: IrOperation, anchor: IrOperation) -> None:
        self._positions[_key(op)] = (*self._positions[_key(anchor)][:-1], next(self._ticks), inf)

    def touches_memory_from(self, op: IrOperation) -> bool:
        """Whether `op`, or an op of its block that was left after it, may access any memref."""
        return self._last_access.get(op.block, ()) >= self._positions[_key(op)]

    def hoist(self, values: Iterable[IrValue], anchor: IrOperation) -> bool:
        """Moves up what it takes to define `values` before `anchor`, or else moves nothing."""
        block, limit = anchor.block, self._positions[_key(anchor)]
        late: dict[IrOperation, tuple[float, ...]] = {}
        pending = list(values)
        while pending:
            op = self._editor.producer(pending.pop())
            if op is None or op in late or op.block != block:
                continue
            position = self._positions.get(_key(op))  # A module's body has no order.
            if position is not None and position < limit:
                continue
            is_movable = op != anchor and op.name.startswith(MOVABLE)
            if position is None or not is_movable or len(late) == SEARCH.hoisted_ops:
                return False
            late[op] = position
            pending += op.operands
        for op in sorted(late, key=late.__getitem__):
            op.move_before(anchor)
            self.note_before(op, anchor)
        return True

    def _may_access(self, op: IrOperation) -> bool:
        if not op.name.startswith(TRANSPARENT):
            return op.name not in MEMREF_VIEWS
        memrefs = (self._editor.ir.MemRefType, self._editor.ir.UnrankedMemRefType)
        return any(isinstance(operand.type, memrefs) for operand in op.operands)


def _key(op: IrOperation) -> IrValue | IrBlock:
    """An op's hash changes with its operands, so it makes no key.

    Of a block's ops with no result, only the latest is ever asked for.
    """
    return op.results[0] if len(op.results) else op.block
