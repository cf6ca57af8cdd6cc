"""When each owned buffer of a function is in memory, and how many bytes that makes."""

from collections.abc import Iterator
from dataclasses import dataclass

from insitu.program.nodes import Block, Buffer, Function, Ownership, Transfer


@dataclass(slots=True, eq=False)
class Lifetime:
    """The points [start, end). A buffer that is moved ends there, and its phi's begins."""

    buffer: Buffer
    start: int
    end: int
    bytes: int | None
    is_moved: bool = False
    is_local: bool = False  # freed in the block that allocates it, whatever path is taken

    @property
    def block(self) -> Block:
        return self.buffer.site.op.block if self.buffer.site else self.buffer.holder.block


def lifetimes(function: Function) -> list[Lifetime]:
    """In order of their ends. A buffer that is left to the input's own ops has none."""
    found: dict[Buffer, Lifetime] = {}
    for buffer, block, point, kind in _endings(function):
        if buffer.ownership is Ownership.NEVER:
            continue
        life = found.get(buffer)
        if life is None:
            type_ = buffer.site.new_type if buffer.site else buffer.holder.type
            life = found[buffer] = Lifetime(buffer, buffer.point, 0, type_.bytes)
        life.end = max(life.end, block.lasts_until(point, buffer.point) + 1)
        life.is_moved |= kind == "move"
        life.is_local = kind == "free" and buffer.site is not None and buffer.site.op.block is block
    return sorted(found.values(), key=lambda life: life.end)


def _endings(function: Function) -> Iterator[tuple[Buffer, Block, int, str]]:
    for block in blocks_of(function):
        for buffer in block.frees:
            yield buffer, block, block.start, "free"
    for op in function.ops:
        for buffer in op.frees:
            yield buffer, op.block, op.end, "free"
        for edge in op.edges:
            for buffer in edge.frees:
                yield buffer, op.block, op.start, "free" if len(op.edges) == 1 else "free on a path"
            for operand in edge.operands:
                if operand.transfer is not Transfer.BORROW:
                    yield operand.buffer, op.block, op.start, "move"


def blocks_of(function: Function) -> list[Block]:
    return function.blocks + [b for op in function.ops for region in op.regions for b in region]
