"""Simulates the damage that each value has taken, and rejects a read of a damaged part.

Copies, views, edges and updates only carry damage along. An insert_slice heals its window:

    %tile = tensor.extract_slice %t[0] [4] [1]
    %new = linalg.fill ... outs(%tile)             // damages [0, 4) of %t
    tensor.insert_slice %new into %t[0] [4] [1]    // reads %t only outside [0, 4)

Invariant: a value with no damage at a point is whole in its memory, on every path to that point.
"""

from insitu.calls.summaries import Summary
from insitu.check.cells import Cells
from insitu.check.clobbers import bad_read, find_clobbered
from insitu.check.control_flow import BasicBlock, Jump, runs_body_meanwhile, simulate
from insitu.check.damage import Clobber, Damage, Harm
from insitu.check.replay import Replay
from insitu.check.shared_map import SharedMap
from insitu.check.sharing import Sharers, sharers_at_writes
from insitu.program.nodes import Op, Operand, Origin, Value
from insitu.program.views import Slice

State = SharedMap[Damage]  # by the number of each value that has any


def check_contents(
    basic_blocks: list[BasicBlock], cells: Cells, raced: set[Operand], summary: Summary | None
) -> None:
    simulation, start = _Contents(cells, sharers_at_writes(basic_blocks, cells), raced), State()
    for argument in basic_blocks[0].block.arguments:
        if summary and argument.origin is Origin.ARGUMENT and argument.index not in summary.reads:
            simulation.clobber(argument, Clobber(Harm.NOT_PASSED, argument), start)
    simulate(basic_blocks, simulation, start)


class _Contents:
    def __init__(self, cells: Cells, sharers: Sharers, raced: set[Operand]) -> None:
        self._last_needed, self._raced = cells.last_needed, raced
        self._clobbered = find_clobbered(cells, sharers)
        self._replay, self._flow, self._intact = cells.replay, cells.replay.flow, Damage()
        # Values are numbered as they are first damaged. Most never are.
        self._numbers: dict[Value, int] = {}
        self._values: list[Value] = []

    def _damage(self, value: Value, state: State) -> Damage:
        number = self._numbers.get(value)
        return (None if number is None else state.get(number)) or self._intact

    def _set(self, value: Value, damage: Damage | None, state: State) -> None:
        if value not in self._numbers:
            if not damage or value in self._replay.undefined or value not in self._last_needed:
                return
            self._numbers[value] = len(self._values)
            self._values.append(value)
        state.put(self._numbers[value], damage)

    def clobber(self, value: Value, clobber: Clobber, state: State) -> None:
        self._set(value, self._damage(value, state).plus([clobber]), state)

    def run(self, basic_block: BasicBlock, state: State) -> None:
        for op in basic_block.ops:
            self._step(op, state)
        if basic_block.branches is not None:
            self._step(basic_block.branches, state)

    def _step(self, op: Op, state: State) -> None:
        inherited: dict[Operand, Damage] = {}
        flow = self._flow
        for operand in self._replay.operands_of(op):
            damage = self._presented(operand, state)
            if damage is None:
                continue
            if flow.reads[operand] and (not operand.passes or runs_body_meanwhile(op)):
                raise bad_read(operand, next(iter(damage)))
            if flow.reads[operand] or operand not in flow.writes:
                inherited[operand] = damage
        for value, clobber in self._clobbered.get(op, ()):
            self.clobber(value, clobber, state)
        for result in op.results:
            source = flow.source[result]
            if source is None:
                continue
            if source in self._raced:
                self._set(result, self._intact.plus([Clobber(Harm.RACED, op)]), state)
            elif source in inherited:
                self._set(result, self._carried(inherited[source], source, result), state)
            elif result in self._numbers:
                self._set(result, None, state)

    def _presented(self, operand: Operand, state: State) -> Damage | None:
        """The damage, if any, to the part of the operand that its op looks at or passes on."""
        replay, value = self._replay, self._flow.value[operand]
        is_elsewhere = operand in replay.edits.allocs or operand in self._flow.replaced
        if not is_elsewhere and value not in self._numbers:
            return None
        if replay.named(operand) in replay.undefined or operand in replay.edits.fills:
            return None
        if operand in replay.unread:
            return None
        if is_elsewhere and not _gets_contents(operand, replay):
            return self._intact.plus([Clobber(Harm.NOT_COPIED, operand.op)])
        damage = self._damage(value, state)
        if damage and isinstance(operand.window, Slice) and not operand.writes:
            damage = damage.within(replay.regions[value].through(operand.window))
        for skip in operand.skips if damage else ():
            damage = damage.outside(replay.regions[value].through(skip))
        return damage or None

    def _carried(self, damage: Damage, source: Operand, result: Value) -> Damage:
        regions = self._replay.regions
        region = regions[self._flow.value[source]]
        if isinstance(result.view, Slice):
            damage = damage.within(region.through(result.view))
        return damage if regions[result].root is region.root else self._blurred(damage)

    def _blurred(self, damage: Damage) -> Damage:
        """The same damage, where its windows mean nothing."""
        return self._intact.plus([next(iter(damage)).anywhere()]) if damage else damage

    def cross(self, jump: Jump, state: State) -> None:
        passed = [(phi, self._presented(operand, state)) for operand, phi in jump.bindings()]
        for phi, damage in passed:
            self._set(phi, damage and self._blurred(damage), state)

    def merge(self, jump: Jump, point: int, known: State, arriving: State) -> bool:
        loop, grew = jump.repeats, False
        for number, damage in arriving.beyond(known):
            value = self._values[number]
            if (loop is None or value.point <= point) and point <= self._last_needed[value]:
                before = known.get(number) or self._intact
                clobbers = damage.beyond(before)
                after = before.plus(c.one_trip_later(loop) if loop else c for c in clobbers)
                if after is not before:
                    known.put(number, after)
                    grew = True
        return grew


def _gets_contents(operand: Operand, replay: Replay) -> bool:
    """Whether an operand that is given other memory finds its tensor there."""
    if operand not in replay.flow.replaced:
        return operand in replay.edits.copies
    # Planning has put another value in its place. Only one that holds the same splat will do.
    splat = replay.splats.get(replay.flow.value[operand])
    is_there = operand not in replay.edits.allocs and splat is not None
    return is_there and splat == replay.splats.get(operand.value)
