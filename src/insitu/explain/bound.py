"""The live-bytes bound: the most bytes of tensors live at any op, in the order given.

It describes the program, not the plan. Views are aliases. Constants and arguments are free. Empty
and filled tensors count from the op that writes its result to them. An op may overwrite a
destination that dies there, and an elementwise op an intermediate that dies there.
"""

from collections.abc import Mapping

from insitu.program.nodes import Function, Op, Operand, Origin, Value
from insitu.support.usage import Usage


def live_bytes_bound(function: Function, callees: Mapping[Function, int | None]) -> int | None:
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
    tensors = _Tensors(function)
    for value in tensors.last_use:
        if _is_free(value):
            continue
        overwritten = tensors.overwritten_by(value)
        size = value.type.bytes if overwritten is None else tensors.sizes[overwritten]
        if size is None:
            return None
        tensors.sizes[value] = size
        # What takes over other memory counts once that has stopped counting.
        is_handed = overwritten is not None or value.origin in (Origin.PHI, Origin.RETURNED)
        spans.append((value.point + is_handed, tensors.last_use[value] + 1, size))
    return Usage(spans).peak


def _is_free(value: Value) -> bool:
    if value.undefined or value.fill is not None or value.origin is Origin.CONSTANT:
        return True
    return value.origin is Origin.MEMREF or (value.source is not None and value.source.on_memref)


class _Tensors:
    """The values that the program names and that are no views, with their sizes and last uses."""

    def __init__(self, function: Function) -> None:
        self.last_use: dict[Value, int] = {}
        self.sizes: dict[Value, int] = {}
        self._bases: dict[Value, Value] = {}
        for value in function.values:
            if value.ir is None:
                continue
            viewed = _viewed_operand(value)
            if viewed is not None and viewed.named in self._bases:
                self._bases[value] = self._bases[viewed.named]
            else:
                self._bases[value] = value
                self.last_use[value] = value.point
        for op in function.ops:
            for operand in op.operands if op.ir is not None else ():
                if (base := self._bases.get(operand.named)) is not None:
                    until = op.block.lasts_until(op.point, base.point)
                    self.last_use[base] = max(self.last_use[base], until)
        for argument in (a for block in function.blocks[:1] for a in block.arguments):
            self.sizes[argument] = 0

    def overwritten_by(self, value: Value) -> Value | None:
        """The tensor whose memory `value` can have. An argument has its own, which is free."""
        op, destination = value.op, value.source
        if value in self.sizes:
            return value
        if op is None or destination is None:
            return None
        if not op.as_view and (base := self._dying(destination, op)):
            return base
        if destination.indexing is None or op.as_view or len(op.results) > 1:
            return None
        for source in op.operands:
            is_alike = source.named.type.bytes == value.type.bytes
            if is_alike and source.indexing == destination.indexing and not source.writes:
                base = self._dying(source, op)
                if base is not None and self.sizes[base]:
                    return base
        return None

    def _dying(self, operand: Operand, op: Op) -> Value | None:
        base = self._bases.get(operand.named)
        return base if base and base in self.sizes and self.last_use[base] == op.point else None


def _viewed_operand(value: Value) -> Operand | None:
    """A transpose is no view here, whatever the plan makes of it."""
    if value.op is not None and value.op.as_view:
        return None
    if value.source is not None and not value.source.writes and value.source.reason is None:
        return value.source
    return value.source if value.view is not None else value.mirrors
