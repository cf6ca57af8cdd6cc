"""Proposes a better place for each new buffer: where its contents are going, or a dying input.

    %sum = linalg.add ... outs(%empty)                  // would allocate
    %r = tensor.insert_slice %sum into %t[4] [4] [1]    // its target: that window of %t

Invariant: a candidate is only a proposal. The conflict test takes or refuses it after all other
operands, so it costs none of them its place, and a refused one allocates as before.
"""

from collections.abc import Collection
from functools import cached_property

from insitu.analysis.problem import Problem
from insitu.coalesce.early_writes import EarlyWrites
from insitu.coalesce.obstacles import Obstacle
from insitu.coalesce.pressure import SLACK_BYTES, Pressure
from insitu.coalesce.targets import Targets
from insitu.program.memory_regions import Root
from insitu.program.nodes import Op, Operand, Origin, Value
from insitu.program.views import Cast, Memref, Reshape, Slice

Obstacles = dict[Operand, Obstacle]  # by each inserted tensor that got no candidate


def propose_destinations(problem: Problem, spare: Collection[Value]) -> tuple[Problem, Obstacles]:
    """`spare` has the arguments that no caller needs afterwards."""
    options = problem.options
    # An op that may become a view has no use for a destination.
    ops = [op for op in problem.flow.ops if op.destination]
    ops = [op for op in ops if op.operands[0] not in problem.candidates]
    if not ops or not (options.forward_destinations or options.overwrite_inputs):
        return problem, {}
    destinations = _Destinations(problem, ops, spare)
    for op in reversed(ops):  # So each destination's own place is known before its parts ask.
        destinations.visit(op)
    return destinations.finish(), destinations.obstacles


class _Destinations:
    def __init__(self, problem: Problem, ops: list[Op], spare: Collection[Value]) -> None:
        self.obstacles: Obstacles = {}
        self._problem, self._ops, self._spare = problem, ops, set(spare)
        self._regions, self._options = problem.regions, problem.options
        self._targets = Targets(problem)
        self._draft = self._targets.draft
        self._early_writes = EarlyWrites(problem)
        self._last_use: dict[Root, int] = {}
        self._wanted: set[Root] = set()  # roots whose contents are copied somewhere
        for operand in problem.flow.value:
            root = self._regions[operand].root
            self._last_use[root] = max(self._last_use.get(root, 0), operand.op.point)
            if operand.inserted_at is not None and operand in problem.contents.needed:
                self._wanted.add(root)

    def finish(self) -> Problem:
        return self._targets.finish() if self._draft.flow.replaced else self._problem

    def visit(self, op: Op) -> None:
        destination, needed = op.destination, self._draft.contents.needed
        assert destination is not None
        if destination.indexing is not None:
            if self._options.overwrite_inputs and destination not in needed:
                self._overwrite_input(op, destination)
        elif self._options.forward_destinations:
            parts = [source for source in op.operands if source.inserted_at and source in needed]
            for source in sorted(parts, key=lambda source: -self._regions[source].root.point):
                if obstacle := self._forward(source, destination):
                    self.obstacles[source] = obstacle

    @cached_property
    def _pressure(self) -> Pressure:
        return Pressure(self._ops, self._problem.flow.value, self._last_use)

    def _overwrite_input(self, op: Op, destination: Operand) -> None:
        """An elementwise op may write its result over an input that dies there."""
        regions = self._regions
        dying = [
            source
            for source in op.operands
            if source.indexing == destination.indexing
            and source not in self._draft.flow.writes
            and source.value.type is destination.value.type
            and self._dies_at(source, op)
            and self._early_writes.may_overwrite(destination, source)
        ]
        if not dying:
            return
        dying.sort(key=lambda source: self._cost_of_keeping(regions[source].root))
        if self._draft.is_fresh(destination):
            self._targets.retarget(destination, self._draft.flow.value[dying[0]], None)
            self._early_writes.note_overwrite(destination, dying[0])
        elif self._options.forward_destinations:  # The other way round: build the input there.
            for source in dying:
                is_free = regions[source].root not in self._wanted
                if is_free and self._forward(source, destination) is None:
                    return

    def _cost_of_keeping(self, root: Root) -> tuple[bool, bool, int]:
        """A donated argument or a phi is best, since that buffer is there in any case."""
        return root in self._wanted, root.value is None, -root.point

    def _dies_at(self, source: Operand, op: Op) -> bool:
        """Whether the input fills a writable buffer of this block that nothing uses afterwards."""
        region = self._regions[source]
        root, holder = region.root, region.root.value
        if region.whole.frame is not None or self._last_use[root] > op.point:
            return False
        if holder is None:
            return root.point > op.block.start
        return (holder in self._spare or holder.origin is Origin.PHI) and holder.block is op.block

    def _forward(self, source: Operand, destination: Operand) -> Obstacle | None:
        """Proposes the place where `source` is going to the op that allocates its buffer."""
        region, block, window = self._regions[source], source.op.block, source.inserted_at
        allocation = region.root.allocation
        if allocation is None:
            return Obstacle.EXISTS
        if obstacle := self._why_not_moved(allocation, source, destination):
            return obstacle
        start = allocation.op.start
        if isinstance(window, Slice | Memref) and window.known_from >= start:
            return Obstacle.LATE_WINDOW
        if not self._early_writes.is_harmless(source, destination, start):
            return Obstacle.SIDE_EFFECT
        target = self._targets.place_before(destination, start)
        if target is None:
            return Obstacle.LATE_DESTINATION
        if not self._can_afford(source, target):
            return Obstacle.PEAK
        if window is not None and not isinstance(window, Cast):
            target = self._targets.add_view(target, window, source.value.type, block)
        if region.frame is not None or allocation.new_type is not source.value.type:
            target = self._targets.add_view(target, Reshape(), allocation.new_type, block)
        self._targets.retarget(allocation, target, destination)
        self._early_writes.note_forward(source, destination, start)
        return None

    def _why_not_moved(
        self, allocation: Operand, source: Operand, destination: Operand
    ) -> Obstacle | None:
        """What keeps the buffer that `source` lies in from being a view of the destination."""
        region, window = self._regions[source], source.inserted_at
        if region.whole.frame is not None or allocation.narrowed_to:
            return Obstacle.PART
        if not self._draft.is_fresh(allocation) or self._regions[destination].root is region.root:
            return Obstacle.TAKEN
        if allocation.op.block is not source.op.block:
            return Obstacle.OTHER_BLOCK
        made, wanted = allocation.new_type, source.value.type
        if 0 in (wanted.shape or ()):
            return Obstacle.SHAPE  # MLIR refuses some empty windows, and there is nothing to gain.
        is_reshaped = region.frame is not None or made is not wanted
        if is_reshaped and not (made.is_static and wanted.is_static):
            return Obstacle.SHAPE
        # Its users expect to know just as much of the shape.
        shape = (window if isinstance(window, Memref) else destination.value).type.shape
        return None if isinstance(window, Slice) or shape == wanted.shape else Obstacle.SHAPE

    def _can_afford(self, source: Operand, target: Value) -> bool:
        early = self._targets.early.get(target)
        if early is None or early.bytes <= SLACK_BYTES:
            return True
        part, in_step = self._regions[source].root, source.inserted_at is None
        return self._pressure.admit(part, early, source.op.start, in_step=in_step)
