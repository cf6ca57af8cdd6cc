"""Proposes a better place for each new buffer: where its contents are going, or a dying input.

    %sum = linalg.add ... outs(%empty)                  // would allocate
    %r = tensor.insert_slice %sum into %t[4] [4] [1]    // its target: that window of %t

Invariant: a candidate is only a proposal. The conflict test takes or refuses it after all other
operands, so it costs none of them its place, and a refused one allocates as before.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

from insitu.analysis.problem import Candidate, Problem
from insitu.coalesce.branches import Arms, YieldedRoots, arms_of, is_branch_result
from insitu.coalesce.early_writes import EarlyWrites
from insitu.coalesce.last_links import last_links
from insitu.coalesce.lessons import Lessons
from insitu.coalesce.obstacles import Obstacle
from insitu.coalesce.pressure import Early, Part
from insitu.coalesce.targets import Targets
from insitu.program.memory_regions import MemoryRegion, Root
from insitu.program.nodes import Op, Operand, Origin, Reason, Value
from insitu.program.types import TensorType, element_count, estimated_bytes
from insitu.program.views import CAST, Cast, Memref, Reshape, Slice, View

# By each inserted tensor that got no candidate. A reason is why an earlier attempt's was refused.
Obstacles = dict[Operand, Obstacle | Reason]


class Proposed(NamedTuple):
    problem: Problem
    obstacles: Obstacles
    parts: Sequence[Part]  # those that are to lie in a buffer that is made early, outer ones first


def propose_destinations(problem: Problem, spare: Collection[Value], lessons: Lessons) -> Proposed:
    """`spare` has the arguments that no caller needs afterwards."""
    options, gifts = problem.options, lessons.gifts
    # An op that may become a view has no use for a destination.
    ops = [op for op in problem.flow.ops if op.destination]
    ops = [op for op in ops if op.operands[0] not in problem.candidates]
    displaced = {**lessons.movable, **{operand: each.reason for operand, each in gifts.items()}}
    if not (ops or displaced) or not (options.forward_destinations or options.overwrite_inputs):
        return Proposed(problem, {}, ())
    destinations = _Destinations(problem, ops, spare, lessons, displaced)
    for operand, gift in gifts.items():
        destinations.give(operand, gift.argument)
    for op in reversed(ops):  # So each destination's own place is known before its parts ask.
        destinations.visit(op)
    return destinations.finish()


class _Destinations:
    def __init__(
        self,
        problem: Problem,
        ops: list[Op],
        spare: Collection[Value],
        lessons: Lessons,
        displaced: Mapping[Operand, Reason | None],
    ) -> None:
        """`displaced` has the operands to treat as fresh, with the reasons that they have."""
        problem = problem.with_new(dict.fromkeys(displaced))
        self._obstacles: Obstacles = {}
        self._parts: dict[Root, Part] = {}
        self._lessons, self._is_changed = lessons, bool(displaced)
        self._problem, self._ops, self._spare = problem, ops, set(spare) - lessons.reserved
        self._regions, self._options = problem.regions, problem.options
        self._targets = Targets(problem, displaced)
        self._draft = self._targets.draft
        self._early_writes = EarlyWrites(problem)
        self._yielded = YieldedRoots(problem.regions)
        self._overwritten_until: dict[Root, int] = {}  # the end of what takes over each buffer
        self._placed: set[Value] = set()  # the results of branches that have a target

    @cached_property
    def _last_use(self) -> dict[Root, int]:
        points: dict[Root, int] = {}
        for operand in self._problem.flow.value:
            root, point = self._regions[operand].root, operand.op.point
            if point >= points.get(root, 0):
                points[root] = point
        return points

    @cached_property
    def _wanted(self) -> set[Root]:
        """The roots whose contents are copied somewhere."""
        needed = self._problem.contents.needed
        inserted = (each for each in self._problem.flow.value if each.inserted_at is not None)
        return {self._regions[each].root for each in inserted if each in needed}

    @cached_property
    def _last_links(self) -> set[Root]:
        return last_links(self._problem, self._last_use)

    def finish(self) -> Proposed:
        is_changed = self._is_changed or self._draft.flow.replaced
        problem = self._targets.finish() if is_changed else self._problem
        return Proposed(problem, self._obstacles, [*self._parts.values()])

    def give(self, operand: Operand, argument: Value) -> None:
        """Points it at a donated argument with as many elements, in whatever shape."""
        target, wanted = argument, operand.value.type
        if argument.type is not wanted:
            target = self._targets.add_view(argument, Reshape(), wanted, operand.op.block)
        self._targets.retarget(operand, Candidate(target))

    def visit(self, op: Op) -> None:
        destination, needed = op.destination, self._draft.contents.needed
        assert destination is not None
        if destination.indexing is not None:
            is_open = destination not in needed and destination not in self._lessons.gifts
            if self._options.overwrite_inputs and is_open:
                self._overwrite_input(op, destination)
        elif self._options.forward_destinations:
            parts = [source for source in op.operands if source.inserted_at and source in needed]
            for source in sorted(parts, key=lambda source: -self._regions[source].root.point):
                if obstacle := self._forward(source, destination):
                    self._obstacles[source] = obstacle

    def _overwrite_input(self, op: Op, destination: Operand) -> None:
        """An elementwise op may write its result over an input that dies there."""
        if self._last_links and self._regions[destination].root in self._last_links:
            return
        dying = self._dying_inputs(op, destination)
        dying = [each for each in dying if self._early_writes.may_overwrite(destination, each)]
        if dying[1:]:
            dying.sort(key=lambda source: self._cost_of_keeping(self._regions[source].root))
        if dying and self._draft.is_fresh(destination):
            self._targets.retarget(destination, Candidate(self._draft.flow.value[dying[0]]))
            self._early_writes.note_overwrite(destination, dying[0])
            end = self._end_of(self._regions[destination].root)
            self._overwritten_until[self._regions[dying[0]].root] = end
        elif self._options.forward_destinations:  # The other way round: build the input there.
            for source in dying:
                is_free = self._regions[source].root not in self._wanted
                if is_free and self._forward(source, destination) is None:
                    return

    def _dying_inputs(self, op: Op, destination: Operand) -> list[Operand]:
        return [
            source
            for source in op.operands
            if source.indexing == destination.indexing
            and source not in self._draft.flow.writes
            and source.value.type is destination.value.type
            and self._dies_at(source, op)
            and (destination.like or not self._problem.is_kept_in_space(source))
        ]

    def _cost_of_keeping(self, root: Root) -> tuple[bool, float, int]:
        """A donated argument or a phi is best, since that buffer is there in any case.

        Of several, the op is most likely an update of the nearest: in `%p - %rate * %g`, of `%p`.
        """
        distance = _distance(root, self._heirs)
        return root in self._wanted, distance, -root.point if distance in (0, inf) else 0

    @cached_property
    def _heirs(self) -> dict[Root, float]:
        """The new buffers that will take over such a buffer, through so many elementwise ops."""
        heirs: dict[Root, float] = {}
        for op in self._ops:
            destination = op.destination
            assert destination is not None
            if destination.indexing is not None and self._problem.is_fresh(destination):
                roots = (self._regions[each].root for each in self._dying_inputs(op, destination))
                nearest = min((_distance(root, heirs) for root in roots), default=inf)
                if nearest < inf:
                    heirs[self._regions[destination].root] = nearest + 1
        return heirs

    def _dies_at(self, source: Operand, op: Op) -> bool:
        """Whether the input fills a writable buffer of this block that nothing uses afterwards."""
        region = self._regions[source]
        root, holder = region.root, region.root.value
        if region.whole.frame is not None or self._last_use[root] > op.point:
            return False
        if holder is None:
            return root.point > op.block.start
        return (holder in self._spare or holder.origin is Origin.PHI) and holder.block is op.block

    def _forward(self, source: Operand, destination: Operand) -> Obstacle | Reason | None:
        """Proposes the place where `source` is going to the ops that allocate its buffer."""
        region, block, window = self._regions[source], source.op.block, source.inserted_at
        allocation, result = region.root.allocation, region.root.value
        if source in self._lessons.refused:
            return self._lessons.refused[source]
        if allocation is not None:
            if obstacle := self._why_not_moved(allocation, source, destination):
                return obstacle
            arms, start = None, allocation.op.start
        elif result and result.op and (arms := self._arms_of(result, source, destination)):
            start = result.op.start
        else:
            return Obstacle.EXISTS
        if isinstance(window, Slice | Memref) and window.known_from >= start:
            return Obstacle.LATE_WINDOW
        if not self._early_writes.is_harmless(source, destination, start):
            return Obstacle.SIDE_EFFECT
        if source in self._lessons.copied:
            return Obstacle.PEAK
        target = self._targets.place_before(destination, start)
        if target is None:
            return Obstacle.LATE_DESTINATION
        if maker := self._targets.early.get(target):
            self._note_part(source, destination, start, maker)
        if window is not None and not isinstance(window, Cast):
            target = self._targets.add_view(target, window, source.value.type, block)
        self._early_writes.note_forward(source, destination, start)
        if arms and result:
            target = self._shaped(target, source, result.type)
            self._build_arms_in(Candidate(target, destination, source), arms)
        elif allocation:
            target = self._shaped(target, source, allocation.new_type)
            self._targets.retarget(allocation, Candidate(target, destination, source))
        return None

    def _shaped(self, target: Value, use: Operand, made: TensorType) -> Value:
        """`target` is the place of `use`. This undoes the reshapes and casts since `made`."""
        if self._regions[use].frame is None and made is use.value.type:
            return target
        view = _way_back(made, use.value.type, self._regions[use])
        return self._targets.add_view(target, view, made, use.op.block)

    def _arms_of(self, result: Value, source: Operand, destination: Operand) -> Arms | None:
        """If `source` is all of a branch's result, which no other place has taken."""
        region, window = self._regions[source], source.inserted_at
        if not (result.op and is_branch_result(result)) or result.block is not source.op.block:
            return None
        is_whole = region.whole.frame is None
        if not (is_whole and self._can_undo(result.type, source, result.op.start)):
            return None
        if result in self._placed or self._why_not_fitting(source, destination):
            return None
        if not self._early_writes.may_hold_branch(result, destination):
            return None
        place = self._regions[destination].through(window) if region.frame is None else None
        arms = arms_of(result, place, self._yielded, self._draft, self._can_undo)
        return arms if arms and (window is not None or not arms.copied) else None

    def _build_arms_in(self, candidate: Candidate, arms: Arms) -> None:
        assert candidate.carries is not None
        root = self._regions[candidate.carries].root
        self._placed.update(arms.results)
        for yielded in arms.built:
            own = self._regions[yielded].root
            assert own.allocation is not None
            target = self._shaped(candidate.target, yielded, own.allocation.new_type)
            self._targets.retarget(own.allocation, candidate._replace(target=target))
            self._early_writes.note_arm(own, root)
        for yielded in arms.copied:
            self._targets.detach(yielded)
            self._targets.retarget(yielded, candidate)

    def _why_not_moved(
        self, allocation: Operand, source: Operand, destination: Operand
    ) -> Obstacle | None:
        """What keeps the buffer that `source` lies in from being a view of the destination."""
        region = self._regions[source]
        if region.whole.frame is not None or allocation.narrowed_to:
            return Obstacle.PART
        if not self._draft.is_fresh(allocation) or self._regions[destination].root is region.root:
            return Obstacle.TAKEN
        if allocation.op.block is not source.op.block:
            return Obstacle.OTHER_BLOCK
        if not self._can_undo(allocation.new_type, source, allocation.op.start):
            return Obstacle.SHAPE
        return self._why_not_fitting(source, destination)

    def _can_undo(self, made: TensorType, use: Operand, start: int) -> bool:
        """Whether a view leads back from the type of `use` to that of the buffer that it is."""
        region, wanted = self._regions[use], use.value.type
        if region.frame is None and made is wanted:
            return True
        view = _way_back(made, wanted, region)
        if view is CAST:  # An assertion on the way may be what makes it true.
            return not self._early_writes.has_stop(start, use)
        return view is not None

    def _why_not_fitting(self, source: Operand, destination: Operand) -> Obstacle | None:
        window, wanted = source.inserted_at, source.value.type
        if 0 in (wanted.shape or ()):
            return Obstacle.SHAPE  # MLIR refuses some empty windows, and there is nothing to gain.
        # Its users expect to know just as much of the shape.
        shape = (window if isinstance(window, Memref) else destination.value).type.shape
        return None if isinstance(window, Slice) or shape == wanted.shape else Obstacle.SHAPE

    def _note_part(self, source: Operand, destination: Operand, start: int, maker: Operand) -> None:
        """Keeps what `pressure` needs, to weigh the part against the buffer that it lies in."""
        first, root = self._targets.made_for[maker], self._regions[source].root
        end, size = self._end_of(self._regions[first].root), estimated_bytes(maker.value.type)
        within, outer = Early(maker, first.op.start, end, size), self._regions[destination].root
        held = (start, self._end_of(root), estimated_bytes(source.value.type))
        outer_source = self._parts[outer].source if outer in self._parts else None
        self._parts[root] = Part(source, *held, within, outer_source)

    def _end_of(self, root: Root) -> int:
        return self._overwritten_until.get(root) or self._last_use[root] + 1


def _distance(root: Root, heirs: Mapping[Root, float]) -> float:
    return 0 if root.value is not None else heirs.get(root, inf)


def _way_back(made: TensorType, shown: TensorType, region: MemoryRegion) -> View | None:
    """The view that has the type `made`, of a tensor of type `shown` that is all of such a one."""
    if made.is_static and shown.is_static:
        is_as_large = element_count(made.shape or ()) == element_count(shown.shape or ())
        return Reshape() if is_as_large else None
    if region.frame is not None or made.shape is None or shown.shape is None:
        return None
    pairs = zip(made.shape, shown.shape, strict=False)
    is_compatible = all(one == other or None in (one, other) for one, other in pairs)
    return CAST if is_compatible and len(made.shape) == len(shown.shape) else None
