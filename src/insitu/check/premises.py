"""Checks each edit and each claim of the plan on its own, against the Program just around it.

Invariant: the simulations take an edit, a region or a buffer at its word only if it is tested here.
"""

from insitu.check.cells import Cells
from insitu.check.faults import fault, fault_of
from insitu.check.folds import only_moves_elements
from insitu.check.replay import Replay
from insitu.plan.result import FunctionPlan
from insitu.program.chains import chain
from insitu.program.memory_regions import Root
from insitu.program.nodes import HIDDEN, Constraint, Op, Operand, Origin, Value
from insitu.program.views import Returned, Slice
from insitu.support.errors import Note

NOT_THERE = "copies nothing, but its source is not in its place"


def check_replayable(plan: FunctionPlan) -> None:
    """A Replay follows these edits, so they are tested before it is made."""
    for operand, use in plan.edits.uses.items():
        given, wanted = plan.types.get(use.value), operand.value.type.plain
        if given is None or (given.shape, given.element) != (wanted.shape, wanted.element):
            raise fault_of(operand.op, "is given a tensor of another shape or element type")
    for op, edit in plan.edits.views.items():
        if not (edit.view and op.operands and op.results) or (op.ir is None and op.destination):
            raise fault_of(op, "is replaced by a view, but takes none")
    for op, fold in plan.edits.folds.items():
        if not (fold.recipe and op.results):
            raise fault_of(op, "is replaced by a constant, but gives none")


def check_edits(replay: Replay) -> None:
    _check_left_out(replay)
    for operand, (_, splat) in replay.edits.fills.items():
        op = operand.op
        if not splat or splat != replay.splats.get(operand.value) or splat.known_from > op.start:
            raise fault_of(op, "has an operand filled in that is no such splat known here")
    sized: dict[Value, object] = {}
    for operand, alloc in replay.edits.allocs.items():
        part = operand.narrowed_to
        if part and isinstance(part.view, Slice) and not alloc.part:
            part = None  # Only the source of a slice can be copied whole, and then be viewed.
        is_shaped = alloc.part is part and alloc.type.shape == (part or operand.value).type.shape
        if not is_shaped or (alloc.sizes and not _has_sizes(operand, alloc.sizes, sized, replay)):
            raise fault_of(operand.op, "gets a new buffer of other sizes than it needs")


def _check_left_out(replay: Replay) -> None:
    """Only what has no effect may be left out. A user's attribute counts as one."""
    function, edits = replay.function, replay.edits
    if [op for op in replay.plan.ops if op.ir is not None] != function.ops:
        raise fault("the plan does not have the ops of the program, in order", function.place)
    repeated = {fill.splat.op for fill in edits.fills.values() if fill.splat}
    for op in (*edits.views, *edits.skipped, *edits.omitted, *edits.folds):
        is_gone = op in edits.omitted or op in edits.folds
        # On memrefs even a pure op has no result, and works by its effect.
        is_pure = op.model.traits.pure and op.results
        if is_gone and not (is_pure or only_moves_elements(op, replay)):
            raise fault_of(op, "is left out, but it may have effects")
        if not is_gone and op.ir is not None and op.permutes is None:
            raise fault_of(op, "is not run, but it computes something")
        if op not in repeated and (mark := _mark_on(op)):
            raise fault_of(op, f"is left out, and its '{mark}' with it")
    answered = set(function.size_queries)
    for operand in edits.dropped:
        op = operand.op
        is_gone = op in edits.omitted or op in edits.folds
        if not (is_gone or op in answered or (op in edits.views and operand.writes)):
            raise fault_of(op, "uses an operand that gets no buffer")


def _mark_on(op: Op) -> str | None:
    """No attribute of an op's own has a dialect's prefix, but for one that caches."""
    names = [] if op.ir is None else list(op.ir.attributes)
    marks = (n for n in names if n == "library_call" or ("." in n and "memoized" not in n))
    return next(marks, None)


def check_constraints(replay: Replay) -> None:
    """Where the Program says which buffer an operand is to have, the plan has no choice."""
    for operand in replay.flow.value:
        op, constraint = operand.op, operand.constraint
        if constraint is Constraint.IN_PLACE and operand in replay.edits.allocs:
            raise fault_of(op, "must work in place, but is given a new buffer")
        is_shared = constraint is Constraint.OWN and replay.edits.is_in_place(operand)
        if is_shared and not (op.model.traits.exposes and _is_sole_user(operand, replay)):
            raise fault_of(op, "needs a buffer of its own, but is given none")


def _is_sole_user(operand: Operand, replay: Replay) -> bool:
    """Whether a new buffer of its block reaches the operand through tensors with no other use.

    %sum = linalg.add ... outs(%empty)
    %m = bufferization.to_buffer %sum   // may keep that buffer, and the input may free it
    """
    flow, block, touches = replay.flow, operand.op.block, replay.touches
    while operand not in replay.edits.allocs:
        value = flow.value[operand]
        source, uses = flow.source[value], (u for u in value.uses if flow.value.get(u) is value)
        if not source or source.op.block is not block or [*filter(touches, uses)] != [operand]:
            return False
        operand = source
    return True


def _has_sizes(operand: Operand, sizes: object, sized: dict[Value, object], replay: Replay) -> bool:
    """`sized` has the sizes that earlier walks have proved, and gets those of this one."""

    def same_shape(each: Value) -> Value | None:
        source, view = replay.flow.source[each], replay.flow.view[each]
        if source and not view and source.op.ir is None:
            return source.value  # An added op makes a buffer for this tensor ahead of its turn.
        return replay.named(source) if source and not view and source.index != HIDDEN else None

    walked: list[Value] = []
    for value in chain(replay.named(operand), same_shape):
        if value.sizes is sizes or sized.get(value) is sizes:
            sized.update(dict.fromkeys(walked, sizes))
            return True
        walked.append(value)
    return False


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
