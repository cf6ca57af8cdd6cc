"""Writes down what the stages have decided for one function, as edits. It decides nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, starmap

from insitu.analysis.placement import Start
from insitu.calls.summaries import Summary
from insitu.coalesce.destinations import Obstacles
from insitu.coalesce.obstacles import Obstacle
from insitu.memory.buffers import Assignment
from insitu.memory.ownership import Owners
from insitu.memory.storage import Homes
from insitu.plan import edits
from insitu.plan.edits import Edit, Edits
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Function, Op, Operand, Ownership, Reason, Tenure
from insitu.program.side_effects import Role


def collect_edits(owners: Owners, homes: Homes, obstacles: Obstacles, summary: Summary) -> Edits:
    placing = chain(_of_operands(owners.assignment, homes), _of_ops(owners.assignment, obstacles))
    memory: Iterator[Edit] = chain(
        homes.storages, homes.pooling, homes.supplies, homes.lends.values(), homes.deliveries
    )
    return Edits(chain(memory, homes.leases, placing, _of_ownership(owners, homes, summary)))


def needless_frees(plans: Mapping[Function, FunctionPlan]) -> dict[Function, list[Edit]]:
    """Those of each clan that has left the heap. A callee may free what its callers allocate."""

    def has_lease(function: Function, tenure: Tenure) -> bool:
        plan, op = plans[function], tenure.op
        at = plan.buffers[op.results[0]] if tenure.role is Role.EXPOSE else op
        return at in plan.edits.leases

    found: defaultdict[Function, list[Edit]] = defaultdict(list)
    for clan in dict.fromkeys(each.clan for function in plans for each in function.tenures):
        if clan is not None and all(starmap(has_lease, clan.tenures)):
            for function, free in clan.frees:
                found[function].append(edits.Forgo(free))
            for function, owner in clan.owners:
                found[function].append(edits.Disown(owner))
    return found


def _of_operands(assigned: Assignment, homes: Homes) -> Iterator[Edit]:
    flow, problem = assigned.flow, assigned.problem
    for operand, value in flow.value.items():
        if operand in assigned.new:
            yield from _of_new(operand, assigned, homes)
        elif value is not operand.value:
            follows = problem.candidates[operand].follows if operand in problem.candidates else None
            yield edits.Use(operand, value, operand in flow.replaced, follows)
    for last, first in problem.contents.swept.items():
        yield edits.Overwrite(first, last, problem.contents.splats.get(last))
    for operand, start in assigned.starts.items():
        if start is None or operand not in flow.value or operand.op in assigned.omitted:
            continue
        if start is Start.FILL:
            yield edits.Fill(operand, problem.contents.splats[flow.named(operand)])
        else:
            yield edits.Copy(operand, assigned.new_tensor(operand), assigned.new[operand])


def _of_new(operand: Operand, assigned: Assignment, homes: Homes) -> Iterator[Edit]:
    named = assigned.flow.named(operand)
    reason = None if operand in assigned.flow.replaced else assigned.new[operand]
    if named is not operand.value:
        yield edits.Use(operand, named, is_candidate=False)
    if operand.op in assigned.omitted:
        yield edits.Drop(operand)
    elif operand.unbufferized:
        yield edits.Spare(operand, reason)
    else:
        types = (assigned.new_tensor(operand), assigned.new_type(operand))
        is_copy = operand.op.ir is None and operand.op.destination is operand
        is_asked = is_copy or assigned.touches_value(operand)
        sizes = None if is_asked else assigned.problem.contents.sizes.get(named, ())
        part, reuses = assigned.part(operand), homes.reuses.get(operand)
        storage, offset = homes.inside.get(operand, (None, 0))
        yield edits.Alloc(operand, *types, reason, part, sizes, reuses, storage, offset)


def _of_ops(assigned: Assignment, obstacles: Obstacles) -> Iterator[Edit]:
    flow = assigned.flow
    yield from starmap(edits.Reorder, flow.function.orders.items())
    for op in flow.ops:
        if op in assigned.omitted:
            yield edits.Omit(op)
        elif recipe := flow.folded.get(op):
            yield edits.Fold(op, recipe)
        elif op in assigned.views or op.ir is None:
            if view := flow.view[op.results[0]]:
                yield edits.View(op, view)
        elif op.permutes is not None:
            if _copies_onto_itself(op, assigned):
                yield edits.Skip(op)
        elif op.model.traits.fills_rest and assigned.problem.is_settled(op.operands[0]):
            yield edits.FillBorder(op)
        for operand in op.operands:
            if operand not in flow.value:
                yield edits.Drop(operand)
            elif operand.is_inserted() and assigned.copies_into(operand):
                why = _why_not_built_there(operand, assigned, obstacles)
                yield edits.CopyInto(operand, operand.value.type, *why)
    yield from map(edits.AssertApart, assigned.assertions)


def _copies_onto_itself(op: Op, assigned: Assignment) -> bool:
    (source, destination), regions = op.operands, assigned.problem.regions
    is_same = assigned.buffer_of(source) is assigned.buffer_of(destination)
    is_in_step = source.indexing == destination.indexing
    return is_same and is_in_step and regions[source] is regions[destination]


def _why_not_built_there(
    source: Operand, assigned: Assignment, obstacles: Obstacles
) -> tuple[Obstacle, Reason | None]:
    """The first thing that went against it, on the way from its buffer to the destination."""
    buffer, destination = assigned.buffer_of(source), source.op.destination
    if destination is None:
        return Obstacle.NO_DESTINATION, None
    if source.op.ir is None:  # Planning added it, in place of a copy somewhere else.
        return Obstacle.NEEDED if source.op.detail else Obstacle.EXISTS, source.op.detail
    obstacle = obstacles.get(source)
    if isinstance(obstacle, Reason):
        return Obstacle.REFUSED, obstacle
    if not isinstance(buffer, Operand):  # It may have taken a dying argument only as second best.
        return obstacle or Obstacle.EXISTS, None
    if source.inserted_at is None:
        return Obstacle.UNKNOWN_WINDOW, None
    reason, is_ours = assigned.new[buffer], buffer in assigned.flow.replaced or buffer.op.ir is None
    if assigned.starts.get(buffer) is Start.COPY:
        return Obstacle.SOURCE_COPIED, reason
    if reason is not None and not is_ours:
        return Obstacle.OWN_BUFFER, reason
    if obstacle is not None:
        # What existed already when it was asked is in a new buffer now, with no contents to copy.
        return Obstacle.TAKEN if obstacle is Obstacle.EXISTS else obstacle, None
    if not assigned.problem.options.forward_destinations:
        return Obstacle.SWITCHED_OFF, None
    if reason is None or assigned.starts.get(destination) is Start.COPY:
        return Obstacle.DESTINATION_MOVED, None
    return Obstacle.REFUSED, reason


def _of_ownership(owners: Owners, homes: Homes, summary: Summary) -> Iterator[Edit]:
    assigned = owners.assignment
    for buffer, ownership in owners.ownership.items():
        if ownership is not Ownership.NEVER and not isinstance(buffer, Operand):
            yield edits.Own(buffer, ownership)
    for operand in owners.moves:
        buffer, tensor = assigned.buffer_of(operand), operand.value.type
        if operand in owners.clones:
            phis = operand.targets
            wanted = assigned.types[phis[0]] if phis else summary.results[operand.index].layout
            type_ = assigned.clone_type(operand, wanted)
            yield edits.CloneIfUnowned(operand, tensor, owners.clones[operand], buffer, type_)
        elif owners.of(buffer) is not Ownership.NEVER:
            yield edits.Move(operand, buffer)
    for buffer in owners.deferred:
        yield edits.Defer(buffer, assigned.whole_type(buffer), buffer not in homes.inside)
    for position, buffers in owners.frees.items():
        for buffer in buffers:
            keeps_memory = (
                buffer in homes.reused or buffer in homes.inside or buffer in homes.pooled
            )
            yield edits.Free(position, buffer, assigned.whole_type(buffer), keeps_memory)
