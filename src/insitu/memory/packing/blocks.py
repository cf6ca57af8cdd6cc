"""The packing problem, its answer and its lower bound."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate


@dataclass(frozen=True, slots=True)
class Block:
    """`size` bytes that are live over the half-open interval [start, end)."""

    start: int
    end: int
    size: int

    def __post_init__(self) -> None:
        if self.end < self.start or self.size < 0:
            raise ValueError(f"a block needs start <= end and size >= 0, got {self}")


@dataclass(frozen=True, slots=True)
class Packing:
    """An offset for each block, in the order given, and the bytes that hold them all."""

    offsets: tuple[int, ...]
    size: int


def peak_live(blocks: Sequence[Block]) -> int:
    """The most bytes live at one time. No packing is smaller."""
    change: defaultdict[int, int] = defaultdict(int)
    for block in blocks:
        change[block.start] += block.size
        change[block.end] -= block.size
    return max(accumulate(change[time] for time in sorted(change)), default=0)


def tops(blocks: Sequence[Block], offsets: Sequence[int]) -> list[int]:
    return [offset + block.size for block, offset in zip(blocks, offsets, strict=True)]
