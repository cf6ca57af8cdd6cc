"""Houses a function's buffers in memory that is planned ahead: out params, workspaces and arenas.

Results go to their out params first, and small buffers in loops to the stack. Temporaries then use
the results' memory while that is idle, and the rest are packed into an arena.

Invariant: where there is an arena, `Homes.homeless` tells why a buffer stays on the heap.
"""

from collections.abc import Sequence

from insitu.memory.arena import Arenas, dominant_result
from insitu.memory.buffers import Assignment
from insitu.memory.capacities import Capacities
from insitu.memory.frames import CallChains
from insitu.memory.leases import Leases
from insitu.memory.lifetimes import Lifetime
from insitu.memory.lodgers import Lodger, Lodgers
from insitu.memory.no_heap import require_no_heap
from insitu.memory.outputs import Outputs
from insitu.memory.provisions import Provided, arena_source, why_fixed
from insitu.memory.reuse import fixed_types, reuse
from insitu.memory.scratch import house_scratch
from insitu.memory.storage import Homeless, Homes, Lend, Source, Supply
from insitu.memory.unhoused import Unhoused
from insitu.program.nodes import Function


def house_in_planned_memory(
    waiting: Unhoused, chains: CallChains, provided: Provided, sizes: Capacities
) -> Assignment:
    """Gives the types that the buffers then have."""
    owners, frames, homes = waiting.owners, waiting.frames, waiting.homes
    function, options = owners.assignment.flow.function, owners.assignment.problem.options
    outs, source = provided[function].delivered, arena_source(function, options)
    packs = bool(options.workspace or (options.arena and function.returns))
    lodgers = Lodgers(owners, waiting.families, frames, sizes, provided)
    outputs, arenas = Outputs(owners, lodgers, outs), Arenas(function, lodgers, options)
    leases = Leases(owners, lodgers, frames, provided, chains, source)

    homes.storages.extend(outs.values())
    results = outputs.house_results(waiting.families) if outs else []
    _reserve(results, waiting)
    waiting.fill_stack()
    dominant = _share_with_results(waiting, source) if packs else None

    others: list[Lodger] = []
    if packs or outs:
        others += filter(None, map(lodgers.of_family, waiting.among(waiting.families.all)))
        others += leases.of_calls(lodgers.of_calls())
    assigned = house_scratch(others, outputs, outs, owners.assignment)
    others = [each for each in others if each.homes or (packs and arenas.admits(each))]
    others += leases.admitted(arenas) if packs else ()
    _reserve(others, waiting)

    to_pack = []
    for lodger in (*results, *others):
        if len(lodger.homes) == len(lodger.spans):
            lodgers.settle(lodger, homes)
        elif source is None:
            lodgers.turn_away(lodger, Homeless.FIXED if why_fixed(function) else Homeless.RECURSIVE)
        else:
            to_pack.append(lodger)
    arenas.fill(to_pack, source or Source.HEAP, dominant, homes)

    outputs.deliver(homes, results)
    _serve_calls(function, provided, homes)
    if options.workspace:
        require_no_heap(owners, homes, lodgers.homeless, chains)
    housed = (homes.inside, homes.pooled, homes.reused, homes.reuses)
    for node, why in lodgers.homeless.items() if packs else ():
        if not any(node in each for each in housed):
            homes.homeless[node] = why
    waiting.leave_on_heap()
    return assigned


def _reserve(lodgers: Sequence[Lodger], waiting: Unhoused) -> None:
    waiting.reserved.update(member for lodger in lodgers for member in lodger.members)


def _share_with_results(waiting: Unhoused, source: Source | None) -> Lifetime | None:
    """Lets results on the heap hold temporaries. Gives one that is to hold the whole arena."""
    assigned, returned = waiting.owners.assignment, waiting.families.returned
    if not returned:
        return None
    lives = waiting.lives()
    types = fixed_types(lives, assigned)
    dominant = dominant_result(assigned, lives, types) if source is Source.HEAP else None
    if assigned.problem.options.reuse_buffers:
        types = {
            life: type_
            for life, type_ in types.items()
            if life is not dominant and (life.buffer in returned or not life.is_moved)
        }
        reuse(assigned.flow.function, lives, types, waiting.homes, only_into_results=True)
        waiting.reserved.update(waiting.homes.reused)
    return dominant


def _serve_calls(function: Function, provided: Provided, homes: Homes) -> None:
    """Each call gets its out params and workspaces, from the heap if they have found no home."""
    for call in function.calls:
        callee = provided.at(call, function)
        for result in call.results:
            if out := callee.outs.get(result.index):
                homes.supplies.append(Supply(result, out, homes.inside.get(result)))
        for workspace in callee.workspaces:
            homes.lends.setdefault((call, workspace), Lend(call, workspace))
