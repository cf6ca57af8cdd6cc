"""Checks that the plan asks of each window and layout only what it can give."""

from collections.abc import Iterable

from insitu.check.cells import Cells
from insitu.check.faults import fault
from insitu.memory.irregular import ASSERTED
from insitu.memory.layouts import buffer_type, new_type
from insitu.program.indices import may_be_zero, split
from insitu.program.nodes import Function, Op, Origin, Value
from insitu.program.strides import overlaps_itself
from insitu.program.views import Memref, Slice, View
from insitu.support.errors import Note


def check_geometry(function: Function, cells: Cells) -> None:
    for op in function.ops:
        if not op.elided:
            _check_windows(op)
    overlapping = _overlapping(value for value in function.values if value in cells.of)
    if not overlapping:
        return
    handed = [operand for op in function.returns for operand in op.operands if operand.in_place]
    for operand in (*cells.writes, *handed):
        op, origin = operand.op, overlapping.get(operand.value)
        is_asked_for = op.is_seen and not any(result.is_read for result in op.results)
        if origin is not None and not (operand.on_memref or operand.unbufferized or is_asked_for):
            does = "returns" if op.edges else "writes through"
            message = f"'{op.name}' {does} a view whose elements may overlap"
            raise fault(message, op.place, Note("this is the view", origin.place))


def _repeats_elements(view: View | None) -> bool:
    spans = view.box if isinstance(view, Slice) else ()
    return any(may_be_zero(stride) for _, size, stride in spans if size not in (0, 1))


def _overlapping(values: Iterable[Value]) -> dict[Value, Value]:
    """The values whose elements may share an address, each with the first such on its way."""
    found: dict[Value, Value] = {}
    heirs: dict[Value, list[Value]] = {}
    for value in values:
        source = value.source
        if source is not None and not source.in_place:
            continue
        is_given = value.origin is Origin.ARGUMENT or isinstance(value.view, Memref)
        is_broadcast = value.op is not None and value.op.as_view
        is_tested = value.op is not None and value.op.detail is ASSERTED
        if (_repeats_elements(value.view) and not is_tested) or (
            (is_given or is_broadcast) and overlaps_itself(value.layout)
        ):
            found[value] = value
        if value.twin not in (None, value):
            heirs.setdefault(value.twin or value, []).append(value)
            continue
        for operand in [source] if source else value.incoming:
            if operand.in_place and not operand.unbufferized:
                heirs.setdefault(operand.value, []).append(value)
    pending = list(found)
    for value in pending:
        for heir in heirs.pop(value, ()):
            if heir not in found:
                found[heir] = found[value]
                pending.append(heir)
    return found


def _check_windows(op: Op) -> None:
    for operand in op.operands:
        views = [t.view for t in operand.targets if t.source is operand and t.view is not None]
        if isinstance(operand.window, Slice):
            views.append(operand.window)
            if op.results and not operand.reads and _repeats_elements(operand.window):
                message = f"'{op.name}' is taken to overwrite everything, but a stride may be 0"
                raise fault(message, op.place)
        for view in views:
            viewed = (
                operand.value.layout
                if view.narrows and operand.narrowed_to
                else buffer_type(operand)
            )
            if not isinstance(view, Memref) and not viewed.is_strided:
                raise fault(f"'{op.name}' takes a view of memory that is not strided", op.place)
            if isinstance(view, Slice) and not _is_in_64_bits(view):
                raise fault(f"a window of '{op.name}' ignores that indices wrap", op.place)
        if operand.demand and not operand.in_place and overlaps_itself(new_type(operand)):
            raise fault(f"the new buffer for '{op.name}' overlaps itself", op.place)


def _is_in_64_bits(window: Slice) -> bool:
    """Windows are compared by their numbers, which is right only if each has one spelling."""
    for span in window.box:
        for terms, constant in map(split, span):
            if not all(-(2**63) <= n < 2**63 for n in (constant, *(scale for _, scale in terms))):
                return False
    return True
