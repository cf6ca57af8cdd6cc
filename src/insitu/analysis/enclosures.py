"""Finds what a window lies within, where ops take it from several regions.

    %row = tensor.extract_slice %t[%i] [8] [1]
    %tile = tensor.extract_slice %t[%i + %j] [2] [1]
    tensor.insert_slice %new into %row[%j] [2] [1]    // so %tile lies within %row

That holds only because the last op runs. Were it in a branch, %j could well be 100.

Invariant: a window is within a region only if each op that takes the window is sure to run with one
that slices it from that region.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from insitu.analysis.dataflow import Dataflow
from insitu.program.memory_regions import MemoryRegion, Regions
from insitu.program.nodes import Block, Op, Operand
from insitu.program.views import Slice, View
from insitu.support.limits import SEARCH, give_up


class _Taking(NamedTuple):
    op: Op
    source: MemoryRegion
    is_in_bounds: bool  # the program is not valid unless the window lies within the source


def find_enclosures(flow: Dataflow, regions: Regions) -> None:
    """Completes the regions that `locate` has just made."""
    has_windows = any(each.frame and each.whole.box is not None for each in regions.values())
    inner = (o for o in flow.value if regions[o].whole.box is not None) if has_windows else ()
    nested = {regions[o].root for o in inner if _slices_of(o, flow)}
    takings: dict[MemoryRegion, list[_Taking]] = {}
    slices = ((o, view) for o in flow.value for view in _slices_of(o, flow))
    for operand, view in slices if nested else ():
        # Added ops come before their turn, and a vector may reach past the end of its tensor.
        is_in_bounds = operand.op.ir is not None and _is_slice_op(operand, view, flow)
        for source in {regions[operand]: None, regions.get(flow.value[operand]): None}:
            if source is not None and source.root in nested:
                window = source.through(view).whole
                if window is not source.whole:
                    taking = _Taking(operand.op, source.whole, is_in_bounds)
                    takings.setdefault(window, []).append(taking)
    for window, found in takings.items():
        sources = dict.fromkeys(taking.source for taking in found)
        if len(sources) > 1 and window.frame is not None:
            if len(sources) > SEARCH.view_depth:
                give_up("view_depth")
            tried = (s for s in islice(sources, SEARCH.view_depth) if s is not window.frame)
            sure = [each for each in tried if _is_sure(each, found, flow.function.stops)]
            window.within = tuple(sure) or (window.frame,)


def _slices_of(operand: Operand, flow: Dataflow) -> list[Slice]:
    views = [operand.window, *operand.skips, *map(flow.view.__getitem__, flow.targets[operand])]
    if operand is operand.op.destination and operand.op.model.traits.assembles:
        views += [part.inserted_at for part in operand.op.operands]
    return [view for view in dict.fromkeys(views) if isinstance(view, Slice)] if any(views) else []


def _is_slice_op(operand: Operand, view: View, flow: Dataflow) -> bool:
    is_inserted = operand.op.operands[0].inserted_at is view
    return is_inserted or any(flow.view[target] is view for target in flow.targets[operand])


def _is_sure(source: MemoryRegion, takings: list[_Taking], stops: Sequence[int]) -> bool:
    proofs: dict[Block, Op] = {}  # the first in each block
    for op, taken_from, is_in_bounds in takings:
        if taken_from is source and is_in_bounds:
            proofs.setdefault(op.block, op)
    return all(t.source is source or _runs_with_one(t.op, proofs, stops) for t in takings)


def _runs_with_one(op: Op, proofs: dict[Block, Op], stops: Sequence[int]) -> bool:
    """Whether one of `proofs` has run before `op`, or follows before the program could stop."""
    for _ in range(SEARCH.view_depth):
        proof = proofs.get(op.block)
        if proof and bisect_left(stops, op.start) >= bisect_left(stops, proof.start):
            return True
        if op.block.parent is None:
            return False
        op = op.block.parent
    give_up("view_depth")
    return False
