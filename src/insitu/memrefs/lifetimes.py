"""Keeps a tensor and a memref that share memory from outliving each other."""

from operator import itemgetter
from typing import NamedTuple

from insitu.analysis.contents import leave_place
from insitu.graph.locate import buffer_for, join_sharers
from insitu.graph.nodes import (
    TICK,
    Block,
    Buffer,
    Cause,
    Function,
    Operand,
    Origin,
    Priority,
    Reason,
    Value,
)
from insitu.options import Options
from insitu.partition import Partition


class Scope(NamedTuple):
    """Where some memory ends. In ticks, since a recursive function is read several times."""

    region: int  # its start
    by_block: bool  # it ends with a block of the region, and not only with the whole

    @staticmethod
    def of(home: Block) -> "Scope":
        return Scope(home.region[0].start, home is not home.region[0])


def confine_tensors(function: Function, ending: list[tuple[Value, Scope]]) -> None:
    """Takes each memory that may end before the function does."""
    by_block = {
        (memory, region): flag for memory, (region, flag) in sorted(ending, key=itemgetter(1))
    }
    seen: dict[tuple[Block, bool], set[Value]] = {}
    for bridge in function.bridges if ending else ():
        operand = bridge.operand
        block: Block | None = operand.op.block
        while block is not None and (operand.value, block.region[0].start) not in by_block:
            block = block.parent.block if block.parent else None
        if block is not None and operand.targets and operand.priority is not Priority.NEVER:
            scope = (block, by_block[operand.value, block.region[0].start])
            _confine(operand, *scope, seen.setdefault(scope, set()))


def _confine(bridge: Operand, block: Block, by_block: bool, seen: set[Value]) -> None:
    """Copies a tensor before it leaves the block, or the region, with which its memory ends.

    %r = scf.if %c -> tensor<4xf32> {
      %m = memref.alloc()                        // freed at the yield
      %t = bufferization.to_tensor %m restrict
      scf.yield %t                               // so this passes a copy
    """
    reached, pending, copied = set(bridge.targets), list(bridge.targets), []
    for value in pending:
        for use in value.uses:
            op = use.op
            ends_scope = op.block.depth == block.depth and op.end + TICK == op.block.end
            if (by_block and op.start > block.end) or (ends_scope and not op.edges):
                bridge.priority, bridge.reason = Priority.NEVER, Reason(Cause.LIFETIME)
                return
            if ends_scope and (by_block or not op.block.successors):
                copied += [use] if use.targets else []  # A return copies what it does not own.
                continue
            # A call's results may be its operands, which is not known yet.
            later = [*use.targets, *(r for r in op.results if r.origin is Origin.RETURNED)]
            fresh = [target for target in later if target not in reached and target not in seen]
            reached.update(fresh)
            pending += fresh
    seen |= reached
    for use in copied:
        use.priority, use.reason = Priority.NEVER, Reason(Cause.LIFETIME)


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
        if use.priority is Priority.NEVER and not use.nominal:
            return use if value.view is None or value.view.narrows else None
        if value.view is not None or use.priority is not Priority.NORMAL or not use.writes:
            return None
