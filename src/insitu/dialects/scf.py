"""scf: structured loops and branches."""

from bisect import bisect_left, insort

from insitu.dialects.common import (
    SEGMENTS,
    describe_branches,
    describe_counted_loop,
    describe_if,
    describe_yield,
    lower_region_op,
    lower_yield,
    rebuild,
)
from insitu.program.enumeration import do_windows_meet
from insitu.program.iterations import Counter, are_apart, may_meet
from insitu.program.models import model, update
from insitu.program.nodes import HIDDEN, Edge, Flow, Op, Operand, Value
from insitu.program.views import Slice
from insitu.read.reader import Reader
from insitu.rewriting.rewriter import Rewriter
from insitu.support.bindings import items


def describe_for(op: Op, reader: Reader) -> None:
    describe_counted_loop(op, reader)
    lower, upper, op.step = map(reader.indices.index, op.inputs[:3])
    op.may_skip = not (isinstance(lower, int) and isinstance(upper, int) and 0 <= lower < upper)


def describe_while(op: Op, reader: Reader) -> None:
    op.flow = Flow.LOOP
    (before,), (after,) = op.regions
    before.exits, after.exits = (after, None), (before,)
    reader.connect(op, 0, op.arity, after.exits)


model("scf.for", describe=describe_for)(lower_region_op)
model("scf.while", describe=describe_while)(lower_region_op)
model("scf.if", describe=describe_if)(lower_region_op)
model("scf.index_switch", "scf.execute_region", describe=describe_branches)(lower_region_op)
model("scf.yield", "scf.condition", describe=describe_yield, steers=True)(lower_yield)


def describe_forall(op: Op, reader: Reader) -> None:
    """The op updates each shared output, whose buffer all iterations see as a block argument."""
    if not reader.is_wanted("tensor.parallel_insert_slice"):
        reader.leave_on_tensors(op, is_error=False)
        return
    for number, (output, phi) in enumerate(
        zip(op.operands, op.regions[0][0].arguments, strict=True)
    ):
        reader.apply_effect(output, update(number))
        phi.mirrors = output


@model("scf.forall", describe=describe_forall)
def lower_forall(op: Op, b: Rewriter) -> None:
    if not op.results:
        b.keep()
        return
    attributes = b.attributes(op)
    attributes[SEGMENTS] = b.segments(*items(attributes[SEGMENTS])[:-1], 0)
    rebuild(op, b, op.inputs[: -len(op.results)], (), attributes)
    body = op.regions[0][0]
    for phi in reversed(body.arguments):
        b.clean_up(lambda index=phi.index: body.ir.erase_argument(index))  # type: ignore[misc]


def describe_in_parallel(op: Op, reader: Reader) -> None:
    """What an iteration does not insert must stay as it is, for the others and for the result."""
    block = op.block
    reader.read_ops(op.anchor.regions[0].blocks[0], block)
    op.edges = (Edge([], (None,)),)
    shares_init = reader.options.disjoint_windows and not reader.options.private_copies
    for phi in block.arguments:
        if phi.mirrors is not None:
            windows = [
                use.window for use in phi.uses if use.window and use.op.anchor is not use.op.ir
            ]
            reader.hidden_operand(op, phi).skips = windows
            tiles = [window for window in windows if isinstance(window, Slice)]
            if not tiles or not (counters := reader.indices.counters(block.ir)):
                continue
            meetings = [do_tiles_meet(tile, counters, reader) for tile in tiles]
            if True in meetings:
                read_init(phi, phi.mirrors.value)
            elif shares_init and len(windows) == 1 and meetings == [False]:
                read_own_tile(phi, phi.mirrors.value, tiles[0])


def do_tiles_meet(tile: Slice, counters: list[Counter], reader: Reader) -> bool | None:
    """Whether the tiles of two iterations have an element in common. None if nothing tells."""
    if may_meet(tile.box, counters):
        return True
    return (
        False if are_apart(tile.box, counters) else do_windows_meet(tile.box, counters, reader.ir)
    )


def read_init(phi: Value, init: Value) -> None:
    """Iterations write each other's tiles, so only the init still has the old elements."""
    kept = []
    for use in phi.uses:
        names_phi = use.unbufferized or use.op.name == "bufferization.to_buffer"  # These may stay.
        is_plain = use.index != HIDDEN and (use.reads or use.targets) and not names_phi
        if is_plain and is_looked_at(use):
            use.value = init
            insort(init.uses, use, key=lambda use: use.op.start)
        else:
            kept.append(use)
    phi.uses = kept


def is_looked_at(use: Operand) -> bool:
    """Whether the operand's old elements may be read, by its op or through a view."""
    pending = [use]
    for operand in pending:
        if operand.reads or operand.op.edges:
            return True
        if not operand.writes:
            pending += [later for target in operand.targets for later in target.uses]
    return False


def read_own_tile(phi: Value, init: Value, tile: Slice) -> None:
    """No other iteration writes this one's tile, so there the shared output equals its init.

    Reading them from the output lets that be the init's own buffer.
    """
    inside = bisect_left(init.uses, phi.point, key=lambda use: use.op.start)
    kept = []
    for use in init.uses[inside:]:
        view = use.targets[0].view if use.targets else None
        if isinstance(view, Slice) and view.box == tile.box:
            use.value = phi
            phi.uses.append(use)
        else:
            kept.append(use)
    init.uses[inside:] = kept


@model("scf.forall.in_parallel", describe=describe_in_parallel, scalar_body=True)
def lower_in_parallel(op: Op, b: Rewriter) -> None:
    b.free_all(op.edges[0].frees)
    b.keep()
