"""Checks that no write can reach read-only memory, or memory that parallel iterations share."""

from insitu.check.cells import Cell, Cells, reach
from insitu.check.faults import fault, origin_note
from insitu.graph.nodes import Operand

READ_ONLY = -1  # in place of the tick at which a cell's memory comes into being


def check_permissions(cells: Cells, check_parallel: bool) -> set[Operand]:
    """Gives the fills that iterations race for. These do no harm unless their results are read."""
    raced: set[Operand] = set()
    eldest = _eldest_sources(cells)
    for write in cells.writes:
        if write.on_memref:
            continue  # The input answers for its own stores.
        op, cell = write.op, cells.of[write]
        source, loop = eldest.get(cell, cell), op.block.loop
        if _birth(source) == READ_ONLY:
            raise fault(
                f"'{op.name}' writes read-only memory", op.place, origin_note(source.buffer)
            )
        if check_parallel and loop is not None and source.tick < loop.parallel_from:
            if not op.model.pure:
                message = f"'{op.name}' writes memory that parallel iterations share"
                raise fault(message, op.place, origin_note(source.buffer))
            raced.add(write)
    return raced


def _birth(cell: Cell) -> int:
    return READ_ONLY if cell.value is not None and cell.value.read_only else cell.tick


def _eldest_sources(cells: Cells) -> dict[Cell, Cell]:
    """For each cell, the read-only or else the oldest one whose memory may arrive in it."""
    heirs = cells.heirs()
    eldest: dict[Cell, Cell] = {}
    seen: set[Cell] = set()
    for source in sorted(cells.all, key=_birth) if heirs else ():
        for cell in reach(source, lambda cell: heirs.get(cell, ()), seen):
            eldest[cell] = source
    return eldest
