"""MLIR's diagnostics as plain data, and as errors that say what to do next."""

from collections.abc import Callable, Sequence
from typing import Any

from insitu.support.bindings import IrLocation
from insitu.support.errors import Diagnostic, InsituError, Note, SourceLocation, place_of


class InvalidIr(InsituError):
    """What MLIR's parser or verifier refused. It reads as the first of its diagnostics."""

    def __init__(self, diagnostics: Sequence[Diagnostic], way_out: str):
        first = diagnostics[0]
        super().__init__(first.message, first.place, [*first.notes, Note(way_out)])
        self.diagnostics = tuple(diagnostics)


def from_mlir(
    diagnostic: Any, locate: Callable[[IrLocation], SourceLocation | None] = place_of
) -> Diagnostic:
    # MLIR attaches the whole op in generic form, which can be megabytes; the place says enough.
    attached = (Note(_message(note), locate(note.location)) for note in diagnostic.notes)
    notes = tuple(note for note in attached if not note.message.startswith("see current operation"))
    severity = diagnostic.severity.name.lower()
    return Diagnostic(severity, _message(diagnostic), locate(diagnostic.location), notes)


def _message(diagnostic: Any) -> str:
    try:
        return str(diagnostic.message)
    except UnicodeDecodeError as error:  # The message quotes bytes of a damaged file.
        return error.object.decode(errors="replace")
