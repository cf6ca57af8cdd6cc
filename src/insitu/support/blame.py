"""Turns an exception from a user's own code into an error that says where it was raised."""

import os

from insitu.support.errors import InsituError, Note, SourceLocation

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def blame(culprit: str, error: BaseException, place: SourceLocation | None) -> InsituError:
    """`culprit` names the user's code, and `place` is where in the program it was at work."""
    if isinstance(error, InsituError):
        return InsituError(error.message, error.place or place, error.notes)
    raised = raised_at(error)
    notes = [Note("raised here", raised)] if raised and raised != place else []
    return InsituError(f"{culprit} raised {type(error).__name__}: {error}", place, notes)


def raised_at(error: BaseException, file: str | None = None) -> SourceLocation | None:
    """The innermost line of `file` in the error's traceback.

    By default, `file` is the outermost one in the traceback that is not part of insitu.
    """
    from traceback import extract_tb  # Only a failing run pays for the import.

    frames = extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith((_PACKAGE, "<frozen"))]
    for frame in reversed(users):
        if frame.filename == (file or users[0].filename):
            return SourceLocation(frame.filename, frame.lineno or 0, (frame.colno or 0) + 1)
    return None
