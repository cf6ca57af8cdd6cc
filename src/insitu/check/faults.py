"""How the checker words a fault.

Invariant: each fault says that the plan is wrong, so that no user looks for it in their program.
"""

from insitu.program.nodes import Buffer, Op, Operand
from insitu.support.errors import InsituError, Note, SourceLocation

WAY_OUT = Note("the plan is wrong, which is a fault in insitu or a plugin: please report it")


def fault(message: str, place: SourceLocation | None, *notes: Note) -> InsituError:
    return InsituError(message, place, [*notes, WAY_OUT])


def fault_of(op: Op, does: str, *notes: Note) -> InsituError:
    return fault(f"'{op.name}' {does}", op.place, *notes)


def origin_note(buffer: Buffer) -> Note:
    if isinstance(buffer, Operand):
        return Note("the buffer is allocated here", buffer.op.place)
    return Note("the buffer comes from here", buffer.place)
