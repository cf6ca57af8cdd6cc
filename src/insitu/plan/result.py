"""The Plan: every decision about a module, as data."""

from functools import cached_property

from insitu.analysis.extensions import E, Extensions
from insitu.analysis.locate import join_sharers
from insitu.calls.summaries import FunctionSummaries, Summary
from insitu.program.nodes import Buffer, Function, Op, Value
from insitu.support.bindings import IrOperation, IrValue
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options
from insitu.support.partition import Partition


class Plan:
    """Made by `insitu.analyze`. After the rewrite only its summaries and extensions remain."""

    def __init__(
        self, root: IrOperation, options: Options, functions: list[Function], extensions: Extensions
    ) -> None:
        self.root = root
        self.options = options
        self.functions = functions
        self.fingerprint: object = None  # of the module as it was analysed
        self.is_applied = False
        self._extensions = extensions

    def extension(self, kind: type[E]) -> E:
        """The extension of this type, which is made on first use."""
        if self.is_applied and kind not in self._extensions:
            raise InsituError(
                "the plan was applied, so a new extension cannot be told of its ops",
                notes=[Note("ask before insitu.rewrite, or name it in the option `extensions`")],
            )
        return self._extensions.get(kind)

    def summary(self, name: str) -> Summary:
        """The summary of a function. One in a nested module is named `inner::name`."""
        if name not in self._by_name:
            raise InsituError(f"the plan has no summary of a function named '{name}'")
        return self.summary_of(self._by_name[name])

    def summary_of(self, function: Function) -> Summary:
        return self.extension(FunctionSummaries).summaries[function]

    def is_in_place(self, op: IrOperation, operand: int) -> bool:
        """Whether a tensor operand of `op` uses the buffer of the value that it is given."""
        self._require_unapplied()
        node = self._ops.get(op.operation)
        for candidate in node.operands if node else ():
            if candidate.index == operand:
                return candidate.keeps_buffer
        if node is not None and node.as_view and operand == 1:
            return False
        raise InsituError(f"operand {operand} of '{op.operation.name}' is no tensor of this plan")

    def are_equivalent(self, first: IrValue, second: IrValue) -> bool:
        """Whether two tensors are always the same elements of the same buffer."""
        one, other = self._value(first), self._value(second)
        return one.buffer is other.buffer and one.location.whole is other.location.whole

    def may_alias(self, first: IrValue, second: IrValue) -> bool:
        """Whether two tensors may be in the same buffer, as a slice is with its source."""
        one, other = self._value(first), self._value(second)
        return self.sharing.find(one.buffer) is self.sharing.find(other.buffer)

    @cached_property
    def sharing(self) -> Partition[Buffer]:
        """Buffers that may be one and the same."""
        sharing: Partition[Buffer] = Partition()
        for function in self.functions:
            join_sharers(function, sharing)
        return sharing

    def _value(self, value: IrValue) -> Value:
        self._require_unapplied()
        if value not in self._values:
            raise InsituError(f"the value of type {value.type} is no tensor of this plan")
        return self._values[value]

    def _require_unapplied(self) -> None:
        if self.is_applied:
            raise InsituError(
                "the plan was applied, so its tensors are gone",
                notes=[Note("ask before insitu.rewrite; summaries stay available")],
            )

    @cached_property
    def _by_name(self) -> dict[str, Function]:
        return {f.path: f for f in self.functions if f.converts_signature}

    @cached_property
    def _ops(self) -> dict[IrOperation, Op]:
        return {op.ir: op for f in self.functions for op in f.ops if op.ir and op.operands}

    @cached_property
    def _values(self) -> dict[IrValue, Value]:
        return {v.ir: v for f in self.functions for v in f.values if v.ir is not None}
