"""Chooses where a parallel loop's body reads the old elements of a shared output.

The block argument and its init start with the same elements, so either may serve, as long as no
other iteration writes what is read. To move a read is to take it from the uses of one, `of_phi` or
`of_init`, and add it to those of the other.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence
from dataclasses import replace

from insitu.analysis.dataflow import Dataflow
from insitu.program.nodes import HIDDEN, Operand, SharedOutput, Value, start_of
from insitu.program.views import Slice
from insitu.support.options import Options


def read_shared_outputs(flow: Dataflow, options: Options) -> Dataflow:
    if not flow.function.shared_outputs:
        return flow
    value, pinned = dict(flow.value), dict(flow.pinned)
    shares_init = options.disjoint_windows and not options.private_copies
    copied: dict[Value, list[Operand]] = {}  # Many loops may have one init, so copy its uses once.
    for output in flow.function.shared_outputs:
        phi, init = output.phi, value[output.init]
        copied.update({each: [*flow.uses[each]] for each in (phi, init) if each not in copied})
        of_phi, of_init = copied[phi], copied[init]
        if output.tiles_meet:
            value.update(dict.fromkeys(_move_reads_to_init(of_phi, of_init), init))
        elif shares_init:
            for use in _move_reads_to_output(output, of_phi, of_init):
                value[use] = phi
                if use in pinned:  # The way to that memory now leads through the output.
                    pinned.setdefault(output.init, pinned[use])
    return replace(flow, value=value, uses=flow.uses.plus(copied), pinned=pinned)


def _move_reads_to_init(of_phi: list[Operand], of_init: list[Operand]) -> Sequence[Operand]:
    """Iterations write each other's tiles, so only the init still has the old elements."""
    moved = dict.fromkeys(filter(_needs_old_elements, of_phi))
    of_phi[:] = [use for use in of_phi if use not in moved]
    for use in moved:
        insort(of_init, use, key=start_of)
    return list(moved)


def _needs_old_elements(use: Operand) -> bool:
    if use.index == HIDDEN or use.unbufferized or use.op.model.traits.exposes:
        return False  # These may stay in the output, and go on naming the block argument.
    pending = [use] if use.reads or use.targets else []
    for operand in pending:
        if operand.reads or operand.op.edges:
            return True
        if not operand.writes:
            pending += [later for target in operand.targets for later in target.uses]
    return False


def _move_reads_to_output(
    output: SharedOutput, of_phi: list[Operand], of_init: list[Operand]
) -> Sequence[Operand]:
    """Reading an iteration's own tile from the output lets that be the init's own buffer.

    scf.forall (%i) in (4) shared_outs(%out = %t) {
      %old = tensor.extract_slice %t[%i] [1] [1]    // also in %out: no other iteration writes it
      ...
      tensor.parallel_insert_slice %new into %out[%i] [1] [1]
    """
    body = output.phi.block
    inside = slice(*(bisect_left(of_init, point, key=start_of) for point in (body.start, body.end)))
    moved = dict.fromkeys(use for use in of_init[inside] if _takes_own_tile(use, output))
    of_init[inside] = [use for use in of_init[inside] if use not in moved]
    of_phi += moved
    return list(moved)


def _takes_own_tile(use: Operand, output: SharedOutput) -> bool:
    view, tile = use.targets[0].view if use.targets else None, output.own_tile
    return isinstance(view, Slice) and tile is not None and view.box == tile.box
