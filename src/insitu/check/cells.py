"""Names the memory that each value lies in, from the edits that allocate and nothing else.

A *cell* is one name for memory. Each `Alloc` makes one, and so does each value in which memory
arrives from elsewhere: an argument, a constant, a phi or a call's result. Views and updates in
place stay in their operand's cell.

    %a = arith.addi %t, %t                 // allocates: cell A
    %b = tensor.insert %x into %a[%i]      // in place: cell A
    %c = arith.select %p, %b, %t           // a phi: cell C, whose sources are A and the cell of %t

Invariant: two cells are different memory, unless one cell's memory may arrive in both. A cell's
`sources` and `heirs` are the steps of such a way.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from insitu.check.faults import fault_of
from insitu.check.replay import Replay
from insitu.check.shared_map import SharedMap
from insitu.program.nodes import Buffer, Op, Operand, Origin, Value
from insitu.support.graphs import first_to_reach

FOR_EVER = 1 << 62  # a point after all others
_UNTIL = itemgetter(0)


@dataclass(slots=True, eq=False)
class Cell:
    """A new allocation, or whatever memory arrives in `value`."""

    number: int
    point: int
    buffer: Buffer  # what edits call it
    value: Value | None = None
    sources: Sequence[Cell] = ()  # the cells whose memory may arrive in it
    heirs: list[Cell] = field(default_factory=list)  # those that its own may arrive in
    last: int = 0  # no use comes after this point

    def is_live_at(self, point: int) -> bool:
        return self.point <= point <= self.last


class Cells:
    def __init__(self, replay: Replay) -> None:
        self.replay, flow = replay, replay.flow
        self.all: list[Cell] = []
        self.of: dict[Value | Operand, Cell] = {}
        self.writes: list[Operand] = []  # those into memory that exists already, in program order
        # The uses that read each value or pass it on, with the point until which they need it.
        self.needs: dict[Value, list[tuple[int, Operand]]] = {}
        for value in flow.values:
            self.of[value] = self._of_value(value)
        for operand, value in flow.value.items():
            self._note_use(operand, value)
        for needs in self.needs.values():
            needs.sort(key=_UNTIL)
        self.last_needed = {value: needs[-1][0] for value, needs in self.needs.items()}
        for value in {**flow.incoming, **flow.alias_group}:
            # The first of an alias group stands for all that any of them may be.
            leader, cell = flow.alias_group.get(value, value), self.of[value]
            if cell.value is value:
                sources = flow.incoming.get(value, ()) if leader is value else [leader]
                cell.sources = [self.of[source] for source in sources]
                for source in cell.sources:
                    source.heirs.append(cell)

    def _new(self, point: int, buffer: Buffer, value: Value | None = None) -> Cell:
        self.all.append(Cell(len(self.all), point, buffer, value))
        return self.all[-1]

    def _of_value(self, value: Value) -> Cell:
        if source := self.replay.flow.source[value]:
            return self._of_operand(source)
        if value.mirrors is not None:
            # Each iteration's share of the output counts as memory of its own.
            return self._new(value.point, self._of_operand(value.mirrors).buffer, value)
        if value.origin is Origin.PHI and self.replay.plan.buffers[value] is not value:
            # That the other edges bring the same is a claim, which `check_buffers` tests.
            return self._of_operand(value.incoming[0])
        return self._new(value.point, value, value)

    def _of_operand(self, operand: Operand) -> Cell:
        if operand not in self.of:
            is_new, point = operand in self.replay.edits.allocs, operand.op.start
            self.of[operand] = self._new(point, operand) if is_new else self._used_by(operand)
        return self.of[operand]

    def _used_by(self, operand: Operand) -> Cell:
        op, value = operand.op, self.replay.flow.value.get(operand)
        if value is None or value not in self.of or value.point > op.start:
            raise fault_of(op, "uses a tensor that is given no buffer")
        return self.of[value]

    def _note_use(self, operand: Operand, value: Value) -> None:
        op, flow, edits = operand.op, self.replay.flow, self.replay.edits
        if operand in edits.fills and operand.inserted_at:
            return
        cell = self._of_operand(operand)
        if operand in edits.allocs:
            cell.last = max(cell.last, op.point)
            if not self.replay.touches(operand):
                return
            cell = self._used_by(operand)
        elif (operand in flow.writes and operand not in edits.spared) or operand in edits.fills:
            self.writes.append(operand)
        until = op.block.lasts_until(op.point, value.point)
        cell.last = max(cell.last, until)
        if flow.reads[operand] or (flow.targets[operand] and operand not in flow.writes):
            self.needs.setdefault(value, []).append((until, operand))

    def next_need(self, value: Value, point: int) -> Op:
        needs = self.needs[value]
        return needs[bisect_left(needs, point, key=_UNTIL)][1].op


def heirs_of(cells: Iterable[Cell]) -> dict[Cell, Cell]:
    """Each cell that the memory of one of `cells` may arrive in, with the first such one."""
    return first_to_reach(cells, lambda cell: cell.heirs)


# Pairs of cells, as part of a simulation's state. Those with a dead cell may linger.
Relation = SharedMap[frozenset[Cell]]  # by the number of the first cell of each pair

NONE: frozenset[Cell] = frozenset()


def related(relation: Relation, cell: Cell) -> frozenset[Cell]:
    return relation.get(cell.number) or NONE


def live(cells: Iterable[Cell], point: int) -> frozenset[Cell]:
    return frozenset([cell for cell in cells if cell.point <= point <= cell.last])
