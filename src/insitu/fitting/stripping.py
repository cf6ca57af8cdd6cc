"""Builds a cone's strips, and puts its root together from them.

    %out = scf.for %i = %c0 to %c4 step %c1 iter_args(%so_far = %empty) {
      %rows = tensor.extract_slice %x[%i * 32, 0] [32, 768] [1, 1]
      ...                                               // each member, on its strip
      %more = tensor.insert_slice %strip into %so_far[%i * 32, 0] [32, 768] [1, 1]

Invariant: every size is static. So a loop runs only strips that differ in nothing but their
offsets, and one that meets a border is spelled out.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, pairwise

import numpy as np

from insitu.fitting.building import Builder
from insitu.fitting.cones import Cone, Member, Strips, even_strips
from insitu.fitting.outcome import Change, Kind
from insitu.fitting.survey import Bits, Profile, is_needed
from insitu.program.nodes import Operand, Value
from insitu.support.bindings import IrValue
from insitu.support.editing import all_ops, children_of
from insitu.support.op_builder import Mixed


def run_in_strips(profile: Profile, positions: Sequence[int], dim: int, count: int) -> Change:
    """Replaces a cone with `count` strips. `positions` are its members, from the root back."""
    op = profile.ops[positions[0]]
    root = next(result for result in op.results if result.uses)
    cone = Cone(profile, root, even_strips(root, dim, [count]))
    members = list(islice(cone.grow(), len(positions)))[::-1]
    b, overwritten = Builder(op.anchor), cone.overwritten(cone.dying_inputs())

    def add_strip(number: int, trip: IrValue | None, whole: IrValue) -> IrValue:
        strip = _Strip(profile, b, number, trip, {overwritten: whole} if overwritten else {})
        for member in members:
            strip.run(member)
        b.loc = op.anchor.location
        return b.with_strip(whole, strip.part(root, cone.strips), dim, strip.start(cone.strips))

    whole = overwritten.ir if overwritten else b.blank(root.type.ir)
    for first, trips in _runs(cone.is_alike):
        add = partial(add_strip, first)
        whole = b.fold(trips, whole, add) if trips > 1 else add(None, whole)
    op.anchor.results[root.index].replace_all_uses_with(whole)
    return Change.of(Kind.STRIPS, [member.op for member in members], count, dim)


def _runs(is_alike: Bits) -> Iterator[tuple[int, int]]:
    """The first strip of each run that one loop can make, and how many that has."""
    firsts = [0, *(np.flatnonzero(~is_alike) + 1).tolist(), len(is_alike) + 1]
    return ((first, end - first) for first, end in pairwise(firsts))


class _Strip:
    """Builds the ops of strip `number`. In a loop, it is the strip that is `trip` further on."""

    def __init__(
        self,
        profile: Profile,
        b: Builder,
        number: int,
        trip: IrValue | None,
        updated: dict[Value, IrValue],
    ) -> None:
        self._profile, self._b, self._updated = profile, b, updated
        self._number, self._trip = number, trip
        self._made: dict[Value, tuple[IrValue, int]] = {}  # each with where it starts
        self._offsets: dict[tuple[int, int], IrValue] = {}

    def run(self, member: Member) -> None:
        (op, cut, made, _), b = member, self._b
        start, end = int(made.start[self._number]), int(made.end[self._number])
        if end <= start:
            return
        b.loc, inputs = op.anchor.location, op.inputs
        for use in (use for use in member.taken if use.value.ir is not None):
            inputs[use.index] = self._input(use, member.taken[use], inputs[use.index])
        indices = all_ops(op.anchor, ["linalg.index"]) if cut.loop is not None else ()
        offset = self.start(made) if indices else 0
        strips = cut.build(b, inputs, start, end)
        self._made.update(
            (each, (strip, start)) for each, strip in zip(op.results, strips, strict=True)
        )
        for index in children_of(strips[0].owner.operation) if offset else ():
            if index.name == "linalg.index" and index.attributes["dim"].value == cut.loop:
                b.shift(index, offset)

    def _input(self, use: Operand, strips: Strips, whole: IrValue) -> IrValue | None:
        value, b, length = use.value, self._b, int(strips.lengths[self._number])
        if not length:
            return None
        if self._profile.is_blank(value) or not is_needed(use):
            splat = value.splat if is_needed(use) else None
            return b.blank(b.resized(value.type.ir, strips.dim, length), splat)
        return self.part(value, strips, whole)

    def part(self, value: Value, strips: Strips, whole: IrValue = None) -> IrValue:
        """This strip of a tensor: cut from what a member has made, or else from the `whole`."""
        if value in self._made:
            tensor, made_from = self._made[value]
            start = int(strips.start[self._number]) - made_from
        else:
            tensor, start = self._updated.get(value, whole), self.start(strips)
        return self._b.strip_of(tensor, strips.dim, start, int(strips.lengths[self._number]))

    def start(self, strips: Strips) -> Mixed:
        b, first = self._b, int(strips.start[self._number])
        if self._trip is None:
            return first
        key = first, int(strips.start[self._number + 1]) - first
        if key not in self._offsets:
            offset = b.value("arith.muli", b.index_type, self._trip, b.index(key[1]))
            self._offsets[key] = (
                b.value("arith.addi", b.index_type, offset, b.index(first)) if first else offset
            )
        return self._offsets[key]
