"""Checks that no write can reach read-only memory, or memory that parallel iterations share.

Invariant: a write is judged by all the memory that may arrive in its cell, along any edge.
"""

from insitu.check.cells import Cells, heirs_of
from insitu.check.faults import fault_of, origin_note
from insitu.program.nodes import Operand


def check_permissions(cells: Cells, check_parallel: bool) -> set[Operand]:
    """Gives the fills that iterations race for. These do no harm unless their results are read."""
    raced: set[Operand] = set()
    flow, allocs = cells.replay.flow, cells.replay.edits.allocs
    frozen = {cell for cell in cells.all if cell.value in flow.read_only}
    frozen |= {cells.of[o] for o in flow.value if o.read_only and o not in allocs}
    # For each cell, the read-only or else the oldest one whose memory may arrive in it.
    eldest = heirs_of(sorted(cells.all, key=lambda cell: (cell not in frozen, cell.point)))
    for write in cells.writes:
        if write.on_memref:
            continue  # The input answers for its own stores.
        op, source, loop = write.op, eldest[cells.of[write]], write.op.block.loop
        if source in frozen:
            raise fault_of(op, "writes read-only memory", origin_note(source.buffer))
        is_shared = loop is not None and source.point < loop.parallel_from
        # Where a materialization names the memory, the input answers for that too.
        if check_parallel and is_shared and write not in flow.function.deposits:
            if not op.model.traits.pure:
                does = "writes memory that parallel iterations share"
                raise fault_of(op, does, origin_note(source.buffer))
            raced.add(write)
    return raced
