"""Checks that the plan asks of each window and layout only what it can give.

Invariant: where the plan writes or returns a memref, each element has an address of its own.
"""

from insitu.check.cells import Cells, first_to_reach
from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.program.indices import may_be_zero, split
from insitu.program.nodes import Operand, Origin, Value
from insitu.program.strides import overlaps_itself
from insitu.program.views import Memref, Permute, Slice, View
from insitu.support.errors import Note


def check_geometry(replay: Replay, cells: Cells) -> None:
    flow = replay.flow
    for operand in flow.value:
        _check_windows(operand, replay)
    overlapping = _overlapping(replay)
    if not overlapping:
        return
    read = {flow.value[operand] for operand in replay.needed if operand in flow.value}
    for operand in (*cells.writes, *filter(replay.edits.is_in_place, replay.returned)):
        op, origin = operand.op, overlapping.get(flow.value[operand])
        is_asked_for = op.is_seen and read.isdisjoint(op.results)
        if origin is not None and not (operand.on_memref or operand.unbufferized or is_asked_for):
            does = "returns" if op.edges else "writes through"
            does = f"{does} a view whose elements may overlap"
            raise fault_of(op, does, Note("this is the view", origin.place))


def _repeats_elements(view: View | None) -> bool:
    spans = view.box if isinstance(view, Slice) else ()
    return any(may_be_zero(stride) for _, size, stride in spans if size not in (0, 1))


def _overlapping(replay: Replay) -> dict[Value, Value]:
    """The values whose elements may share an address, each with the first such on its way."""
    flow, edits = replay.flow, replay.edits
    found: list[Value] = []
    heirs: dict[Value, list[Value]] = {}
    for value in flow.values:
        source, view, leader = flow.source[value], flow.view[value], flow.alias_group.get(value)
        if source in edits.allocs:
            continue
        is_any = value.origin is Origin.ARGUMENT or isinstance(view, Memref | Permute)
        may_repeat = _repeats_elements(view) and value.op not in edits.assertions
        if may_repeat or (is_any and overlaps_itself(replay.plan.types[value])):
            found.append(value)
        if leader is not None and leader is not value:
            heirs.setdefault(leader, []).append(value)
            continue
        for operand in [source] if source else flow.incoming.get(value, ()):
            if operand not in edits.allocs and not operand.unbufferized:
                heirs.setdefault(flow.value[operand], []).append(value)
    return first_to_reach(found, lambda value: heirs.get(value, ()))


def _check_windows(operand: Operand, replay: Replay) -> None:
    flow, op = replay.flow, operand.op
    views = [flow.view[each] for each in flow.targets[operand] if flow.source[each] is operand]
    if isinstance(operand.window, Slice):
        views.append(operand.window)
        if op.results and not operand.reads and _repeats_elements(operand.window):
            raise fault_of(op, "is taken to overwrite everything, but a stride may be 0")
    for view in filter(None, views):
        if not isinstance(view, Memref) and not replay.plan.type_of(operand).is_strided:
            raise fault_of(op, "takes a view of memory that is not strided")
        if isinstance(view, Slice) and not _is_in_64_bits(view):
            raise fault(f"a window of '{op.name}' ignores that indices wrap", op.place)
    if operand in replay.edits.allocs and overlaps_itself(replay.edits.allocs[operand].type):
        raise fault(f"the new buffer for '{op.name}' overlaps itself", op.place)


def _is_in_64_bits(window: Slice) -> bool:
    """Windows are compared by their numbers, which is right only if each has one spelling."""
    sums = [split(index) for span in window.box for index in span]
    numbers = (n for terms, constant in sums for n in (constant, *(scale for _, scale in terms)))
    return all(-(2**63) <= number < 2**63 for number in numbers)
