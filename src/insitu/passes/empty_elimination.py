"""`--eliminate-empty-tensors`: starts a computation in the place that its result is copied to.

    %e = tensor.empty()                          %e = tensor.extract_slice %t[2] [4] [1]
    %r = linalg.fill ... outs(%e)           =>   %r = linalg.fill ... outs(%e)
    tensor.insert_slice %r into %t[2] [4] [1]    tensor.insert_slice %r into %t[2] [4] [1]

Any tensor of the right shape may stand for an empty one, so no value changes. The slice is taken
only where the insertion is sure to follow, which keeps it in bounds: not before an op that may stop
the program, unless it is a fixed window of a new tensor.
"""

from collections.abc import Iterator
from typing import Any

from insitu.passes.block_order import BlockOrder, statement_of
from insitu.passes.stops import Stops
from insitu.passes.update_chains import Chains, Use
from insitu.support.bindings import IrBlock, IrModule, IrOperation, IrType, IrValue, bindings_of
from insitu.support.editing import all_ops, operation_of, producer_of
from insitu.support.op_builder import before

MATERIALIZE = "bufferization.materialize_in_destination"
SLICING = ("tensor.insert_slice", "tensor.parallel_insert_slice")
# Each copies its first operand to its second.
INSERTIONS = frozenset({*SLICING, MATERIALIZE, "linalg.copy"})
WINDOW = ("static_offsets", "static_sizes", "static_strides")


def eliminate_empty_tensors(module: IrModule | IrOperation) -> None:
    for empty in replace_empty_tensors(operation_of(module)):
        if next(empty.uses, None) is None:
            empty.owner.erase()


def replace_empty_tensors(root: IrOperation) -> set[IrValue]:
    """Erases no op, and gives the empty tensors that have lost a use."""
    ops = all_ops(root)
    if not any(op.name == "tensor.empty" for op in ops):
        return set()
    elimination = _Elimination(ops)
    for op in ops[:-1]:  # The last is the root, which is not to be moved.
        elimination.visit(op)
    return elimination.replaced


class _Elimination:
    def __init__(self, ops: list[IrOperation]) -> None:
        self.replaced: set[IrValue] = set()
        self._ranked = bindings_of(ops[0]).RankedTensorType
        self._chains = Chains()
        self._order = BlockOrder(Stops(ops))
        to_tensors = (op for op in ops if op.name == "bufferization.to_tensor")
        self._has_writable_memrefs = any("writable" in op.attributes for op in to_tensors)
        self._slices: dict[IrValue, IrOperation] = {}  # by the result of their insert_slice

    def visit(self, op: IrOperation) -> None:
        """Takes the ops in program order, and each after those in its regions."""
        self._order.enter(op)
        if op.name in INSERTIONS and isinstance(op.operands[0].type, self._ranked):
            self._forward(op)
        self._order.leave(op)
        self._chains.extend(op)

    def _forward(self, insertion: IrOperation) -> None:
        """Replaces each empty tensor that becomes the insertion's source, where that is safe."""
        block = statement_of(insertion).block
        source, destination = insertion.operands[0], insertion.operands[1]
        into_memref = not isinstance(destination.type, self._ranked)
        if into_memref and "restrict" not in insertion.attributes:
            return
        given = source.type if into_memref or insertion.name in SLICING else destination.type
        for use, statement in self._empty_uses(insertion, block):
            if not _can_cast(given, use.value.type):
                continue
            if into_memref and not use.is_exclusive:
                continue  # A later store to the memref would change a tensor that is still in use.
            if self._is_observable(insertion, statement):
                continue
            if self._replace(use, statement, insertion) and into_memref:
                del insertion.attributes["restrict"]  # The promise has passed to the to_tensor.
                return

    def _is_observable(self, insertion: IrOperation, statement: IrOperation) -> bool:
        """Whether the program could tell if the destination were written from `statement` on."""
        destination = insertion.operands[1]
        head = self._chains.head(insertion, 1, insertion.block).value
        maker = producer_of(head)
        is_new = maker is not None and maker.name in ("tensor.empty", "bufferization.alloc_tensor")
        may_be_seen = insertion.name == MATERIALIZE or (self._has_writable_memrefs and not is_new)
        if may_be_seen and self._order.touches_memory_from(statement):
            return True  # That op would see the new contents too early.
        is_fixed = len(insertion.operands) == 2 and destination.type.has_static_shape
        return self._order.may_stop_from(statement) and not (is_new and is_fixed)

    def _empty_uses(
        self, insertion: IrOperation, block: IrBlock
    ) -> Iterator[tuple[Use, IrOperation]]:
        """The uses of empty tensors that become the source, each with its op in `block`."""
        head = self._chains.head(insertion, 0, block)
        pending: list[tuple[Use, IrOperation | None]] = [(head, None)]
        while pending:
            use, around = pending.pop()
            statement = around or statement_of(use.op)
            producer = producer_of(use.value)
            if producer is None:
                continue
            if producer.name == "tensor.empty":
                yield use, statement
            elif producer.block == statement_of(use.op).block:
                arms = self._chains.take_arms(use, producer)
                pending += [(arm, around or producer) for arm in reversed(arms)]
            elif around and producer.block == block and use.value.type.has_static_shape:
                # It is computed whichever arm runs, so only its type shows that the window fits.
                pending += [(head, None) for head in self._chains.behind(use)]

    def _replace(self, use: Use, statement: IrOperation, insertion: IrOperation) -> bool:
        """Gives `use` the insertion's window. False if that cannot be had before `statement`."""
        empty, users, anchor = use.value, [(use.op, use.index)], statement_of(use.op)
        inner = self._slices.get(use.op.result) if use.op.name == "tensor.insert_slice" else None
        if use.index == 1 and inner is not None and inner.block == anchor.block:
            # The empty tensor is a destination itself, and its slice must go along with it:
            #   %s = tensor.extract_slice %e[0] [2] [1]    // `inner`, made earlier by this pass
            #   %f = linalg.fill ... outs(%s)
            #   tensor.insert_slice %f into %e[0] [2] [1]  // `use`
            earlier = inner if statement == anchor else statement
            if not self._is_observable(insertion, earlier):
                users.append((inner, 0))
                anchor, statement = inner, earlier
        if not self._order.hoist(list(insertion.operands)[1:], statement):
            return False
        replacement = self._window(insertion, anchor)
        if replacement.type != empty.type:
            replacement = self._create(anchor, "tensor.cast", empty.type, replacement)
        for op, index in users:
            op.operands[index] = replacement
        self.replaced.add(empty)
        return True

    def _window(self, insertion: IrOperation, anchor: IrOperation) -> IrValue:
        """The part of the destination that `insertion` overwrites, as a tensor."""
        source, destination, *indices = insertion.operands
        if insertion.name in SLICING:
            attributes = {name: insertion.attributes[name] for name in WINDOW}
            _, *counts = insertion.attributes["operandSegmentSizes"]
            attributes["operandSegmentSizes"] = before(anchor).segments(*counts)
            name = "tensor.extract_slice"
            made = self._create(anchor, name, source.type, destination, *indices, **attributes)
            self._slices.update(dict.fromkeys(insertion.results, made.owner.operation))
            return made
        if isinstance(destination.type, self._ranked):
            return destination
        unit, memref = bindings_of(anchor).UnitAttr.get(anchor.context), destination.type
        with insertion.location:
            type_ = self._ranked.get(memref.shape, memref.element_type, source.type.encoding)
        marks = {"restrict": unit, "writable": unit}
        return self._create(anchor, "bufferization.to_tensor", type_, destination, **marks)

    def _create(
        self, anchor: IrOperation, name: str, type_: IrType, *operands: IrValue, **attributes: Any
    ) -> IrValue:
        made = before(anchor).value(name, type_, *operands, **attributes)
        self._order.note_before(producer_of(made), anchor)
        return made


def _can_cast(have: IrType, want: IrType) -> bool:
    if (have.element_type, have.rank) != (want.element_type, want.rank):
        return False
    sizes = zip(have.shape, want.shape, strict=True)
    fits = all(one == other or min(one, other) < 0 for one, other in sizes)
    return fits and str(have.encoding) == str(want.encoding)
