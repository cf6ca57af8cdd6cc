"""Finds what a window lies within, where ops take it from several regions.

    %row = tensor.extract_slice %t[%i] [8] [1]
    %tile = tensor.extract_slice %t[%i + %j] [2] [1]
    tensor.insert_slice %new into %row[%j] [2] [1]    // so %tile lies within %row

That holds only because the last op runs. Were it in a branch, %j could well be 100.

Invariant: a window is within a region only if each op that takes the window is sure to run with one
that slices it from that region.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

from insitu.analysis.takings import Taking, runs_with_one
from insitu.program.memory_regions import MemoryRegion
from insitu.program.nodes import Block, Op
from insitu.support.limits import SEARCH, give_up


def find_enclosures(takings: Mapping[MemoryRegion, list[Taking]], stops: Sequence[int]) -> None:
    """Completes the regions that `locate` has just made."""
    for window, found in takings.items():
        sources = dict.fromkeys(taking.source for taking in found)
        if len(sources) > 1 and window.frame is not None:
            if len(sources) > SEARCH.view_depth:
                give_up("view_depth")
            tried = (s for s in islice(sources, SEARCH.view_depth) if s is not window.frame)
            sure = [each for each in tried if _is_sure(each, found, stops)]
            window.within = tuple(sure) or (window.frame,)


def _is_sure(source: MemoryRegion, takings: list[Taking], stops: Sequence[int]) -> bool:
    proofs: dict[Block, Op] = {}  # the first in each block
    for op, taken_from, is_in_bounds in takings:
        if taken_from is source and is_in_bounds:
            proofs.setdefault(op.block, op)
    return all(t.source is source or runs_with_one(t.op, proofs, stops) for t in takings)
