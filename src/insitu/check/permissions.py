"""Checks that no write can reach read-only memory, or memory that parallel iterations share."""

from insitu.check.cells import Cell, Cells, reach
from insitu.check.faults import fault, origin_note
from insitu.program.nodes import Operand


def check_permissions(cells: Cells, check_parallel: bool) -> set[Operand]:
    """Gives the fills that iterations race for. These do no harm unless their results are read."""
    raced: set[Operand] = set()
    flow, allocs = cells.replay.flow, cells.replay.edits.allocs
    frozen = {cell for cell in cells.all if cell.value in flow.read_only}
    frozen |= {cells.of[o] for o in flow.value if o.read_only and o not in allocs}
    eldest = _eldest_sources(cells, frozen)
    for write in cells.writes:
        if write.on_memref:
            continue  # The input answers for its own stores.
        op, cell = write.op, cells.of[write]
        source, loop = eldest.get(cell, cell), op.block.loop
        if source in frozen:
            raise fault(
                f"'{op.name}' writes read-only memory", op.place, origin_note(source.buffer)
            )
        is_shared = loop is not None and source.point < loop.parallel_from
        # Where a materialization names the memory, the input answers for that too.
        if check_parallel and is_shared and write not in flow.function.deposits:
            if not op.model.traits.pure:
                message = f"'{op.name}' writes memory that parallel iterations share"
                raise fault(message, op.place, origin_note(source.buffer))
            raced.add(write)
    return raced


def _eldest_sources(cells: Cells, frozen: set[Cell]) -> dict[Cell, Cell]:
    """For each cell, the read-only or else the oldest one whose memory may arrive in it."""
    heirs = cells.heirs()
    eldest: dict[Cell, Cell] = {}
    seen: set[Cell] = set()
    for source in (
        sorted(cells.all, key=lambda cell: (cell not in frozen, cell.point)) if heirs else ()
    ):
        for cell in reach(source, lambda cell: heirs.get(cell, ()), seen):
            eldest[cell] = source
    return eldest
