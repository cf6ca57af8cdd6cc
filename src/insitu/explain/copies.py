"""Finds each copy that the rewrite of a function will hold."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from insitu.dialects.linalg import copies_onto_itself
from insitu.program.nodes import Contents, Function, Op, Operand, Transfer
from insitu.program.types import TensorType

# These bring each of their operands to a window, even one that planning cannot name.
ASSEMBLERS = ("tensor.concat", "tensor.pad")


class Kind(Enum):
    OUT_OF_PLACE = auto()  # into the operand's new buffer
    UNLESS_OWNED = auto()  # on an edge, if the buffer turns out to be borrowed
    LANDING = auto()  # of a source, to its place in the op's destination
    SPELLED = auto()  # the op itself is a copy


class Copy(NamedTuple):
    operand: Operand
    kind: Kind
    type: TensorType


def copies_in(function: Function) -> Iterator[Copy]:
    for op in function.ops:
        if op.elided:
            continue
        for operand in op.operands:
            if operand.contents is Contents.COPY:
                yield Copy(operand, Kind.OUT_OF_PLACE, operand.new_type)
            if operand.transfer is Transfer.CLONE_IF_UNOWNED:
                yield Copy(operand, Kind.UNLESS_OWNED, operand.value.type)
            if _is_copied_into_place(operand):
                yield Copy(operand, Kind.LANDING, operand.value.type)
        if _is_spelled_copy(op):
            yield Copy(op.operands[0], Kind.SPELLED, op.results[0].type)


def _is_copied_into_place(source: Operand) -> bool:
    op, value = source.op, source.value
    if op.name not in ASSEMBLERS or op.destination in (None, source):
        return source.lands_by_copy
    if 0 in (value.type.shape or ()):
        return False
    return not value.undefined if source.lands is None else source.lands_by_copy


def _is_spelled_copy(op: Op) -> bool:
    if op.permutes is None:
        return op.name == "linalg.copy" and op.destination is not None
    if op.as_view or copies_onto_itself(op):
        return False
    source, destination = op.operands
    return source.indexing == destination.indexing
