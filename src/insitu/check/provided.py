"""Checks what passes between a function and its callers in out params and workspaces.

Invariant: at each return every out param holds its result, and each call passes all that its callee
takes. That the memory of each is its own is proved in `tenants`.
"""

from collections import Counter

from insitu.check.cells import Cells, heirs_of
from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.memory.storage import Deliver, Delivery, Pool, Source
from insitu.plan.result import Plan
from insitu.program.nodes import Buffer, Op, Ownership
from insitu.program.side_effects import Role
from insitu.support.errors import place_of
from insitu.support.partition import grouped

ALLOCATES = "allocates, although there is a workspace"


def check_provisions(replay: Replay, cells: Cells, plan: Plan) -> None:
    _check_parameters(replay, plan)
    _check_results(replay, cells, plan)
    _check_calls(replay, plan)
    if plan.options.has_no_heap:
        _check_no_heap(replay)


def _check_parameters(replay: Replay, plan: Plan) -> None:
    function = replay.function
    parameters = set(plan.provisions[function].parameters)
    for storage in replay.edits.storages.get(None, ()):
        is_passed = storage.source in (Source.OUT_PARAM, Source.WORKSPACE)
        if is_passed != (storage in parameters):
            message = f"@{function.name} and its callers differ on its parameters"
            raise fault(message, function.place)


def _check_results(replay: Replay, cells: Cells, plan: Plan) -> None:
    function = replay.function
    provisions, sizes = plan.provisions[function], plan.capacities(function)
    if provisions.integers and not provisions.integers.items() <= sizes.returned_integers().items():
        message = f"@{function.name} returns other integers than its callers are told"
        raise fault(message, function.place)
    delivered, pooled = provisions.delivered, _results_by_pool(replay, cells)
    for operand in replay.returned:
        index, deliver = operand.index, replay.edits.deliveries.get(operand)
        if (deliver and deliver.out) is not delivered.get(index):
            raise fault_of(operand.op, f"does not bring result {index} to its out param")
        holder = provisions.held.get(index)
        if holder is not None and holder != plan.summaries[function].results[index].equivalent:
            raise fault_of(operand.op, f"does not leave result {index} in its argument")
        shapes = [provisions.shapes.get(index), deliver and deliver.out.sizes]
        if any(each not in (None, sizes.shape(operand.value)) for each in shapes):
            raise fault_of(operand.op, f"gives result {index} other sizes than callers are told")
        if deliver and deliver.delivery is not Delivery.COPY:
            _check_in_place(deliver, pooled, replay, cells)


def _results_by_pool(replay: Replay, cells: Cells) -> Counter[tuple[Op, Pool]]:
    """How many results of each return may lie in a pool, if one may be copied out of that."""
    edits = replay.edits
    unsure = (d.at for d in edits.deliveries.values() if d.delivery is Delivery.COPY_UNLESS_THERE)
    pools = {pool for at in unsure if (pool := edits.pool_of.get(cells.of[at].buffer))}
    if not pools:
        return Counter()
    members = grouped(cells.all, lambda cell: edits.pool_of.get(cell.buffer))
    returned = grouped(replay.returned, cells.of.__getitem__)
    reached = ((pool, cell) for pool in pools for cell in heirs_of(members[pool]))
    return Counter((each.op, pool) for pool, cell in reached for each in returned.get(cell, ()))


def _check_in_place(
    deliver: Deliver, pooled: Counter[tuple[Op, Pool]], replay: Replay, cells: Cells
) -> None:
    """The result is all of the out param, if it lies there at all."""
    operand, out, delivery, _ = deliver
    edits, buffer, type_ = replay.edits, cells.of[operand].buffer, replay.plan.type_of(operand)
    pool = edits.pool_of.get(buffer)
    homes = [slot.home for slot in pool.slots] if pool else [edits.home_of(buffer)]
    is_there = [home is not None and home.storage is out for home in homes]
    is_whole = type_ == out.type or (type_.strides is None and out.type.strides is None)
    if delivery is Delivery.THERE:
        is_right = all(is_there) and edits.ownership(buffer) is Ownership.ALWAYS
    else:  # Its copy would overwrite any other result that lies there.
        is_right = any(is_there) and (pool is None or pooled[operand.op, pool] == 1)
    if not (is_right and is_whole):
        raise fault_of(operand.op, f"takes result {operand.index} to lie in its out param")


def _check_calls(replay: Replay, plan: Plan) -> None:
    supplies = replay.edits.supplies
    for call in replay.function.calls:
        taken = plan.provisions.at(call, replay.function)
        supplied = {each.index: supplies[each].out for each in call.results if each in supplies}
        lent = [lend.workspace for lend in replay.edits.lends.get(call, ())]
        if supplied != taken.outs or lent != list(taken.workspaces):
            does = "does not pass the out params and workspaces that its callee takes"
            raise fault_of(call, does)


def _check_no_heap(replay: Replay) -> None:
    function, edits = replay.function, replay.edits
    buffers: list[Buffer] = [*edits.allocs, *edits.clones, *edits.supplies]
    for made in buffers:
        if not (edits.home_of(made) or made in edits.draws or made in edits.leases):
            assert made.op is not None
            raise fault_of(made.op, ALLOCATES)
    for storage in (each for listed in edits.storages.values() for each in listed):
        if storage.source in (Source.HEAP, Source.RESULT):
            raise fault(f"@{function.name} {ALLOCATES}", function.place)
    for site in function.sites:
        if site.effects.role in (Role.ALLOCATE, Role.REALLOCATE) and site.op not in edits.leases:
            raise fault(f"'{site.ir.name}' {ALLOCATES}", place_of(site.ir.location))
