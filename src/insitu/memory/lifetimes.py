"""When each owned buffer of a function is in memory, and how many bytes that makes.

Invariant: a lifetime covers its buffer on every path, and the whole of any loop that it outlasts.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from insitu.program.nodes import Block, Buffer, Edge, Function, Op, Operand
from insitu.program.types import TensorType
from insitu.support.usage import Usage

Position = Block | Op | Edge  # of a free: on entry to the block, after the op, or on the edge


@dataclass(slots=True, eq=False)
class Lifetime:
    """The points [start, end). A buffer that is moved ends there, and its phi's begins."""

    buffer: Buffer
    block: Block
    start: int
    end: int
    bytes: int | None
    is_moved: bool = False
    is_local: bool = False  # freed in the block that allocates it, whatever path is taken


def usage_over(lives: Iterable[Lifetime]) -> Usage:
    """A buffer of dynamic size counts as nothing."""
    return Usage((life.start, life.end, life.bytes or 0) for life in lives)


def lifetimes(
    function: Function,
    ops: Sequence[Op],
    frees: Mapping[Position, Sequence[Buffer]],
    moved: Mapping[Operand, Buffer],
    tensor_of: Callable[[Operand], TensorType],
) -> list[Lifetime]:
    """In order of their ends. A buffer that is left to the input's own ops has none."""
    found: dict[Buffer, Lifetime] = {}

    def end(buffer: Buffer, block: Block, point: int, *, always_frees: bool) -> Lifetime:
        """Notes one of the places where the buffer ends."""
        life = found.get(buffer)
        if life is None:
            if isinstance(buffer, Operand):
                home, start, type_ = buffer.op.block, buffer.op.start, tensor_of(buffer)
            else:
                home, start, type_ = buffer.block, buffer.point, buffer.type
            life = found[buffer] = Lifetime(buffer, home, start, 0, type_.bytes)
        last = block.lasts_until(point, life.start)
        if last >= life.end:
            life.end = last + 1
        life.is_local = always_frees and life.block is block and isinstance(buffer, Operand)
        return life

    if not (frees or moved):
        return []
    nested = [block for op in ops if op.regions for region in op.regions for block in region]
    for block in filter(frees.__contains__, function.blocks + nested):
        for buffer in frees[block]:
            end(buffer, block, block.start, always_frees=True)
    for op in ops:
        if op in frees:
            for buffer in frees[op]:
                end(buffer, op.block, op.end, always_frees=True)
        for edge in op.edges:
            for buffer in frees.get(edge, ()):
                end(buffer, op.block, op.start, always_frees=len(op.edges) == 1)
            for operand in edge.operands:
                if operand in moved:
                    end(moved[operand], op.block, op.start, always_frees=False).is_moved = True
    return sorted(found.values(), key=attrgetter("end"))
