"""The question that the analysis answers: which operands may be in place, and in what order.

Invariant: a Problem never changes, so the regions that it has worked out never go stale. Each pass
of `insitu.coalesce` takes one and returns another, or the same if it has nothing to add.
"""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from insitu.analysis.contents import Contents
from insitu.analysis.dataflow import Dataflow
from insitu.analysis.locate import locate
from insitu.analysis.vacancies import Vacancies, find_vacancies
from insitu.program.memory_regions import MemoryRegion, Regions
from insitu.program.nodes import HIDDEN, Cause, Constraint, Operand, Reason, Turn, Value
from insitu.program.types import BufferType
from insitu.support.options import Options

REQUESTED = Reason(Cause.REQUESTED)


class Candidate(NamedTuple):
    """A place that coalescing proposes for an operand. `Placement.new` tells why one is refused."""

    target: Value  # its buffer, or for a transpose the result that would be a view
    follows: Operand | None = None  # the target is the right place only if that one is in place
    carries: Operand | None = None  # the use whose tensor would so be built where it is going
    takes: Callable[[BufferType], bool] | None = None  # whether the target may have this layout


@dataclass(frozen=True)
class Problem:
    flow: Dataflow
    contents: Contents
    options: Options
    # The operands that are sure to get a new buffer. With no reason, any other buffer will do.
    new: Mapping[Operand, Reason | None]
    required: Set[Operand]  # in place, unless they are in `new`: a conflict is an error
    urgent: Set[Operand] = frozenset()  # decided in the first turn, whatever their own is
    candidates: Mapping[Operand, Candidate] = field(default_factory=dict)
    refilled: Set[Operand] = frozenset()  # their splat is filled in again, where they end up

    @cached_property
    def regions(self) -> Regions:
        return locate(self.flow, self.new)

    @cached_property
    def vacancies(self) -> Mapping[Value, Vacancies]:
        """The globals that may be updated in place, which their loads would otherwise forbid."""
        return find_vacancies(self.flow.function) if self.options.forward_destinations else {}

    def turn(self, operand: Operand) -> Turn | None:
        """None if there is nothing to decide."""
        if operand in self.new or operand in self.required:
            return None
        if operand in self.candidates:
            return Turn.CANDIDATE
        return Turn.EARLY if operand in self.urgent else operand.turn

    def is_fresh(self, operand: Operand) -> bool:
        """Whether it gets a new buffer that could as well be any other."""
        return self.new.get(operand, REQUESTED) is None and not operand.unbufferized

    def is_kept_in_space(self, use: Operand) -> bool:
        """Whether its buffer was asked for in a memory space that its type does not tell."""
        allocation = self.regions[use].root.allocation
        demand = allocation.demand if allocation else None
        return demand is not None and demand.space != use.value.type.fresh.space

    def with_new(self, more: Mapping[Operand, Reason | None]) -> "Problem":
        return replace(self, new={**self.new, **more}) if more else self

    def written(self, write: Operand) -> MemoryRegion:
        region = self.regions[write]
        if write.window is None or write in self.refilled:  # The fill covers all of it.
            return region
        return region.through(write.window)

    def is_settled(self, source: Operand) -> bool:
        """Whether it lies just where its op inserts it, unless a copy separates the two."""
        destination, window = source.op.destination, source.inserted_at
        if window is None or destination is None or source in self.refilled:
            return False
        return self.regions[destination].through(window) is self.regions[source]


def constrain(
    flow: Dataflow, contents: Contents, copied: Mapping[Operand, Reason], options: Options
) -> Problem:
    """What the program and the options demand. `copied` is what the function's calls do."""
    new: dict[Operand, Reason | None] = {}
    required = set(flow.pinned)
    for operand in flow.value:
        if operand.constraint is Constraint.IN_PLACE:
            required.add(operand)
        elif operand.constraint is not Constraint.FREE:
            new[operand] = operand.reason
    is_unanalysed = options.copies_before_writes(flow.function.name)
    if options.convention.pins_every_materialization and not is_unanalysed:
        destinations = (op.operands[1] for op in flow.function.materializations)
        required.update(each for each in destinations if flow.value[each] not in flow.read_only)
    problem = Problem(flow, contents, options, {**new, **copied}, required)
    if is_unanalysed or options.private_copies:
        return problem.with_new({o: REQUESTED for o in flow.value if _wants_copy(o, problem)})
    if not flow.function.bridges:
        return problem
    # The loads go first, so that one update which comes too late does not cost the others' place.
    bridges = {each for vacancies in problem.vacancies.values() for each in vacancies.bridges}
    return replace(problem, urgent=bridges) if bridges else problem


def _wants_copy(operand: Operand, problem: Problem) -> bool:
    is_undefined = problem.flow.value[operand] in problem.contents.undefined
    if operand.inserted_at and (is_undefined or not operand.is_inserted()):
        return False  # Nothing of it is read, so no buffer would be built for it.
    is_free = problem.turn(operand) in (Turn.EDGE, Turn.NORMAL)
    is_named = operand.index != HIDDEN or operand.on_memref
    is_written = operand in problem.flow.writes
    return is_free and is_named and (is_written or problem.options.private_copies)
