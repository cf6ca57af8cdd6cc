"""Plans a Program: each function in turn, callees before callers, through every stage.

Invariant: a stage changes nothing that it is given. It returns its result, so the order of the
stages is that of their arguments. docs/architecture.md follows one small program through them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from insitu.analysis.contents import trace_contents
from insitu.analysis.decide import decide
from insitu.analysis.problem import Problem, constrain
from insitu.analysis.stores import keep_memref_contents
from insitu.calls import recursion
from insitu.calls.binding import Interfaces, bind_calls, copies_at_boundaries
from insitu.calls.passed_layouts import Copied
from insitu.calls.providing import provide
from insitu.calls.signatures import Signature, choose_signatures
from insitu.calls.summaries import FunctionSummaries, State, Summary
from insitu.calls.summarize import promises, summarize, with_ownership
from insitu.coalesce.destinations import Obstacles, propose_destinations
from insitu.coalesce.folding import NO_FOLDS, Folds, choose_folds, fold_constants
from insitu.coalesce.handover import hand_over_buffers
from insitu.coalesce.lessons import Lessons
from insitu.coalesce.pressure import Part
from insitu.coalesce.rotation import phis_apart, separate_entries
from insitu.coalesce.shared_outputs import read_shared_outputs
from insitu.coalesce.sizes import fold_sizes
from insitu.coalesce.strided_views import propose_views
from insitu.coalesce.unshare import unshare
from insitu.memory.buffers import Assignment, assign_buffers, copy_transient_results
from insitu.memory.housing import house_buffers
from insitu.memory.layouts import lay_out
from insitu.memory.ownership import Owners, assign_owners
from insitu.memory.prune import prune
from insitu.memory.storage import Homes
from insitu.plan.collect import collect_edits, needless_frees
from insitu.plan.costs import Scales
from insitu.plan.donation import donate
from insitu.plan.early_destinations import weigh_early_destinations
from insitu.plan.edits import Edits
from insitu.plan.idle_arguments import Idle
from insitu.plan.misfits import wider_arguments
from insitu.plan.result import FunctionPlan, Plan
from insitu.plan.review import learn, work_of
from insitu.plan.rivals import Finish, Placed, Rivals
from insitu.program.nodes import Function, Program, Value
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH, Reached, give_up
from insitu.support.options import Options


class Attempt(NamedTuple):
    assignment: Assignment
    obstacles: Obstacles
    parts: Sequence[Part]
    lessons: Lessons


def pose(function: Function, known: Interfaces, folds: Folds = NO_FOLDS) -> Problem:
    """All that is the same for each attempt at placing the function."""
    options = known.options
    flow = bind_calls(function, function.ops, function.values, known)
    flow = fold_sizes(read_shared_outputs(fold_constants(flow, folds), options), options)
    contents = trace_contents(flow, options)
    problem = constrain(flow, contents, copies_at_boundaries(flow, known), options)
    del flow, contents  # Later stages make their own, and the tables are large.
    return keep_memref_contents(propose_views(hand_over_buffers(unshare(problem)), folds))


def attempt(posed: Problem, signature: Signature, lessons: Lessons) -> Attempt:
    """Which buffer each operand gets, and of which type."""
    problem, obstacles, parts = propose_destinations(posed, signature.spare, lessons)
    problem = separate_entries(problem)
    placement = decide(problem, phis_apart(problem))
    assignment = assign_buffers(prune(lay_out(placement, signature.layouts)))
    return Attempt(assignment, obstacles, parts, lessons)


def place(posed: Problem, signature: Signature, lessons: Lessons) -> Placed:
    """Tries again while an attempt shows what coalescing should have known."""
    retries = 0
    best = latest = attempt(posed, signature, lessons)
    while (learnt := learn(latest.assignment, posed, latest.lessons)) != latest.lessons:
        if retries == SEARCH.coalescing_retries:
            give_up("coalescing_retries")
            break
        latest, retries = attempt(posed, signature, learnt), retries + 1
        best = min(latest, best, key=lambda each: work_of(each.assignment))
    assignment = copy_transient_results(best.assignment)
    return Placed(assignment, best.obstacles, best.parts, best.lessons, *summarize(assignment))


def best_placing(
    posed: Problem, signature: Signature, finish: Finish, scales: Scales
) -> tuple[Placed, dict[Value, Idle]]:
    """Also tells why no result took each donated argument that stays idle."""
    rivals = Rivals(partial(place, posed, signature), finish, scales)
    idle = donate(rivals, posed, signature)
    if weigh_early_destinations(rivals):  # A result that is now made later may find one dead.
        idle = donate(rivals, posed, signature)
    return rivals.best.placed, idle


def complete(
    placed: Placed, summary: Summary, plan: Plan, *, houses: bool = True
) -> tuple[FunctionPlan, Summary]:
    """Who frees each buffer, and where its memory comes from. `summary` is what callers expect."""
    assignment, provided, homes = placed.assignment, plan.provisions, Homes()
    flow, problem = assignment.flow, assignment.problem
    endings, layouts = promises(flow.function, summary, placed.endings, problem.options)
    owners = assign_owners(assignment, endings, layouts)
    require_pins(owners)
    summary = with_ownership(summary, endings, owners)
    if houses:
        owners, homes = house_buffers(owners, plan.chains, provided, plan.capacities(flow.function))
    edits = collect_edits(owners, homes, placed.obstacles, summary)
    tables = (
        flow.ops,
        flow.values,
        flow.blocks,
        owners.assignment.types,
        flow.demand,
        assignment.buffers,
    )
    notes = (problem.regions, tuple(owners.assignment.sharers()), homes.homeless)
    return FunctionPlan(flow.function, edits, *tables, *notes), summary


def plan_program(program: Program, options: Options) -> Plan:
    """Plans again, at most twice, where a callee's strides turn out to leave no room for a copy."""
    copied, quiet = Copied(), replace(options, extensions=())
    while True:
        signatures = choose_signatures(program.functions, options, copied)
        if copied.is_any or not any(signature.guessed for signature in signatures.values()):
            return _plan_groups(Plan(program, options, signatures))
        trial = _plan_groups(Plan(program, quiet, signatures))  # Extensions hear only of the last.
        if not (wider := wider_arguments(trial)):
            return _plan_groups(Plan(program, options, signatures)) if options.extensions else trial
        copied = Copied({**copied.layouts, **wider}, is_any=bool(copied.layouts))


def _plan_groups(plan: Plan) -> Plan:
    program, options = plan.program, plan.options
    states = plan.extension(FunctionSummaries).states
    for kind in options.extensions:
        plan.extension(kind)
    folds, scales = choose_folds(program, options), Scales(plan)
    for group in program.groups:
        states.update(dict.fromkeys(group, State.IN_PROGRESS))
        _Group(group, plan, folds, scales).plan()
        states.update(dict.fromkeys(group, State.ANALYSED))
        for function in group:
            plan.extensions.announce(function)
    plan.functions = {function: plan.functions[function] for function in program.functions}
    for function, more in needless_frees(plan.functions).items():
        planned = plan.functions[function]
        plan.functions[function] = replace(planned, edits=Edits([*planned.edits, *more]))
    return plan


class _Group:
    """One function, or several that call each other."""

    def __init__(self, group: list[Function], plan: Plan, folds: Folds, scales: Scales) -> None:
        self._group, self._plan, self._folds, self._scales = group, plan, folds, scales
        self._reached = {each: Reached(names=dict(each.limits_reached.names)) for each in group}
        self._placed: dict[Function, Placed] = {}
        self._idle: dict[Function, Mapping[Value, Idle]] = {}
        self._completed: Placed | None = None  # the rival that the plan has been given last

    def plan(self) -> None:
        plan, first = self._plan, self._group[0]
        if first.recursive:
            with self._reached[first]:
                recursion.solve(self._group, plan.interfaces, self._analyse)
            self._complete(self._placed)
        else:
            self._analyse(first)
            self._finish(self._placed[first])
        for function in self._group:
            limits, idle = tuple(self._reached[function].names), self._idle[function]
            if limits or idle:
                planned = plan.functions[function]
                planned = replace(planned, limits_reached=limits, idle_arguments=idle)
                plan.functions[function] = planned

    def _analyse(self, function: Function) -> tuple[Summary, Assignment]:
        known = self._plan.interfaces
        with Reached(names=self._reached[function].names):
            posed, signature = pose(function, known, self._folds), known.signatures[function]
            placed, idle = best_placing(posed, signature, self._finish, self._scales)
        self._placed[function], self._idle[function] = placed, idle
        return placed.summary, placed.assignment

    def _finish(self, placed: Placed) -> FunctionPlan:
        """The buffers of a recursive function can get their homes only once its group is placed."""
        function, plan = placed.assignment.flow.function, self._plan
        if function.recursive:
            return complete(placed, placed.summary, plan, houses=False)[0]
        if placed is not self._completed:
            self._completed, plan.summaries[function] = None, placed.summary
            self._complete({function: placed})
            self._completed = placed
        return plan.functions[function]

    def _complete(self, group: Mapping[Function, Placed]) -> None:
        plan, placed = self._plan, {each: group[each] for each in self._group}
        for function, each in placed.items() if plan.options.plans_memory else ():
            summary, sizes = plan.summaries[function], plan.capacities(function)
            provided = provide(each.assignment, summary, each.endings, sizes)
            plan.provisions[function], plan.summaries[function], endings = provided
            placed[function] = each._replace(endings=endings)
        for function, each in placed.items():
            # A rival is completed while its function's limits are being recorded already.
            with Reached(names=self._reached[function].names):
                done = complete(each, plan.summaries[function], plan)
            plan.functions[function], plan.summaries[function] = done
            if plan.options.plans_memory:
                arenas = plan.functions[function].edits.arenas
                plan.provisions[function] = plan.provisions[function].with_arenas(arenas)


def require_pins(owners: Owners) -> None:
    """Refuses a function in which some stage has had to copy the way to a materialization."""
    for operand, materialization in owners.assignment.flow.pinned.items():
        if operand in owners.assignment.new or operand in owners.clones:
            raise InsituError(
                f"'{materialization.name}' must work in its destination's memory, "
                f"but '{operand.op.name}' has to copy that",
                materialization.place,
                [
                    Note("the copy is made here", operand.op.place),
                    Note("materialize in the memref itself, or in the tensor before this op"),
                ],
            )
