"""scf: structured loops and branches."""

from insitu.dialects import common
from insitu.dialects.control_like import Bound, branch_like, loop_like, return_like
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.program.enumeration import do_windows_meet
from insitu.program.iterations import Counter, are_apart, may_meet
from insitu.program.marks import SEGMENTS
from insitu.program.models import update
from insitu.program.nodes import Edge, SharedOutput
from insitu.program.types import MixedLists, mixed_lists, static_lists
from insitu.program.views import Slice
from insitu.read.reader import appended
from insitu.support.bindings import IrOperation, items
from insitu.support.editing import entry_of


def bounds_of_for(loop: IrOperation) -> tuple[Bound, Bound, Bound]:
    lower, upper, step = loop.operands[:3]
    return (None, None, step) if "unsignedCmp" in loop.attributes else (lower, upper, step)


def bounds_of_parallel(loop: IrOperation) -> MixedLists:
    rank = len(entry_of(loop).arguments)
    return [list(loop.operands[first : first + rank]) for first in (0, rank, 2 * rank)]


def bounds_of_forall(loop: IrOperation) -> MixedLists:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    return mixed_lists(static_lists(loop, names), loop.operands)


def is_mapped_to_gpu(loop: IrOperation) -> bool:
    return "mapping" in loop.attributes and "#gpu." in str(loop.attributes["mapping"])


declare("scf.forall", Role.NONE, parallel=True, bounds=bounds_of_forall)
declare("scf.parallel", Role.NONE, parallel=True, bounds=bounds_of_parallel)
declare("scf.forall scf.parallel", has_stack=True, on_gpu=is_mapped_to_gpu)
declare("scf.reduce scf.reduce.return", Role.TERMINATE)
declare("scf.forall.in_parallel", Role.TERMINATE, closed_body=True)


declare("scf.for scf.forall scf.forall.in_parallel scf.parallel scf.yield", movable=True)
declare("scf.execute_region scf.if scf.index_switch scf.reduce scf.reduce.return", movable=True)
declare("scf.if", chooses=True)
declare("scf.condition", goes_on_if=True)
loop_like("scf.for", bounds=bounds_of_for, may_stop=False)
loop_like("scf.while")
branch_like("scf.if", "scf.index_switch", "scf.execute_region", exhaustive=True, may_stop=False)
return_like("scf.yield", "scf.condition")


def describe_forall(op: Op, reader: Reader) -> None:
    """The op updates each shared output, whose buffer all iterations see as a block argument."""
    if not reader.is_wanted("tensor.parallel_insert_slice"):
        reader.leave_on_tensors(op, is_error=False)
        return
    for number, phi in enumerate(op.regions[0][0].arguments):
        phi.mirrors = op.operands[number]
        reader.apply_effect(phi.mirrors, update(number))


@model("scf.forall", describe=describe_forall)
def lower_forall(op: Op, b: Rewriter) -> None:
    """The loop loses its shared outputs: its body works in their buffers."""
    if not op.results:
        b.keep()
        return
    segments = b.segments(*items(op.anchor.attributes[SEGMENTS])[:-1], 0)
    common.rebuild(op, b, op.inputs[: -len(op.results)], (), **{SEGMENTS: segments})
    body = op.regions[0][0]
    for phi in reversed(body.arguments):
        b.clean_up(lambda index=phi.index: body.ir.erase_argument(index))  # type: ignore[misc]


def describe_in_parallel(op: Op, reader: Reader) -> None:
    """What an iteration does not insert must stay as it is, for the others and for the result."""
    block = op.block
    reader.read_ops(op.anchor.regions[0].blocks[0], block)
    op.edges = (Edge([], (None,)),)
    for phi in block.arguments:
        if phi.mirrors is None:
            continue
        windows = [use.window for use in phi.uses if use.window and use.takes_tile]
        reader.hidden_operand(op, phi).skips = windows
        tiles = [window for window in windows if isinstance(window, Slice)]
        if tiles and (counters := reader.indices.counters(block.ir)):
            meetings = [do_tiles_meet(tile, counters, reader) for tile in tiles]
            own = tiles[0] if len(windows) == 1 and meetings == [False] else None
            output = SharedOutput(phi, phi.mirrors, True in meetings, own)
            reader.function.shared_outputs = appended(reader.function.shared_outputs, output)


def do_tiles_meet(tile: Slice, counters: list[Counter], reader: Reader) -> bool | None:
    """Whether the tiles of two iterations have an element in common. None if nothing tells."""
    if may_meet(tile.box, counters):
        return True
    if are_apart(tile.box, counters):
        return False
    return do_windows_meet(tile.box, counters, reader.ir)


@model("scf.forall.in_parallel", describe=describe_in_parallel, scalar_body=True)
def lower_in_parallel(op: Op, b: Rewriter) -> None:
    b.free_at(op.edges[0])
    b.keep()
