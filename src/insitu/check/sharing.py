"""Simulates which cells may be the same memory at each point.

Invariant: two live cells that are one memory on some path to a point are related there, unless
no write through either can come while the other is needed.

The relation is not transitive, and it is renamed along each edge. So it sees that two phis which
swap their buffers on every trip never hold the same one.
"""

from operator import itemgetter

from insitu.check.cells import FOR_EVER, Cell, Cells, Relation, live, related
from insitu.check.control_flow import BasicBlock, Jump, simulate
from insitu.program.nodes import Op, Operand, Origin, Value
from insitu.support.graphs import first_to_reach

Sharers = dict[Operand, frozenset[Cell]]  # for each write, the other cells that it may reach


def sharers_at_writes(basic_blocks: list[BasicBlock], cells: Cells) -> Sharers:
    simulation = _Sharing(cells)
    if simulation.followed:
        simulate(basic_blocks, simulation, Relation())
    return simulation.found


class _Sharing:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._writes = set(cells.writes)
        self.found: Sharers = {}
        # Sharing matters only among cells that some write may reach.
        written = (cells.of[write] for write in cells.writes)
        linked = first_to_reach(written, lambda cell: (*cell.sources, *cell.heirs))
        self.followed = {cell for cell in linked if cell.sources or cell.heirs}
        if self.followed:
            self._find_horizons()

    def _find_horizons(self) -> None:
        """For each cell and all that its memory may arrive in: when it is written, and needed."""
        cells = self._cells
        firsts = [(write.op.start, cells.of[write]) for write in cells.writes]
        lasts = [(_last_run(write.op), cells.of[write]) for write in cells.writes]
        needs = [(cell.last, cell) for cell in cells.all if cell in self.followed]
        needs += [(FOR_EVER, cells.of[v]) for v in cells.replay.flow.values if v.escapes]
        self._first_write = _passed_back(sorted(firsts, key=itemgetter(0)))
        self._last_write = _passed_back(sorted(lasts, key=itemgetter(0), reverse=True))
        self._last_need = _passed_back(sorted(needs, key=itemgetter(0), reverse=True))

    def _may_hurt(self, written: Cell, other: Cell, point: int) -> bool:
        is_written = self._is_written(written, point)
        return is_written and self._first_write[written] <= self._last_need[other]

    def _is_written(self, cell: Cell, point: int) -> bool:
        return self._last_write.get(cell, -1) >= point

    def run(self, basic_block: BasicBlock, state: Relation) -> None:
        if basic_block.begins_block:
            self._receive(basic_block.block.arguments, state)
        elif basic_block.resumes is not None:
            self._receive(basic_block.resumes.results, state)
        for op in basic_block.ops:
            if state:
                self._record(op.operands, state)
            if op.results:
                self._receive(op.results, state)
        if basic_block.branches is not None and state:
            self._record(basic_block.branches.operands, state)

    def _record(self, operands: list[Operand], state: Relation) -> None:
        for operand in operands:
            if operand in self._writes and (sharers := related(state, self._cells.of[operand])):
                self.found[operand] = sharers

    def _receive(self, values: list[Value], state: Relation) -> None:
        """The results of a call or an unknown op may be its operands, or each other."""
        cell_of, flow = self._cells.of, self._cells.replay.flow
        passed: dict[Cell, list[Cell]] = {}
        for value in values:
            cell = cell_of[value]
            if cell.value is value and value.origin is not Origin.PHI and cell in self.followed:
                passed[cell] = [cell_of[operand] for operand in flow.incoming.get(value, ())]
                if value in flow.alias_group:
                    passed[cell].append(cell_of[flow.alias_group[value]])
        if passed:
            self._bind(passed, values[0].point, state)

    def cross(self, jump: Jump, state: Relation) -> None:
        of = self._cells.of
        bindings = ((of[phi], operand) for operand, phi in jump.bindings() if of[phi].value is phi)
        passed = {cell: [of[operand]] for cell, operand in bindings if cell in self.followed}
        if passed and jump.target is not None:
            self._bind(passed, jump.target.point, state)

    def merge(self, jump: Jump, point: int, known: Relation, arriving: Relation) -> bool:
        grew = False
        for number, sharers in arriving.beyond(known):
            cell = self._cells.all[number]
            if cell.is_live_at(point) and (new := live(sharers, point) - related(known, cell)):
                known.put(number, live(related(known, cell), point) | new)
                grew = True
        return grew

    def _bind(self, passed: dict[Cell, list[Cell]], point: int, state: Relation) -> None:
        """Gives each cell the memory of one of its sources, all at once."""
        receivers: dict[Cell, list[Cell]] = {}
        written: dict[Cell, list[Cell]] = {}  # those of them that a write may yet reach
        for cell, sources in passed.items():
            for source in sources:
                receivers.setdefault(source, []).append(cell)
                written.setdefault(source, []).extend([cell] * self._is_written(cell, point))
        sharers: dict[Cell, set[Cell]] = {}
        for cell, sources in passed.items():
            before = set(sources).union(*(related(state, source) for source in sources))
            sharers[cell] = {other for other in live(before, point) if other not in passed}
            siblings = receivers if self._is_written(cell, point) else written
            sharers[cell].update(sibling for old in before for sibling in siblings.get(old, ()))
            sharers[cell] = {
                other
                for other in sharers[cell] - {cell}
                if self._may_hurt(cell, other, point) or self._may_hurt(other, cell, point)
            }
        gained: dict[Cell, list[Cell]] = {
            old: [] for cell in passed for old in related(state, cell)
        }
        for cell, others in sharers.items():
            for other in others:
                gained.setdefault(other, []).append(cell)
            state.put(cell.number, frozenset(others))
        for other, new in gained.items():
            if other not in passed:
                kept = (cell for cell in related(state, other) if cell not in passed)
                state.put(other.number, live(kept, point).union(new))


def _last_run(op: Op) -> int:
    """One in a loop or a region may run again at any time."""
    return FOR_EVER if op.block.loop or op.block.parent else op.end


def _passed_back(points: list[tuple[int, Cell]]) -> dict[Cell, int]:
    """For each cell, the first of these points that is its own or an heir's."""
    own = {cell: point for point, cell in reversed(points)}
    reached = first_to_reach((cell for _, cell in points), lambda cell: cell.sources)
    return {cell: own[heir] for cell, heir in reached.items()}
