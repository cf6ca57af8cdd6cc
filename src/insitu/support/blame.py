"""Turns an exception from a user's own code into an error that says where it was raised."""

import os
from types import TracebackType

from insitu.support.errors import InsituError, Note, Place

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def blame(culprit: str, error: BaseException, place: Place | None) -> InsituError:
    """`culprit` names the user's code, and `place` is where in the program it was at work."""
    raised = raised_at(error)
    notes = [Note("raised here", raised)] if raised and raised != place else []
    if isinstance(error, InsituError):
        return InsituError(error.message, error.place or place, error.notes)
    return InsituError(f"{culprit} raised {type(error).__name__}: {error}", place, notes)


def raised_at(error: BaseException, file: str | None = None) -> Place | None:
    """The innermost line of `file` on the way to `error`, or else the first outside insitu."""
    frames: list[TracebackType] = []
    frame = error.__traceback__
    while frame is not None:
        name = frame.tb_frame.f_code.co_filename
        if not name.startswith((_PACKAGE, "<frozen")):
            frames.append(frame)
        frame = frame.tb_next
    if not frames:
        return None
    file = file or frames[0].tb_frame.f_code.co_filename
    for frame in reversed(frames):
        code = frame.tb_frame.f_code
        if code.co_filename == file:
            column = list(code.co_positions())[frame.tb_lasti // 2][2]
            return Place(file, frame.tb_lineno, (column or 0) + 1)
    return None
