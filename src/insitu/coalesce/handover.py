"""Settles who gets a buffer that leaves as a memref, or as a result in the input's own memory."""

from insitu.analysis.contents import leave_place
from insitu.analysis.locate import buffer_for, join_sharers
from insitu.program.nodes import (
    Buffer,
    Cause,
    Function,
    Operand,
    Priority,
    Reason,
)
from insitu.support.options import Options
from insitu.support.partition import Partition


def copy_transient_results(function: Function, options: Options) -> None:
    """Where results need not be new buffers, one in memory that may yet change still must.

    %t = bufferization.to_tensor %argument restrict
    return %t                                          // the caller may go on to store there
    """
    if not function.transient:
        return
    sharing: Partition[Buffer] = Partition()
    join_sharers(function, sharing)
    transient = {sharing.find(memory.buffer) for memory in function.transient}
    for operand in (operand for op in function.returns for operand in op.edges[0].operands):
        if sharing.find(operand.buffer) in transient:
            leave_place(operand, Reason(Cause.LIFETIME), options)
            operand.buffer = buffer_for(operand)


def hand_over_buffers(function: Function) -> None:
    """A memref that needs a buffer of its own takes its tensor's, if nothing else has seen that.

    %sum = linalg.add ... outs(%empty)
    %m = bufferization.to_buffer %sum    // no copy
    return %m
    """
    for memref in function.exposed:
        source = memref.source
        if source is not None and source.reason == Reason(Cause.OWNERSHIP):
            site = _sole_allocation(source)
            if site is not None:
                source.priority, source.reason = Priority.PREFERRED, None
                site.reason = site.reason or Reason(Cause.REQUESTED)  # It must be a new buffer.


def _sole_allocation(use: Operand) -> Operand | None:
    """The operand that allocates, behind a chain of updates in one block that nothing else uses."""
    while True:
        value = use.value
        if value.source is None or value.uses != [use] or value.block is not use.op.block:
            return None
        use = value.source
        if use.priority is Priority.NEVER and not use.unbufferized:
            return use if value.view is None or value.view.narrows else None
        if value.view is not None or use.priority is not Priority.NORMAL or not use.writes:
            return None
