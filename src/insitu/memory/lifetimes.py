"""When each owned buffer of a function is in memory, and how many bytes that makes.

Invariant: a lifetime covers its buffer on every path, and the whole of any loop that it outlasts.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from insitu.program.nodes import Block, Buffer, Edge, Function, Op, Operand, start_of
from insitu.program.types import TensorType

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


def lifetimes(
    function: Function,
    ops: Sequence[Op],
    frees: Mapping[Position, Sequence[Buffer]],
    moved: Mapping[Operand, Buffer],
    tensor_of: Callable[[Operand], TensorType],
) -> list[Lifetime]:
    """In order of their ends. A buffer that is left to the input's own ops has none."""

    def endings() -> Iterator[tuple[Buffer, Block, int, str]]:
        nested = (block for op in ops for region in op.regions for block in region)
        for block in (*function.blocks, *nested):
            for buffer in frees.get(block, ()):
                yield buffer, block, block.start, "free"
        for op in ops:
            for buffer in frees.get(op, ()):
                yield buffer, op.block, op.end, "free"
            for edge in op.edges:
                for buffer in frees.get(edge, ()):
                    yield buffer, op.block, op.start, "free on a path" if op.edges[1:] else "free"
                for operand in filter(moved.__contains__, edge.operands):
                    yield moved[operand], op.block, op.start, "move"

    found: dict[Buffer, Lifetime] = {}
    for buffer, block, point, kind in endings():
        life = found.get(buffer)
        if life is None:
            if isinstance(buffer, Operand):
                home, type_ = buffer.op.block, tensor_of(buffer)
            else:
                home, type_ = buffer.block, buffer.type
            life = found[buffer] = Lifetime(buffer, home, start_of(buffer), 0, type_.bytes)
        life.end = max(life.end, block.lasts_until(point, life.start) + 1)
        life.is_moved |= kind == "move"
        life.is_local = kind == "free" and isinstance(buffer, Operand) and life.block is block
    return sorted(found.values(), key=lambda life: life.end)
