"""How the checker words a fault."""

from insitu.program.nodes import Buffer, Operand
from insitu.support.errors import InsituError, Note, Place

WAY_OUT = Note("the plan is wrong, which is a fault in insitu or a plugin: please report it")


def fault(message: str, place: Place | None, *notes: Note) -> InsituError:
    return InsituError(message, place, [*notes, WAY_OUT])


def origin_note(buffer: Buffer) -> Note:
    if isinstance(buffer, Operand):
        return Note("the buffer is allocated here", buffer.op.place)
    return Note("the buffer comes from here", buffer.place)
