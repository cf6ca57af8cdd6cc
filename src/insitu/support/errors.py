"""The one exception that insitu raises, and the places that it points to.

Every message reads `file:line:col: severity: text`, and its notes follow on lines of their own.
The last note of an error names the way out.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from insitu.support.bindings import IrLocation, IrOperation, bindings_of, package_of


class SourceLocation(NamedTuple):
    """A position in the user's source. Line 0 means the file as a whole."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Note(NamedTuple):
    message: str
    place: SourceLocation | None = None


class Diagnostic(NamedTuple):
    severity: str
    message: str
    place: SourceLocation | None
    notes: tuple[Note, ...] = ()

    def __str__(self) -> str:
        lines = [format_diagnostic(self.severity, self.message, self.place)]
        lines += [format_diagnostic("note", *note) for note in self.notes]
        return "\n".join(lines)


class InsituError(Exception):
    """Input that insitu refuses. The module that it was given is unchanged."""

    def __init__(
        self, message: str, place: SourceLocation | None = None, notes: Iterable[Note] = ()
    ):
        super().__init__(message)
        self.message = message
        self.place = place
        self.notes = tuple(notes)

    def __str__(self) -> str:
        return str(Diagnostic("error", self.message, self.place, self.notes))


class UsageError(InsituError):
    """A wrong command line, or a wrong option of a pass."""


@contextmanager
def as_usage_errors() -> Iterator[None]:
    """Blames the command line for any refusal in the block, which changes the exit status."""
    try:
        yield
    except InsituError as error:
        raise UsageError(error.message, notes=error.notes) from None


def lacking(ir_object: object, what: str) -> InsituError:
    """The error for a build of the bindings that was made without something that we need."""
    way_out = Note("pass the module to a fuller build, as generic text (docs/other-versions.md)")
    return InsituError(f"the MLIR of {package_of(ir_object)} lacks {what}", notes=[way_out])


def refusal(op: IrOperation, message: str, way_out: str) -> InsituError:
    """An error at the op's place in the source."""
    return InsituError(message, place_of(op.location), [Note(way_out)])


def format_diagnostic(severity: str, message: str, place: SourceLocation | None) -> str:
    return f"{place}: {severity}: {message}" if place else f"{severity}: {message}"


def place_of(location: IrLocation) -> SourceLocation | None:
    """The first file position inside a location, looking through names, fusions and call sites."""
    pending = [location]
    while pending:
        location = _downcast(pending.pop())
        if is_file_location(location):
            return SourceLocation(_file_name(location), location.start_line, location.start_col)
        if _is_a(location, "name", "NameLoc"):
            pending.append(location.child_loc)
        elif _is_a(location, "callsite", "CallSiteLoc"):
            pending += [location.caller, location.callee]
        elif _is_a(location, "fused", "FusedLoc"):
            pending += reversed(location.locations)
    return None


def is_file_location(location: IrLocation) -> bool:
    return _is_a(location, "file", "FileLineColLoc")


def _file_name(location: IrLocation) -> str:
    """From the printed form, since the bindings abort on a name that is not UTF-8."""
    printed = str(location).encode()
    escaped = printed[len('loc("') : printed.rindex(b'"')]
    return re.sub(rb"\\(\\|..)", _unescaped, escaped).decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    """After a backslash, MLIR prints another backslash or a byte in hex."""
    return escape[1] if escape[1] == b"\\" else bytes([int(escape[1], 16)])


def _downcast(location: IrLocation) -> IrLocation:
    """Later versions of MLIR give the location of a diagnostic as a plain `Location`."""
    if hasattr(location, "is_a_file") or type(location).__name__ != "Location":
        return location
    ir = bindings_of(location)
    kinds = ir.FileLineColLoc, ir.NameLoc, ir.CallSiteLoc, ir.FusedLoc
    return next(
        (kind(location) for kind in kinds if kind.static_typeid == location.typeid), location
    )


def _is_a(location: IrLocation, kind: str, class_name: str) -> bool:
    """MLIR 22 has a method for each kind of location, and later versions a class."""
    ask = getattr(location, f"is_a_{kind}", None)
    return bool(ask()) if ask else type(location).__name__ == class_name
