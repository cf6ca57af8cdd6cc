"""Grows a *cone*: an op, and those of its producers that can run in strips together with it.

    %wide = linalg.matmul ins(%x, %up)          // never whole: one strip of rows at a time
    %soft = linalg.generic ins(%wide)
    %out = linalg.matmul ins(%soft, %down)      // the root, which is put together from its strips

Strips are followed for many counts at once, as arrays with an entry for each strip of each count.

Invariant: nothing outside a cone uses a member's result, but for the root's. So no member stays.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from insitu.fitting.cuts import Cut, cut_of, shape_of
from insitu.fitting.freedom import has_plain_memory, may_rebuild
from insitu.fitting.survey import Bits, Numbers, Profile, is_needed
from insitu.program.nodes import Op, Operand, Value


class Strips(NamedTuple):
    """The strips of one tensor. They may overlap, and an empty one ends before it starts."""

    dim: int
    start: Numbers
    end: Numbers

    @property
    def lengths(self) -> Numbers:
        lengths: Numbers = np.maximum(self.end - self.start, 0)
        return lengths

    @property
    def steps(self) -> Numbers:
        steps: Numbers = np.diff(self.start)
        return steps

    def moves_by(self, steps: Numbers) -> Bits:
        """For each strip but the first: whether it is the one before, moved by its step.

        Two empty strips count as moved by any step.
        """
        lengths = self.lengths
        is_moved: Bits = (self.steps == steps) | (lengths[1:] == 0)
        is_moved &= lengths[1:] == lengths[:-1]
        return is_moved

    def bytes_in(self, value: Value) -> Numbers:
        each: int = (value.type.bytes or 0) // shape_of(value)[self.dim]
        return self.lengths * each

    def joined(self, other: "Strips") -> "Strips":
        return Strips(
            self.dim, np.minimum(self.start, other.start), np.maximum(self.end, other.end)
        )

    def equals(self, other: "Strips") -> bool:
        is_same = np.array_equal(self.start, other.start) and np.array_equal(self.end, other.end)
        return self.dim == other.dim and is_same


def even_strips(value: Value, dim: int, counts: list[int]) -> Strips:
    size = shape_of(value)[dim]
    edges = [np.arange(count + 1) * size // count for count in counts]
    return Strips(
        dim, np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])
    )


class Member(NamedTuple):
    """One op of a cone, with the strips that it makes and takes."""

    op: Op
    cut: Cut
    made: Strips  # of its first result; the others differ only in their dimension
    taken: dict[Operand, Strips]  # the operands that are not needed whole


class Cone:
    def __init__(self, profile: Profile, root: Value, strips: Strips) -> None:
        self._profile, self.root, self.strips = profile, root, strips
        # What members need of each tensor that no member gives. None stands for all of it.
        self.inputs: dict[Value, Strips | None] = {root: strips}
        self._users: dict[Value, int] = {root: sum(map(is_needed, root.uses))}
        # Whether each strip after the first differs from the one before only in its offsets.
        self.is_alike: Bits = (np.diff(strips.lengths) == 0) & (strips.start[1:] > 0)
        self.is_alike &= profile.survey.may_loop
        assert root.op is not None
        self._position = profile.position(root.op)
        self._pending = [-self._position]

    def grow(self) -> Iterator[Member]:
        """Adds members from the root backwards. The caller may stop after any of them."""
        last = None
        while self._pending:
            position = -heappop(self._pending)
            if position != last and (member := self._admit(self._profile.ops[position])):
                for result in member.op.results:
                    self.inputs.pop(result, None)
                for use in self._profile.reads(member.op):
                    self._need(use, member.taken.get(use))
                yield member
            last = position

    def _admit(self, op: Op) -> Member | None:
        """The op as a member, if only members use its results and it can be cut as they need."""
        for result in op.results:
            if self._users.get(result, 0) != sum(map(is_needed, result.uses)):
                return None
        wanted = [(each, self.inputs[each]) for each in op.results if each in self.inputs]
        result, made = wanted[0]
        cut = made and cut_of(self._profile, result, made.dim)
        if not (made and cut and may_rebuild(self._profile, op, self._position)):
            return None
        for result, strips in wanted[1:]:
            if strips is None or not strips.equals(made._replace(dim=cut.dims[result.index])):
                return None
        start, end = made.start // cut.grain * cut.grain, -(-made.end // cut.grain) * cut.grain
        taken = {
            use: Strips(need.dim, *need.of(start, end, shape_of(use.value)[need.dim]))
            for use in op.operands
            if (need := cut.needs.get(use.index))
        }
        member = Member(op, cut, Strips(cut.dims[0], start, end), taken)
        if self.is_alike.any():
            self._compare_neighbours(member, made)
        return member

    def _compare_neighbours(self, member: Member, wanted: Strips) -> None:
        """Each strip must move as far as the one that needs it, and keep its length."""
        step = member.made.steps
        self.is_alike &= wanted.moves_by(step) & member.made.moves_by(step)
        for use, strips in member.taken.items():
            _, scale, _, _, per = member.cut.needs[use.index]
            self.is_alike &= strips.moves_by(step * scale // per)

    def _need(self, use: Operand, strips: Strips | None) -> None:
        """Notes that a member needs these strips of an operand, or with None all of it."""
        value = use.value
        if self._profile.is_blank(value):
            return
        known = self.inputs.get(value, strips)
        is_alike = known is not None and strips is not None and known.dim == strips.dim
        if known and strips and known is not strips and self.is_alike.any():
            self.is_alike &= strips.moves_by(known.steps) | (known.lengths[1:] == 0)
        self.inputs[value] = known.joined(strips) if known and strips and is_alike else None
        self._users[value] = self._users.get(value, 0) + 1
        if maker := self._profile.producer(value):
            heappush(self._pending, -self._profile.position(maker))

    def dying_inputs(self) -> list[Value]:
        """The tensors that would end with the last strip."""
        bases = dict.fromkeys(map(self._profile.base, self.inputs))
        return [base for base in bases if self._profile.last_use(base) <= self._position]

    def overwritten(self, dying: list[Value]) -> Value | None:
        """An input that can hold the root: each strip needs just the part that it replaces."""
        profile, able = self._profile, []
        for value, strips in self.inputs.items():
            if value.type is self.root.type and strips and strips.equals(self.strips):
                base = profile.base(value)
                is_alone = sum(profile.base(each) is base for each in self.inputs) == 1
                is_whole = base.type.bytes == value.type.bytes and base in dying
                is_free = profile.is_writable(base) and has_plain_memory(profile, base)
                if is_alone and is_whole and is_free:
                    able.append(value)
        return max(able, key=lambda each: profile.shares_buffer(each, self.root), default=None)
