"""Checks that each memref which the input holds and never frees is freed, and not too soon."""

from collections.abc import Sequence

from insitu.check.cells import Cell, Cells, reach
from insitu.check.faults import fault
from insitu.check.replay import Replay
from insitu.program.nodes import Block, Function, Ownership
from insitu.program.releases import Exit, Release
from insitu.support.bindings import IrValue
from insitu.support.errors import Note, place_of


def check_abandoned_memrefs(function: Function) -> None:
    """On every path from where a memref may become an owner, just one exit must release it."""
    if not function.abandoned:
        return
    exits: dict[tuple[Block, int], Exit] = {(block, 0): exit_ for _, block, exit_ in function.exits}
    for op in function.ops:
        exits.update(((op.block, n), edge.exit) for n, edge in enumerate(op.edges) if edge.exit)
    releases = {key: {r.owner: r for r in exit_.releases} for key, exit_ in exits.items()}
    homes = dict(function.memrefs)
    pending = [memref for memref, _ in function.abandoned]
    owners = set(pending)
    for owner in pending:
        for release in _releases_of(owner, homes[owner], releases):
            for heir in release.heirs:
                if heir.receiver is not None and heir.receiver not in owners:
                    owners.add(heir.receiver)
                    pending.append(heir.receiver)


def _releases_of(
    owner: IrValue, home: Block, releases: dict[tuple[Block, int], dict[IrValue, Release]]
) -> list[Release]:
    # What an entry block owns stays until the region is left.
    is_resident = home is home.region[0]
    blocks = [block for block in home.region if not block.successors] if is_resident else [home]
    found, seen = [], set(blocks)
    for block in blocks:
        for number, successor in enumerate(block.successors or [None]):
            release = releases.get((block, number), {}).get(owner)
            if release is not None:
                found.append(release)
            elif successor is None or successor is home:
                raise fault(
                    "a memref leaks: nothing frees it on some path", place_of(owner.location)
                )
            elif successor not in seen:
                seen.add(successor)
                blocks.append(successor)
    return found


def check_transient_results(replay: Replay, cells: Cells) -> None:
    """No result may lie in memory that the input can change or end once the function returns."""
    function, edits = replay.function, replay.edits

    def lenders(cell: Cell) -> Sequence[Cell]:
        """A result that its callee hands over is a new buffer, whichever argument it once was."""
        is_handed = cell.value in replay.flow.handed
        return (
            () if is_handed and edits.ownership(cell.buffer) is Ownership.ALWAYS else cell.sources
        )

    seen: set[Cell] = set()
    for op in function.returns if function.transient else ():
        for operand in (operand for operand in op.edges[0].operands if operand not in edits.clones):
            for cell in reach(cells.of[operand], lenders, seen):
                if cell.value in function.transient:
                    message = f"result {operand.index} lies in memory that may yet change"
                    raise fault(message, op.place, Note("it is returned without a copy"))
