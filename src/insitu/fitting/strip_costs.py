"""Estimates what it would save and cost to run each cone of one root in strips."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from insitu.fitting.cones import Cone, Member, even_strips
from insitu.fitting.cuts import shape_of
from insitu.fitting.survey import Amounts, Numbers, Profile
from insitu.program.nodes import Value

COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32)
MOST_MEMBERS = 256


class Estimate(NamedTuple):
    """For one cone. The arrays have an entry for each of `counts`."""

    dim: int
    members: list[int]  # their positions, from the root back
    counts: list[int]
    levels: Numbers  # the highest while the strips run
    added: Amounts  # arithmetic
    copies: Numbers  # of each member: one for each loop, and for each strip outside any


def estimates(profile: Profile, root: Value, most_added: int) -> Iterator[Estimate]:
    """One for each dimension of the root, and each size to which its cone grows along that."""
    for dim, size in enumerate(shape_of(root)):
        if counts := [count for count in COUNTS if count <= size]:
            yield from _along(profile, root, dim, counts, most_added)


def _along(
    profile: Profile, root: Value, dim: int, counts: list[int], most_added: int
) -> Iterator[Estimate]:
    cone = Cone(profile, root, even_strips(root, dim, counts))
    firsts = np.cumsum([0, *counts[:-1]])  # where each count's strips begin in the arrays
    live = _LiveStrips(profile, cone)
    members: list[int] = []
    added: Amounts = np.zeros(len(counts), np.float64)
    for member in islice(cone.grow(), MOST_MEMBERS):
        members = [*members, profile.position(member.op)]
        size = shape_of(member.op.results[0])[member.made.dim]
        repeated = np.add.reduceat(member.made.lengths, firsts) - size
        added = added + np.maximum(repeated, 0) * float(profile.work(member.op) // size)
        if added.min() > most_added:
            return
        peak = np.maximum.reduceat(live.note(member), firsts)
        if members[1:] and (whole := _whole_bytes(profile, cone)) is not None:
            whole += int(profile.levels_after[members[0]])
            copies = np.add.reduceat(
                np.concatenate([[True], ~cone.is_alike]), firsts, dtype=np.int64
            )
            yield Estimate(dim, members, counts, whole + peak, added, copies)


def _whole_bytes(profile: Profile, cone: Cone) -> int | None:
    """The bytes of whole tensors that are live while the strips run, and not after them.

    None if the root would lose its place in an argument, which costs a buffer from then on.
    """
    dying, root = cone.dying_inputs(), cone.root
    held, overwritten = sum(map(profile.freed_bytes, dying)), cone.overwritten(dying)
    if not profile.freed_bytes(root):
        return held if overwritten and profile.shares_buffer(overwritten, root) else None
    return held - (root.type.bytes or 0) if overwritten else held


class _LiveStrips:
    """The bytes of the strips that are live, as members are met from the root back."""

    def __init__(self, profile: Profile, cone: Cone) -> None:
        self._profile, self._cone = profile, cone
        self._live = {cone.root: cone.strips.bytes_in(cone.root)}
        self._peak = np.zeros_like(cone.strips.start)

    def note(self, member: Member) -> Numbers:
        """Gives the peak if the cone ends here, so that this member reads from whole tensors."""
        profile, op, live = self._profile, member.op, self._live
        if profile.does_no_work(op):
            live.pop(op.results[0], None)
            if op.operands[0] in member.taken and self._may_join(source := op.operands[0].value):
                live[source] = member.taken[op.operands[0]].bytes_in(source)
            return self._peak
        for result, dim in zip(op.results, member.cut.dims, strict=True):
            live[result] = member.made._replace(dim=dim).bytes_in(result)
        during = sum(live.values(), np.zeros_like(self._peak))
        peak = np.maximum(self._peak, during)
        saved = np.zeros_like(during)
        for use, strips in member.taken.items():
            wanted = self._cone.inputs.get(use.value)
            if wanted is None or not self._may_join(use.value):
                continue
            size = wanted.bytes_in(use.value)
            during = during + size - live.get(use.value, 0)
            if use.value not in live:  # It ends here, and may share its memory with the result.
                destination = op.destination
                in_step = destination and use.indexing == destination.indexing is not None
                if use.inserted_at is not None:
                    saved = saved + strips.bytes_in(use.value)
                elif use.writes or (in_step and use.value.type is op.results[0].type):
                    saved = np.maximum(saved, size)
            live[use.value] = size
        self._peak = np.maximum(peak, during - saved)
        for result in op.results:
            del live[result]
        return peak

    def _may_join(self, value: Value) -> bool:
        """Whether the tensor's producer could become a member, so that only its strips are live."""
        base, root = self._profile.base(value), self._cone.root.op
        is_local = root is not None and self._profile.last_use(base) <= self._profile.position(root)
        return is_local and self._profile.producer(base) is not None
