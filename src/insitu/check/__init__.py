"""The checker: proves a plan by simulating it forwards, over every path through each function.

A plan is right if every read finds the value that it names, in memory that is still allocated,
and each function does no more than its summary says. The checker shares the graph, the op models
and the geometry of windows with the planner, and none of its reasoning. See docs/checking.md.
"""

from insitu.check.abandoned import check_abandoned_memrefs, check_transient_results
from insitu.check.aliases import check_aliases
from insitu.check.calls import check_calls, check_summary
from insitu.check.cells import Cells
from insitu.check.clobbered import find_clobbered
from insitu.check.clobbers import Buckets
from insitu.check.control_flow import basic_blocks_of
from insitu.check.effects import check_materializations, check_memref_contents
from insitu.check.geometry import check_geometry
from insitu.check.meaning import check_meaning
from insitu.check.owners import check_ownership
from insitu.check.permissions import check_permissions
from insitu.check.races import check_iterations
from insitu.check.reads import check_contents
from insitu.check.sharing import sharers_at_writes
from insitu.check.statements import check_buffers, check_known_contents
from insitu.check.storage import check_storage
from insitu.plan.result import Plan
from insitu.program.nodes import Function

__all__ = ["check_plan"]


def check_plan(plan: Plan) -> None:
    """Raises an InsituError for the first fault that it finds. It changes nothing."""
    check_aliases(plan.functions)
    check_materializations(plan.functions)
    for function in plan.functions:
        check_abandoned_memrefs(function)
        if function.ops:
            _check_function(function, plan)


def _check_function(function: Function, plan: Plan) -> None:
    options = plan.options
    summary = plan.summary_of(function) if function.converts_signature else None
    check_known_contents(function)
    check_calls(function, plan)
    cells, basic_blocks, buckets = Cells(function), basic_blocks_of(function), Buckets()
    raced = check_permissions(cells, options.check_parallel_regions)
    clobbered = find_clobbered(function, cells, sharers_at_writes(basic_blocks, cells), buckets)
    check_contents(basic_blocks, cells, clobbered, raced, buckets, summary)
    check_buffers(function, cells)
    check_geometry(function, cells)
    check_iterations(function)
    check_meaning(function)
    check_memref_contents(function, cells)
    check_transient_results(function, cells)
    if summary is not None:
        check_summary(function, summary, cells, options)
    if options.convention.frees_buffers:
        tenancies = check_ownership(basic_blocks, cells, summary)
        check_storage(function, tenancies, options.buffer_alignment)
