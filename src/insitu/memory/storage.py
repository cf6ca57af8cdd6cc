"""Memory that serves several buffers, one after another or side by side."""

from dataclasses import field

from insitu.program.nodes import Buffer, Op
from insitu.program.types import BufferType
from insitu.support.records import record


@record
class Storage:
    """Memory that outlives the buffers in it: hoisted out of a loop, or a function's arena."""

    at: Op | None  # is allocated before this loop and freed after it; None for the arena
    type: BufferType
    bytes: int
    result: Buffer | None = None  # lies at the arena's start, so the caller frees the arena


@record
class Homes:
    """Where the buffers lie that are not allocated on their own."""

    storages: list[Storage] = field(default_factory=list)
    inside: dict[Buffer, tuple[Storage, int]] = field(default_factory=dict)  # at that many bytes
    reuses: dict[Buffer, Buffer] = field(default_factory=dict)  # a dead buffer, and its free
    reused: set[Buffer] = field(default_factory=set)
