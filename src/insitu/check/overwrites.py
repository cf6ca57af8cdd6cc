"""Tests the claim that a run of updates overwrites all of a tensor, and looks at none of it.

Invariant: it goes backwards from the last tensor of the run, and counts a window only if every path
writes it. How a loop's tiles add up is geometry, which it shares with the planner.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import NoReturn

from insitu.analysis.dataflow import Dataflow
from insitu.check.faults import fault_of
from insitu.plan.edits import Edits, Overwrite
from insitu.program.nodes import Op, Operand, Splat, Value
from insitu.program.sweeps import covers, joined, swept, united
from insitu.program.views import Slice
from insitu.program.windows import Box
from insitu.support.graphs import closure


class Claims:
    """Those of one function. It adds what it proves to `splats` and `unread`."""

    def __init__(
        self, flow: Dataflow, edits: Edits, splats: dict[Value, Splat], unread: set[Operand]
    ) -> None:
        self.splats, self.unread = splats, unread
        self._by_last = {edit.last: edit for edit in edits.overwrites.values()}
        readers: dict[Value, list[Operand]] = {}
        for at, use in edits.uses.items() if self._by_last else ():
            if not use.is_candidate:
                if use.value not in readers:
                    readers[use.value] = [*use.value.uses]
                readers[use.value].append(at)
        self.flow = replace(flow, uses=flow.uses.plus(readers))  # with the uses that edits add
        self._positions: dict[Operand | Value, int] = {}

    def prove(self, last: Value) -> None:
        """Tests the claim, if any, whose run ends in this tensor. Ask in program order."""
        if edit := self._by_last.get(last):
            _Claim(edit, self).check()
            self.unread.add(edit.at)
            if edit.splat:
                self.splats[last] = edit.splat

    def position(self, node: Operand | Value, loop: Op) -> int:
        """Among the tensors that the loop carries, which may be thousands."""
        if node not in self._positions:
            for nodes in (loop.operands, loop.results):
                self._positions.update(zip(nodes, count()))
        return self._positions[node]


class _Claim:
    def __init__(self, edit: Overwrite, claims: Claims) -> None:
        self._edit, self._flow, self._position = edit, claims.flow, claims.position
        self._splats, self._unread = claims.splats, claims.unread

    def check(self) -> None:
        first, last, splat = self._edit
        boxes = self._written_between(first.value, last)
        loop = first.op
        sizes = loop.sizes[self._position(first, loop)] if loop.sizes else last.type.shape or ()
        if not any(covers(box, sizes) for box in boxes):
            self._refuse("some elements may stay")
        if splat is not None and splat.known_from > last.point:
            self._refuse("its scalar is not known yet")

    def _refuse(self, why: str) -> NoReturn:
        raise fault_of(self._edit.at.op, f"is said to begin overwriting all of a tensor, but {why}")

    def _written_between(self, first: Value, last: Value) -> list[Box]:
        steps: list[Iterable[Box]] = []
        while last is not first:
            op = last.op
            if op is None or op.block is not last.block:
                self._refuse("its updates do not form a chain")
            update = op.operands[self._position(last, op)] if op.counters else last.source
            if (
                update is None
                or last.view
                or (update.writes and not (op.counters or update.passes))
            ):
                self._refuse("an op on the way reads it")
            if op.counters or update.writes:
                steps.append(self._of_loop(op, update) if op.counters else self._of_update(update))
            if update is not self._edit.at:
                self._require_unseen(update)
            elif update.value is not first:
                self._refuse("its updates do not form a chain")
            last = update.value
        return united(box for step in reversed(steps) for box in step)

    def _of_loop(self, loop: Op, init: Operand) -> list[Box]:
        phi, splat = loop.regions[0][0].arguments[self._position(init, loop)], self._edit.splat
        if splat is not None and splat.known_from >= loop.start:
            self._refuse("each trip has its own scalar")
        end = phi.uses[-1] if phi.mirrors else phi.incoming[-1]
        self._require_unseen(end)
        if phi.mirrors:
            inserts = (use for use in phi.uses if use.takes_tile)
            trip = united(box for insert in inserts for box in self._of_update(insert))
        else:
            trip = self._written_between(phi, end.value)
        return joined((), swept(trip, loop.counters))

    def _of_update(self, update: Operand) -> list[Box]:
        op, claimed = update.op, self._edit.splat
        is_insertion = op.destination is update
        splat = self._splats.get(op.operands[0].value) if is_insertion else op.stores
        if claimed is not None and (splat is None or _spelling(splat) != _spelling(claimed)):
            self._refuse("not all of them write the one scalar")
        windows = [update.window] if is_insertion else update.skips
        return [window.box for window in windows if isinstance(window, Slice)]

    def _require_unseen(self, update: Operand) -> None:
        """No other use may get to the elements that `update` passes on."""
        flow = self._flow

        def onward(use: Operand) -> Iterable[Operand]:
            is_end = use in flow.writes or use in self._unread
            return () if is_end else (each for view in flow.targets[use] for each in view.uses)

        for use in closure((use for use in flow.uses[update.value] if use is not update), onward):
            if use not in self._unread and (flow.reads[use] or use.op.edges):
                self._refuse(f"'{use.op.name}' looks at it meanwhile")


def _spelling(splat: Splat) -> tuple[bool, object]:
    return (True, splat.attribute) if splat.scalar is None else (False, splat.scalar)
