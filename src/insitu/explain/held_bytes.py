"""The bytes that are in memory when one op runs, whatever the order of the others.

Its ancestors run before it in any order, and its descendants after it. So of a *chain* of tensors
that leads from an ancestor to a descendant, one is in memory when the op runs:

    %a = ancestor
    %b = other ins(%a)        // before the op or after it: %b is held, or else %a
    %x = op
    descendant ins(%x, %b)

Invariant: the chains that are counted share no memory, and each counts as its smallest tensor. Any
such choice gives a true floor, so that choosing greedily can only leave it low.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from math import inf
from typing import NamedTuple

from insitu.explain.least_sizes import LeastSizes
from insitu.program.nodes import Flow, Function, Op, Operand, Value

WAYS = 8  # of one op's results, by which chains may go on


class _Ways(NamedTuple):
    """From the ancestors of an op to its descendants, within its block."""

    starts: list[Value]
    ends: set[Value]
    onward: dict[Value, list[Op]]  # the readers that may run before the op or after it
    widths: dict[Value, float]  # of the widest way on from each tensor


class Cuts:
    """`needed` has the uses that keep their tensor in memory."""

    def __init__(self, function: Function, sizes: LeastSizes, needed: Set[Operand]) -> None:
        self._sizes, self._needed = sizes, needed
        # Each op's operands, and the uses in its regions of tensors from outside.
        self._uses: dict[Op, list[Operand]] = defaultdict(list)
        for use in (use for op in function.ops for use in op.operands):
            for user in _ops_around(use.op):
                if user.start < use.value.point:
                    break
                self._uses[user].append(use)

    def held(self, op: Op, *, is_running: bool) -> int:
        """Just before the op, or with what it writes and without what it may overwrite."""
        sizes = self._sizes
        levels = [self._ways(each, is_running or each is not op) for each in _ops_around(op)]
        made = [each for each in op.results if is_running and each.source and each.source.writes]
        levels.append(_Ways(made, set(made), {}, {each: sizes[each] for each in made}))
        starts = [(start, ways) for ways in levels for start in ways.starts]
        taken: set[Value] = set()
        held = []
        for start, ways in sorted(starts, key=lambda each: -each[1].widths[each[0]]):
            if chain := self._widest_chain(start, ways, taken):
                taken.update(map(sizes.body, chain))
                width = min(sizes[value] for value in chain)
                held.append((width, any(map(sizes.may_be_in_argument, chain))))
        return sizes.beyond_arguments(held)

    def _relatives(self, pivot: Op) -> tuple[set[Op], set[Op]]:
        """The ops of its block that run before it in any order, and those that run after it."""
        ops, uses = pivot.block.ops, self._uses
        before, after = {pivot}, {pivot}
        for op in reversed(ops):
            if op in before:
                before.update(use.value.op for use in uses[op] if use.value.op)
        for op in ops:
            if _is_terminator(op) or any(use.value.op in after for use in uses[op]):
                after.add(op)
        return before - {pivot}, after

    def _ways(self, pivot: Op, is_running: bool) -> _Ways:
        before, after = self._relatives(pivot)
        ways = _Ways([], set(), defaultdict(list), {})
        for op in (op for op in reversed(pivot.block.ops) if op not in before):
            onward = (ways.widths.get(result, 0) for result in op.results)
            reach = inf if op in after else max(onward, default=0)
            for use in filter(self._needed.__contains__, self._uses[op]):
                value, width = use.value, min(reach, self._sizes[use.value])
                if not width or (op is pivot and is_running and self._may_be_done_with(use, op)):
                    continue
                is_there = value.op is None or value.op in before or value.block is not op.block
                if is_there and value not in ways.widths:
                    ways.starts.append(value)
                ways.widths[value] = max(ways.widths.get(value, 0), width)
                if op in after:
                    ways.ends.add(value)
                else:
                    ways.onward[value].append(op)
        return ways

    def _may_be_done_with(self, use: Operand, op: Op) -> bool:
        """Whether the tensor's memory may go to something else while the op still runs."""
        if use.op is not op:
            return op.flow is Flow.BRANCH
        return use in self._sizes.overwritable or bool(op.edges)

    def _widest_chain(self, value: Value | None, ways: _Ways, taken: Set[Value]) -> list[Value]:
        """Empty if it would meet a body that is taken. The ways on from a tensor serve once."""
        chain, body = [], self._sizes.body
        while value is not None and body(value) not in taken:
            chain.append(value)
            if value in ways.ends:
                return chain
            results = (result for op in ways.onward.pop(value, ()) for result in op.results[:WAYS])
            free = (each for each in results if each in ways.widths and body(each) not in taken)
            value = max(free, key=ways.widths.__getitem__, default=None)
        return []


def _ops_around(op: Op | None) -> Iterator[Op]:
    while op is not None:
        yield op
        op = op.block.parent


def _is_terminator(op: Op) -> bool:
    return op is op.block.ops[-1] and op.ir == op.block.ir.operations[-1]
