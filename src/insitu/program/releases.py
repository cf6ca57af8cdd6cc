"""The plan for freeing memrefs that are in the input's hands, and that the input never frees.

Each such allocation has one *owner* at a time, which is a memref value. When its owner goes out of
scope, it passes to an *heir* that points into it and goes on, or else it is freed.

    %m = scf.if %c -> memref<4xf32> {
      %a = memref.alloc()
      %b = memref.alloc()
      %s = arith.select %d, %a, %b
      scf.yield %s        // %a and %b end here: %m takes the one that %s is, and the other is freed
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.support.bindings import IrAttribute, IrBlock, IrValue


@dataclass(slots=True, eq=False)
class Flags:
    """One array of bytes for a function or a parallel body. Each is set while its memref owns."""

    block: IrBlock  # it is made at the start of this
    on_heap: bool  # A body's stack memory could pile up with its iterations.
    count: int = 0


class Flag(NamedTuple):
    flags: Flags
    number: int


class Heir(NamedTuple):
    memref: IrValue  # what goes on
    receiver: IrValue | None  # the name that it goes on under; None if it is returned
    flag: Flag | None  # None if the receiver always owns, or is the caller


class Release(NamedTuple):
    owner: IrValue
    flag: Flag | None  # None if it always owns
    heirs: Sequence[Heir]  # The first that points into the allocation takes it.
    is_certain: bool  # The one heir is known to point into it.
    is_buffer: bool  # insitu allocated it, so the free hook applies


class Receipt(NamedTuple):
    """A call's result owns its memory, unless that is one which the caller knows already."""

    result: IrValue
    flag: Flag
    known: Sequence[IrValue]
    globals: Sequence[tuple[str, IrAttribute]]  # each with its type


@dataclass(slots=True, eq=False)
class Exit:
    """What happens on one way out of a block."""

    releases: list[Release] = field(default_factory=list)
    ends: Flags | None = None  # these flags are freed
