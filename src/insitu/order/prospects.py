"""Tells cheaply which functions another order could help, so that the others cost no more time.

A buffer is *forced* at an op if it is made on the way to that op, and its last user needs that op.
If all that is live at a peak is forced, no order has a lower one.

Invariant: it looks only at the nodes of tensors. Scalars and effects can only force more.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from heapq import heappop, heappush, nlargest
from operator import attrgetter

from insitu.memory.lifetimes import Lifetime
from insitu.order.clashes import NEAR, hopeful_clashes
from insitu.order.lowest import LEAST_GAIN
from insitu.plan.footprints import sizes_of, usage_of
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.nodes import Block, Function, Op, Operand, Value
from insitu.read.concurrency import inside
from insitu.support.limits import SEARCH
from insitu.support.usage import Usage

PEAKS = 4  # that are looked at, of those that are about as high
_START = attrgetter("start")


def promising_functions(plan: Plan, peaks: dict[Function | None, int]) -> Iterator[Function]:
    """Callees come first. It notes the peak of each function on the way."""
    for function in (function for group in plan.program.groups for function in group):
        planned = plan.functions[function]
        edits = planned.edits
        if not (function.name and (edits.allocs or edits.insertions or function.calls)):
            continue
        lives = planned.lifetimes()
        sizes = sizes_of(lives, planned)
        usage = usage_of(function, lives, sizes, peaks)
        peaks[function] = usage.peak
        can_save = any(hopeful_clashes(planned, only_copies=True))
        if can_save or (lives and _may_fall(planned, usage, lives, sizes, _idle(plan, function))):
            yield function


def _idle(plan: Plan, function: Function) -> set[Value]:
    """The donated arguments that nothing overwrites."""
    spare, written = plan.interfaces.signatures[function].spare, plan.summaries[function].writes
    return {argument for argument in spare if argument.index not in written}


def _may_fall(
    plan: FunctionPlan,
    usage: Usage,
    lives: Sequence[Lifetime],
    sizes: Sequence[int],
    spare: Container[Value],
) -> bool:
    least = usage.peak * LEAST_GAIN
    # Buffers that one op ends, or that all outlast their block, are live together in any order.
    together: Counter[int] = Counter()
    for life, size in zip(lives, sizes, strict=True):
        if not (spare and _misses_argument(life, spare)):
            together[min(life.end, life.block.ops[-1].end + 1)] += size
    if max(together.values(), default=0) >= usage.peak - least:
        return False
    highest = nlargest(PEAKS, zip(usage.levels, usage.points, strict=True))
    return all(
        _has_free_bytes(_Peak(plan, point, spare), lives, sizes, least)
        for level, point in highest
        if level >= usage.peak - least
    )


def _misses_argument(life: Lifetime, spare: Container[Value]) -> bool:
    """Whether a donated argument could be the buffer, but for a later use."""
    if not isinstance(life.buffer, Operand):
        return False
    op = life.buffer.op
    given = (each.value for each in op.operands[:NEAR] if each.value in spare)
    return any(v.uses[-1].op is not op and v.type.bytes == life.bytes for v in given)


def _has_free_bytes(
    peak: "_Peak", lives: Sequence[Lifetime], sizes: Sequence[int], least: float
) -> bool:
    point, free = peak.point, 0
    for life, size in zip(lives, sizes, strict=True):
        if life.start <= point < life.end and not peak.forces(life):
            free += size
            if free > least:
                return True
    return False


class _Peak:
    def __init__(self, plan: FunctionPlan, point: int, spare: Container[Value]) -> None:
        self._plan, self.point, self._spare = plan, point, spare
        self._around: list[_Relatives] = []  # for each block around the point, outermost first
        ops = plan.function.ops
        op: Op | None = ops[min(bisect_left(ops, point - 1, key=_START), len(ops) - 1)]
        while op is not None:
            if op.block.depth <= SEARCH.reordered_depth:
                self._around.insert(0, _Relatives(op, ops))
            op = op.block.parent

    def forces(self, life: Lifetime) -> bool:
        ends = (each.spans(life.start, life.end - 1) for each in self._around)
        return not _misses_argument(life, self._spare) and all(ends)


class _Relatives:
    """The ops of a block that one of them needs, and those that need it."""

    def __init__(self, op: Op, nodes: Sequence[Op]) -> None:
        self._op, self._nodes = op, nodes
        self._block: Block = op.block
        self._earlier, self._later = _Reach(op, self._makers), _Reach(op, self._users)

    def spans(self, start: int, end: int) -> bool:
        """Whether the ops at these points stay on their sides, as any in another block do."""
        ops, block = self._block.ops, self._block
        if block.start < start < self._op.start:
            # An op that planning adds goes with the next.
            first = ops[bisect_left(ops, start, key=attrgetter("end"))]
            if not self._earlier.has(first):
                return False
        last = self._at(end)
        return (
            last is None or last is ops[-1] or last.start <= self._op.start or self._later.has(last)
        )

    def _at(self, point: int) -> Op | None:
        ops = self._block.ops
        is_inside = ops[0].start <= point <= ops[-1].end
        return ops[bisect_right(ops, point, key=_START) - 1] if is_inside else None

    def _makers(self, op: Op) -> Iterable[Op]:
        held = inside(op, self._nodes, _START) if op.regions else ()
        makers = (use.value.op for each in (op, *held) for use in each.operands)
        return (each for each in makers if each and each.block is self._block)

    def _users(self, op: Op) -> Iterable[Op]:
        users = (use.op for result in op.results for use in result.uses)
        return filter(None, (u if u.block is self._block else self._at(u.start) for u in users))


class _Reach:
    """Searches from the nearest ops outward, and only as far as it is asked."""

    def __init__(self, origin: Op, neighbours: Callable[[Op], Iterable[Op]]) -> None:
        self._origin, self._neighbours = origin.start, neighbours
        self._found, self._pending = {origin}, [(0, 0, origin)]

    def has(self, op: Op) -> bool:
        found, pending, distance = self._found, self._pending, abs(op.start - self._origin)
        while op not in found and pending and pending[0][0] < distance:
            for each in self._neighbours(heappop(pending)[2]):
                if each not in found:
                    found.add(each)
                    heappush(pending, (abs(each.start - self._origin), len(found), each))
        return op in found
