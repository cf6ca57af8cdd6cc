"""Simulates who holds each buffer, and who points into it without owning it.

All paths to a point must hold the same buffers, and a path out of the function none. A phi that
owns only sometimes counts as held, since its flag is exact and guards its free.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.calls.summaries import Summary
from insitu.check.cells import Cell, Cells
from insitu.check.control_flow import BasicBlock, Jump, simulate
from insitu.check.faults import fault, origin_note
from insitu.check.relation import NONE, Relation, live, related
from insitu.check.shared_map import SharedMap
from insitu.program.nodes import (
    POINTS_PER_OP,
    Block,
    Buffer,
    Op,
    Operand,
    Origin,
    Ownership,
    Transfer,
    Value,
)
from insitu.support.errors import InsituError, Note, Place


class End(NamedTuple):
    """Where a buffer was let go."""

    how: str
    at: Op | Block

    def note(self) -> Note:
        return Note(f"it is {self.how} here", _place(self.at))


@dataclass(slots=True)
class State:
    held: SharedMap[Cell] = field(default_factory=SharedMap)
    idle: SharedMap[Cell] = field(default_factory=SharedMap)  # dead, and waiting to be reused
    lenders: Relation = field(default_factory=Relation)  # the owners that a cell may point into
    borrowers: Relation = field(default_factory=Relation)  # the reverse
    dangling: SharedMap[End] = field(default_factory=SharedMap)

    def copy(self) -> State:
        return State(
            self.held.copy(),
            self.idle.copy(),
            self.lenders.copy(),
            self.borrowers.copy(),
            self.dangling.copy(),
        )


class Parcel(NamedTuple):
    """What an edge passes for one operand."""

    ownership: Ownership
    moved: Cell | None
    lenders: frozenset[Cell]


def check_ownership(
    basic_blocks: list[BasicBlock], cells: Cells, summary: Summary | None
) -> dict[Buffer, int]:
    """Gives the last point at which each buffer that lies in a storage is held."""
    simulation = _Ownership(cells, summary)
    simulate(basic_blocks, simulation, State())
    return simulation.tenancies


class _Ownership:
    def __init__(self, cells: Cells, summary: Summary | None) -> None:
        self.tenancies: dict[Buffer, int] = {}
        self._all, self._results = cells.all, summary.results if summary else {}
        self._cells = {cell.buffer: cell for cell in reversed(cells.all)}
        left_to_input = {v.buffer for v in cells.of if isinstance(v, Value) and v.escapes}
        self._owners = {
            buffer: cell
            for buffer, cell in self._cells.items()
            if buffer.ownership is not Ownership.NEVER and buffer not in left_to_input
        }
        self._ends: dict[Cell, End] = {}  # only to word a fault

    def run(self, basic_block: BasicBlock, state: State) -> None:
        block = basic_block.block
        if basic_block.begins_block:
            self._free(block.frees, block, state)
        elif basic_block.resumes is not None:
            self._finish(basic_block.resumes, state)
        for op in basic_block.ops:
            self._begin(op, state)
            self._finish(op, state)
        if basic_block.branches is not None:
            if basic_block.branches.regions or not basic_block.branches.edges:
                self._begin(basic_block.branches, state)
        elif basic_block.ops and basic_block.ops[-1].end + POINTS_PER_OP == block.end:
            self._abandon(basic_block.ops[-1], state)

    def _begin(self, op: Op, state: State) -> None:
        for operand in op.operands:
            self._prepare(operand, state)

    def _prepare(self, operand: Operand, state: State) -> None:
        if operand.touches_value:
            self._use(operand.value.buffer, operand.op, state)
        if not operand.in_place and operand.buffer.site is operand:
            self._allocate(operand.buffer, operand.op, state)

    def _use(self, buffer: Buffer, op: Op, state: State) -> None:
        cell = self._cells[buffer]
        if buffer in self._owners and state.held.get(cell.number) is None:
            end = self._ends.get(cell)
        elif not state.dangling or (end := state.dangling.get(cell.number)) is None:
            return
        message = f"'{op.name}' uses a buffer after it is {end.how if end else 'gone'}"
        raise fault(message, op.place, *([end.note()] if end else []), origin_note(buffer))

    def _allocate(self, buffer: Buffer, op: Op, state: State) -> None:
        if buffer.reuses is not None:
            before = self._cells.get(buffer.reuses)
            if before is None or state.idle.get(before.number) is None:
                message = f"'{op.name}' reuses a buffer that is not dead and kept for it"
                raise fault(message, op.place, origin_note(buffer.reuses))
            state.idle.put(before.number, None)
        if cell := self._owners.get(buffer):
            state.held.put(cell.number, cell)
        elif buffer.ownership is Ownership.NEVER:
            raise _leak(buffer, op)
        if buffer.home is not None:
            self.tenancies.setdefault(buffer, self._cells[buffer].last)

    def _finish(self, op: Op, state: State) -> None:
        offered: dict[Value | None, frozenset[Cell]] = {}
        for result in op.results:
            if result.buffer.value is result and result.origin is not Origin.PHI:
                self._receive(result, op, offered, state)
        if op.frees:
            self._free(op.frees, op, state)

    def _receive(
        self, result: Value, op: Op, offered: dict[Value | None, frozenset[Cell]], state: State
    ) -> None:
        """A result that its op does not hand over may point into an operand or an earlier twin."""
        lenders = offered.get(result.twin)
        if lenders is None:
            lenders = NONE.union(*(self._pointees(o.buffer, state) for o in result.incoming))
        self._check_arrival(result.ownership, result.buffer.ownership, op, result.buffer)
        cell = self._cells[result.buffer]
        self._bind(cell, NONE if result.ownership is Ownership.ALWAYS else lenders, state)
        if result.twin is not None:
            offered[result.twin] = lenders | {cell} if result.buffer in self._owners else lenders

    def _pointees(self, buffer: Buffer, state: State) -> frozenset[Cell]:
        cell = self._cells[buffer]
        lenders = related(state.lenders, cell)
        return lenders | {cell} if buffer in self._owners else lenders

    def _bind(self, cell: Cell, lenders: frozenset[Cell], state: State) -> None:
        if cell.buffer in self._owners:
            state.held.put(cell.number, cell)
        state.lenders.put(cell.number, lenders)
        for lender in lenders:
            others = live(related(state.borrowers, lender), cell.point)
            state.borrowers.put(lender.number, others | {cell})

    def _release(self, buffer: Buffer, end: End, state: State) -> Cell:
        cell = self._owners.get(buffer)
        if cell is None or state.held.get(cell.number) is None:
            first = self._ends.get(cell) if cell else None
            problem = f"after it is {first.how}" if first else "where it is not held"
            notes = [first.note()] if first else []
            message = f"a buffer is {end.how} {problem}"
            raise fault(message, _place(end.at), *notes, origin_note(buffer))
        state.held.put(cell.number, None)
        self._ends[cell] = end
        return cell

    def _free(self, buffers: Iterable[Buffer], at: Op | Block, state: State) -> list[Cell]:
        freed, end = [], End("freed", at)
        for buffer in buffers:
            if buffer.ownership is Ownership.NEVER:
                continue
            freed.append(cell := self._release(buffer, end, state))
            if buffer.home is not None:
                block, point = (at.block, at.end) if isinstance(at, Op) else (at, at.start)
                until = block.lasts_until(point, cell.point)
                self.tenancies[buffer] = max(self.tenancies.get(buffer, 0), until)
            elif buffer.is_reused:
                state.idle.put(cell.number, cell)
            if state.borrowers:
                for borrower in self._end_loans(cell, state):
                    state.dangling.put(borrower.number, end)
        return freed

    def _end_loans(self, lender: Cell, state: State) -> list[Cell]:
        """Gives the cells that may have pointed into `lender`."""
        listed = related(state.borrowers, lender)
        borrowers = [cell for cell in listed if lender in related(state.lenders, cell)]
        state.borrowers.put(lender.number, None)
        for cell in borrowers:
            state.lenders.put(cell.number, related(state.lenders, cell) - {lender})
        return borrowers

    def _abandon(self, terminator: Op, state: State) -> None:
        """What an unknown terminator is given may be in use for ever, so it is not ours to free."""
        buffers = [b for o in terminator.operands for b in (o.buffer, o.value.buffer)]
        given = [self._cells[buffer] for buffer in buffers if buffer in self._cells]
        if any(cell.sources for cell in given):  # The plan need not know which it points into.
            given = [cell for _, cell in state.held.items()]
        block = terminator.block
        for cell in given:
            is_used_later = bool(block.successors) and cell.last > terminator.point
            if block.region[0].start <= cell.point and not is_used_later:
                state.held.put(cell.number, None)

    def cross(self, jump: Jump, state: State) -> None:
        op, edge = jump.source.branches, jump.edge
        if op is not None and edge is not None:
            if not op.regions:
                for operand in op.operands if len(op.edges) == 1 else edge.operands:
                    self._prepare(operand, state)
            if jump.target is None:
                self._return(op, state)
            elif edge.operands or edge.frees:
                self._pass(jump, op, edge.frees, state)
        if jump.target is None:
            for _, cell in (*state.held.items(), *state.idle.items()):
                raise _leak(cell.buffer, op or jump.source.block)

    def _pack(self, operand: Operand, state: State) -> Parcel:
        buffer, transfer = operand.buffer, operand.transfer
        if transfer is Transfer.BORROW:
            return Parcel(Ownership.NEVER, None, self._pointees(buffer, state))
        moved = None
        if buffer.ownership is not Ownership.NEVER:
            moved = self._release(buffer, End("handed on", operand.op), state)
            if buffer.home is not None and buffer.home.result is buffer and not operand.targets:
                self.tenancies[buffer] = operand.op.end  # The whole arena goes with it.
            elif buffer.home is not None or buffer.is_reused:
                message = f"'{operand.op.name}' hands on a buffer whose memory has other tenants"
                raise fault(message, operand.op.place, origin_note(buffer))
        if transfer is Transfer.CLONE_IF_UNOWNED:
            return Parcel(Ownership.ALWAYS, moved, NONE)
        return Parcel(buffer.ownership, moved, related(state.lenders, self._cells[buffer]))

    def _check_arrival(self, arriving: Ownership, taken: Ownership, op: Op, buffer: Buffer) -> None:
        if arriving is not taken and taken is not Ownership.SOMETIMES:
            raise fault(
                f"'{op.name}' passes a buffer that is {arriving.name.lower()} owned, "
                f"but it is taken to be {taken.name.lower()} owned",
                op.place,
                origin_note(buffer),
            )

    def _pass(self, jump: Jump, op: Op, frees: Iterable[Buffer], state: State) -> None:
        parcels: dict[Cell, Parcel] = {}
        for operand, phi in jump.bindings():
            if phi.buffer.value is phi:
                parcel = parcels[self._cells[phi.buffer]] = self._pack(operand, state)
                self._check_arrival(parcel.ownership, phi.buffer.ownership, op, phi.buffer)
                if operand.targets[0].buffer.ownership is not phi.buffer.ownership:
                    message = f"'{op.name}' passes one buffer to targets that differ in ownership"
                    raise fault(message, op.place, origin_note(phi.buffer))
            elif operand.transfer is not Transfer.BORROW:
                message = f"'{op.name}' hands on a buffer to a target that cannot own it"
                raise fault(message, op.place, origin_note(operand.buffer))
        freed = set(self._free(frees, op, state))
        renamed = {parcel.moved: phi for phi, parcel in parcels.items() if parcel.moved}
        bystanders: dict[Cell, list[Cell]] = {}
        for old, new in renamed.items() if state.borrowers else ():
            for borrower in self._end_loans(old, state):
                bystanders.setdefault(borrower, []).append(new)
        for cell, parcel in parcels.items():
            if state.held.get(cell.number) is not None:
                raise _leak(cell.buffer, op)
            state.dangling.put(cell.number, End("freed", op) if parcel.lenders & freed else None)
            lenders = frozenset([renamed.get(old, old) for old in parcel.lenders - freed])
            self._bind(cell, lenders, state)
        for borrower, owners in bystanders.items():
            if borrower not in parcels:
                state.lenders.put(borrower.number, related(state.lenders, borrower).union(owners))
                for owner in owners:
                    state.borrowers.put(owner.number, related(state.borrowers, owner) | {borrower})

    def _return(self, op: Op, state: State) -> None:
        (edge,) = op.edges
        parcels = [(operand, self._pack(operand, state)) for operand in edge.operands]
        self._free(edge.frees, op, state)
        handed: dict[Cell, int | None] = {}  # each buffer so far, with its result's twin
        for operand, parcel in parcels:
            promised = self._results[operand.index]
            self._check_arrival(parcel.ownership, promised.ownership, op, operand.buffer)
            for lender in sorted(parcel.lenders, key=lambda cell: cell.number):
                if promised.twin is None or handed.get(lender) != promised.twin:
                    message = (
                        f"result {operand.index} points into a buffer that does not outlive it"
                    )
                    raise fault(message, op.place, origin_note(lender.buffer))
            if parcel.moved is not None:
                handed[parcel.moved] = promised.twin

    def merge(self, jump: Jump, known: State, arriving: State) -> bool:
        assert jump.target is not None
        for one, other in ((known.held, arriving.held), (known.idle, arriving.idle)):
            for _, cell in (*one.beyond(other), *other.beyond(one)):
                message = "a buffer is held on only some of the paths that meet here"
                end, at = self._ends.get(cell), jump.source.branches or jump.source.block
                notes = [end.note()] if end else []
                raise fault(message, _place(at), *notes, origin_note(cell.buffer))
        point, grew = jump.target.point, False
        for number, end in arriving.dangling.beyond(known.dangling):
            if self._all[number].is_live_at(point) and known.dangling.get(number) is None:
                known.dangling.put(number, end)
                grew = True
        for number, lenders in arriving.lenders.beyond(known.lenders):
            cell = self._all[number]
            if cell.is_live_at(point) and (new := lenders - related(known.lenders, cell)):
                known.lenders.put(number, related(known.lenders, cell) | new)
                for lender in new:
                    others = live(related(known.borrowers, lender), point)
                    known.borrowers.put(lender.number, others | {cell})
                grew = True
        return grew


def _place(at: Op | Block) -> Place | None:
    if isinstance(at, Op):
        return at.place
    nearest = at.ops[0] if at.ops else at.parent
    return nearest.place if nearest else None


def _leak(buffer: Buffer, at: Op | Block) -> InsituError:
    return fault("a buffer leaks: nothing frees it on this path", _place(at), origin_note(buffer))
