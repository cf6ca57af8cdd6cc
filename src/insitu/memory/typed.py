"""A placement in which every value has its memref type."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Self

from insitu.analysis.placement import Placement, Start
from insitu.program.nodes import Op, Operand, Value
from insitu.program.types import BufferType, TensorType
from insitu.program.views import Memref


@dataclass
class Typed(Placement):
    types: dict[Value, BufferType]
    demands: dict[Operand, BufferType | None]  # the ops' own, and those of edges
    # The slices of memory that has no views. All of that is copied, and the copy is sliced.
    copied_whole: dict[Operand, None]
    assertions: dict[Op, None]  # the slices that test at run time that no stride is 0
    views: Set[Op] = frozenset()  # the transposes and broadcasts that do not run
    omitted: Set[Op] = frozenset()  # those whose results nothing needs

    def copy(self) -> Self:
        copied = super().copy()
        copied.demands = dict(self.demands)
        return copied

    def part(self, operand: Operand) -> Value | None:
        """The window that is copied in the operand's stead, if that is out of place."""
        return None if operand in self.copied_whole else operand.narrowed_to

    def new_tensor(self, operand: Operand) -> TensorType:
        return (self.part(operand) or operand.value).type

    def type_of(self, operand: Operand) -> BufferType:
        """The type of the memref that the op works on."""
        if operand in self.new and not operand.unbufferized:
            return self.new_type(operand)
        return self.types[self.flow.value[operand]]

    def new_type(self, operand: Operand) -> BufferType:
        """The type of the buffer that the operand gets if it is out of place."""
        part, demand = self.part(operand), self.demands.get(operand)
        tensor = (part or operand.value).type
        fresh = tensor.fresh
        if demand is not None:
            liked = (tensor.plain,) if demand.strides is None else (fresh, tensor.plain)
            choices = (each._replace(space=demand.space) for each in liked)
            return next((each for each in choices if each.fits(demand)), demand)
        like = part.view.type if part and isinstance(part.view, Memref) else None
        like = like or self.types.get(operand.like or self.flow.named(operand))
        if not like or like.space == fresh.space or like.is_opaque or fresh.is_opaque:
            return fresh
        return fresh._replace(space=like.space)

    def clone_type(self, operand: Operand, wanted: BufferType) -> BufferType:
        """Of the copy that an edge makes for a phi or result of the `wanted` type."""
        plain = wanted.contiguous(operand.value.type.shape)
        return plain if plain.fits(wanted) else wanted

    def touches_value(self, operand: Operand) -> bool:
        """Whether the buffer of the operand's value must exist when its op runs."""
        value = self.flow.value.get(operand)
        if value is None or (operand.inserted_at and self.starts.get(operand) is Start.FILL):
            return False
        if operand not in self.new or operand.unbufferized:
            return True
        if self.starts.get(operand) is Start.COPY or self.part(operand):
            return True
        is_sized = value.type.is_static or value in self.problem.contents.sizes
        return not is_sized and operand not in self.flow.replaced  # It is asked for its sizes.
