"""A function as its edits leave it, which is what every check looks at.

Invariant: it follows from the Program, the summaries and the edits alone. What is known of contents
is worked out anew here, by other code than the planner's.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from insitu.check.overwrites import Claims
from insitu.plan.result import Plan
from insitu.program.chains import Heads
from insitu.program.memory_regions import MemoryRegion
from insitu.program.nodes import Block, Constraint, Function, Op, Operand, Origin, Splat, Value
from insitu.support.graphs import closure, first_to_reach


class Replay:
    def __init__(self, function: Function, plan: Plan) -> None:
        planned = self.plan = plan.functions[function]
        edits = self.edits = planned.edits
        self.function, self.regions, said = function, planned.regions, plan.dataflow(function)
        ops = [op for op in said.ops if op not in edits.omitted]
        operands = (o for op in ops for o in op.operands if o not in edits.dropped)
        views = [(op.operands[0], op.results[0], edit.view) for op, edit in edits.views.items()]
        # An op that planning adds takes a view only if an edit says so.
        unviewed = {op.results[0]: None for op in ops if op.ir is None}
        constants = dict.fromkeys(op.results[0] for op in edits.folds)
        self.flow = replace(
            said,
            ops=ops,
            values=[value for value in said.values if value.op not in edits.omitted],
            value={operand: edits.value_of(operand) for operand in operands},
            replaced={at: at.value for at, use in edits.uses.items() if use.is_candidate},
            targets=said.targets.plus({source: (result,) for source, result, _ in views}),
            source=said.source.plus(constants | {result: source for source, result, _ in views}),
            read_only=said.read_only | constants.keys(),
            view=said.view.plus(constants | unviewed | {result: view for _, result, view in views}),
        )
        self.returned = [operand for op in function.returns for operand in op.edges[0].operands]
        # Where a pinned slice is taken from a shared output, that output is on the way too.
        outputs = (use.value.mirrors for at, use in edits.uses.items() if at in function.pinned)
        self.pinned = {*function.pinned, *outputs}
        self.undefined = {operand.value for operand in said.value if operand.value.undefined}
        self._blank: set[Value] = set()  # the shared outputs whose init is undefined
        self.copy_of: dict[Value, Value] = {}  # what each added op has inserted in its result
        self.splats: dict[Value, Splat] = {}
        self.unread: set[Operand] = set()  # all their elements are overwritten unseen
        claims = Claims(said, edits, self.splats, self.unread)
        for value in said.values:
            self._trace_contents(value, said.source[value] or value.mirrors)
            claims.prove(value)
        self.flow = replace(self.flow, reads=said.reads.plus(dict.fromkeys(self.unread, False)))

    def _trace_contents(self, value: Value, source: Operand | None) -> None:
        if source and source.op.ir is None:
            # Planning added it, so it holds only what is filled in or inserted.
            if source in self.edits.fills:
                self.splats[value] = self.edits.fills[source].splat
            elif copied := [each.value for each in source.op.operands if each.inserted_at]:
                self.copy_of[value] = copied[0]
            else:
                self.undefined.add(value)
            return
        if source and (value.mirrors or not (source in self.flow.writes or source.on_memref)):
            alike: Sequence[Operand] = [source]
            splat = self.splats.get(source.value)
        else:
            alike, splat = value.incoming if value.origin is Origin.PHI else (), value.splat
        if value.mirrors:  # It holds other iterations' tiles, so only its views are undefined.
            init = value.mirrors.value
            self._blank.update([value] if init in self.undefined or init in self._blank else [])
        elif alike and all(
            o.value in self.undefined or (source and o.value in self._blank) for o in alike
        ):
            self.undefined.add(value)
        if splat is not None:
            self.splats[value] = splat

    @cached_property
    def needed(self) -> set[Operand]:
        """The operands whose elements are read, by their op or through what they lead to."""
        flow = self.flow

        def before(operand: Operand) -> Iterable[Operand]:
            value = self.named(operand)
            if source := flow.source[value]:
                return () if source in flow.writes else (source,)
            incoming = (o for o in flow.incoming.get(value, ()) if o not in self.unread)
            return (o for o in incoming if o.op.may_skip or o.op is not value.op)

        return closure(filter(flow.reads.__getitem__, flow.value), before)

    def named(self, operand: Operand) -> Value:
        """The value whose contents the operand stands for, even if it is dropped."""
        return operand.value if operand in self.flow.replaced else self.edits.value_of(operand)

    def shown(self, through: Callable[[Operand], bool] = lambda _: True) -> Heads:
        """From each view to the tensor whose contents it shows, by steps that `through` allows."""
        flow = self.flow

        def step(value: Value) -> Value | None:
            source = flow.source[value]
            is_view = source and not (source in flow.writes or source.on_memref) and through(source)
            return flow.value[source] if source and is_view else None

        return Heads(step)

    def lying_in(self, values: Iterable[Value]) -> dict[Value, Value]:
        """These and all that get their memory from them, each with the first that it does from."""
        return first_to_reach(values, lambda value: self._heirs.get(value, ()))

    @cached_property
    def _heirs(self) -> dict[Value, list[Value]]:
        """For each value, those that get its memory from it, with no copy in between."""
        heirs: dict[Value, list[Value]] = {}
        flow, allocs = self.flow, self.edits.allocs
        for value in flow.values:
            source, leader = flow.source[value], flow.alias_group.get(value, value)
            ways = [source] if source else flow.incoming.get(value, ())
            givers = (flow.value[way] for way in ways if not (way in allocs or way.unbufferized))
            for giver in givers if leader is value else [leader]:
                heirs.setdefault(giver, []).append(value)
        return heirs

    def ops_in(self, block: Block) -> list[Op]:
        return [op for op in self.plan.ops_in(block) if op not in self.edits.omitted]

    def operands_of(self, op: Op) -> list[Operand]:
        return [operand for operand in op.operands if operand in self.flow.value]

    def is_demanded(self, operand: Operand) -> bool:
        """Whether the program itself says that the operand is in its value's memory."""
        is_destination = operand.op.is_seen and operand is operand.op.destination
        return is_destination or operand in self.pinned or operand.constraint is Constraint.IN_PLACE

    def touches(self, operand: Operand) -> bool:
        """Whether the op needs the memory of the operand's value."""
        alloc = self.edits.allocs.get(operand)
        if alloc is None:
            return not (operand.inserted_at and operand in self.edits.fills)
        return alloc.sizes is None or operand in self.edits.copies

    def written(self, write: Operand) -> MemoryRegion:
        """A fill covers all of the operand, whatever its op then writes."""
        return self.regions[write].through(None if write in self.edits.fills else write.window)

    def is_in_its_window(self, source: Operand) -> bool:
        """Whether its region is just where its op inserts it."""
        destination = source.op.destination
        if source.inserted_at is None or destination is None or source in self.edits.fills:
            return False
        return self.regions[destination].through(source.inserted_at) is self.regions[source]
