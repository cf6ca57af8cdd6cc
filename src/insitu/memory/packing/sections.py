"""Cuts time into sections, each a largest set of blocks that are live together.

Two blocks are live together exactly when they share a section, so no other moment matters.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from insitu.memory.packing.blocks import Block


def in_sections(blocks: Sequence[Block]) -> list[Block]:
    """The same non-empty blocks, with lifetimes that count sections from 0."""
    events = sorted([(b.start, True) for b in blocks] + [(b.end, False) for b in blocks])
    moments = [time for (time, born), (_, next_born) in pairwise(events) if born and not next_born]
    return [
        Block(bisect_left(moments, b.start), bisect_left(moments, b.end), b.size) for b in blocks
    ]


def section_set(start: int, end: int) -> int:
    """The sections [start, end), as an integer with a bit for each."""
    return (1 << end) - (1 << start)
