"""Gives offsets to blocks whose sizes are formulas.

Which block lies above which is fixed now. At run time each starts where the highest of those below
it ends.

Invariant: blocks that are live together never overlap, whatever the inputs are.
"""

from collections.abc import Sequence

from insitu.memory.packing.blocks import Block
from insitu.memory.packing.search import pack
from insitu.program.formulas import (
    Size,
    aligned,
    evaluate,
    high_of,
    inputs_of,
    largest,
    neighbours,
    total,
)


def pack_formulas(
    spans: Sequence[tuple[int, int]], sizes: Sequence[Size], alignment: int
) -> tuple[list[Size], Size]:
    """An offset for each block, which is live over its half-open span, and the bytes for all."""
    if all(isinstance(size, int) for size in sizes):
        blocks = [Block(*span, high_of(size)) for span, size in zip(spans, sizes, strict=True)]
        packing = pack(blocks, alignment)
        return list(packing.offsets), packing.size
    typical = evaluate(sizes, dict.fromkeys(inputs_of(sizes), 64))
    blocks = [Block(*span, max(size, 1)) for span, size in zip(spans, typical, strict=True)]
    heights = pack(blocks, alignment).offsets
    order = sorted((n for n, size in enumerate(sizes) if size != 0), key=heights.__getitem__)
    below: list[list[int]] = [[] for _ in sizes]
    for low, high in neighbours(spans, order):
        below[high].append(low)
    offsets: list[Size] = [0] * len(sizes)
    ends: list[Size] = [0] * len(sizes)
    tops: list[Size] = [0] * len(sizes)
    for block in order:
        offsets[block] = largest(*[tops[low] for low in below[block]])
        ends[block] = total(offsets[block], sizes[block])
        tops[block] = aligned(ends[block], alignment)
    return offsets, largest(*ends)
