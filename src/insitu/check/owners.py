"""Simulates who holds each buffer, and who points into it without owning it.

A buffer is *held* from its allocation until it is freed or an edge moves it. `loans` follows those
that point into it meanwhile, and `occupants` the slots that it may lie in.

Invariant: all paths to a point hold the same buffers, and a path out of the function none. A phi
that owns only sometimes counts as held, since its flag is exact and guards its free.

A *deferred* buffer is not counted as held: a flag guards its frees too, and the return has one.
"""

from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

from insitu.calls.summaries import Summary
from insitu.check.cell_lists import CellLists
from insitu.check.cells import NONE, Cell, Cells, related
from insitu.check.control_flow import BasicBlock, Jump, simulate
from insitu.check.faults import fault, fault_of, origin_note
from insitu.check.loans import FEW_LENDERS, End, Loans, bundle_for, is_bundle
from insitu.check.occupants import Occupants
from insitu.check.shared_map import SharedMap
from insitu.memory.lifetimes import Position
from insitu.memory.storage import Storage
from insitu.program.nodes import POINTS_PER_OP, Block, Buffer, Op, Operand, Origin, Ownership, Value
from insitu.support.errors import InsituError, Note, SourceLocation


@dataclass(slots=True)
class State:
    held: SharedMap[Cell] = field(default_factory=SharedMap)
    idle: SharedMap[Cell] = field(default_factory=SharedMap)  # dead, and waiting to be reused
    loans: Loans = field(default_factory=Loans)
    occupants: CellLists = field(default_factory=CellLists)

    def copy(self) -> "State":
        return State(self.held.copy(), self.idle.copy(), self.loans.copy(), self.occupants.copy())

    def holds(self, cell: Cell) -> bool:
        return self.held.get(cell.number) is not None


class Parcel(NamedTuple):
    """What an edge passes for one operand."""

    ownership: Ownership
    moved: Cell | None
    lenders: frozenset[Cell]


def check_ownership(
    basic_blocks: list[BasicBlock], cells: Cells, summary: Summary | None
) -> dict[Buffer, int]:
    """Gives the last point at which each buffer that lies in a storage or a slot is held."""
    simulation = _Ownership(cells, summary)
    simulate(basic_blocks, simulation, State())
    return simulation.tenancies


class _Ownership:
    def __init__(self, cells: Cells, summary: Summary | None) -> None:
        self.tenancies: dict[Buffer, int] = {}
        self._all, self._results = list(cells.all), summary.results if summary else {}
        replay = self._replay = cells.replay
        self._edits, self._flow, self._of = replay.edits, replay.flow, cells.of
        self._cells = {cell.buffer: cell for cell in reversed(cells.all)}
        left_to_input = {cells.of[value].buffer for value in replay.flow.values if value.escapes}
        self._owners = {
            buffer: cell
            for buffer, cell in self._cells.items()
            if self._edits.ownership(buffer) is not Ownership.NEVER and buffer not in left_to_input
        }
        self._ends: dict[Cell, End] = {}  # only to word a fault
        self._occupants = Occupants(self._edits)
        self._bundles: dict[Cell, Cell] = {}  # for the lenders of each
        self._deferred = self._edits.deferred
        self._check_deferred()

    def _check_deferred(self) -> None:
        """Each has one cell and one flag, so it is made at most once in a call."""
        edits, blocks = self._edits, self._replay.function.blocks
        ends = {b.ops[-1].is_exit for b in blocks if not b.is_dead_end} if self._deferred else ()
        for buffer, (_, _, is_on_heap) in self._deferred.items():
            home = buffer.op.block if isinstance(buffer, Operand) else buffer.block
            is_on_edge = isinstance(buffer, Operand) and buffer.op.is_exit
            is_made_once = not (home.parent or home.loop or is_on_edge)
            if buffer not in self._owners or not is_made_once or ends != {True}:
                raise _leak(buffer, buffer.op or home)
            if is_on_heap is bool(self._storage_of(buffer)) or buffer in edits.pool_of:
                message = "a buffer is left to the return, which mistakes its memory"
                raise fault(message, _place(buffer.op or home), origin_note(buffer))

    def run(self, basic_block: BasicBlock, state: State) -> None:
        block = basic_block.block
        if basic_block.begins_block:
            self._free(block, block, state)
        elif basic_block.resumes is not None:
            self._finish(basic_block.resumes, state)
        for op in basic_block.ops:
            self._begin(op, state)
            self._finish(op, state)
        if basic_block.branches is not None:
            if basic_block.branches.regions or not basic_block.branches.edges:
                self._begin(basic_block.branches, state)
        elif basic_block.ops and basic_block.ops[-1].end + POINTS_PER_OP == block.end:
            self._give_away(basic_block.ops[-1], state)

    def _begin(self, op: Op, state: State) -> None:
        for operand in self._replay.operands_of(op):
            self._prepare(operand, state)

    def _prepare(self, operand: Operand, state: State) -> None:
        if self._replay.touches(operand):
            self._use(self._of[self._flow.value[operand]].buffer, operand.op, state)
        if operand in self._edits.allocs:
            self._allocate(operand, state)

    def _storage_of(self, buffer: Buffer) -> Storage | None:
        home = self._edits.home_of(buffer)
        return home and home.storage

    def _use(self, buffer: Buffer, op: Op, state: State) -> None:
        cell = self._cells[buffer]
        if buffer in self._owners and not state.holds(cell) and buffer not in self._deferred:
            end = self._ends.get(cell)
        elif not state.loans.dangling or (end := state.loans.dangling.get(cell.number)) is None:
            return
        does = f"uses a buffer after it is {end.how if end else 'gone'}"
        raise fault_of(op, does, *([_note(end)] if end else []), origin_note(buffer))

    def _allocate(self, buffer: Operand, state: State) -> None:
        op, alloc = buffer.op, self._edits.allocs[buffer]
        if alloc.reuses is not None:
            before = self._cells.get(alloc.reuses)
            if before is None or state.idle.get(before.number) is None:
                does = "reuses a buffer that is not dead and kept for it"
                raise fault_of(op, does, origin_note(alloc.reuses))
            state.idle.put(before.number, None)
        self._draw(buffer, op, state)
        if cell := self._owners.get(buffer):
            self._hold(cell, state)

    def _draw(self, buffer: Buffer, op: Op, state: State) -> None:
        if draw := self._edits.draws.get(buffer):
            for other in self._occupants.in_the_way(draw, state.occupants, state.holds):
                does = "may take the slot of a buffer that is still live"
                raise fault_of(op, does, origin_note(other.buffer))
        if buffer in self._cells and (draw or self._storage_of(buffer)):
            self.tenancies.setdefault(buffer, self._cells[buffer].last)

    def _hold_until(self, cell: Cell, block: Block, point: int) -> None:
        until = block.lasts_until(point, cell.point)
        self.tenancies[cell.buffer] = max(self.tenancies.get(cell.buffer, 0), until)

    def _hold(self, cell: Cell, state: State) -> None:
        if cell.buffer in self._deferred:
            return
        state.held.put(cell.number, cell)
        self._occupants.add(cell, state.occupants, state.holds)

    def _finish(self, op: Op, state: State) -> None:
        grouped: dict[Value | None, frozenset[Cell]] = {}
        for result in op.results:
            if result in self._cells and result.origin is not Origin.PHI:
                self._receive(result, op, grouped, state)
        if op in self._edits.frees:
            self._free(op, op, state)

    def _receive(
        self, result: Value, op: Op, grouped: dict[Value | None, frozenset[Cell]], state: State
    ) -> None:
        """A result that is not handed over may point into an operand or an earlier result."""
        group, handed = self._flow.alias_group.get(result), self._flow.handed.get(result)
        lenders = grouped.get(group)
        if lenders is None:
            incoming = self._flow.incoming.get(result, ())
            lenders = NONE.union(*(self._pointees(self._of[o].buffer, state) for o in incoming))
        ownership = handed.ownership if handed else Ownership.NEVER
        if self._edits.ownership(result) is not ownership:
            does = f"gives a buffer that is {_told(ownership)}, but the plan says otherwise"
            raise fault_of(op, does)
        cell = self._cells[result]
        self._draw(result, op, state)
        lenders = self._bundled(lenders, cell, state)
        self._bind(cell, NONE if ownership is Ownership.ALWAYS else lenders, state)
        if group is not None:
            grouped[group] = lenders | {cell} if result in self._owners else lenders

    def _pointees(self, buffer: Buffer, state: State) -> frozenset[Cell]:
        cell = self._cells[buffer]
        lenders = related(state.loans.lenders, cell)
        return lenders | {cell} if buffer in self._owners else lenders

    def _bundled(self, lenders: frozenset[Cell], cell: Cell, state: State) -> frozenset[Cell]:
        """A deferred lender has to know each of its borrowers."""
        if len(lenders) <= FEW_LENDERS or self._deferred:
            return lenders
        if cell not in self._bundles:
            self._bundles[cell] = bundle_for(cell, len(self._all))
            self._all.append(self._bundles[cell])
        state.loans.bind(self._bundles[cell], lenders)
        return frozenset([self._bundles[cell]])

    def _bind(self, cell: Cell, lenders: frozenset[Cell], state: State) -> None:
        if cell.buffer in self._owners:
            self._hold(cell, state)
        state.loans.bind(cell, lenders)
        for lender in lenders if self._deferred else ():  # No free need come after the borrower.
            if lender.buffer in self._deferred and lender.buffer in self.tenancies:
                self.tenancies[lender.buffer] = max(self.tenancies[lender.buffer], cell.last)

    def _release(self, buffer: Buffer, end: End, state: State) -> Cell:
        cell = self._owners.get(buffer)
        if cell is None or not state.holds(cell):
            first = self._ends.get(cell) if cell else None
            problem = f"after it is {first.how}" if first else "where it is not held"
            notes = [_note(first)] if first else []
            message = f"a buffer is {end.how} {problem}"
            raise fault(message, _place(end.at), *notes, origin_note(buffer))
        state.held.put(cell.number, None)
        self._ends[cell] = end
        return cell

    def _free(self, position: Position, at: Op | Block, state: State) -> list[Cell]:
        """Gives the lenders that are gone."""
        freed, end = [], End("freed", at)
        for _, buffer, _, keeps_memory in self._edits.frees.get(position, ()):
            if buffer in self._deferred:
                cell = self._owners[buffer]
                if keeps_memory is self._deferred[buffer].is_on_heap:
                    raise _leak(buffer, at)
                if cell.last >= at.start:
                    state.loans.dangling.put(cell.number, end)
            else:
                cell = self._release(buffer, end, state)
            is_pooled = buffer in self._edits.pool_of
            if is_pooled or self._storage_of(buffer) is not None:
                if not keeps_memory:
                    home = "slot" if is_pooled else "storage"
                    message = f"a buffer is freed that lies in a {home}"
                    raise fault(message, _place(at), origin_note(buffer))
                if isinstance(at, Op):
                    self._hold_until(cell, at.block, at.end if at is position else at.start)
                else:
                    self._hold_until(cell, at, at.start)
            elif keeps_memory:
                state.idle.put(cell.number, cell)
            freed += state.loans.free(cell, end)
        return freed

    def _give_away(self, terminator: Op, state: State) -> None:
        """What an unknown terminator is given may be in use for ever, so it is not ours to free."""
        operands = self._replay.operands_of(terminator)
        nodes = [node for operand in operands for node in (operand, self._flow.value[operand])]
        given = [self._cells[self._of[node].buffer] for node in nodes if node in self._of]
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
            for operand in filter(self._edits.clones.__contains__, edge.operands):
                self._draw(operand, op, state)
            if jump.target is None:
                self._return(op, state)
            elif edge.operands or edge in self._edits.frees:
                self._pass(jump, op, edge, state)
        if jump.target is None:
            for _, cell in (*state.held.items(), *state.idle.items()):
                raise _leak(cell.buffer, op or jump.source.block)

    def _pack(self, operand: Operand, state: State) -> Parcel:
        buffer = self._of[operand].buffer
        move = self._edits.moves.get(operand) or self._edits.clones.get(operand)
        if move is None:
            return Parcel(Ownership.NEVER, None, self._pointees(buffer, state))
        moved = self._release(move.buffer, End("handed on", operand.op), state)
        if buffer in self._edits.pool_of:
            self._hold_until(moved, operand.op.block, operand.op.start)
        storage = self._storage_of(buffer)
        if storage is not None and storage.result is buffer and not operand.targets:
            self.tenancies[buffer] = operand.op.end  # The whole arena goes with it.
        elif storage is not None or move.buffer is not buffer:
            does = "hands on memory that is not its operand's alone"
            raise fault_of(operand.op, does, origin_note(buffer))
        if operand in self._edits.clones:
            return Parcel(Ownership.ALWAYS, moved, NONE)
        return Parcel(self._edits.ownership(buffer), moved, related(state.loans.lenders, moved))

    def _check_arrival(self, arriving: Ownership, taken: Ownership, op: Op, buffer: Buffer) -> None:
        if arriving is not taken and taken is not Ownership.SOMETIMES:
            does = f"passes a buffer that is {_told(arriving)}, but is taken to be {_told(taken)}"
            raise fault_of(op, does, origin_note(buffer))

    def _pass(self, jump: Jump, op: Op, edge: Position, state: State) -> None:
        """All operands are packed before any phi is bound, since an edge passes them at once."""
        parcels: dict[Cell, Parcel] = {}
        edits, ownership, target = self._edits, self._edits.ownership, jump.target
        assert target is not None
        for operand, phi in jump.bindings():
            if phi in self._cells:
                parcel = self._pack(operand, state)
                if parcel.lenders and target.point <= jump.source.point:
                    untied = state.loans.untied(parcel.lenders, target.point)
                    parcel = parcel._replace(lenders=untied)
                parcels[self._cells[phi]] = parcel
                self._check_arrival(parcel.ownership, ownership(phi), op, phi)
                if ownership(operand.targets[0]) is not ownership(phi):
                    does = "passes one buffer to targets that differ in ownership"
                    raise fault_of(op, does, origin_note(phi))
            elif operand in edits.moves or operand in edits.clones or phi in edits.owners:
                does = "hands on a buffer to a target that cannot own it"
                raise fault_of(op, does, origin_note(self._of[operand].buffer))
        freed = set(self._free(edge, op, state))
        renamed = {parcel.moved: phi for phi, parcel in parcels.items() if parcel.moved}
        # Those that borrow a buffer which is moved, each with the phis that own it from now on.
        bystanders: dict[Cell, list[Cell]] = {}
        for old, new in renamed.items() if state.loans.borrowers else ():
            for borrower in state.loans.take_borrowers(old):
                bystanders.setdefault(borrower, []).append(new)
        for cell, parcel in parcels.items():
            if state.holds(cell):
                raise _leak(cell.buffer, op)
            end = End("freed", op) if parcel.lenders & freed else None
            state.loans.dangling.put(cell.number, end)
            lenders = frozenset([renamed.get(old, old) for old in parcel.lenders - freed])
            is_carried = target.begins_block and target.block.loop is not None
            self._bind(cell, lenders if is_carried else self._bundled(lenders, cell, state), state)
        for borrower, owners in bystanders.items():
            if borrower not in parcels:
                state.loans.lend(frozenset(owners), borrower, owners[0].point)

    def _return(self, op: Op, state: State) -> None:
        (edge,) = op.edges
        parcels = [(operand, self._pack(operand, state)) for operand in edge.operands]
        before = state.loans.copy()
        self._free(edge, op, state)
        seen: dict[int | None, set[Cell]] = {}  # the lenders that each alias group may have
        handed: dict[Cell, int | None] = {}  # each buffer so far, with its result's alias group
        for operand, parcel in parcels:
            promised = self._results[operand.index]
            if operand in self._edits.deliveries:  # The caller gets only its contents.
                self._check_arrival(parcel.ownership, Ownership.NEVER, op, self._of[operand].buffer)
                continue
            self._check_arrival(parcel.ownership, promised.ownership, op, self._of[operand].buffer)
            lenders = before.behind(parcel.lenders, seen.setdefault(promised.alias_group, set()))
            for lender in filterfalse(is_bundle, lenders):
                if promised.alias_group is None or handed.get(lender) != promised.alias_group:
                    does = f"gives as result {operand.index} a buffer that does not outlive it"
                    raise fault_of(op, does, origin_note(lender.buffer))
            if parcel.moved is not None:
                handed[parcel.moved] = promised.alias_group
        # The function does not free an arena that is meant to leave with a result.
        arena, storages = self._edits.arena, (self._storage_of(cell.buffer) for cell in handed)
        if arena and arena.result and arena not in storages:
            raise _leak(arena.result, op)

    def merge(self, jump: Jump, point: int, known: State, arriving: State) -> bool:
        for one, other in ((known.held, arriving.held), (known.idle, arriving.idle)):
            for _, cell in (*one.beyond(other), *other.beyond(one)):
                message = "a buffer is held on only some of the paths that meet here"
                end, at = self._ends.get(cell), jump.source.branches or jump.source.block
                notes = [_note(end)] if end else []
                raise fault(message, _place(at), *notes, origin_note(cell.buffer))
        return known.loans.merge(arriving.loans, self._all, point)


def _note(end: End) -> Note:
    return Note(f"it is {end.how} here", _place(end.at))


def _told(ownership: Ownership) -> str:
    return f"{ownership.name.lower()} owned"


def _place(at: Op | Block) -> SourceLocation | None:
    if isinstance(at, Op):
        return at.place
    nearest = at.ops[0] if at.ops else at.parent
    return nearest.place if nearest else None


def _leak(buffer: Buffer, at: Op | Block) -> InsituError:
    return fault("a buffer leaks: nothing frees it on this path", _place(at), origin_note(buffer))
