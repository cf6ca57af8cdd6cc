"""Plans a module, and tells for each block how much is live at each op, and what holds it.

The *level* at an op is the number of bytes that are live while it runs. A *base* is a tensor that
is no view of another.

Invariant: levels are those of a real plan, with what callers hold at their calls included. Only
what a change would do to them is estimated.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from insitu.api.steps import make_plan
from insitu.fitting.nests import Nest, arithmetic_of, nest_of
from insitu.order.choosing import open_blocks
from insitu.plan.costs import TRIPS
from insitu.plan.occupancy import Occupancy, occupancies
from insitu.plan.result import Plan
from insitu.program.motion import Motion, Motions
from insitu.program.nodes import Block, Function, Op, Operand, Origin, Value
from insitu.rewriting.rewriter import move_ops
from insitu.support.bindings import IrOperation
from insitu.support.options import Options

Numbers = NDArray[np.int64]
Amounts = NDArray[np.float64]  # of arithmetic, which long loops can take past 64 bits
Bits = NDArray[np.bool_]

MOST_RUNS = 2**64  # No block counts as running more often, so that any amount fits a float.


class Survey:
    """One plan of a module, whose ops it puts in the planned order. Any change makes it stale."""

    def __init__(self, root: IrOperation, options: Options, *, may_loop: bool = False) -> None:
        # Each buffer counts while it is live, whatever memory it will get.
        homeless = replace(options, arena=False, out_params=False, workspace=False, stack_limit=0)
        self.plan = make_plan(root, replace(homeless, reuse_buffers=False))
        for planned in self.plan.functions.values():
            move_ops(planned.edits)
        self.may_loop = may_loop  # Otherwise each strip is spelled out.
        self.size = sum(len(function.ops) for function in self.plan.functions)
        self.memory, self.motions = occupancies(self.plan), Motions()
        self.spans = {function: _spans(each) for function, each in self.memory.items()}
        self.peak = max((each.usage.peak for each in self.memory.values()), default=0)
        self.held_by_callers = dict.fromkeys(self.memory, 0)
        self.calls = {function: int(not function.is_private) for function in self.memory}
        for function in reversed(self.memory):
            self._note_calls(function, self.memory[function])
        self._nests: dict[Op, Nest | None] = {}

    def _note_calls(self, function: Function, memory: Occupancy) -> None:
        for call in function.calls:
            if (callee := function.callee(call)) and not callee.recursive:
                level = memory.usage.most(call.start, call.start) + self.held_by_callers[function]
                held = level - self.memory[callee].usage.peak
                self.held_by_callers[callee] = max(self.held_by_callers[callee], held)
                self.calls[callee] += self.runs(function, call.block)

    def runs(self, function: Function, block: Block) -> int:
        """How often the block runs, in one call of each public function."""
        runs = max(self.calls[function], 1)
        while block.parent is not None:
            runs *= _trips(block.parent)
            block = block.parent.block
        return min(runs, MOST_RUNS)

    def nest(self, op: Op) -> Nest | None:
        if op not in self._nests:
            self._nests[op] = nest_of(op)
        return self._nests[op]

    def arithmetic(self) -> int:
        """The scalar operations in one call of each public function."""
        return sum(
            work * self.runs(function, op.block)
            for function in self.memory
            for op in function.ops
            if (work := arithmetic_of(op, self.nest(op)))
        )

    def profiles(self) -> Iterator["Profile"]:
        for function in (each for each in self.memory if each.name):
            yield from (Profile(self, function, block) for block in open_blocks(function))


class Profile:
    """The memory profile of one block.

    Its ops go by their *positions* in it. One past the last stands for any op of another block.
    """

    def __init__(self, survey: Survey, function: Function, block: Block) -> None:
        self.survey, self.function, self.block, self.ops = survey, function, block, block.ops
        self.plan: Plan = survey.plan
        self._planned = survey.plan.functions[function]
        self.runs = survey.runs(function, block)
        self._starts = [op.start for op in block.ops]
        self._bases: dict[Value, Value] = {}
        self._work: dict[Op, int] = {}
        self._pure: dict[Op, bool] = {}

    @cached_property
    def levels(self) -> Numbers:
        """The level while each op runs. It is 0 for an op that needs no memory."""
        usage = self.survey.memory[self.function].usage
        levels = self._live_at(self._starts)
        for position, op in enumerate(self.ops):
            if self.does_no_work(op) or op.is_exit:
                levels[position] = 0
            elif op.regions:
                levels[position] = max(levels[position], usage.most(op.start, op.end) + self._held)
        return levels

    @cached_property
    def levels_after(self) -> Numbers:
        return self._live_at([op.end + 1 for op in self.ops])

    def _live_at(self, points: list[int]) -> Numbers:
        starts, ends, sizes = self.survey.spans[self.function]
        changes = np.zeros(len(points) + 1, np.int64)
        np.add.at(changes, np.searchsorted(points, starts), sizes)
        np.add.at(changes, np.searchsorted(points, ends), -sizes)
        return np.cumsum(changes[:-1]) + self._held

    @property
    def _held(self) -> int:
        return self.survey.held_by_callers[self.function]

    def position(self, op: Op) -> int:
        """The position of the op, or of the op of this block that holds it."""
        is_inside = self.block.start <= op.start <= self.block.end
        return bisect_right(self._starts, op.start) - 1 if is_inside else len(self.ops)

    def producer(self, value: Value) -> Op | None:
        """The op of this block that gives the value, if it can be run again or in parts."""
        op = value.op
        if op is None or op.block is not self.block or self.is_constant(value):
            return None
        return op if self.is_pure(op) else None

    def is_pure(self, op: Op) -> bool:
        if op not in self._pure:
            self._pure[op] = self._is_pure(op)
        return self._pure[op]

    def _is_pure(self, op: Op) -> bool:
        is_plain = op.model.traits.movable and op.anchor.parent == self.block.ir.owner
        is_plain = is_plain and not op.edges and not any(each.type.is_hooked for each in op.results)
        is_plain = is_plain and not op.model.traits.call_like  # Its arithmetic is out of sight.
        return is_plain and self.survey.motions.of(op.anchor, self.function) is Motion.PURE

    def is_constant(self, value: Value) -> bool:
        buffer = self._planned.buffers.get(value)
        return isinstance(buffer, Value) and self._planned.is_constant(buffer)

    def is_blank(self, value: Value) -> bool:
        """Whether it is empty or filled, and so can be made anywhere at no cost."""
        is_filled = value.splat is not None and value.splat.scalar is not None
        return value.type.is_static and (value.undefined or is_filled)

    def is_view(self, op: Op) -> bool:
        shown = op.results[0].source if len(op.results) == 1 and op.results[0].view else None
        edits = self._planned.edits
        return op in edits.views or (shown is not None and shown not in edits.allocs)

    def does_no_work(self, op: Op) -> bool:
        """Whether the op does no work at run time: a view, a constant, or one that is left out."""
        edits = self._planned.edits
        is_left_out = op in edits.omitted or op in edits.folds or op.model.traits.constant
        return is_left_out or self.is_view(op)

    def base(self, value: Value) -> Value:
        """The tensor that it is a view of."""
        path = []
        while value not in self._bases and value.op and self.is_view(value.op):
            path.append(value)
            value = value.op.operands[0].value
        base = self._bases.get(value, value)
        self._bases.update(dict.fromkeys(path, base))
        return base

    def freed_bytes(self, base: Value) -> int:
        """The bytes that are freed when the tensor is no longer live."""
        buffer = self._planned.buffers.get(base)
        is_given = isinstance(buffer, Value) and (buffer.op is None or self.is_constant(base))
        is_ours = base.op is not None and base.block is self.block and not self.is_blank(base)
        return (base.type.bytes or 0) if is_ours and not is_given else 0

    def is_writable(self, base: Value) -> bool:
        """Whether the tensor's buffer may be overwritten once the tensor is no longer live."""
        buffer = self._planned.buffers.get(base)
        if base.block is not self.block or self.is_constant(base) or self.is_blank(base):
            return False
        spare = self.plan.interfaces.signatures[self.function].spare
        return isinstance(buffer, Operand) or buffer in spare or base.origin is Origin.PHI

    def shares_buffer(self, one: Value, other: Value) -> bool:
        return self._planned.buffers.get(one) is self._planned.buffers.get(other)

    def reads(self, op: Op) -> list[Operand]:
        """Its operands whose contents matter, and those of the ops that it holds."""
        inner = (each for region in op.regions for block in region for each in block.ops)
        held = [use for each in inner for use in self.reads(each) if use.value.point < op.start]
        return [use for use in op.operands if is_needed(use)] + held

    @cached_property
    def readers(self) -> dict[Value, list[Operand]]:
        """For each base of this block: the uses of it and its views, by ops that are no views."""
        found: dict[Value, list[Operand]] = {}
        for value in (*self.block.arguments, *(each for op in self.ops for each in op.results)):
            uses = (use for use in value.uses if is_needed(use))
            final = (u for u in uses if u.op.block is not self.block or not self.is_view(u.op))
            found.setdefault(self.base(value), []).extend(final)
        return {
            base: sorted(uses, key=lambda u: self.position(u.op)) for base, uses in found.items()
        }

    def last_use(self, base: Value) -> int:
        if base not in self.readers:
            return len(self.ops)
        return self.position(self.readers[base][-1].op) if self.readers[base] else -1

    def work(self, op: Op) -> int:
        """The op's arithmetic, over all runs of the block."""
        if op not in self._work:
            self._work[op] = arithmetic_of(op, self.survey.nest(op)) * self.runs
        return self._work[op]


def _trips(op: Op) -> int:
    """How often the op runs its regions. A loop whose bounds are not known counts as a few."""
    unknown = 1 if op.regions[0][0].loop is op.block.loop else TRIPS
    trips = 1
    for _, (lower, upper, step) in op.counters:
        if not (isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int)):
            return unknown
        if not step:
            return unknown
        trips *= max(-((lower - upper) // step), 0)
    return trips if op.counters else unknown


def _spans(memory: Occupancy) -> Numbers:
    """Three rows: the starts, the ends and the bytes of the buffers whose size is known."""
    known = [
        (each.start, each.end, each.size) for each in memory.spans if isinstance(each.size, int)
    ]
    return np.array(known, np.int64).reshape(-1, 3).T


def is_needed(use: Operand) -> bool:
    """Whether the use needs the tensor. An output that is overwritten only tells its shape."""
    return use.value.ir is not None and (use.reads or not use.writes or use.window is not None)
