"""Shows that the offsets in a long row of tiles do not wrap, because its tiles are in bounds.

    tensor.extract_slice %t[0] [%n] [1]              // so %n < 2^48, and 8192 * %n does not wrap
    tensor.extract_slice %t[8192 * %n] [%n] [1]      // so 8192 * %n < 2^48, and %n < 2^35
    tensor.extract_slice %t[1000000 * %n] [%n] [1]   // so this does not wrap either

Invariant: a span is marked as short only if each op that takes its window is sure to run with two
such slices of the same tensor.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from insitu.analysis.takings import Taking, runs_with_one
from insitu.program.indices import Index, split
from insitu.program.memory_regions import MemoryRegion
from insitu.program.nodes import Block, Op
from insitu.program.products import FEW, MANY, ShortSpan, expanded, few_tiles
from insitu.program.tiles import as_tile
from insitu.program.windows import Box

# Tiles two sections apart are more than one section apart, and fewer than `FEW` tiles.
SECTION = FEW // 4


class _Row(NamedTuple):
    source: MemoryRegion
    dim: int
    origin: Index
    unit: Index


def has_far_tile(box: Box) -> bool:
    """Whether it may lie too far from other tiles to be told apart from them without a row."""
    for offset, size, _ in box:
        if not isinstance(size, int) and not isinstance(offset, int):
            terms = split(expanded(offset))[0]
            if any(abs(scale) > few_tiles() // 2 for _, scale in terms):
                return True
    return False


def mark_short_spans(takings: Mapping[MemoryRegion, list[Taking]], stops: Sequence[int]) -> None:
    """Completes the regions that `locate` has just made."""
    tiles = [
        (window, dim, tile)
        for window in takings
        for dim, span in enumerate(window.box or ())
        if (tile := as_tile(span)) and abs(tile.number) < MANY // 2
    ]
    firsts: dict[tuple[_Row, Block, int], Op] = {}  # in each section of a row
    for window, dim, (origin, unit, number) in tiles:
        for op, source, is_in_bounds in takings[window]:
            key = _Row(source, dim, origin, unit), op.block, number // SECTION
            if is_in_bounds and op.start < firsts.setdefault(key, op).start:
                firsts[key] = op
    proofs = _proofs(firsts)
    for window, dim, (origin, unit, _) in tiles:
        if window.box and all(
            runs_with_one(op, proofs.get(_Row(source, dim, origin, unit), {}), stops)
            for op, source, _ in takings[window]
        ):
            window.box = (*window.box[:dim], ShortSpan(*window.box[dim]), *window.box[dim + 1 :])


def _proofs(firsts: Mapping[tuple[_Row, Block, int], Op]) -> dict[_Row, dict[Block, Op]]:
    """In each block, the first op by which two tiles of a row are taken two sections apart."""
    proofs: dict[_Row, dict[Block, Op]] = {}
    for (row, block, section), op in sorted(firsts.items(), key=lambda item: item[1].start):
        others = (firsts.get((row, block, section + step)) for step in (-2, 2))
        if any(other and other.start <= op.start for other in others):
            proofs.setdefault(row, {}).setdefault(block, op)
    return proofs
