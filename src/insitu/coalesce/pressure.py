"""Weighs copies that are saved against memory that is held for longer.

To build a part inside its destination, the whole destination must exist for as long as the part
does. For a skip connection that means holding a large buffer across half a network. But the steps
of an unrolled recurrence, which a concat joins, take no more room inside it than beside it.

So the parts of a destination are weighed together. To *cut* a destination at a point is to copy all
its parts that are live there, so that its buffer need not exist yet.

Invariant: this only estimates, from a plan in which the parts are in place. Whoever asks plans each
answer, and goes by its real peak.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from insitu.program.nodes import Operand
from insitu.support.usage import Usage

# Saved copies are worth this much more peak memory.
SLACK_FRACTION = 0.05
SLACK_BYTES = 1 << 16
PRECISION = 0.01  # to which the lowest peak is searched for

Span = tuple[int, int, int]  # the points [start, end), and the bytes held over them


def allowance(lowest: int) -> int:
    """The peak that is accepted for fewer copies, where this one can be had."""
    return int(lowest * (1 + SLACK_FRACTION)) + SLACK_BYTES


class Early(NamedTuple):
    """A buffer that is made ahead of its turn. By itself it is needed over [start, end)."""

    maker: Operand
    start: int
    end: int
    bytes: int


class Part(NamedTuple):
    """A tensor that is built in such a buffer. In its own it would be held over [start, end)."""

    source: Operand  # the use that would then copy it
    start: int
    end: int
    bytes: int
    within: Early
    outer: Operand | None  # the `source` of the part that it lies in


def parts_to_copy(spans: Sequence[Span], parts: Sequence[Part]) -> Iterator[frozenset[Operand]]:
    """Choices that may lower the peak by more than the slack. Outer parts must come first."""
    yield from _Sweep(spans, parts).choices()
    # A part that outlives its destination holds all of it too. That is the same, run backwards.
    if any(part.end > part.within.end for part in parts):
        spans = [(-end, -start, size) for start, end, size in spans]
        yield from _Sweep(spans, [*map(_backwards, parts)]).choices()


def _backwards(part: Part) -> Part:
    within = part.within._replace(start=-part.within.end, end=-part.within.start)
    return part._replace(start=-part.end, end=-part.start, within=within)


@dataclass(slots=True, eq=False)
class _Held:
    """A destination, at the point that a sweep has come to."""

    gain: int  # from cutting it here
    parts: dict[Operand, Part] = field(default_factory=dict)  # the outermost that have begun
    is_cut: bool = False


class _Sweep:
    """Goes through the function, and cuts destinations wherever the level is above a limit."""

    def __init__(self, spans: Sequence[Span], parts: Sequence[Part]) -> None:
        # A part is the reason for holding its buffer until anything around it begins.
        self._begun: dict[int, list[Part]] = defaultdict(list)
        self._enclosed: dict[int, list[Part]] = defaultdict(list)
        held_from: dict[Operand | None, int] = {}
        for part in parts:
            until = held_from.get(part.outer, part.within.start)
            held_from[part.source] = min(until, part.start)
            if part.start < until:
                self._begun[part.start].append(part)
                self._enclosed[until].append(part)
        points = (*self._begun, *self._enclosed, *(part.end for part in parts))
        self._usage = Usage([*spans, *((point, point, 0) for point in points)])

    def choices(self) -> Iterator[frozenset[Operand]]:
        """The cuts for the lowest peak, and those that are enough to come within its allowance."""
        low, high = 0, int((self._usage.peak - SLACK_BYTES) / (1 + SLACK_FRACTION))
        if high <= 0 or not (lowest := self._cuts_for(high)):
            return
        while high - low > 1 + high * PRECISION:
            middle = (low + high) // 2
            if cuts := self._cuts_for(middle):
                high, lowest = middle, cuts
            else:
                low = middle
        yield lowest
        yield self._cuts_for(allowance(high)) or lowest

    def _cuts_for(self, limit: int) -> frozenset[Operand] | None:
        """None if the level cannot be kept to the limit."""
        held: dict[Early, _Held] = {}
        best: list[tuple[int, int, _Held]] = []  # a heap by gain, with entries that are out of date
        copied: list[Part] = []
        ending: dict[int, int] = defaultdict(int)
        change, order = 0, count()
        for point, level in zip(self._usage.points, self._usage.levels, strict=True):
            change -= ending.pop(point, 0)
            for early in self._advance(point, held):
                each = held[early]
                change, each.is_cut = change + early.bytes * each.is_cut, False
                heappush(best, (-each.gain, next(order), each))
            while level + change > limit:
                if not best or best[0][0] >= 0:
                    return None
                loss, _, each = heappop(best)
                if each.parts and each.gain == -loss:
                    change, each.is_cut = change - each.gain, True
                    while each.parts:
                        copied.append(part := each.parts.popitem()[1])
                        each.gain += part.bytes
                        ending[part.end] += part.bytes
        return frozenset(part.source for part in copied)

    def _advance(self, point: int, held: dict[Early, _Held]) -> dict[Early, None]:
        """Gives the destinations that something begins in here, which must then exist."""
        begun, enclosed = self._begun.get(point, ()), self._enclosed.get(point, ())
        for part in enclosed:
            if held[part.within].parts.pop(part.source, None):
                held[part.within].gain += part.bytes
        for part in begun:
            each = held.setdefault(part.within, _Held(part.within.bytes))
            each.parts[part.source] = part
            each.gain -= part.bytes
        return {part.within: None for part in (*enclosed, *begun)}
