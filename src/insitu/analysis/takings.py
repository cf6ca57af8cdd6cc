"""Lists the ops that take each window, and tells whether one op is sure to run with another.

A slice has to be in bounds, which says something about its offsets. But it says so only if it runs:
a slice in a branch, or after an assertion, may have any offsets when control does not get there.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from insitu.analysis.dataflow import Dataflow
from insitu.program.memory_regions import MemoryRegion, Regions, Root
from insitu.program.nodes import Block, Op, Operand
from insitu.program.views import Slice
from insitu.support.limits import SEARCH, give_up

Slicing = tuple[Operand, Slice]  # a window of the operand that its op names


class Taking(NamedTuple):
    op: Op
    source: MemoryRegion
    is_in_bounds: bool  # the program is not valid unless the window lies within the source


def slicings_of(flow: Dataflow, viewed: Iterable[Slicing]) -> list[Slicing]:
    """Those that are `viewed` by a result, and those that an op reads, writes or skips."""
    found = [slicing for slicing in viewed if slicing[0] in flow.value]
    for operand in flow.value:
        views = [operand.window, *operand.skips] if operand.window or operand.skips else []
        if operand is operand.op.destination and operand.op.model.traits.assembles:
            views += [part.inserted_at for part in operand.op.operands]
        if views:
            found += [(operand, view) for view in dict.fromkeys(views) if isinstance(view, Slice)]
    return found


def takings_of(
    slicings: Iterable[Slicing], roots: Set[Root], flow: Dataflow, regions: Regions
) -> dict[MemoryRegion, list[Taking]]:
    """Those of each window of `roots`, in the order of their ops."""
    takings: dict[MemoryRegion, list[Taking]] = {}
    for operand, view in sorted(slicings, key=lambda slicing: slicing[0].op.start):
        # Added ops come before their turn, and a vector may reach past the end of its tensor.
        is_in_bounds = operand.op.ir is not None and _is_slice_op(operand, view, flow)
        for source in {regions[operand]: None, regions.get(flow.value[operand]): None}:
            if source is not None and source.root in roots:
                window = source.through(view).whole
                if window is not source.whole:
                    taking = Taking(operand.op, source.whole, is_in_bounds)
                    takings.setdefault(window, []).append(taking)
    return takings


def _is_slice_op(operand: Operand, view: Slice, flow: Dataflow) -> bool:
    is_inserted = operand.op.operands[0].inserted_at is view
    return is_inserted or any(flow.view[target] is view for target in flow.targets[operand])


def runs_with_one(op: Op, proofs: Mapping[Block, Op], stops: Sequence[int]) -> bool:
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
