"""Plans a Program: each function in turn, callees before callers, through every stage.

Invariant: a stage changes nothing that it is given. It returns its result, so the order of the
stages is that of their arguments. docs/architecture.md follows one small program through them.
"""

from dataclasses import replace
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
from insitu.calls.summarize import Endings, promises, summarize, with_ownership
from insitu.coalesce.destinations import Obstacles, propose_destinations
from insitu.coalesce.folding import NO_FOLDS, Folds, choose_folds, fold_constants
from insitu.coalesce.handover import hand_over_buffers
from insitu.coalesce.lessons import Lessons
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
from insitu.plan.collect import collect_edits, needless_frees
from insitu.plan.edits import Edits
from insitu.plan.misfits import wider_arguments
from insitu.plan.result import FunctionPlan, Plan
from insitu.plan.review import cost_of, learn
from insitu.program.nodes import Function, Program
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH, Reached, give_up
from insitu.support.options import Options


class Placed(NamedTuple):
    """A function up to where its summary is known. A recursive one gets here several times."""

    assignment: Assignment
    obstacles: Obstacles
    summary: Summary
    endings: Endings


def place(function: Function, known: Interfaces, folds: Folds = NO_FOLDS) -> Placed:
    """Which buffer each operand gets, and of which type."""
    options, signature = known.options, known.signatures[function]
    flow = bind_calls(function, function.ops, function.values, known)
    flow = fold_sizes(read_shared_outputs(fold_constants(flow, folds), options), options)
    contents = trace_contents(flow, options)
    problem = constrain(flow, contents, copies_at_boundaries(flow, known), options)
    del flow, contents  # Later stages make their own, and the tables are large.
    problem = keep_memref_contents(propose_views(hand_over_buffers(unshare(problem)), folds))
    assignment, obstacles = best_attempt(problem, signature)
    assignment = copy_transient_results(assignment)
    return Placed(assignment, obstacles, *summarize(assignment))


def attempt(posed: Problem, signature: Signature, lessons: Lessons) -> tuple[Assignment, Obstacles]:
    problem, obstacles = propose_destinations(posed, signature.spare, lessons)
    problem = separate_entries(problem)
    placement = decide(problem, phis_apart(problem))
    return assign_buffers(prune(lay_out(placement, signature.layouts))), obstacles


def best_attempt(posed: Problem, signature: Signature) -> tuple[Assignment, Obstacles]:
    """Tries again while an attempt shows what coalescing should have known."""
    lessons, retries = Lessons(), 0
    best = latest = attempt(posed, signature, lessons)
    while (learnt := learn(latest[0], posed, lessons)) != lessons:
        if retries == SEARCH.coalescing_retries:
            give_up("coalescing_retries")
            break
        lessons, retries = learnt, retries + 1
        latest = attempt(posed, signature, lessons)
        best = min(latest, best, key=lambda each: cost_of(each[0]))
    return best


def complete(
    placed: Placed, summary: Summary, reached: Reached, plan: Plan
) -> tuple[FunctionPlan, Summary]:
    """Who frees each buffer, and where its memory comes from. `summary` is what callers expect."""
    assignment, obstacles, _, endings = placed
    flow, problem, provided = assignment.flow, assignment.problem, plan.provisions
    endings, layouts = promises(flow.function, summary, endings, problem.options)
    owners = assign_owners(assignment, endings, layouts)
    require_pins(owners)
    summary = with_ownership(summary, endings, owners)
    owners, homes = house_buffers(owners, plan.chains, provided, plan.capacities(flow.function))
    edits = collect_edits(owners, homes, obstacles, summary)
    tables = (
        flow.ops,
        flow.values,
        flow.blocks,
        owners.assignment.types,
        flow.demand,
        assignment.buffers,
    )
    sharers, limits = tuple(owners.assignment.sharers()), tuple(reached.names)
    notes = (problem.regions, sharers, limits, homes.homeless)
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
    folds = choose_folds(program, options)
    for group in program.groups:
        states.update(dict.fromkeys(group, State.IN_PROGRESS))
        _plan_group(group, plan, folds)
        states.update(dict.fromkeys(group, State.ANALYSED))
        for function in group:
            plan.extensions.announce(function)
    plan.functions = {function: plan.functions[function] for function in program.functions}
    for function, more in needless_frees(plan.functions).items():
        planned = plan.functions[function]
        plan.functions[function] = replace(planned, edits=Edits([*planned.edits, *more]))
    return plan


def _plan_group(group: list[Function], plan: Plan, folds: Folds) -> None:
    """One function, or several that call each other."""
    reached = {function: Reached(names=dict(function.limits_reached.names)) for function in group}
    placed: dict[Function, Placed] = {}

    def analyse(function: Function) -> Summary:
        with reached[function]:
            placed[function] = place(function, plan.interfaces, folds)
        return placed[function].summary

    if group[0].recursive:
        recursion.solve(group, plan.interfaces, analyse)
    else:
        plan.summaries[group[0]] = analyse(group[0])
    for function in group if plan.options.plans_memory else ():
        assignment, _, _, endings = placed[function]
        provided = provide(assignment, plan.summaries[function], endings, plan.capacities(function))
        plan.provisions[function], plan.summaries[function], endings = provided
        placed[function] = placed[function]._replace(endings=endings)
    for function in group:
        with reached[function]:
            done = complete(placed.pop(function), plan.summaries[function], reached[function], plan)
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
