"""Finds the tensors that a run of updates overwrites in full, such as a loop over all its tiles.

    %r = scf.for %i = 0 to 8 step 4 iter_args(%a = %t) {    // needs no element of %t
      %b = vector.transfer_write %zeros, %a[%i]             // and %r is a splat of 0
      scf.yield %b

Invariant: along a run, nothing but the next update looks at a tensor's elements. So an old element
can only show in the last tensor, and only where no update has covered it.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from insitu.analysis.dataflow import Dataflow
from insitu.program.indices import Index
from insitu.program.nodes import Op, Operand, Splat, Value
from insitu.program.sweeps import covers, joined, swept, united
from insitu.program.views import Slice
from insitu.program.windows import Box
from insitu.support.limits import SEARCH, give_up


class Run(NamedTuple):
    """Updates of one tensor, one after another in one block."""

    first: Operand
    boxes: Sequence[Box]  # what they cover, or the latest of that
    splat: Splat | None  # if all write this one scalar
    sizes: Sequence[Index | None]
    steps: "tuple[Run, Run] | None" = None  # all updates but the last, and the last

    def all_boxes(self) -> list[Box]:
        run, backwards = self, []
        while run.steps is not None:
            run, last = run.steps
            backwards.append(last.boxes)
        return united(box for boxes in (run.boxes, *reversed(backwards)) for box in boxes)


class Coverage:
    """Is shown each value in order. `splats` has those before it."""

    def __init__(self, flow: Dataflow, splats: Mapping[Value, Splat]) -> None:
        self.overwritten: dict[Operand, Value] = {}  # with the value by which it is all covered
        self._flow, self._splats = flow, splats
        self._runs: dict[Value, Run] = {}
        self._spare_users = SEARCH.covering_users * len(flow.ops)

    def whole_run(self, value: Value) -> Run | None:
        """The run that ends in `value`, if that has covered all of it."""
        op = value.op
        if op is None or not (op.counters or op.block.loop or self._runs):
            return None
        source = value.source
        if source and source.value in self._runs and not (source.writes or value.view):
            if self._is_only_reader(source):  # It is another name, as the result of a vector.mask.
                self._runs[value] = self._runs[source.value]
            return None
        run = self._of_loop(op, value) if op.counters else self._of_update(op, value)
        if run is None:
            return None
        updated = run.first.value
        before = self._runs.get(updated) if updated.block is op.block else None
        if before and self._is_only_reader(run.first):
            splat = before.splat if _are_alike(before.splat, run.splat) else None
            run = Run(
                before.first, joined(before.boxes, run.boxes), splat, before.sizes, (before, run)
            )
        elif not (op.counters or op.block.loop):
            return None  # Only a loop starts a run, so straight-line code pays nothing.
        self._runs[value] = run
        if run.first in self.overwritten or not any(covers(box, run.sizes) for box in run.boxes):
            return None
        self.overwritten[run.first] = value
        return run

    def _of_update(self, op: Op, value: Value) -> Run | None:
        source = value.source
        if source is None or not (source.passes and source.skips) or value.type.shape is None:
            return None
        boxes = joined((), (skip.box for skip in source.skips if isinstance(skip, Slice)))
        return Run(source, boxes, self._written_by(op), value.type.shape or ())

    def _written_by(self, op: Op) -> Splat | None:
        part = op.operands[0]
        return self._splats.get(part.value) if part.inserted_at else op.stores

    def _of_loop(self, op: Op, result: Value) -> Run | None:
        number = bisect_left(op.results, result.index, key=attrgetter("index"))
        body = op.regions[0][0]
        init, phi = op.operands[number], body.arguments[number]
        trip = self._of_iteration(phi) if phi.mirrors else self._of_trip(phi)
        if trip is None:
            return None
        is_fixed = trip.splat is not None and trip.splat.known_from < op.start
        boxes = joined((), swept(trip.all_boxes(), op.counters))
        return Run(init, boxes, trip.splat if is_fixed else None, op.sizes[number])

    def _of_trip(self, phi: Value) -> Run | None:
        end = phi.incoming[-1]
        run = self._runs.get(end.value)
        if run is None or run.first.value is not phi or run.first.op.block is not phi.block:
            return None
        return run if self._is_only_reader(run.first) and self._is_only_reader(end) else None

    def _of_iteration(self, output: Value) -> Run | None:
        """What one iteration inserts in a shared output. Its terminator keeps the rest."""
        keeper = output.uses[-1]
        tiles = [use for use in output.uses if use.takes_tile]
        if not tiles or not self._is_only_reader(keeper):
            return None
        first, *others = (self._written_by(tile.op) for tile in tiles)
        splat = first if all(_are_alike(first, other) for other in others) else None
        boxes = [skip.box for skip in keeper.skips if isinstance(skip, Slice)]
        return Run(keeper, boxes, splat, ())

    def _is_only_reader(self, reader: Operand) -> bool:
        """Whether no other use looks at the elements of its value, even through a view."""
        flow, allowed = self._flow, SEARCH.view_users + max(self._spare_users, 0)
        most, is_read = allowed + 2, False
        # A shared output may have taken over reads of its init, or the other way round.
        uses = dict.fromkeys([*reader.value.uses[:most], *flow.uses[reader.value][:most]])
        pending = [use for use in uses if use is not reader]
        for use in pending:
            if use in self.overwritten:
                continue
            is_read = flow.reads[use] or bool(use.op.edges)
            if is_read or len(pending) > allowed:
                break
            for target in () if use in flow.writes else flow.targets[use]:
                pending += target.uses[:most]
        self._spare_users -= max(len(pending) - SEARCH.view_users, 0)
        if len(pending) > allowed and not is_read:
            give_up("view_users")
        return len(pending) <= allowed and not is_read


def _are_alike(first: Splat | None, second: Splat | None) -> bool:
    if first is None or second is None or (first.scalar is None) != (second.scalar is None):
        return False
    if first.scalar is None:
        return bool(first.attribute == second.attribute)
    return bool(first.scalar == second.scalar)
