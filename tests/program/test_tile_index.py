"""The indexes of windows may find too much and never too little. Each is held to brute force."""

from itertools import product
from random import Random

import pytest

from insitu.program.containment import Containment
from insitu.program.indices import Interval, Linear, Symbol, add, split
from insitu.program.memory_regions import MemoryRegion, Root
from insitu.program.nodes import Loop
from insitu.program.tile_index import TileIndex, path_of
from insitu.program.tiles import reaches_of
from insitu.program.views import Slice
from insitu.program.windows import Span, Trips
from insitu.support.intervals import Intervals

SIZE = Symbol(None, 0, 1, False, 1)
COUNTER = Symbol(None, 1, 11, True, 11, interval=Interval(0, 100))
N, I = Linear(((SIZE, 1),), 0), Linear(((COUNTER, 1),), 0)  # noqa: E741


def window(frame, *spans):
    unknown = (None,) * len(spans)
    return frame.through(Slice(spans, tuple(range(len(spans))), *[unknown] * 4))


def any_span(random):
    kind, k = random.randrange(4), random.randrange(-2, 12)
    if kind == 0:
        return Span(add(0, N, k), N, 1)
    offset = add(k, I, random.choice((0, 1, 1, -1, 2)))
    return Span(offset, random.choice((1, 1, 2, 3, N)), random.choice((1, 1, 1, 2, 3)))


def meet(first, second, n, now, later):
    def indices(span, i):
        at = {SIZE: n, COUNTER: i}
        offset, size, stride = (
            c + sum(at[s] * f for s, f in terms) for terms, c in map(split, span)
        )
        return set(range(offset, offset + size * stride, stride))

    return all(indices(a, now) & indices(b, later) for a, b in zip(first.box, second.box))  # noqa: B905


@pytest.mark.parametrize("step", [None, 4, 8])
@pytest.mark.parametrize("rank", [1, 2])
def test_every_window_that_meets_is_found(rank, step):
    random, frame, index = Random(rank), MemoryRegion(Root(0), (None,) * rank), TileIndex()
    crossed = [Loop(Trips(10, COUNTER, step), 99, None, 0, None, 0)] if step else []
    trips = [(0, 0), *((a * step, b * step) for a, b in product(range(3), repeat=2) if step)]
    windows = {window(frame, *(any_span(random) for _ in range(rank))): None for _ in range(70)}
    for each in windows:
        index.add(path_of(reaches_of(each), crossed), each)
    skipped = 0
    for query in windows:
        for other in windows.keys() - index.meeting(reaches_of(query)):
            skipped += 1
            assert not any(meet(query, other, n, *pair) for n in (1, 2, 5) for pair in trips)
    assert skipped > 100


def test_intervals_find_exactly_those_that_meet():
    random, intervals, kept = Random(0), Intervals(), set()
    for _ in range(2_000):
        first = random.randrange(-40, 40)
        last = first + random.choice((0, 1, 3, random.randrange(40)))
        expected = [each for each in kept if each[0] <= last and first <= each[1]]
        assert sorted(intervals.meeting(first, last)) == sorted(expected)
        (intervals.remove if (first, last) in kept else intervals.add)(first, last)
        kept ^= {(first, last)}


def test_containment_finds_the_first_window_outside_at_any_depth():
    random, regions = Random(0), [MemoryRegion(Root(0), (None,))]
    for size in range(100, 40, -1):
        regions.append(window(random.choice(regions[-2:]), Span(N, size, 1)))

    def is_within(inner, outer):
        return inner is outer or any(is_within(each, outer) for each in inner.within)

    row = [*regions, *reversed(regions), *random.sample(regions, 20)]
    containment = Containment(row)
    for region in regions:
        outside = [at for at, each in enumerate(row) if not is_within(each, region)] + [len(row)]
        for position in range(len(row)):
            expected = min(at for at in outside if at >= position)
            assert containment.first_outside(region, position) == expected
