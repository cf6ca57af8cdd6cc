"""Checks that each write goes to memory that can take it.

That rules out memory which is read-only, which parallel iterations share, or in which two elements
have one address. Views, too, may ask of a layout only what it can give.

Invariant: a write is judged by all the memory that may arrive in its cell, along any edge.
"""

from insitu.check.cells import Cells, heirs_of
from insitu.check.early_stores import IterationStores, stored_globals
from insitu.check.faults import fault_of, origin_note
from insitu.check.replay import Replay
from insitu.program.indices import may_be_zero, split
from insitu.program.nodes import Operand, Origin, Value
from insitu.program.strides import is_nested, overlaps_itself
from insitu.program.views import Cast, Memref, Permute, Returned, Slice, View
from insitu.support.errors import Note


def check_permissions(cells: Cells, check_parallel: bool) -> set[Operand]:
    """Gives the fills that iterations race for. These do no harm unless their results are read."""
    raced: set[Operand] = set()
    stores: IterationStores | None = None
    flow, allocs = cells.replay.flow, cells.replay.edits.allocs
    frozen = {cell for cell in cells.all if cell.value in flow.read_only}
    stored = stored_globals(flow.function)  # `check_globals` judges the writes to those.
    taken = (o for o in flow.value if o.read_only and o.value not in stored)
    frozen |= {cells.of[operand] for operand in taken if operand not in allocs}
    # For each cell, the read-only or else the oldest one whose memory may arrive in it.
    eldest = heirs_of(sorted(cells.all, key=lambda cell: (cell not in frozen, cell.point)))
    # The input answers for its own stores.
    for write in (write for write in cells.writes if not write.on_memref):
        op, source, loop = write.op, eldest[cells.of[write]], write.op.block.loop
        if source in frozen:
            raise fault_of(op, "writes read-only memory", origin_note(source.buffer))
        is_shared = loop is not None and source.point < loop.parallel_from
        if loop and is_shared and flow.function.bridges:
            stores = stores or IterationStores(cells)
            is_shared = not stores.excuse(write, loop.parallel_from)
        # Where a materialization names the memory, the input answers for that too.
        if check_parallel and is_shared and write not in flow.function.deposits:
            # A shared output has a cell of its own, so no clobber would show a fill of its memory.
            if not op.model.traits.pure or op.block.sees_shared_outputs:
                does = "writes memory that parallel iterations share"
                raise fault_of(op, does, origin_note(source.buffer))
            raced.add(write)
    return raced


def check_geometry(replay: Replay, cells: Cells) -> None:
    flow = replay.flow
    _check_windows(replay)
    for op in replay.edits.assertions:  # It could stop a valid program, so it needs a reason.
        inside = replay.lying_in(op.results)
        if not any(replay.is_demanded(use) for value in inside for use in value.uses):
            raise fault_of(op, "asserts its strides, though the program demands no write there")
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
    flow, edits, types = replay.flow, replay.edits, replay.plan.types
    found, suspects = [], []
    for value in (v for v in flow.values if types[v].strides or types[v].shape is None):
        view, type_ = flow.view[value], types[value]
        if flow.source[value] in edits.allocs:
            continue
        is_any = value.origin is Origin.ARGUMENT or isinstance(view, Memref | Permute)
        may_repeat = _repeats_elements(view) and value.op not in edits.assertions
        if may_repeat or (is_any and overlaps_itself(type_)):
            found.append(value)
        elif isinstance(view, Memref) and view.ir in replay.function.overlapping:
            # The input makes it with strides that only the run can tell.
            is_safe = type_.shape is not None and is_nested(type_.shape, type_.explicit_strides())
            suspects += [] if is_safe else [value]
    # Where the program demands a write in such a memref, the program answers for its strides.
    reached = replay.lying_in(suspects)
    demanded = (operand for operand in flow.value if reached and replay.is_demanded(operand))
    trusted = {reached.get(flow.value[operand]) for operand in demanded}
    return replay.lying_in([*found, *(each for each in suspects if each not in trusted)])


def _lacks_strides(operand: Operand, view: View, replay: Replay) -> bool:
    """A part is viewed before it is copied. A cast that keeps the layout needs no strides."""
    plan, alloc = replay.plan, replay.edits.allocs.get(operand)
    viewed = (
        plan.types[replay.flow.value[operand]] if alloc and alloc.part else plan.type_of(operand)
    )
    if viewed.is_strided or not isinstance(view, Cast):
        return not viewed.is_strided
    return any(
        plan.types[each].spelling != viewed.spelling for each in replay.flow.targets[operand]
    )


def _check_windows(replay: Replay) -> None:
    flow = replay.flow
    insertions = (operand for operand in flow.value if operand.op.destination is operand)
    written = [(each, each.window) for each in insertions if isinstance(each.window, Slice)]
    for operand, window in written:
        if operand.op.results and not operand.reads and _repeats_elements(window):
            raise fault_of(operand.op, "is taken to overwrite everything, but a stride may be 0")
    taken = ((o, view) for v in flow.values if (view := flow.view[v]) and (o := flow.source[v]))
    for operand, view in (*written, *taken):
        if not isinstance(view, Memref | Returned) and _lacks_strides(operand, view, replay):
            raise fault_of(operand.op, "takes a view of memory that is not strided")
        if isinstance(view, Slice) and not _is_in_64_bits(view):
            raise fault_of(operand.op, "has a window that ignores that indices wrap")
    for operand, alloc in replay.edits.allocs.items():
        if overlaps_itself(alloc.type):
            raise fault_of(operand.op, "gets a new buffer that overlaps itself")


def _is_in_64_bits(window: Slice) -> bool:
    """Windows are compared by their numbers, which is right only if each has one spelling."""
    sums = [split(index) for span in window.box for index in span]
    numbers = (n for terms, constant in sums for n in (constant, *(scale for _, scale in terms)))
    return all(-(2**63) <= number < 2**63 for number in numbers)
