"""Names the memory in a chart, by the first tensor that it holds."""

from typing import NamedTuple

from insitu.explain.listing import Listing, op_name
from insitu.explain.occupancy import Holder, Span
from insitu.explain.wording import shortened
from insitu.program.nodes import Buffer, Function, Value
from insitu.support.errors import Place


class Label(NamedTuple):
    name: str
    type: str
    place: Place | None


class Labels:
    def __init__(self, function: Function, listing: Listing) -> None:
        self._listing = listing
        self._tenants: dict[Buffer, Value] = {}
        # An empty tensor is often shared and says little, so one with contents is preferred.
        for wants_contents in (False, True):
            for value in reversed(function.values):
                if value.ir is not None and not (wants_contents and value.undefined):
                    self._tenants[value.buffer] = value

    def of_buffer(self, buffer: Buffer) -> Label:
        site, value = buffer.site, self._tenants.get(buffer)
        type_ = site.new_type if site else buffer.value and buffer.value.type
        spelled = shortened(str(type_.ir)) if type_ else ""
        if value is not None:
            return Label(self._listing.name_of(value), spelled, value.place)
        assert site is not None
        name = f"{self._listing.name_of(site.named)}, for {op_name(site.op)}"
        return Label(name, spelled, site.op.place)

    def of_span(self, span: Span) -> Label:
        if span.buffer is not None:
            return self.of_buffer(span.buffer)
        if span.op is None:
            return Label("unused room", "", None)
        is_direct_call = span.holder is Holder.CALL and span.op.detail is not None
        name = shortened(f"@{span.op.detail}") if is_direct_call else op_name(span.op)
        return Label(name, "", span.op.place)
