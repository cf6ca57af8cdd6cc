"""The form of every explanation: a cause, a message, a way out, and the places to look at."""

from collections.abc import Sequence
from typing import NamedTuple

from insitu.support.errors import SourceLocation


class Pointer(NamedTuple):
    """A place that has a part in a copy."""

    role: str  # "definition", "write", "read", "buffer", "producer" or "effect"
    message: str
    place: SourceLocation | None


class Story(NamedTuple):
    cause: str
    message: str
    remedy: str
    pointers: Sequence[Pointer] = ()
    is_about_order: bool = False  # The remedy is to put some op before another.
