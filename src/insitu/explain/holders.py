"""Names the memory in a chart, by the first tensor that it holds."""

from typing import NamedTuple

from insitu.explain.listing import Listing, op_name
from insitu.explain.wording import shortened
from insitu.plan.occupancy import Holder, Span
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Buffer, Op, Value
from insitu.support.errors import SourceLocation


class Label(NamedTuple):
    name: str
    type: str
    place: SourceLocation | None


class Labels:
    def __init__(self, plan: FunctionPlan, listing: Listing) -> None:
        self._listing, self._edits = listing, plan.edits
        # An empty tensor is often shared and says little, so one that was written is preferred.
        named = [value for value in reversed(plan.values) if value.ir is not None]
        written = [value for value in named if not value.source or value.source.writes]
        self._tenants = {plan.buffers[value]: value for value in (*named, *written)}

    def of_buffer(self, buffer: Buffer) -> Label:
        if isinstance(buffer, Value):
            spelled = shortened(str(buffer.type.ir))
            return Label(self._listing.name_of(buffer), spelled, buffer.place)
        made = self._edits.allocs.get(buffer) or self._edits.clones[buffer]
        spelled, value = shortened(str(made.tensor.ir)), self._tenants.get(buffer)
        if value is not None:
            return Label(self._listing.name_of(value), spelled, value.place)
        name = f"{self._listing.name_of(buffer.value)}, for {op_name(buffer.op)}"
        return Label(name, spelled, buffer.op.place)

    def of_span(self, span: Span) -> Label:
        if span.buffer is not None:
            return self.of_buffer(span.buffer)
        if span.op is None:
            return Label("unused room", "", None)
        name = _callee_name(span.op) if span.holder is Holder.CALL else op_name(span.op)
        return Label(name, "", span.op.place)

    def of_maker(self, op: Op) -> Label:
        """Names a call's workspace, or what one of the input's own ops allocates."""
        if op.model.traits.call_like:
            return Label(f"the workspace of {_callee_name(op)}", "", op.place)
        return Label(op_name(op), shortened(str(op.anchor.result.type)), op.place)


def _callee_name(call: Op) -> str:
    return op_name(call) if call.detail is None else shortened(f"@{call.detail}")
