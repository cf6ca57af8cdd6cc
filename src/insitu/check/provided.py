"""Checks what passes between a function and its callers in out params and workspaces.

Invariant: at each return every out param holds its result, and each call passes all that its callee
takes. That the memory of each is its own is proved in `tenants`.
"""

from insitu.check.cells import Cells, heirs_of
from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.memory.storage import Deliver, Delivery, Source
from insitu.plan.result import Plan
from insitu.program.nodes import Buffer, Ownership
from insitu.program.side_effects import Role
from insitu.support.errors import place_of


def check_provisions(replay: Replay, cells: Cells, plan: Plan) -> None:
    function, edits = replay.function, replay.edits
    provisions, sizes = plan.provisions[function], plan.capacities(function)
    for storage in edits.storages.get(None, ()):
        is_passed = storage.source in (Source.OUT_PARAM, Source.WORKSPACE)
        if is_passed != (storage in provisions.parameters):
            raise fault(
                f"@{function.name} and its callers differ on its parameters", function.place
            )
    if provisions.integers and not provisions.integers.items() <= sizes.returned_integers().items():
        message = f"@{function.name} returns other integers than its callers are told"
        raise fault(message, function.place)
    delivered = provisions.delivered
    for operand in replay.returned:
        index, deliver = operand.index, edits.deliveries.get(operand)
        if (deliver and deliver.out) is not delivered.get(index):
            raise fault_of(operand.op, f"does not bring result {index} to its out param")
        if provisions.held.get(index) not in (
            None,
            plan.summaries[function].results[index].equivalent,
        ):
            raise fault_of(operand.op, f"does not leave result {index} in its argument")
        shapes = [provisions.shapes.get(index), deliver and deliver.out.sizes]
        if any(each not in (None, sizes.shape(operand.value)) for each in shapes):
            raise fault_of(operand.op, f"gives result {index} other sizes than callers are told")
        if deliver and deliver.delivery is not Delivery.COPY:
            _check_in_place(deliver, replay, cells)
    for call in function.calls:
        outs, _, workspaces, *_ = plan.provisions.at(call, function)
        supplied = {
            each.index: edits.supplies[each].out for each in call.results if each in edits.supplies
        }
        lent = [lend.workspace for lend in edits.lends.get(call, ())]
        if supplied != outs or lent != list(workspaces):
            raise fault_of(
                call, "does not pass the out params and workspaces that its callee takes"
            )
    if plan.options.has_no_heap:
        _check_no_heap(replay)


def _check_in_place(deliver: Deliver, replay: Replay, cells: Cells) -> None:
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
        members = {each for each in cells.all if pool and edits.pool_of.get(each.buffer) is pool}
        reached = heirs_of(members)
        others = (each for each in operand.op.edges[0].operands if each is not operand)
        is_right = any(is_there) and not any(cells.of[each] in reached for each in others)
    if not (is_right and is_whole):
        raise fault_of(operand.op, f"takes result {operand.index} to lie in its out param")


def _check_no_heap(replay: Replay) -> None:
    edits = replay.edits
    buffers: list[Buffer] = [*edits.allocs, *edits.clones, *edits.supplies]
    for made in buffers:
        if not (edits.home_of(made) or made in edits.draws or made in edits.leases):
            assert made.op is not None
            raise fault_of(made.op, "allocates, although there is a workspace")
    for storage in (each for listed in edits.storages.values() for each in listed):
        if storage.source in (Source.HEAP, Source.RESULT):
            message = f"@{replay.function.name} allocates, although there is a workspace"
            raise fault(message, replay.function.place)
    for site in replay.function.sites:
        if site.effects.role in (Role.ALLOCATE, Role.REALLOCATE) and site.op not in edits.leases:
            problem = "allocates, although there is a workspace"
            raise fault(f"'{site.ir.name}' {problem}", place_of(site.ir.location))
