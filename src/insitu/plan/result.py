"""The Plan: every decision about a module, as data beside the Program.

Invariant: it is complete. The rewriter, the checker and `explain` need nothing else from the
stages.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.extensions import Decided, E, Extensions
from insitu.calls.binding import Interfaces, bind_calls
from insitu.calls.signatures import Signature
from insitu.calls.summaries import FunctionSummaries, Summary
from insitu.memory.buffers import joined
from insitu.memory.capacities import Capacities
from insitu.memory.frames import CallChains
from insitu.memory.lifetimes import Lifetime, lifetimes
from insitu.memory.provisions import Provided
from insitu.memory.storage import Homeless
from insitu.plan.edits import Edits
from insitu.plan.idle_arguments import Idle
from insitu.program.memory_regions import Regions
from insitu.program.nodes import (
    HIDDEN,
    Block,
    Buffer,
    Function,
    Op,
    Operand,
    Origin,
    Program,
    Value,
)
from insitu.program.types import BufferType
from insitu.support.bindings import IrOperation, IrValue
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options
from insitu.support.partition import Partition
from insitu.support.records import record


class Gain(NamedTuple):
    """What a function saves by the order of its ops, against that of the text."""

    copies: int
    is_peak_lower: bool
    peaks: tuple[int, int] | None  # on the heap before and after, if they are known and differ


@record
class FunctionPlan:
    function: Function
    edits: Edits
    # The function's ops and values, with those that planning adds to make a buffer or view early.
    ops: Sequence[Op]
    values: Sequence[Value]
    blocks: Mapping[Block, Sequence[Op]]  # only those that have such ops
    types: Mapping[Value, BufferType]
    demands: Mapping[Operand, BufferType]  # the type in which a call takes each argument
    # These follow from the edits. The checker takes them as claims, and tests each.
    buffers: Mapping[Value, Buffer]
    regions: Regions
    sharers: Sequence[tuple[Buffer, Buffer]]
    homeless: Mapping[Buffer | Op, Homeless]  # why a buffer, or a call's workspace, is in no arena
    gain: Gain | None = None
    limits_reached: Sequence[str] = ()
    idle_arguments: Mapping[Value, Idle] | None = None  # may be written, but no result is there

    def ops_in(self, block: Block) -> Sequence[Op]:
        return self.blocks.get(block, block.ops)

    def buffer_of(self, operand: Operand) -> Buffer:
        is_new = operand in self.edits.allocs
        return operand if is_new else self.buffers[self.edits.value_of(operand)]

    def type_of(self, operand: Operand) -> BufferType:
        """Of the memref that the op is given. A window that is copied is taken from the old one."""
        alloc = self.edits.allocs.get(operand)
        return alloc.type if alloc and not alloc.part else self.types[self.edits.value_of(operand)]

    def is_constant(self, value: Value) -> bool:
        return value.origin is Origin.CONSTANT or value.op in self.edits.folds

    def lifetimes(self) -> list[Lifetime]:
        edits = self.edits
        frees = {at: [free.buffer for free in listed] for at, listed in edits.frees.items()}
        moved = {at: self.buffer_of(at) for at in (*edits.moves, *edits.clones)}
        if left := [at for at, deferred in edits.deferred.items() if deferred.is_on_heap]:
            for edge in (op.edges[0] for op in self.function.returns[-1:]):
                frees[edge] = frees.get(edge, []) + left
        return lifetimes(self.function, self.ops, frees, moved, lambda at: edits.allocs[at].tensor)


class Plan:
    """Made by `insitu.analyze`. After the rewrite only its summaries and extensions remain."""

    def __init__(
        self, program: Program, options: Options, signatures: Mapping[Function, Signature]
    ) -> None:
        self.program, self.root, self.options = program, program.root, options
        self.extensions = Extensions(self._decisions)
        self.summaries = self.extensions.get(FunctionSummaries).summaries
        self.interfaces = Interfaces(signatures, self.summaries, options)
        self.chains = CallChains(program)
        self.provisions = Provided()
        self.functions: dict[Function, FunctionPlan] = {}  # in the order of the text
        self.fingerprint: object = None  # of the module as it was analysed
        self.is_applied = False

    def dataflow(self, function: Function) -> Dataflow:
        """What the Program and the summaries say of a function, before any edit."""
        planned = self.functions[function]
        return bind_calls(function, planned.ops, planned.values, self.interfaces)

    def capacities(self, function: Function) -> Capacities:
        return Capacities(
            function, self.provisions.result_shapes, has_guards=self.options.workspace != "global"
        )

    def _decisions(self, function: Function) -> Iterator[Decided]:
        flow, edits = self.dataflow(function), self.functions[function].edits
        for each in (operand for operand in flow.value if operand.index != HIDDEN):
            accesses = (flow.reads[each], each in flow.writes)
            yield Decided(each.op, each.index, *accesses, edits.keeps_buffer(each))

    def extension(self, kind: type[E]) -> E:
        """The extension of this type, which is made on first use."""
        if self.is_applied and kind not in self.extensions:
            message = "the plan was applied, so a new extension cannot be told of its ops"
            way_out = Note("ask before insitu.rewrite, or name it in the option `extensions`")
            raise InsituError(message, notes=[way_out])
        return self.extensions.get(kind)

    def summary(self, name: str) -> Summary:
        """The summary of a function. One in a nested module is named `inner::name`."""
        if name not in self._by_name:
            raise InsituError(f"the plan has no summary of a function named '{name}'")
        return self.summaries[self._by_name[name]]

    def is_in_place(self, op: IrOperation, operand: int) -> bool:
        """Whether a tensor operand of `op` uses the buffer of the value that it is given."""
        self._require_unapplied()
        planned, operands = self._ops.get(op.operation, (None, []))
        for candidate in operands:
            if planned and candidate.index == operand:
                return planned.edits.keeps_buffer(candidate)
        raise InsituError(f"operand {operand} of '{op.operation.name}' is no tensor of this plan")

    def are_equivalent(self, first: IrValue, second: IrValue) -> bool:
        """Whether two tensors are always the same elements of the same buffer."""
        return self._memory_of(first) == self._memory_of(second)

    def may_alias(self, first: IrValue, second: IrValue) -> bool:
        """Whether two tensors may be in the same buffer, as a slice is with its source."""
        (one, _), (other, _) = self._memory_of(first), self._memory_of(second)
        return self.sharing.find(one) is self.sharing.find(other)

    @cached_property
    def sharing(self) -> Partition[Buffer]:
        """Buffers that may be one and the same."""
        return joined(pair for planned in self.functions.values() for pair in planned.sharers)

    def _memory_of(self, tensor: IrValue) -> tuple[Buffer, object]:
        self._require_unapplied()
        if tensor not in self._values:
            raise InsituError(f"the value of type {tensor.type} is no tensor of this plan")
        planned, value = self._values[tensor]
        return planned.buffers[value], planned.regions[value].whole

    def _require_unapplied(self) -> None:
        if self.is_applied:
            way_out = Note("ask before insitu.rewrite; summaries stay available")
            raise InsituError("the plan was applied, so its tensors are gone", notes=[way_out])

    @cached_property
    def _by_name(self) -> dict[str, Function]:
        return {f.path: f for f in self.program.functions if f.converts_signature}

    @cached_property
    def _ops(self) -> dict[IrOperation, tuple[FunctionPlan, list[Operand]]]:
        plans = self.functions.values()
        return {op.ir: (p, op.operands) for p in plans for op in p.ops if op.ir and op.operands}

    @cached_property
    def _values(self) -> dict[IrValue, tuple[FunctionPlan, Value]]:
        plans = self.functions.values()
        return {v.ir: (p, v) for p in plans for v in p.values if v.ir is not None}
