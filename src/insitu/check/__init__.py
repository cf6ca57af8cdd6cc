"""The checker: proves a plan by simulating it forwards, over every path through each function.

A plan is right if every read finds the value that the Program names, in memory that is still
allocated, and each function does no more than its summary says.

Invariant: it goes by the Program and the edits. With the planner it shares the reading of the
module, what a summary means for a call, and the geometry of windows, but none of its reasoning.

Read `replay`, `cells` and `control_flow` first, since every check builds on them. Contents are then
proved by `sharing`, `clobbers` and `reads`, in that order, and frees by `owners`, `tenants`,
`slots`, `leased` and `provided`. The other modules are rules that each stand alone.
docs/checking.md lists what is proved.
"""

from insitu.check.abandoned import check_abandoned_memrefs
from insitu.check.addresses import check_types
from insitu.check.aliases import check_aliases
from insitu.check.calls import check_summary
from insitu.check.cells import Cells
from insitu.check.control_flow import basic_blocks_of
from insitu.check.early_stores import check_globals
from insitu.check.effects import check_materializations, check_memref_contents, check_transient
from insitu.check.folds import check_folds
from insitu.check.leased import Spans, check_leases
from insitu.check.moved_ops import check_orders
from insitu.check.owners import check_ownership
from insitu.check.permissions import check_geometry, check_permissions
from insitu.check.premises import (
    check_buffers,
    check_constraints,
    check_edits,
    check_insertions,
    check_regions,
    check_replayable,
)
from insitu.check.provided import check_provisions
from insitu.check.races import check_iterations
from insitu.check.reads import check_contents
from insitu.check.replay import Replay
from insitu.check.routes import check_routes
from insitu.check.slots import check_pools
from insitu.check.tenants import check_reuse, check_storage
from insitu.plan.result import Plan
from insitu.program.motion import Motions


def check_plan(plan: Plan) -> None:
    """Raises an InsituError for the first fault that it finds. It changes nothing."""
    check_aliases(plan.program.functions)
    motions = Motions()
    for planned in plan.functions.values():
        check_orders(planned, motions)
        check_replayable(planned)
    replays = {function: Replay(function, plan) for function in plan.program.functions}
    check_materializations(replays)
    leased = check_leases(plan, replays)
    for function, replay in replays.items():
        check_abandoned_memrefs(function)
        if function.ops:
            _check_function(replay, plan, leased.get(function, {}))


def _check_function(replay: Replay, plan: Plan, leased: Spans) -> None:
    function, options = replay.function, plan.options
    summary = plan.summaries[function] if function.converts_signature else None
    check_edits(replay)
    check_folds(replay)
    cells, basic_blocks = Cells(replay), basic_blocks_of(replay)
    check_regions(replay)
    check_routes(replay)
    raced = check_permissions(cells, options.check_parallel_regions)
    check_contents(basic_blocks, cells, raced, summary)
    check_constraints(replay)
    check_buffers(replay, cells)
    check_insertions(replay, cells)
    check_types(replay)
    check_geometry(replay, cells)
    check_iterations(replay)
    check_memref_contents(replay, cells)
    check_globals(cells)
    check_transient(replay, cells)
    if summary is not None:
        check_summary(replay, summary, cells, options)
    if options.convention.frees_buffers:
        check_pools(plan.functions[function])
        tenancies = check_ownership(basic_blocks, cells, summary)
        check_reuse(replay)
        sizes = plan.capacities(function)
        check_storage(replay, tenancies, leased, sizes, options.buffer_alignment)
        check_provisions(replay, cells, plan)
