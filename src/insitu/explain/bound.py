"""The live-bytes bound: the most bytes of tensors live at any op, in the order given.

It describes the program, not the plan. Views are aliases. Constants and arguments are free. Empty
and filled tensors count from the op that writes its result to them. An op may overwrite a
destination that dies there, and an elementwise op an intermediate that dies there.
"""

from collections.abc import Mapping

from insitu.analysis.contents import trace_contents
from insitu.analysis.dataflow import Dataflow
from insitu.calls.binding import bind_calls
from insitu.coalesce.sizes import fold_sizes
from insitu.plan.result import Plan
from insitu.program.chains import Heads
from insitu.program.nodes import Function, Op, Operand, Origin, Value
from insitu.support.usage import Usage


def live_bytes_bound(
    function: Function, plan: Plan, callees: Mapping[Function, int | None]
) -> int | None:
    """None if a size is dynamic, or the function is recursive or calls one that is unknown."""
    if function.recursive:
        return None
    spans = []
    for call in function.calls:
        callee = function.callee(call)
        inside = None if callee is None else callees[callee]
        if inside is None:
            return None
        spans.append((call.start, call.start + 1, inside))
    flow = bind_calls(function, function.ops, function.values, plan.interfaces)
    flow = fold_sizes(flow, plan.options)
    tensors, contents = _Tensors(flow), trace_contents(flow, plan.options)
    for value in tensors.last_use:
        is_given = value.origin is Origin.CONSTANT or (value.source and value.source.on_memref)
        if is_given or value in contents.undefined or value in contents.splats:
            continue
        overwritten = tensors.overwritten_by(value)
        size = value.type.bytes if overwritten is None else tensors.sizes[overwritten]
        if size is None:
            return None
        tensors.sizes[value] = size
        # What takes over other memory counts once that has stopped counting.
        is_handed = overwritten is not None or value.origin is Origin.PHI or value in flow.handed
        spans.append((value.point + is_handed, tensors.last_use[value] + 1, size))
    return Usage(spans).peak


class _Tensors:
    """The values that the program names and that are no views, with their sizes and last uses."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._bases = flow, Heads(self._viewed)
        named = (value for value in flow.values if value.ir is not None)
        self.last_use = {value: value.point for value in named if self._bases[value] is value}
        for operand, value in flow.value.items():
            if (base := self._bases[value]) in self.last_use:
                until = operand.op.block.lasts_until(operand.op.point, base.point)
                self.last_use[base] = max(self.last_use[base], until)
        self.sizes = {argument: 0 for b in flow.function.blocks[:1] for argument in b.arguments}

    def _viewed(self, value: Value) -> Value | None:
        source = self._flow.source[value]
        is_view = source and (value.view or not (source in self._flow.writes or source.reason))
        viewed = source if is_view else value.mirrors
        return viewed.value if viewed and viewed.value.ir is not None else None

    def overwritten_by(self, value: Value) -> Value | None:
        """The tensor whose memory `value` can have. An argument has its own, which is free."""
        op, destination = value.op, self._flow.source[value]
        if value in self.sizes:
            return value
        if op is None or destination is None:
            return None
        if base := self._dying(destination, op):
            return base
        if destination.indexing is None or len(op.results) > 1:
            return None
        for source in op.operands:
            is_alike = source.value.type.bytes == value.type.bytes
            if is_alike and source.indexing == destination.indexing and not source.writes:
                base = self._dying(source, op)
                if base is not None and self.sizes[base]:
                    return base
        return None

    def _dying(self, operand: Operand, op: Op) -> Value | None:
        base = self._bases[operand.value]
        return base if base in self.sizes and self.last_use[base] == op.point else None
