"""The order of the ops in each block, kept up while pure ops move earlier.

Each op has a position, and within a block positions compare as the ops stand. MLIR's own
`is_before_in_block` renumbers the block after a few insertions, which is quadratic.
"""

from collections.abc import Callable, Iterable
from itertools import count
from math import inf

from insitu.passes.stops import Stops
from insitu.support.bindings import IrBlock, IrOperation, IrValue
from insitu.support.editing import is_memref, producer_of
from insitu.support.limits import SEARCH

MOVABLE = (
    *("arith.", "index.", "affine.apply", "affine.min", "affine.max", "linalg.fill"),
    *("tensor.cast", "tensor.collapse_shape", "tensor.dim", "tensor.empty", "tensor.expand_shape"),
    *("tensor.extract_slice", "tensor.insert_slice", "memref.cast", "memref.subview"),
)
ALWAYS_HARMLESS = ("arith.constant", "tensor.empty")  # These may also overtake an assertion.
# Ops of these dialects reach memory only through memrefs that they name.
TRANSPARENT = (
    *("affine.", "arith.", "complex.", "index.", "linalg.", "math.", "scf.", "tensor.", "vector."),
    "bufferization.alloc_tensor",
)
MEMREF_VIEWS = ("memref.cast", "memref.dim", "memref.subview")


Position = tuple[float, ...]


class _Latest:
    """The last op of each block that has some property, or holds an op which has."""

    def __init__(self, has_property: Callable[[IrOperation], bool]) -> None:
        self.positions: dict[IrBlock, Position] = {}
        self._has_property = has_property
        self._holders: set[IrOperation] = set()

    def note(self, op: IrOperation, position: Position) -> None:
        if op in self._holders or self._has_property(op):
            self._holders.discard(op)
            self.positions[op.block] = position
            self._holders.add(op.parent.operation)


class BlockOrder:
    """Call `enter` and then `leave` for each op. Questions between the two leave that op out."""

    def __init__(self, stops: Stops) -> None:
        self._points = count()
        # Positions are tuples that end in infinity, so there is always room just before one:
        # ops put before (5, inf) get (5, 8, inf) and then (5, 9, inf).
        self._positions: dict[IrValue | IrBlock, Position] = {}
        self._accesses = _Latest(_may_access)
        self._stops = _Latest(stops.may_stop)

    def enter(self, op: IrOperation) -> None:
        """Takes the ops in program order, and each after those in its regions."""
        self._positions[_key(statement_of(op))] = (next(self._points), inf)

    def leave(self, op: IrOperation) -> None:
        position = self._positions.get(_key(op), ())
        self._accesses.note(op, position)
        self._stops.note(op, position)

    def note_before(self, op: IrOperation, anchor: IrOperation) -> None:
        """Gives a position to an op that has been put just before `anchor`."""
        self._positions[_key(op)] = (*self._positions[_key(anchor)][:-1], next(self._points), inf)

    def touches_memory_from(self, op: IrOperation) -> bool:
        """Whether `op`, or one of those visited after it in its block, may access any memref."""
        return self._accesses.positions.get(op.block, ()) >= self._positions[_key(op)]

    def may_stop_from(self, op: IrOperation) -> bool:
        """Whether `op`, or one of those visited after it in its block, may stop the program."""
        return self._stops.positions.get(op.block, ()) >= self._positions[_key(op)]

    def hoist(self, values: Iterable[IrValue], anchor: IrOperation) -> bool:
        """Moves up what it takes to define `values` before `anchor`, or else moves nothing."""
        block, limit = anchor.block, self._positions[_key(anchor)]
        late: dict[IrOperation, Position] = {}
        movable = ALWAYS_HARMLESS if self.may_stop_from(anchor) else MOVABLE
        pending = list(values)
        while pending:
            op = producer_of(pending.pop())
            if op is None or op in late or op.block != block:
                continue
            position = self._positions.get(_key(op))  # A module's body has no order.
            if position is not None and position < limit:
                continue
            is_movable = op != anchor and op.name.startswith(movable)
            if position is None or not is_movable or len(late) == SEARCH.hoisted_ops:
                return False
            late[op] = position
            pending += op.operands
        for op in sorted(late, key=late.__getitem__):
            op.move_before(anchor)
            self.note_before(op, anchor)
        return True


def statement_of(op: IrOperation) -> IrOperation:
    """The op before which others can be put: an scf.forall's terminator holds only insertions."""
    return op.parent.operation if op.name == "tensor.parallel_insert_slice" else op


def _may_access(op: IrOperation) -> bool:
    if not op.name.startswith(TRANSPARENT):
        return op.name not in MEMREF_VIEWS
    return any(is_memref(operand.type) for operand in op.operands)


def _key(op: IrOperation) -> IrValue | IrBlock:
    """What stands for the op in a table. Its own hash changes with its operands.

    Ops with no result share the key of their block: only the latest of them is ever asked for.
    """
    return op.results[0] if len(op.results) else op.block
