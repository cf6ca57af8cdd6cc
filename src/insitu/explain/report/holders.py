"""Names the memory in a chart, by the first tensor that it holds."""

from typing import NamedTuple

from insitu.explain.listing import Listing, op_name
from insitu.explain.occupancy import Holder, Span
from insitu.explain.wording import shortened
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Buffer, Value
from insitu.support.errors import SourceLocation


class Label(NamedTuple):
    name: str
    type: str
    place: SourceLocation | None


class Labels:
    def __init__(self, plan: FunctionPlan, listing: Listing) -> None:
        self._listing, self._allocs = listing, plan.edits.allocs
        # An empty tensor is often shared and says little, so one that was written is preferred.
        named = [value for value in reversed(plan.values) if value.ir is not None]
        written = [value for value in named if not value.source or value.source.writes]
        self._tenants = {plan.buffers[value]: value for value in (*named, *written)}

    def of_buffer(self, buffer: Buffer) -> Label:
        if isinstance(buffer, Value):
            spelled = shortened(str(buffer.type.ir))
            return Label(self._listing.name_of(buffer), spelled, buffer.place)
        spelled, value = shortened(str(self._allocs[buffer].tensor.ir)), self._tenants.get(buffer)
        if value is not None:
            return Label(self._listing.name_of(value), spelled, value.place)
        name = f"{self._listing.name_of(buffer.value)}, for {op_name(buffer.op)}"
        return Label(name, spelled, buffer.op.place)

    def of_span(self, span: Span) -> Label:
        if span.buffer is not None:
            return self.of_buffer(span.buffer)
        if span.op is None:
            return Label("unused room", "", None)
        is_direct_call = span.holder is Holder.CALL and span.op.detail is not None
        name = shortened(f"@{span.op.detail}") if is_direct_call else op_name(span.op)
        return Label(name, "", span.op.place)
