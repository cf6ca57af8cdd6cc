"""Which allocation of the input a memref is a view of, where the ops in between all show that."""

from insitu.program.models import traits_of
from insitu.program.side_effects import Role
from insitu.support.bindings import IrValue
from insitu.support.editing import producer_of
from insitu.support.limits import SEARCH


def allocation_behind(memref: IrValue, *, or_buffer: bool = False) -> IrValue | None:
    """None if it cannot be told. With `or_buffer`, a tensor's buffer counts as an allocation."""
    for _ in range(SEARCH.view_depth):
        op = producer_of(memref)
        if op is None or len(op.results) > 1:
            break
        role = traits_of(op.name).side_effects.role
        if role in (Role.ALLOCATE, Role.STACK) or (or_buffer and role is Role.EXPOSE):
            return memref
        if role not in (Role.VIEW, Role.SHIFT) or len(op.operands) == 0:
            break
        memref = op.operands[0]
    return None
