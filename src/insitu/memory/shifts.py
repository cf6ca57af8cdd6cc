"""Gives a buffer a layout that starts further in, so that it can lie anywhere in an out param.

    %t = memref.reinterpret_cast %out ... to memref<4x4xf32, strided<[4, 1], offset: 256>>

Invariant: a buffer is shifted only if all that uses it takes any layout, so no copy follows.
"""

from collections.abc import Mapping
from dataclasses import replace

from insitu.memory.buffers import Assignment
from insitu.program.nodes import Operand, Value
from insitu.program.types import BufferType
from insitu.support.partition import grouped


class Shifts:
    def __init__(self, assigned: Assignment) -> None:
        self._assigned, flow = assigned, assigned.flow
        values = (value for value in flow.values if value in assigned.buffers)
        self._values = grouped(values, assigned.buffers.__getitem__)
        self._uses = grouped(flow.value, lambda use: assigned.buffers.get(flow.value[use]))

    def can_shift(self, buffer: Operand) -> bool:
        assigned = self._assigned
        type_ = assigned.new_type(buffer)
        is_plain = type_.strides is None and type_.is_static and assigned.new_tensor(buffer).bytes
        uses = (buffer, *self._uses.get(buffer, ()))
        return (
            bool(is_plain)
            and all(map(self._takes_any_layout, uses))
            and self._types(buffer, 1) is not None
        )

    def _takes_any_layout(self, use: Operand) -> bool:
        op, demand = use.op, self._assigned.demands.get(use)
        return not (demand or op.edges or op.model.is_users or use.unbufferized or use.on_memref)

    def _types(self, buffer: Operand, offset: int) -> dict[Value | Operand, BufferType] | None:
        """Of the buffer and of each value in it, if it starts at this element."""
        flow, plain = self._assigned.flow, self._assigned.new_type(buffer)
        types: dict[Value | Operand, BufferType] = {
            buffer: plain.strided(plain.shape, plain.explicit_strides(), offset)
        }
        for value in self._values.get(buffer, ()):
            source, view = flow.source[value], flow.view[value]
            if source is None or value.type.is_hooked or self._assigned.part(buffer):
                return None
            old = types[buffer if source is buffer else flow.value[source]]
            new = old if view is None else view.layout(old, value.type.shape)
            if new is None:
                return None
            types[value] = new
        return types

    def shifted(self, offsets: Mapping[Operand, int]) -> Assignment:
        """With each of these buffers at so many elements from its base."""
        assigned = replace(self._assigned.copy(), types=dict(self._assigned.types))
        for buffer, offset in offsets.items():
            for node, type_ in (self._types(buffer, offset) or {}).items():
                if isinstance(node, Value):
                    assigned.types[node] = type_
                else:
                    assigned.demands[node] = type_
        return assigned
