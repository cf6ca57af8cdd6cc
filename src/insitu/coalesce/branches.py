"""Finds how each arm of a branch could build its result in a place that takes the result.

    %r = scf.if %c -> tensor<4xf32> {
      %sum = linalg.add ... outs(%empty)        // is pointed at the window of %t
      scf.yield %sum
    } else {
      scf.yield %argument                       // is copied there, by an op that planning adds
    }
    tensor.insert_slice %r into %t[4] [4] [1]   // then has nothing to copy

Invariant: at most one arm copies, so no path and no count has more copies than without this.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from insitu.analysis.placement import Start, start_for
from insitu.analysis.problem import Problem
from insitu.program.memory_regions import MemoryRegion, Regions, Root
from insitu.program.nodes import Flow, Op, Operand, Origin, Value
from insitu.program.types import TensorType
from insitu.support.limits import SEARCH, give_up

# Whether a buffer of this type, made at this point, can be a view of the place of this use.
CanUndo = Callable[[TensorType, Operand, int], bool]


class Arms(NamedTuple):
    built: list[Operand]  # the yields of tensors that lie in a fresh buffer of their own arm
    copied: list[Operand]  # and of those that do not
    results: list[Value]  # the branch's, and those of the inner branches that its arms yield


def is_branch_result(value: Value | None) -> bool:
    op = value.op if value and value.origin is Origin.PHI else None
    return op is not None and op.flow is Flow.BRANCH and all(len(r) == 1 for r in op.regions)


class YieldedRoots(dict[Op, Counter[Root]]):
    """How often each terminator passes each root. A branch may have thousands of results."""

    def __init__(self, regions: Regions) -> None:
        self.regions = regions

    def __missing__(self, op: Op) -> Counter[Root]:
        return self.setdefault(op, Counter(self.regions[each].root for each in op.operands))


def arms_of(
    result: Value,
    place: MemoryRegion | None,
    roots: YieldedRoots,
    draft: Problem,
    can_undo: CanUndo,
) -> Arms | None:
    """None if nothing would be gained. An arm that yields `place` itself is in neither list."""
    arms, pending = Arms([], [], []), [(result, 0)]
    for phi, depth in pending:
        arms.results.append(phi)
        for yielded in phi.incoming:
            region, block = roots.regions[yielded], yielded.op.block
            allocation, inner = region.root.allocation, region.root.value
            if region is place:
                continue
            is_alone = roots[yielded.op][region.root] == 1
            is_own = is_alone and region.whole.frame is None and region.root.point > block.start
            if is_own and inner and is_branch_result(inner) and inner is yielded.value:
                if depth == SEARCH.destination_views:
                    give_up("destination_views")
                    return None
                pending.append((inner, depth + 1))
            elif is_own and allocation and _is_movable(allocation, yielded, draft, can_undo):
                arms.built.append(yielded)
            else:
                arms.copied.append(yielded)
    starts = [start_for(each, draft) for each in arms.copied]
    for yielded, start in zip(arms.copied, starts, strict=True):
        type_ = yielded.value.type
        is_sized = type_.is_static or (start is Start.COPY and type_.shape is not None)
        if not is_sized or draft.turn(yielded) is None:
            return None
    return arms if starts.count(Start.COPY) <= 1 else None


def _is_movable(allocation: Operand, yielded: Operand, draft: Problem, can_undo: CanUndo) -> bool:
    if allocation.op.block is not yielded.op.block or allocation.narrowed_to:
        return False
    made, start = allocation.new_type, allocation.op.start
    return draft.is_fresh(allocation) and can_undo(made, yielded, start)
