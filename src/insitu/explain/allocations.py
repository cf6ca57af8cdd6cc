"""Finds each allocation that the rewrite of a function will hold, and its size."""

from collections.abc import Iterator

from insitu.memory.layouts import new_type
from insitu.program.nodes import Function, Operand, Transfer
from insitu.program.types import element_bytes


def sites_in(function: Function) -> Iterator[Operand]:
    """The operands that get a new buffer, whether that is allocated, reused or housed."""
    for op in function.ops:
        if not op.elided:
            for operand in op.operands:
                if not operand.in_place and operand.buffer.site is operand:
                    yield operand


def cloned_in(function: Function) -> Iterator[Operand]:
    """The operands that get a new buffer at run time, if theirs is not owned then."""
    for op in function.ops:
        for edge in op.edges:
            yield from (o for o in edge.operands if o.transfer is Transfer.CLONE_IF_UNOWNED)


def count_allocations(function: Function) -> int:
    own = [o for o in sites_in(function) if o.buffer.reuses is None and o.buffer.home is None]
    own += cloned_in(function)
    # An unranked buffer takes a second allocation, for the list of its sizes.
    unranked = sum(operand.new_type.shape is None for operand in own)
    hoisted = sum(len(op.storage) for op in function.ops)
    return len(own) + unranked + hoisted + (function.arena is not None)


def allocated_bytes(site: Operand) -> int | None:
    """More than the tensor's size, if the op insists on a layout with gaps."""
    size = site.new_type.bytes
    if size is None or site.demand is None:
        return size
    type_ = new_type(site)
    if type_.strides is None:
        return size
    extent = 1
    for count, stride in zip(reversed(type_.shape or ()), reversed(type_.strides), strict=True):
        step = extent if stride is None else stride
        extent += (count or 0) * (abs(step) if type_.offset is None else max(step, 0))
    return (extent + (type_.offset or 0)) * (element_bytes(type_.element) or 0)
