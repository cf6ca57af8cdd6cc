"""What a function does with the memrefs that it is given, names and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntFlag, auto
from typing import NamedTuple

ESCAPED = ""
"""All memory whose address is out of sight counts as one global, of this name."""


class Fate(IntFlag):
    """What may happen to a memref, or to one that comes from it."""

    NONE = 0
    READ = auto()
    WRITTEN = auto()
    FREED = auto()
    ESCAPES = auto()  # nothing tells how long it is in use, or who frees it
    LENT = auto()  # to a function with no body
    # It is reached in a way that a comparison of base pointers would miss: through a pointer, a
    # memref of memrefs or a region that runs on its own.
    INDIRECT = auto()
    SHIFTED = auto()  # it is seen under another base pointer, as by a memref.view
    WIDENED = auto()  # a view of it may show more than it does, as a memref.reinterpret_cast can


class Source(IntFlag):
    """Where a memref's memory may come from, other than an argument or a global."""

    NONE = 0
    ALLOCATION = auto()  # one of the input's, which insitu frees
    BUFFER = auto()  # a tensor's, which insitu frees
    FOREIGN = auto()  # any other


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


@dataclass(frozen=True, slots=True)
class MemrefSummary:
    groups: tuple[Group, ...] = ()
    fates: Mapping[Port, Fate] = field(default_factory=dict)  # of the arguments
    sources: Mapping[int, Source] = field(default_factory=dict)  # of the results
    globals: Mapping[str, Fate] = field(default_factory=dict)
    overlapping: frozenset[int] = frozenset()  # the results that may overlap themselves
    is_opaque: bool = False  # it may write escaped memory, and any global that is not constant
    names_any_global: bool = False  # `globals` is not the whole list
    # The results that are always a view of an argument or an earlier result, under what may be
    # another base pointer.
    shifted_views: Mapping[int, Port] = field(default_factory=dict)
