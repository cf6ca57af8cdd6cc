"""Decides where each buffer's memory comes from. Each kind of home has its turn, best first.

Invariant: no free is moved, so a buffer's lifetime is the same whatever memory it gets.
"""

from typing import TYPE_CHECKING

from insitu.memory.frames import CallChains, Frames
from insitu.memory.ownership import Owners
from insitu.memory.provisions import Provided
from insitu.memory.storage import Homes
from insitu.memory.unhoused import Unhoused

if TYPE_CHECKING:
    from insitu.memory.capacities import Capacities


def house_buffers(
    owners: Owners, chains: CallChains, provided: Provided, sizes: "Capacities"
) -> tuple[Owners, Homes]:
    """A buffer that lies inside an out param has another type in the owners that this gives."""
    assigned, homes = owners.assignment, Homes()
    function, options = assigned.flow.function, assigned.problem.options
    frames = Frames(function, chains, options)
    if function.blocks and options.plans_memory:
        from insitu.memory.planned_memory import house_in_planned_memory  # Most runs need none.

        assigned = house_in_planned_memory(Unhoused(owners, frames, homes), chains, provided, sizes)
        owners = owners._replace(assignment=assigned)
    elif (options.reuse_buffers or options.stack_limit) and _allocates_often(owners, frames):
        waiting = Unhoused(owners, frames, homes)
        waiting.fill_stack()
        waiting.leave_on_heap()
    frames.finish()
    return owners, homes


def _allocates_often(owners: Owners, frames: Frames) -> bool:
    """Whether it owns two buffers, or one that it makes again and again. Else none can be saved."""
    new = owners.assignment.new
    if not (owners.frees or owners.moves):
        return False
    return len(new) > 1 or any(frames.is_hot(operand.op.block) for operand in new)
