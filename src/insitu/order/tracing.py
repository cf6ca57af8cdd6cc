"""Makes the steps of each block from a plan, which tells what is a view and what is in place.

Invariant: an update that the plan makes in place keeps its order with all else that touches its
buffer, so it can stay in place.
"""

from collections.abc import Iterable, Iterator, Mapping
from math import prod
from typing import NamedTuple

from insitu.order.meter import Step, Temporary, peak_of
from insitu.plan.result import Plan
from insitu.program.nodes import Block, Cause, Function, Op, Operand, Origin, Value
from insitu.program.types import element_bytes

FEW_RESULTS = 8  # an op with more is taken to put each only where its own operand is
DYNAMIC_SIZE = 64  # what a dimension of unknown size counts as


class Traced(NamedTuple):
    steps: list[Step]  # one for each op that has a node
    # The steps that could overwrite a temporary, if its later users came first.
    wishes: list[tuple[Step, Temporary]]
    peak: int


def trace_blocks(plan: Plan, wanted: Iterable[Function]) -> dict[Block, Traced]:
    """Callees must come before their callers. One that is left out counts as needing nothing."""
    traced: dict[Block, Traced] = {}
    for function in wanted:
        tracer = _Tracer(plan, function, traced)
        inner = (block for op in reversed(function.ops) for each in op.regions for block in each)
        for block in (*inner, *function.blocks):
            traced[block] = tracer.trace(block)
    return traced


def estimated_bytes(value: Value) -> int:
    type_ = value.type
    if type_.bytes is not None:
        return type_.bytes
    sizes = (DYNAMIC_SIZE if size is None else size for size in type_.shape or ())
    return prod(sizes) * (element_bytes(type_.plain.element) or 1)


class _Tracer:
    def __init__(self, plan: Plan, function: Function, traced: Mapping[Block, Traced]) -> None:
        self._function, self._plan, self._traced = function, plan.functions[function], traced
        self._edits, self._flow = self._plan.edits, plan.dataflow(function)
        self._signature = plan.interfaces.signatures[function]
        self._captured: dict[Op, list[Operand]] = {}  # by its regions, from outside it

    def trace(self, block: Block) -> Traced:
        """The blocks inside it must have been traced."""
        self._block = block
        self._lies_in: dict[Value, Temporary] = {}
        self._windows: set[Value] = set()
        self._given: set[Temporary] = set()  # that can hold a result at no cost
        self._merged: dict[Temporary, Temporary] = {}  # the parts that are built in a destination
        self._wishes: list[tuple[Step, Temporary]] = []
        for argument in block.arguments:
            temporary = self._lies_in[argument] = Temporary(0)
            if argument.origin is Origin.PHI or argument in self._signature.spare:
                self._given.add(temporary)
        steps = {op: Step(op) for op in block.ops}
        accesses = [self._visit(op, step, steps) for op, step in steps.items()]
        self._link(list(steps.values()), accesses)
        return Traced([*steps.values()], self._wishes, peak_of(steps.values()))

    def _visit(self, op: Op, step: Step, steps: Mapping[Op, Step]) -> dict[Temporary, bool]:
        """Gives the temporaries that it touches, and whether it must be their only user then."""
        uses = [*op.operands, *self._captured.pop(op, ())]
        makers = (each.value.op for each in uses)
        step.follow(steps[maker] for maker in makers if maker and maker in steps)
        if parent := self._block.parent:
            for use in (each for each in uses if 0 < each.value.point < parent.start):
                self._captured.setdefault(parent, []).append(use)
                self._lies_in.setdefault(use.value, Temporary(0))
        if op in self._edits.omitted or any(map(self._plan.is_constant, op.results)):
            return {}
        if len(op.results) == 1 and self._note_view(op, op.results[0]):
            return {}
        touched: dict[Temporary, bool] = {}
        for use in uses:
            temporary = self._lies_in.get(use.value)
            is_touched = self._flow.reads[use] or not use.writes or self._updates(use)
            if temporary and is_touched and use not in self._edits.fills:
                touched[temporary] = touched.get(temporary, False) or self._updates(use)
                self._note_copy(step, use, temporary)
        updated = self._updated(op)
        for result in op.results:
            made = self._place(result, updated.get(result), step)
            touched[made] = touched.get(made, False)
            if isinstance(buffer := self._plan.buffers[result], Value):  # such as an argument
                taken = step.takes.get(made, ())
                touched.update((each, True) for each in taken if each is self._lies_in.get(buffer))
        step.inner = self._inner_bytes(op)
        return touched

    def _note_view(self, op: Op, result: Value) -> bool:
        is_permuted = op in self._edits.views
        source = op.operands[0] if is_permuted else result.source
        if not (source and (is_permuted or (result.view and source not in self._edits.allocs))):
            return False
        if source.value in self._lies_in:
            self._lies_in[result] = self._lies_in[source.value]
        is_part = source.value in self._windows or result.type.bytes != source.value.type.bytes
        self._windows.update([result] if is_permuted or is_part else ())
        return True

    def _updates(self, use: Operand) -> bool:
        """Whether its op works on the old contents, or a part of them, where they lie."""
        is_written = use in self._flow.writes or (use.op.regions and use.targets)
        is_bound = self._flow.reads[use] or not use.indexing or use.value in self._windows
        return bool(is_written and is_bound and self._edits.keeps_buffer(use))

    def _note_copy(self, step: Step, use: Operand, temporary: Temporary) -> None:
        alloc = self._edits.allocs.get(use)
        if alloc and alloc.reason and alloc.reason.cause is Cause.CONFLICT:
            self._wishes.append((step, temporary))

    def _updated(self, op: Op) -> dict[Value, Operand]:
        """For each result, the operand that it goes on from."""
        inits = [each for each in op.operands if each.targets]
        is_loop = op.regions and len(inits) == len(op.results)
        updated = dict(zip(op.results, inits, strict=True)) if is_loop else {}
        for operand in reversed(op.operands):
            updated.update(dict.fromkeys(self._flow.targets[operand], operand))
        return updated

    def _place(self, result: Value, updated: Operand | None, step: Step) -> Temporary:
        op, named = step.op, self._flow.source[result] or updated
        operands = op.operands if len(op.results) <= FEW_RESULTS else [named] if named else []
        if named and named.value in self._lies_in and self._updates(named):
            made = self._lies_in[named.value]
            self._windows.update([result] if named.value in self._windows else ())
        else:
            made = Temporary(estimated_bytes(result))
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
        callee = self._function.callee(op) if op.model.traits.call_like else None
        blocks = callee.blocks if callee else [block for region in op.regions for block in region]
        peak = max((self._traced[each].peak for each in blocks if each in self._traced), default=0)
        results = (each for each in op.results if self._plan.buffers[each] is each)
        return max(0, peak - sum(map(estimated_bytes, results))) if peak else 0

    def _link(self, steps: list[Step], accesses: list[dict[Temporary, bool]]) -> None:
        if len(self._block.region) > 1 and steps:
            accesses[-1] = {**dict.fromkeys(self._live_out(), False), **accesses[-1]}
        writer: dict[Temporary, Step] = {}
        readers: dict[Temporary, list[Step]] = {}
        for step, touched in zip(steps, accesses, strict=True):
            for temporary, is_write in touched.items():
                step.follow([writer[temporary]] if temporary in writer else ())
                if is_write:
                    step.follow(readers.pop(temporary, ()))
                    writer[temporary] = step
                else:
                    readers.setdefault(temporary, []).append(step)
            step.touch(map(self._whole, touched))
            step.takes = {
                self._whole(made): [
                    each for each in map(self._whole, inputs) if each is not self._whole(made)
                ]
                for made, inputs in step.takes.items()
            }
        self._wishes = [(step, self._whole(each)) for step, each in self._wishes]
        self._wishes += self._missed_arguments(steps, writer)

    def _whole(self, part: Temporary) -> Temporary:
        path = []
        while part in self._merged and part not in path:
            path.append(part)
            part = self._merged[part]
        self._merged.update((each, part) for each in path if each is not part)
        return part

    def _live_out(self) -> Iterator[Temporary]:
        start, end = self._block.start, self._block.end
        for value, temporary in self._lies_in.items():
            if any(not start <= use.op.start <= end for use in value.uses):
                yield temporary

    def _missed_arguments(
        self, steps: list[Step], written: Mapping[Temporary, Step]
    ) -> Iterator[tuple[Step, Temporary]]:
        """An argument that nothing overwrites, and the last step that could have."""
        able = {each: step for step in steps for inputs in step.takes.values() for each in inputs}
        for argument, step in able.items():
            if argument in self._given and argument not in written:
                yield step, argument
