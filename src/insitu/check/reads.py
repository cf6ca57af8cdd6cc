"""Simulates the damage that each value has taken, and rejects a read of a damaged part.

Copies, views, edges and updates only carry damage along. An insert_slice heals its window.
"""

from insitu.calls.summaries import Summary
from insitu.check.cells import Cells, is_recomputed
from insitu.check.clobbered import Victims, bad_read
from insitu.check.clobbers import Damage, Harm, Lanes, Wound
from insitu.check.control_flow import Jump, Stretch, runs_body_meanwhile, simulate
from insitu.check.shared_map import SharedMap
from insitu.program.nodes import Contents, Op, Operand, Origin, Value
from insitu.program.views import Slice

State = SharedMap[Damage]  # by the number of each value that has any


def check_contents(
    stretches: list[Stretch],
    cells: Cells,
    victims: Victims,
    raced: set[Operand],
    lanes: Lanes,
    summary: Summary | None,
) -> None:
    simulation, start = _Contents(cells, victims, raced, lanes), State()
    for argument in stretches[0].block.arguments if summary else ():
        if summary and argument.origin is Origin.ARGUMENT and argument.index not in summary.reads:
            simulation.wound(argument, Wound(Harm.NOT_PASSED, argument), start)
    simulate(stretches, simulation, start)


class _Contents:
    def __init__(self, cells: Cells, victims: Victims, raced: set[Operand], lanes: Lanes) -> None:
        self._last_needed, self._victims, self._raced = cells.last_needed, victims, raced
        self._intact = Damage(lanes)
        # Values are numbered as they are first damaged. Most never are.
        self._numbers: dict[Value, int] = {}
        self._values: list[Value] = []

    def _damage(self, value: Value, state: State) -> Damage:
        number = self._numbers.get(value)
        return (None if number is None else state.get(number)) or self._intact

    def _set(self, value: Value, damage: Damage | None, state: State) -> None:
        if value not in self._numbers:
            if not damage or value.undefined or value not in self._last_needed:
                return
            self._numbers[value] = len(self._values)
            self._values.append(value)
        state.put(self._numbers[value], damage)

    def wound(self, value: Value, wound: Wound, state: State) -> None:
        self._set(value, self._damage(value, state).plus([wound]), state)

    def run(self, stretch: Stretch, state: State) -> None:
        for op in stretch.ops:
            self._step(op, state)
        if stretch.branches is not None:
            self._step(stretch.branches, state)

    def _step(self, op: Op, state: State) -> None:
        inherited: dict[Operand, Damage] = {}
        for operand in op.operands:
            damage = self._presented(operand, state)
            if damage is None:
                continue
            if operand.reads and (not operand.passes or runs_body_meanwhile(op)):
                raise bad_read(operand, next(iter(damage)))
            if operand.reads or not operand.writes or op.ir is None:
                inherited[operand] = damage
        for value, wound in self._victims.get(op, ()):
            self.wound(value, wound, state)
        for result in op.results:
            source = result.source
            if source is None:
                continue
            if source in self._raced:
                self._set(result, self._intact.plus([Wound(Harm.RACED, op)]), state)
            elif source in inherited:
                self._set(result, self._carried(inherited[source], source, result), state)
            elif result in self._numbers:
                self._set(result, None, state)

    def _presented(self, operand: Operand, state: State) -> Damage | None:
        """The damage, if any, to the part of the operand that its op looks at or passes on."""
        if operand.in_place and operand.original is None and operand.value not in self._numbers:
            return None
        if operand.named.undefined or is_recomputed(operand):
            return None
        if not _gets_contents(operand):
            return self._intact.plus([Wound(Harm.NOT_COPIED, operand.op)])
        damage = self._damage(operand.value, state)
        for skip in operand.skips if damage else ():
            damage = damage.outside(skip.locate(operand.value.location, None))
        return damage or None

    def _carried(self, damage: Damage, source: Operand, result: Value) -> Damage:
        location = source.value.location
        if isinstance(result.view, Slice):
            damage = damage.within(result.view.locate(location))
        return damage if result.location.root is location.root else self._blurred(damage)

    def _blurred(self, damage: Damage) -> Damage:
        """The same damage, where its windows mean nothing."""
        return self._intact.plus([next(iter(damage)).anywhere()]) if damage else damage

    def cross(self, jump: Jump, state: State) -> None:
        passed = [(slot, self._presented(operand, state)) for operand, slot in jump.bindings()]
        for slot, damage in passed:
            self._set(slot, damage and self._blurred(damage), state)

    def merge(self, jump: Jump, known: State, arriving: State) -> bool:
        assert jump.target is not None
        tick, loop, grew = jump.target.tick, jump.repeats, False
        for number, damage in arriving.beyond(known):
            value = self._values[number]
            if (loop is None or value.tick <= tick) and tick <= self._last_needed[value]:
                before = known.get(number) or self._intact
                wounds = damage.beyond(before)
                after = before.plus((w.one_trip_later(loop) for w in wounds) if loop else wounds)
                if after is not before:
                    known.put(number, after)
                    grew = True
        return grew


def _gets_contents(operand: Operand) -> bool:
    """Whether the operand's buffer is given the tensor that the program names."""
    if not (operand.in_place or operand.nominal or operand.contents is Contents.COPY):
        return False
    if operand.original is None:
        return True
    # Planning put another value in its place. Only one that was made from it will do.
    stand_in = operand.value
    if stand_in.ir is not None or stand_in.view is not None or stand_in.undefined:
        return False
    return stand_in.source is not None and stand_in.source.named is operand.original
