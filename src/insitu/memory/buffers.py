"""Names the buffer that each value lies in, now that every operand has its place.

Invariant: values with one buffer are in the same memory. Values with two may still be, but only
through a phi or a call's result, and `sharers` lists those.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from insitu.analysis.phis import Phis, is_in_scope
from insitu.analysis.placement import Start
from insitu.memory.typed import Typed
from insitu.program.nodes import Buffer, Cause, Operand, Origin, Reason, Value, start_of
from insitu.program.types import BufferType
from insitu.support.partition import Partition


@dataclass(kw_only=True)
class Assignment(Typed):
    buffers: dict[Value, Buffer]

    def buffer_of(self, operand: Operand) -> Buffer:
        if operand in self.new and not operand.unbufferized:
            return operand
        return self.buffers[self.flow.value[operand]]

    def copies_into(self, source: Operand) -> bool:
        """Whether an inserted operand has to be copied to its window."""
        problem, destination = self.problem, source.op.destination
        if self.starts.get(source) is Start.FILL or source.op in self.omitted:
            return False
        if self.flow.value[source] in problem.contents.undefined:
            return False
        is_beside = destination and self.buffer_of(destination) is self.buffer_of(source)
        return not (is_beside and problem.is_settled(source))

    def insertions(self) -> list[Operand]:
        """The operands that are copied to a window."""
        ops = (op for op in self.flow.ops if op.destination and not op.destination.indexing)
        inserted = (source for op in ops for source in op.operands if source.is_inserted())
        return list(filter(self.copies_into, inserted))

    def whole_type(self, buffer: Buffer) -> BufferType:
        return self.new_type(buffer) if isinstance(buffer, Operand) else self.types[buffer]

    def sharers(self) -> Iterator[tuple[Buffer, Buffer]]:
        """Each phi or result, with each buffer that it may be."""
        flow = self.flow
        for value in {**flow.incoming, **flow.alias_group}:
            leader = flow.alias_group.get(value, value)
            if leader is not value:
                yield leader, value
            elif self.buffers[value] is value:
                yield from ((value, self.buffer_of(each)) for each in flow.incoming.get(value, ()))


def joined(pairs: Iterable[tuple[Buffer, Buffer]]) -> Partition[Buffer]:
    sharing: Partition[Buffer] = Partition()
    for pair in pairs:
        sharing.join(*pair)
    return sharing


def assign_buffers(typed: Typed) -> Assignment:
    assignment = Assignment(**vars(typed), buffers={})
    flow, regions, buffers = typed.flow, typed.problem.regions, assignment.buffers

    def can_keep(phi: Value, buffer: Buffer) -> bool:
        if isinstance(buffer, Operand) and buffer.op.is_exit:
            return False  # It is made on an edge, where only a phi can receive it.
        return regions[phi].root.value is not phi and is_in_scope(start_of(buffer), phi)

    def walk() -> None:
        for value in flow.values:
            if source := flow.source[value] or value.mirrors:
                buffers[value] = assignment.buffer_of(source)
            else:
                buffers[value] = (value.origin is Origin.PHI and phis.arrival(value)) or value

    phis = Phis(assignment.buffer_of, can_keep)
    walk()
    if phis.find_trivial(flow.incoming, buffers.__getitem__):
        walk()
    return assignment


def copy_transient_results(assignment: Assignment) -> Assignment:
    """Where results need not be new buffers, one in memory that may yet change still must.

    %t = bufferization.to_tensor %argument restrict
    return %t                                          // the caller may go on to store there
    """
    function = assignment.flow.function
    if assignment.problem.options.convention.frees_buffers or not function.transient:
        return assignment
    sharing, assignment = joined(assignment.sharers()), assignment.copy()
    transient = set(map(sharing.find, function.transient))
    for operand in (operand for op in function.returns for operand in op.edges[0].operands):
        if sharing.find(assignment.buffer_of(operand)) in transient:
            assignment.leave_place(operand, Reason(Cause.LIFETIME))
    return assignment
