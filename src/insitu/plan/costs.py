"""What a function's real plan costs: the one measure by which placings and orders are compared.

Invariant: a cost names no node, so it can be compared between two readings of one module. It is
better than another only if it is higher in nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from insitu.plan.copies import Copy, copies_in
from insitu.plan.footprints import LARGE, SMALL, Probe, probed_peaks, sizes_of
from insitu.plan.occupancy import Inventory, Occupancy, Scope, of_group
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.nodes import Function, Op
from insitu.program.types import USUAL, Mark, TensorType, estimated_bytes
from insitu.support.bindings import IrBlock
from insitu.support.limits import Reached
from insitu.support.partition import grouped
from insitu.support.usage import Usage

HEAP = "heap"
TRIPS = 16  # what any loop counts as
MAX_WEIGHED_DEPTH = 8


class Cost(NamedTuple):
    copies: int
    copied: int  # bytes, with those in loops counted several times
    # On the heap; in each memory space, with the stack; and at each probe, if sizes are dynamic.
    peaks: Mapping[Hashable, int]
    is_exact: bool

    @property
    def peak(self) -> int:
        """On the heap, at usual sizes if they are dynamic."""
        return self.peaks.get(Probe(USUAL), self.peaks[HEAP])

    def exceeds(self, other: "Cost") -> bool:
        """In anything at all."""
        is_higher = any(peak > other.peaks.get(key, peak) for key, peak in self.peaks.items())
        return is_higher or self.copies > other.copies or self.copied > other.copied


class Scales:
    """Measures functions, also while their module is still being planned."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._waiting = plan, iter(plan.program.groups)
        self._costs: dict[Function, Cost] = {}
        # What callers need to know of the functions that have been measured.
        self._heap: dict[Function, Occupancy] = {}
        self._spaces: defaultdict[Mark | None, dict[Function, Occupancy]] = defaultdict(dict)
        self._probed: dict[int, dict[Function | None, int]] = {SMALL: {}, USUAL: {}, LARGE: {}}

    def cost(self, planned: FunctionPlan) -> Cost:
        """Of a rival. What its own recursive group adds is left out."""
        self.callee_peaks(planned.function)
        return self._measure([planned], is_final=False)[planned.function]

    def final_cost(self, function: Function) -> Cost:
        """Of a function that has its plan. Those before it are measured on the way."""
        while function not in self._costs:
            group = [self._plan.functions[each] for each in next(self._waiting)]
            self._costs.update(self._measure(group, is_final=True))
        return self._costs[function]

    def callee_peaks(self, function: Function) -> Mapping[Function | None, int]:
        for callee in map(function.callee, function.calls):
            if callee is not None and callee in self._plan.functions:
                self.final_cost(callee)
        return self._probed[USUAL]

    def _measure(self, group: list[FunctionPlan], *, is_final: bool) -> dict[Function, Cost]:
        held = [Inventory(planned, self._heap) for planned in group]
        heap, costs = of_group(held, self._heap, None), {}
        own = {type_.space for planned in group for type_ in planned.types.values()}
        spaces = {
            space: of_group(held, self._spaces[space], self._scope(space))
            for space in own.union(self._spaces)
        }
        for planned in group:
            function, copies = planned.function, copies_in(planned)
            memory, probed = heap[function], dict[Probe, int]()
            if memory.unknown:
                with Reached():  # A limit that a guess reaches costs the plan nothing.
                    probed = probed_peaks(planned, self._plan.capacities(function), self._probed)
            peaks: dict[Hashable, int] = {HEAP: memory.usage.peak}
            peaks.update((space, each[function].usage.peak) for space, each in spaces.items())
            peaks.update(probed.items())
            copied = sum(map(_weight, copies))
            costs[function] = Cost(len(copies), copied, peaks, not memory.unknown)
            for size, of_callees in self._probed.items() if is_final else ():
                of_callees[function] = probed.get(Probe(size), memory.usage.peak)
        if is_final:
            self._heap.update(heap)
            for space, found in spaces.items():
                self._spaces[space].update(found)
        return costs

    def _scope(self, space: Mark | None) -> Scope:
        return Scope({space}, self._plan.options.buffer_alignment)


def costs_of(plan: Plan) -> list[Cost]:
    """For each function, in the order of the text."""
    return [*map(Scales(plan).final_cost, plan.functions)]


def copy_weight(tensor: TensorType, op: Op) -> int:
    """The bytes that a copy at this op counts as."""
    loop = op.block.loop
    runs = 1 if loop is None else int(TRIPS ** min(loop.depth + 1, MAX_WEIGHED_DEPTH))
    return estimated_bytes(tensor) * runs


def _weight(copy: Copy) -> int:
    return copy_weight(copy.tensor, copy.at.op)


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
