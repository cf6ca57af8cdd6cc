"""Gives offsets to blocks whose sizes are formulas.

Which block lies above which is fixed now, by trying sample inputs. At run time each block starts
where the highest of those below it ends.

Invariant: blocks that are live together never overlap, whatever the inputs are.
"""

from collections.abc import Sequence
from operator import add, sub
from random import Random

from insitu.memory.packing.blocks import Block, peak_live
from insitu.memory.packing.orders import GOOD_ENOUGH, LEAST_SHARE, Shares, Span, orders, score
from insitu.memory.packing.search import pack
from insitu.program.formulas import (
    Input,
    Size,
    aligned,
    evaluate,
    high_of,
    inputs_of,
    largest,
    neighbours,
    total,
)

_TYPICAL = 64
_LENGTHS = (1, 4, 16, 64, 128, 256, 512, 1024)
_DRAWS = 48
_MOST_SAMPLES = 8
_MOST_COMPARED = 64  # sizes by which samples are told apart
_ALIKE = 0.1  # Samples are, if no size's share of the largest differs by more.
_SLACK = 2048  # bytes of waste that do not count, or the smallest inputs would decide


def pack_formulas(
    spans: Sequence[Span], sizes: Sequence[Size], alignment: int
) -> tuple[list[Size], Size]:
    """An offset for each block, which is live over its half-open span, and the bytes for all."""
    if all(isinstance(size, int) for size in sizes):
        blocks = [Block(*span, high_of(size)) for span, size in zip(spans, sizes, strict=True)]
        packing = pack(blocks, alignment)
        return list(packing.offsets), packing.size
    # A block that is empty or never live meets no other, and stays at offset 0.
    real = [n for n, (start, end) in enumerate(spans) if start < end and sizes[n] != 0]
    order = _order([spans[n] for n in real], [sizes[n] for n in real], alignment) if real else []
    order = [real[n] for n in order]
    below = _below(spans, order)
    offsets: list[Size] = [0] * len(sizes)
    ends, tops = list(sizes), dict[int, Size]()
    for block in order:
        offsets[block] = largest(*[tops[low] for low in below[block]])
        ends[block] = total(offsets[block], sizes[block])
        tops[block] = aligned(ends[block], alignment)
    return offsets, largest(*ends)


def _below(spans: Sequence[Span], order: Sequence[int]) -> list[list[int]]:
    below: list[list[int]] = [[] for _ in spans]
    for low, high in neighbours(spans, order):
        below[high].append(low)
    return below


def _order(spans: Sequence[Span], sizes: Sequence[Size], alignment: int) -> list[int]:
    """The blocks from the bottom up."""
    columns, typical = [], None
    for given in _samples(sizes):
        padded = [max(n + -n % alignment, alignment) for n in evaluate(sizes, given)]
        blocks = [Block(*span, size) for span, size in zip(spans, padded, strict=True)]
        peak, typical = peak_live(blocks) + _SLACK, typical or blocks
        columns.append([max(size / peak, LEAST_SHARE) for size in padded])
    shares: list[Shares] = list(zip(*columns, strict=True))
    best: tuple[float, list[int]] = (float("inf"), [])
    for found in orders(spans, shares) if columns[1:] else ():
        if (best := min(best, found))[0] <= GOOD_ENOUGH:
            return best[1]
    offsets = pack(typical or (), alignment).offsets
    order = sorted(range(len(spans)), key=offsets.__getitem__)
    return min(best, (score(_heights(spans, shares, order)), order))[1]


def _heights(spans: Sequence[Span], shares: Sequence[Shares], order: Sequence[int]) -> Shares:
    """For each sample, how high the blocks reach when they are stacked in this order."""
    below, nothing = _below(spans, order), (0.0,) * len(shares[0])
    ends: dict[int, Shares] = {}
    for block in order:
        floor = map(max, nothing, nothing, *[ends[low] for low in below[block]])
        ends[block] = tuple(map(add, floor, shares[block]))
    return tuple(map(max, nothing, *ends.values()))


def _samples(sizes: Sequence[Size]) -> list[dict[Input, int]]:
    """A typical one, and then those that differ most in how the sizes compare.

    Arguments mostly agree in each dimension, such as the batch, so half of the draws do too.
    """
    inputs, random, distinct = inputs_of(sizes), Random(0), list(dict.fromkeys(sizes))
    compared = distinct[:: len(distinct) // _MOST_COMPARED + 1]
    draws = [dict.fromkeys(inputs, _TYPICAL)]
    for draw in range(_DRAWS):
        keys = [each if draw % 2 or each.dim is None else each.dim for each in inputs]
        lengths = {key: _LENGTHS[int(random.random() * len(_LENGTHS))] for key in keys}
        draws.append({each: lengths[key] for each, key in zip(inputs, keys, strict=True)})
    profiles = []
    for given in draws:
        values = evaluate(compared, given)
        profiles.append([value / (max(values) + _SLACK) for value in values])
    chosen, gaps = [0], [1.0] * len(draws)
    while len(chosen) < _MOST_SAMPLES:
        latest = profiles[chosen[-1]]
        gaps = [
            min(g, max(map(abs, map(sub, p, latest)))) for g, p in zip(gaps, profiles, strict=True)
        ]
        if max(gaps) <= _ALIKE:
            break
        chosen.append(gaps.index(max(gaps)))
    return [draws[n] for n in chosen]
