"""Lets temporaries use the out params until their results are made.

No op views a memref as another element type, or gives it another base. So an out param holds only
buffers of its own element type, and one that does not lie at its start has an offset in its layout.

Invariant: two temporaries that are live together have no byte of an out param in common.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property

from insitu.memory.buffers import Assignment
from insitu.memory.lodgers import Lodger
from insitu.memory.outputs import Outputs
from insitu.memory.shifts import Shifts
from insitu.memory.storage import Home, Storage, alignment_of
from insitu.program.formula_nodes import HUGE, Formula, Kind, Size
from insitu.program.nodes import Operand
from insitu.program.types import element_bytes
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped

Bytes = tuple[int, int]  # the first, and the one after the last


def house_scratch(
    lodgers: Iterable[Lodger], outputs: Outputs, outs: Mapping[int, Storage], assigned: Assignment
) -> Assignment:
    """The largest go first, each to the lowest gap in the smallest out param that has one.

    Gives the types that they then have.
    """
    singles = [each for each in lodgers if len(each.members) == 1 and not each.frame.outer]
    scratch = _Scratch(singles, outputs, assigned)
    by_size = sorted(outs.values(), key=lambda out: _rank(out.bytes))
    by_kind = grouped(by_size, lambda out: (out.type.element, out.type.space))
    for lodger in sorted(singles if outs else (), key=lambda each: -_rank(each.bytes)):
        tensor = outputs.lodgers.type_of(lodger.members[0])
        kind = by_kind.get((tensor.element, lodger.space), [])
        first = bisect_left(kind, _rank(lodger.bytes), key=lambda out: _rank(out.bytes))
        tried = kind[first : first + SEARCH.scratch_outputs]
        if not any(scratch.take(lodger, out) for out in tried) and first + len(tried) < len(kind):
            give_up("scratch_outputs")
    return scratch.shifts.shifted(scratch.offsets) if scratch.offsets else assigned


class _Scratch:
    """Two lifetimes meet just if one holds the other's start. So only starts are looked at."""

    def __init__(self, lodgers: list[Lodger], outputs: Outputs, assigned: Assignment) -> None:
        self.offsets: dict[Operand, int] = {}  # in elements
        self._outputs, self._assigned = outputs, assigned
        self._starts = sorted({lodger.spans[0][0] for lodger in lodgers})
        self._held: dict[Storage, dict[int, list[Bytes]]] = {}  # at each start, by its number
        self._allowance = SEARCH.scratch_steps * len(lodgers)

    @cached_property
    def shifts(self) -> Shifts:
        return Shifts(self._assigned)

    def take(self, lodger: Lodger, out: Storage) -> bool:
        """Puts the lodger in the lowest gap that the out param has for all its life, if any."""
        (span,), (buffer,) = lodger.spans, lodger.members
        if not (self._outputs.is_vacant(out, span) and self._fits(lodger, out)):
            return False
        if self._allowance <= 0:
            give_up("scratch_steps")
            return False
        moments = range(*(bisect_left(self._starts, point) for point in span))
        held = self._held.setdefault(out, {})
        others = [each for moment in moments for each in held.get(moment, ())]
        self._allowance -= len(moments) + len(others)
        size = _rank(lodger.bytes)
        if offset := self._lowest_gap(others, size):
            # Only under a workspace is that worth a layout which later passes know less well.
            may_shift = self._assigned.problem.options.workspace and isinstance(out.bytes, int)
            if not (may_shift and offset + size <= _rank(out.bytes)):
                return False
            if not (isinstance(buffer, Operand) and self.shifts.can_shift(buffer)):
                return False
            self.offsets[buffer] = offset // (element_bytes(out.type.element) or 1)
        for moment in moments:
            held.setdefault(moment, []).append((offset, offset + size))
        lodger.homes.append(Home(out, offset))
        return True

    def _fits(self, lodger: Lodger, out: Storage) -> bool:
        """The proof goes through the terms of the out param's size, again for each temporary."""
        if lodger.bytes is not out.bytes and _has_many_terms(out.bytes):
            give_up("scratch_terms")
            return False
        return self._outputs.fits(lodger, out)

    def _lowest_gap(self, taken: list[Bytes], size: int) -> int:
        alignment, offset = alignment_of(self._assigned.problem.options), 0
        for first, end in sorted(set(taken)):
            if offset + size <= first:
                break
            offset = max(offset, -(-end // alignment) * alignment)
        return offset


def _has_many_terms(size: Size) -> bool:
    terms = [size]
    for term in terms:
        if isinstance(term, Formula) and term.kind in (Kind.SUM, Kind.LARGEST):
            if len(terms) + len(term.operands) > SEARCH.scratch_terms:
                return True
            terms += term.operands
    return False


def _rank(size: Size) -> int:
    """Orders sizes. All that are only known on entry come last."""
    return size if isinstance(size, int) else HUGE
