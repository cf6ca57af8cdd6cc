"""What a real plan costs, in terms that can be compared between two readings of one module.

Invariant: a cost is better than another only if it is higher in nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from insitu.order.footprints import (
    LARGE,
    SMALL,
    USUAL,
    Probe,
    estimated_bytes,
    probed_peaks,
    sizes_of,
)
from insitu.plan.copies import Copy, copies_in
from insitu.plan.occupancy import Scope, occupancies
from insitu.plan.result import FunctionPlan, Plan
from insitu.plan.review import runs_of
from insitu.program.nodes import Function
from insitu.support.bindings import IrBlock
from insitu.support.partition import grouped
from insitu.support.usage import Usage

HEAP = "heap"


class Cost(NamedTuple):
    copies: int
    copied: int  # bytes, with those in loops counted several times
    # On the heap; in each memory space, with the stack; and at each probe, if sizes are dynamic.
    peaks: Mapping[Hashable, int]
    is_exact: bool

    def exceeds(self, other: "Cost") -> bool:
        """In anything at all."""
        is_higher = any(peak > other.peaks.get(key, peak) for key, peak in self.peaks.items())
        return is_higher or self.copies > other.copies or self.copied > other.copied


def costs_of(plan: Plan) -> list[Cost]:
    """For each function, in the order of the text."""
    peaks: defaultdict[Function, dict[Hashable, int]] = defaultdict(dict)
    spaces = {type_.space for each in plan.functions.values() for type_ in each.types.values()}
    for space in spaces:
        scope = Scope({space}, plan.options.buffer_alignment)
        for function, memory in occupancies(plan, scope).items():
            peaks[function][space] = memory.usage.peak
    probed: dict[int, dict[Function | None, int]] = {SMALL: {}, USUAL: {}, LARGE: {}}
    heap = occupancies(plan)
    for function, memory in heap.items():
        peaks[function][HEAP] = memory.usage.peak
        found = probed_peaks(plan, function, probed) if memory.unknown else {}
        peaks[function].update(found.items())
        for size, of_callees in probed.items():
            of_callees[function] = found.get(Probe(size), memory.usage.peak)
    copies = {function: copies_in(planned) for function, planned in plan.functions.items()}
    return [
        Cost(len(made), sum(map(_weight, made)), peaks[function], not heap[function].unknown)
        for function, made in copies.items()
    ]


def _weight(copy: Copy) -> int:
    return estimated_bytes(copy.tensor) * runs_of(copy.at.op)


def dearer_blocks(new: FunctionPlan, old: FunctionPlan) -> set[IrBlock]:
    """Those whose own ops copy more, or whose own buffers peak higher."""
    return {block for block, _ in _block_costs(new) - _block_costs(old)}


def _block_costs(plan: FunctionPlan) -> Counter[tuple[IrBlock, str]]:
    costs: Counter[tuple[IrBlock, str]] = Counter()
    for copy in copies_in(plan):
        costs[copy.at.op.block.ir, "copied"] += _weight(copy)
    for block, lives in grouped(plan.lifetimes(), lambda life: life.block).items():
        sized = zip(lives, sizes_of(lives, plan), strict=True)
        costs[block.ir, "peak"] = Usage((life.start, life.end, n) for life, n in sized).peak
    return costs
