"""Memory that serves several buffers, one after another or side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.program.lengths import Length
from insitu.program.nodes import Block, Buffer, Op, Operand, Value
from insitu.program.types import BufferType
from insitu.support.records import record


@record
class Storage:
    """Memory that outlives the buffers in it: hoisted out of a loop, or a function's arena."""

    at: Op | None  # is allocated before this loop and freed after it; None for the arena
    type: BufferType
    bytes: int
    result: Buffer | None = None  # lies at the arena's start, so the caller frees the arena


@dataclass(slots=True, eq=False)
class Slot:
    """Memory for one buffer at a time: of its own type, or of any if that is a row of bytes."""

    at: Block | Op  # on the stack while this block's region runs, or on the heap for this loop
    type: BufferType
    bytes: int | None
    sizes: Sequence[Length] = ()  # the dynamic ones of `type`
    donor: Operand | None = None  # the loop's init whose buffer it is, whenever that is owned


@record
class Pool:
    """Buffers that take turns in a few slots. The free of a member only makes its slot vacant.

    A loop frees its slots when it ends, and the inits that were moved into it, except for those
    that it hands on to its results.
    """

    at: Block | Op  # as that of its slots
    members: Sequence[Buffer]  # new buffers, and the phis that they are moved to
    slots: Sequence[Slot]
    entering: Sequence[Operand] = ()
    leaving: Sequence[Value] = ()


class Draw(NamedTuple):
    """The operand's new buffer is a slot of the pool in which none of `avoids` lies."""

    at: Operand
    pool: Pool
    avoids: Sequence[Buffer]


class Pop(NamedTuple):
    """The stack is put back each time the block's region ends, whatever that is lowered to."""

    at: Block


@record
class Homes:
    """Where the buffers lie that are not allocated on their own."""

    storages: list[Storage] = field(default_factory=list)
    inside: dict[Buffer, tuple[Storage, int]] = field(default_factory=dict)  # at that many bytes
    reuses: dict[Buffer, Buffer] = field(default_factory=dict)  # a dead buffer, and its free
    reused: set[Buffer] = field(default_factory=set)
    pooling: list[Slot | Pool | Draw | Pop] = field(default_factory=list)
    pooled: set[Buffer] = field(default_factory=set)  # the members of the pools
