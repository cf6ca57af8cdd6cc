"""What a function does with the memrefs that it is given, names and returns."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

ESCAPED = ""
"""All memory whose address is out of sight counts as one global, of this name."""


# Sets of flags, as plain integers: each `|` on an `enum.IntFlag` would run Python code.
FateBits: TypeAlias = int
SourceBits: TypeAlias = int


class Fate:
    """What may happen to a memref, or to one that comes from it."""

    NONE = 0
    READ = 1 << 0
    WRITTEN = 1 << 1
    FREED = 1 << 2
    ESCAPES = 1 << 3  # nothing tells how long it is in use, or who frees it
    LENT = 1 << 4  # to a function with no body
    # It is reached in a way that a comparison of base pointers would miss: through a pointer, a
    # memref of memrefs or a region that runs on its own.
    INDIRECT = 1 << 5
    SHIFTED = 1 << 6  # it is seen under another base pointer, as by a memref.view
    WIDENED = 1 << 7  # a view of it may show more than it does, as a memref.reinterpret_cast can


ACCESSES = Fate.READ | Fate.WRITTEN


class Source:
    """Where a memref's memory may come from, other than an argument or a global."""

    NONE = 0
    ALLOCATION = 1 << 0  # one of the input's, which insitu frees
    BUFFER = 1 << 1  # a tensor's, which insitu frees
    FOREIGN = 1 << 2  # any other


class Port(NamedTuple):
    """An argument or result, or for a memref of memrefs also its elements."""

    position: int
    is_result: bool = False
    is_elements: bool = False


class Group(NamedTuple):
    """Ports and globals that may be the same memory after a call."""

    ports: tuple[Port, ...]
    globals: tuple[str, ...] = ()
    is_lent: bool = False  # a result that the caller frees is not one of the arguments


class MemrefSummary(NamedTuple):
    """The defaults describe a function that does nothing with any memref."""

    groups: tuple[Group, ...] = ()
    fates: Mapping[Port, FateBits] = {}  # of the arguments
    sources: Mapping[int, SourceBits] = {}  # of the results
    globals: Mapping[str, FateBits] = {}
    overlapping: frozenset[int] = frozenset()  # the results that may overlap themselves
    is_opaque: bool = False  # it may write escaped memory, and any global that is not constant
    names_any_global: bool = False  # `globals` is not the whole list
    # The results that are always a view of an argument or an earlier result, under what may be
    # another base pointer.
    shifted_views: Mapping[int, Port] = {}
