"""Names the memory that each value lies in, from which operands are in place and nothing else."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from insitu.check.faults import fault
from insitu.program.nodes import Buffer, Contents, Function, Op, Operand, Origin, Value

_UNTIL = itemgetter(0)


@dataclass(slots=True, eq=False)
class Cell:
    """A new allocation, or whatever memory arrives in `value`."""

    number: int
    point: int
    buffer: Buffer  # what the plan calls it
    value: Value | None = None
    sources: Sequence[Cell] = ()  # the cells whose memory may arrive in it
    last: int = 0  # no use comes after this point

    def is_live_at(self, point: int) -> bool:
        return self.point <= point <= self.last


class Cells:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.all: list[Cell] = []
        self.of: dict[Value | Operand, Cell] = {}
        self.writes: list[Operand] = []  # those into memory that exists already, in program order
        # The uses that read each value or pass it on, with the point until which they need it.
        self.needs: dict[Value, list[tuple[int, Op]]] = {}
        for value in function.values:
            if value.op is None or not value.op.elided:
                self.of[value] = self._of_value(value)
        for op in function.ops:
            if not op.elided:
                for operand in op.operands:
                    self._note_use(operand)
        for needs in self.needs.values():
            needs.sort(key=_UNTIL)
        self.last_needed = {value: needs[-1][0] for value, needs in self.needs.items()}
        for cell in self.all:
            if cell.value is not None:
                cell.sources = [self.of[source] for source in _sources_of(cell.value)]

    def _new(self, point: int, buffer: Buffer, value: Value | None = None) -> Cell:
        self.all.append(Cell(len(self.all), point, buffer, value))
        return self.all[-1]

    def _of_value(self, value: Value) -> Cell:
        if value.source is not None:
            return self._of_operand(value.source)
        if value.mirrors is not None:
            # Each iteration's share of the output counts as memory of its own.
            return self._new(value.point, self._of_operand(value.mirrors).buffer, value)
        if value.origin is Origin.PHI and value.buffer.value is not value:
            # That the back edges bring the same is a claim, which `check_buffers` tests.
            entering = {self._of_operand(o) for o in value.incoming if o.op.start <= value.point}
            if len(entering) == 1:
                return entering.pop()
        return self._new(value.point, value.buffer, value)

    def _of_operand(self, operand: Operand) -> Cell:
        cell = self.of.get(operand)
        if cell is None:
            is_new = not operand.in_place and not operand.unbufferized
            cell = self._new(operand.op.start, operand.buffer) if is_new else self._used_by(operand)
            self.of[operand] = cell
        return cell

    def _used_by(self, operand: Operand) -> Cell:
        cell = self.of.get(operand.value)
        if cell is None:
            op = operand.op
            raise fault(f"'{op.name}' uses a tensor that is given no buffer", op.place)
        return cell

    def _note_use(self, operand: Operand) -> None:
        op, value = operand.op, operand.value
        if is_recomputed(operand) and operand.lands is not None:
            return
        cell = self._of_operand(operand)
        if operand.in_place:
            if operand.writes or is_recomputed(operand):
                self.writes.append(operand)
        else:
            cell.last = max(cell.last, op.point)
            if not operand.touches_value:
                return
            cell = self._used_by(operand)
        until = op.block.lasts_until(op.point, value.point)
        if until > cell.last:
            cell.last = until
        if operand.reads or (operand.targets and not operand.writes):
            self.needs.setdefault(value, []).append((until, op))

    def next_need(self, value: Value, point: int) -> Op:
        needs = self.needs[value]
        return needs[bisect_left(needs, point, key=_UNTIL)][1]

    def heirs(self) -> dict[Cell, list[Cell]]:
        """For each cell, those that its memory may arrive in."""
        heirs: dict[Cell, list[Cell]] = {}
        for cell in self.all:
            for source in cell.sources:
                heirs.setdefault(source, []).append(cell)
        return heirs


def _sources_of(value: Value) -> Sequence[Value | Operand]:
    """The first of several twins stands for all that any of them may be."""
    return value.incoming if value.twin is None or value.twin is value else [value.twin]


def is_recomputed(operand: Operand) -> bool:
    return operand.contents is Contents.RECOMPUTE


def reach(start: Cell, step: Callable[[Cell], Iterable[Cell]], seen: set[Cell]) -> Iterator[Cell]:
    """The cells that `step` leads to from `start`, but for those `seen` by an earlier search."""
    pending = [start]
    while pending:
        cell = pending.pop()
        if cell not in seen:
            seen.add(cell)
            yield cell
            pending += step(cell)
