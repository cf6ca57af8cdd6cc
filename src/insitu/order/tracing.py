"""Tells what each step of a block touches. A plan shows what is a view and what is in place.

Invariant: an update that the plan makes in place keeps its order with all else that touches its
buffer, so it can stay in place.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from insitu.order.clashes import Clash, hopeful_clashes
from insitu.order.constraints import Constrained, constrain_steps
from insitu.order.early_reads import Wish
from insitu.order.meter import Step, Temporary, peak_of
from insitu.plan.result import Plan
from insitu.program.motion import Motions
from insitu.program.nodes import Block, Function, Op, Operand, Origin, Value
from insitu.program.types import estimated_bytes
from insitu.read.concurrency import inside
from insitu.support.bindings import IrOperation
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped

FEW_RESULTS = 8  # an op with more is taken to put each only where its own operand is
Accesses = dict[Temporary, bool]  # those that a step touches, and whether it updates each


class Traced(NamedTuple):
    steps: Sequence[Step]
    ops: Sequence[IrOperation]
    wishes: list[Wish]
    peak: int


class Tracer:
    """For the blocks of one function."""

    def __init__(
        self,
        plan: Plan,
        function: Function,
        motions: Motions,
        callees: Mapping[Function | None, int],
    ) -> None:
        """`callees` has their peaks."""
        self._function, self._plan = function, plan.functions[function]
        self._edits, self._flow = self._plan.edits, plan.dataflow(function)
        self._motions, self._callees = motions, callees
        self._peaks: dict[Block, int] = {}  # One that is not traced counts as needing nothing.
        self._spare = set(plan.interfaces.signatures[function].spare)
        self._clashes = grouped(hopeful_clashes(self._plan), lambda clash: clash.write.block)
        copying = hopeful_clashes(self._plan, only_copies=True)
        self._contested = {self._plan.buffers.get(each.at.value) for each in copying if each.reason}

    def trace_all(self, wanted: Container[Block]) -> dict[Block, Traced]:
        function, traced = self._function, {}
        inner = (block for op in reversed(function.ops) for each in op.regions for block in each)
        for block in (*inner, *function.blocks):
            if block.depth > SEARCH.reordered_depth:
                give_up("reordered_depth")
            elif block in wanted:
                traced[block] = self.trace(block)
            elif block.ops[1:] or (block.ops and block.ops[0].regions):  # Only its peak counts.
                self._touch(block, {op: Step(n) for n, op in enumerate(block.ops)})
        return traced

    def trace(self, block: Block) -> Traced:
        """The blocks inside it must have been traced."""
        constrained = constrain_steps(block, self._function, self._motions)
        self._touch(block, constrained.step_of)
        wishes = [self._wish(clash, constrained) for clash in self._clashes.get(block, ())]
        wishes += self._missed_arguments(constrained.steps)
        # Only one write can have the whole of a buffer.
        last = {wish.temporary: wish for wish in wishes if wish.is_whole}
        wishes = [wish for wish in wishes if not wish.is_whole or last[wish.temporary] is wish]
        return Traced(constrained.steps, constrained.ops, wishes, self._peaks[block])

    def _touch(self, block: Block, step_of: Mapping[Op, Step]) -> None:
        self._block = block
        self._lies_in: dict[Value, Temporary] = {}
        self._windows: set[Value] = set()
        self._given: dict[Temporary, Value] = {}  # arguments that can hold a result at no cost
        self._merged: dict[Temporary, Temporary] = {}  # the parts that are built in a destination
        for argument in block.arguments:
            temporary = self._lies_in[argument] = Temporary(0)
            if argument.origin is Origin.PHI or argument in self._spare:
                self._given[temporary] = argument
        accesses: dict[Step, Accesses] = {}
        for op, step in step_of.items():
            self._visit(op, step, accesses.setdefault(step, {}))
        self._link(accesses)
        self._peaks[block] = peak_of(accesses)

    def _visit(self, op: Op, step: Step, touched: Accesses) -> None:
        uses = [*op.operands, *self._captured(op)] if op.regions else op.operands
        for use in uses:
            if 0 < use.value.point < self._block.start and use.value not in self._lies_in:
                self._lies_in[use.value] = Temporary(0)
        if op in self._edits.omitted or any(map(self._plan.is_constant, op.results)):
            return
        if len(op.results) == 1 and self._note_view(op, op.results[0]):
            return
        for use in uses:
            temporary, is_update = self._lies_in.get(use.value), self._updates(use)
            is_touched = self._flow.reads[use] or not use.writes or is_update
            if temporary and is_touched and use not in self._edits.fills:
                touched[temporary] = touched.get(temporary, False) or is_update
        updated = self._updated(op)
        for result in op.results:
            made = self._place(result, updated.get(result), op, step)
            touched.setdefault(made, False)
            # It keeps an argument that it has taken over, unless that costs an update a copy.
            buffer = self._plan.buffers[result]
            if isinstance(buffer, Value) and buffer not in self._contested:
                taken = step.takes.get(made, ())
                touched.update((each, True) for each in taken if each is self._lies_in.get(buffer))
        step.inner += self._inner_bytes(op)

    def _captured(self, op: Op) -> Iterator[Operand]:
        """The uses, in its regions, of what is defined outside them."""
        held = inside(op, self._function.ops, attrgetter("start"))
        return (use for each in held for use in each.operands if 0 < use.value.point < op.start)

    def _note_view(self, op: Op, result: Value) -> bool:
        is_permuted = op in self._edits.views
        source = op.operands[0] if is_permuted else result.source
        if not (source and (is_permuted or (result.view and not self._is_copied(source)))):
            return False
        if source.value in self._lies_in:
            self._lies_in[result] = self._lies_in[source.value]
        is_part = source.value in self._windows or result.type.bytes != source.value.type.bytes
        self._windows.update([result] if is_permuted or is_part else ())
        return True

    def _is_copied(self, use: Operand) -> bool:
        """To a new buffer, or by an added op to a destination."""
        maker = self._edits.value_of(use).op
        return use in self._edits.allocs or (maker is not None and maker.ir is None)

    def _updates(self, use: Operand) -> bool:
        """Whether its op works on the old contents, or a part of them, where they lie."""
        is_written = use in self._flow.writes or (use.op.regions and use.targets)
        is_bound = self._flow.reads[use] or not use.indexing or use.value in self._windows
        return bool(is_written and is_bound and self._edits.keeps_buffer(use))

    def _updated(self, op: Op) -> dict[Value, Operand]:
        """For each result, the operand that it goes on from."""
        inits = [each for each in op.operands if each.targets]
        is_loop = op.regions and len(inits) == len(op.results)
        updated = dict(zip(op.results, inits, strict=True)) if is_loop else {}
        for operand in reversed(op.operands):
            updated.update(dict.fromkeys(self._flow.targets[operand], operand))
        return updated

    def _place(self, result: Value, updated: Operand | None, op: Op, step: Step) -> Temporary:
        named = self._flow.source[result] or updated
        operands = op.operands if len(op.results) <= FEW_RESULTS else [named] if named else []
        if named and named.value in self._lies_in and self._updates(named):
            made = self._lies_in[named.value]
            self._windows.update([result] if named.value in self._windows else ())
        else:
            made = Temporary(estimated_bytes(result.type))
            in_step = (
                each
                for each in operands
                if named and (each is named or (each.indexing == named.indexing is not None))
            )
            whole = (each.value for each in in_step if each.value.type is result.type)
            inputs = [self._lies_in.get(each) for each in whole if each not in self._windows]
            usable = [each for each in inputs if each and (each.bytes or each in self._given)]
            step.takes[made] = usable
        self._lies_in[result] = made
        for part in operands:
            temporary = self._lies_in.get(part.value)
            is_built_there = part.inserted_at is not None and part not in self._edits.insertions
            if is_built_there and temporary and temporary.bytes and temporary is not made:
                self._merged.setdefault(temporary, made)
        return made

    def _inner_bytes(self, op: Op) -> int:
        if op.model.traits.call_like:
            peak = self._callees.get(self._function.callee(op), 0)
        else:
            peak = max((self._peaks.get(b, 0) for region in op.regions for b in region), default=0)
        results = (each.type for each in op.results if self._plan.buffers[each] is each)
        return max(0, peak - sum(map(estimated_bytes, results))) if peak else 0

    def _link(self, accesses: dict[Step, Accesses]) -> None:
        if len(self._block.region) > 1 and accesses:
            last = next(reversed(accesses))
            accesses[last] = {**dict.fromkeys(self._live_out(), False), **accesses[last]}
        writer: dict[Temporary, Step] = {}
        readers: dict[Temporary, list[Step]] = {}
        for step, touched in accesses.items():
            for temporary, is_write in touched.items():
                step.follow([writer[temporary]] if temporary in writer else ())
                if is_write:
                    step.follow(readers.pop(temporary, ()))
                    writer[temporary] = step
                    self._whole(temporary).writers.add(step)
                else:
                    readers.setdefault(temporary, []).append(step)
            step.touch(map(self._whole, touched))
            step.takes = {
                self._whole(made): [
                    each for each in map(self._whole, inputs) if each is not self._whole(made)
                ]
                for made, inputs in step.takes.items()
            }

    def _whole(self, part: Temporary) -> Temporary:
        path: dict[Temporary, None] = {}
        while part in self._merged and part not in path:
            path[part] = None
            part = self._merged[part]
        if path:
            self._merged.update((each, part) for each in path if each is not part)
        return part

    def _live_out(self) -> Iterator[Temporary]:
        start, end = self._block.start, self._block.end
        for value, temporary in self._lies_in.items():
            if temporary.bytes and any(not start <= use.op.start <= end for use in value.uses):
                yield temporary

    def _wish(self, clash: Clash, block: Constrained) -> Wish:
        write, late = block.step_of[clash.write], clash.late_steps(block)
        if clash.reason is None:
            return Wish(clash.at.key, write, late)
        named = (clash.reason.value, clash.at.value)
        found = (self._whole(self._lies_in[each]) for each in named if each in self._lies_in)
        temporary = next(found, None)
        is_whole = clash.is_whole and temporary is not None
        return Wish(clash.at.key, write, late, temporary, is_whole)

    def _missed_arguments(self, steps: Sequence[Step]) -> Iterator[Wish]:
        """An argument that nothing overwrites, and the last step that could have."""
        able = {each: step for step in steps for inputs in step.takes.values() for each in inputs}
        for argument, step in able.items():
            given = self._given.get(argument)
            if given and given not in self._contested and not argument.writers:
                yield Wish(given.ir, step, (), argument, is_whole=True)
