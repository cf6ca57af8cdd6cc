"""Checks each edit and each claim of the plan on its own, against the Program just around it.

Invariant: the simulations take an edit, a region or a buffer at its word only if it is tested here.
"""

from insitu.check.cells import Cells
from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.program.chains import chain
from insitu.program.memory_regions import Root
from insitu.program.nodes import HIDDEN, Operand, Origin, Value
from insitu.program.views import Returned
from insitu.support.errors import Note

NOT_THERE = "copies nothing, but its source is not in its place"


def check_edits(replay: Replay) -> None:
    """Only what has no effect may be left out, and only a splat may be filled in."""
    function, edits = replay.function, replay.edits
    if [op for op in replay.plan.ops if op.ir is not None] != function.ops:
        raise fault("the plan does not have the ops of the program, in order", function.place)
    for op in edits.omitted:
        if not op.model.traits.pure:
            raise fault_of(op, "is left out, but it may have effects")
    for op in (*edits.views, *edits.skipped):
        if op.ir is not None and op.permutes is None:
            raise fault_of(op, "is not run, but it computes something")
    answered = set(function.size_queries)
    for operand in edits.dropped:
        op = operand.op
        if not (op in edits.omitted or op in answered or (op in edits.views and operand.writes)):
            raise fault(f"an operand of '{op.name}' gets no buffer, but is used", op.place)
    for operand, (_, splat) in edits.fills.items():
        op = operand.op
        if splat != replay.splats.get(operand.value) or splat.known_from > op.start:
            message = f"an operand of '{op.name}' is filled in, but is no such splat known here"
            raise fault(message, op.place)
    for operand, alloc in edits.allocs.items():
        if alloc.sizes and not _has_sizes(replay.flow.named(operand), alloc.sizes, replay):
            raise fault(f"the new buffer for '{operand.op.name}' has other sizes", operand.op.place)


def _has_sizes(value: Value, sizes: object, replay: Replay) -> bool:
    def same_shape(each: Value) -> Value | None:
        source, view = replay.flow.source[each], replay.flow.view[each]
        return replay.named(source) if source and not view and source.index != HIDDEN else None

    return any(each.sizes is sizes for each in chain(value, same_shape))


def check_regions(replay: Replay) -> None:
    """Each region must follow from the one before it. A new buffer may go by any."""
    flow, regions, allocs = replay.flow, replay.regions, replay.edits.allocs
    roots: set[Root] = set()
    for value in flow.values:
        region, view = regions[value], flow.view[value]
        if source := flow.source[value] or value.mirrors:
            shown = regions[source].through(view, value.type.shape)
            if isinstance(view, Returned):  # Its dynamic shape may go by another key than ours.
                region, shown = region.whole, shown.whole
            follows = region is shown or (source in allocs and view is None)
        elif region.root in roots or region.root.allocation:
            is_phi = value.origin is Origin.PHI
            follows = is_phi and all(regions[operand] is region for operand in value.incoming)
        else:
            follows = region.frame is None
        roots.add(region.root)
        if not follows:
            raise fault("this tensor does not lie in the region that the plan says", value.place)
    for operand, value in flow.value.items():
        if operand not in allocs and regions[operand] is not regions.get(value):
            raise fault_of(operand.op, "does not work in the region that the plan says")


def check_buffers(replay: Replay, cells: Cells) -> None:
    """Frees go by buffers, so a phi that is said to keep one must get it along every edge."""
    for value in replay.flow.values:
        buffer = cells.of[value].buffer
        for operand in value.incoming if value.origin is Origin.PHI and buffer is not value else ():
            if cells.of[operand].buffer is not buffer:
                does = "passes other memory than its target is said to keep"
                raise fault_of(operand.op, does, Note("this is the target", value.place))
        if replay.plan.buffers[value] is not buffer:
            raise fault("a tensor is not in the buffer that the plan names for it", value.place)


def check_insertions(replay: Replay, cells: Cells) -> None:
    """What is not copied or filled into its place must lie there already."""
    edits = replay.edits
    for op in edits.skipped:
        source, destination = op.operands
        is_same = replay.regions[source] is replay.regions[destination]
        if not (is_same and _is_beside(source, cells) and source.indexing == destination.indexing):
            raise fault_of(op, NOT_THERE)
    for source in filter(Operand.is_inserted, replay.flow.value):
        op = source.op
        if source in edits.fills or source.value in replay.undefined:
            continue
        is_beside = _is_beside(source, cells)
        if source not in edits.insertions and not (is_beside and replay.is_in_its_window(source)):
            raise fault_of(op, NOT_THERE)
        if is_beside and op.model.traits.fills_rest and op not in edits.borders:
            raise fault_of(op, "fills the memory that its source lies in")


def _is_beside(source: Operand, cells: Cells) -> bool:
    destination = source.op.destination
    return destination is not None and cells.of[source].buffer is cells.of[destination].buffer
