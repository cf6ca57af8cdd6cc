"""Searches for the order of a block's steps that has the lowest peak.

Invariant: a stretch of the given order is changed only if it rises above the peak that is found.
The work is a fixed number of passes.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from insitu.order.greedy import order_within
from insitu.order.meter import Step, forced_level, levels_of
from insitu.support.limits import Reached, give_up

LEAST_GAIN = 0.01  # of the peak; less is not worth a program that reads differently
CEILINGS = 5  # that are tried between the floor and the best peak so far


class _Measured:
    """An order, with the level at each of its steps."""

    def __init__(self, levels: Mapping[Step, int]) -> None:
        self.steps, self.levels = list(levels), list(levels.values())
        self.peak = max(self.levels)

    @cached_property
    def floor(self) -> int:
        """No order peaks lower. The results, for one, are all there at the end."""
        return max(self.levels[-1], forced_level(self.steps, self.levels.index(self.peak)))


def _is_gain(low: int, high: int) -> bool:
    return low < high * (1 - LEAST_GAIN)


def lowest_order(steps: Sequence[Step]) -> Sequence[Step]:
    """The last step stays the last."""
    given = _Measured(dict(zip(steps, levels_of(steps), strict=True)))
    if not _is_gain(given.floor, given.peak):
        return steps
    with (reached := Reached()):
        best = _search(given)
    if reached.names and _is_gain(best.floor, best.peak):  # Else the limits have cost nothing.
        for limit in reached.names:
            give_up(limit)
    return [*_settled(given, best)] if _is_gain(best.peak, given.peak) else steps


def _search(given: _Measured) -> _Measured:
    """Takes the better of two preferred orders, and then bisects the ceiling for that."""
    preferred, floor = given.steps, given.floor
    best = _Measured(order_within(preferred, given.peak - 1))
    if best.peak > floor:
        late = _on_demand(given.steps)
        found = _Measured(order_within(late, given.peak - 1))
        if found.peak < best.peak:
            preferred, best = late, found
    for _ in range(CEILINGS if best.peak < given.peak else 0):  # Else even the easiest was too low.
        floor = max(floor, best.floor)
        if not _is_gain(floor, best.peak):
            break
        ceiling = (floor + best.peak) // 2
        found = _Measured(order_within(preferred, ceiling))
        if found.peak < best.peak:
            best = found
        if found.peak > ceiling:
            floor = ceiling
    return best


def _on_demand(given: Sequence[Step]) -> list[Step]:
    """Each step as late as it can be: depth first from the end, and longest path first."""
    depth: dict[Step, int] = {}
    for step in given:
        depth[step] = max(map(depth.__getitem__, step.before), default=0) + bool(step.touches)

    def longest_first(step: Step) -> Iterator[Step]:
        return iter(sorted(step.before, key=lambda each: -depth[each]))

    order: list[Step] = []
    seen, path = {given[-1]}, [(given[-1], longest_first(given[-1]))]
    while path:
        if earlier := next((each for each in path[-1][1] if each not in seen), None):
            seen.add(earlier)
            path.append((earlier, longest_first(earlier)))
        else:
            order.append(path.pop()[0])
    return order


def _settled(given: _Measured, found: _Measured) -> Iterator[Step]:
    """The order that was found, but with each stretch as it was given if that is low enough."""
    rank = {step: number for number, step in enumerate(given.steps)}
    order, start, furthest = _with_light_steps(given.steps, found.steps), 0, 0
    for number, step in enumerate(order):
        furthest = max(furthest, rank[step])
        if furthest == number:  # Both orders have run the same steps.
            stretch = slice(start, start := number + 1)
            yield from (given.steps if max(given.levels[stretch]) <= found.peak else order)[stretch]


def _with_light_steps(given: Sequence[Step], found: Sequence[Step]) -> list[Step]:
    """Puts each light step back before the step that it stood before, or where it is needed."""
    rank = {step: number for number, step in enumerate(given)}
    leading: dict[Step, list[Step]] = {}
    lights: list[Step] = []
    for step in given:
        if step.touches or step is given[-1]:
            leading[step], lights = lights, []
        else:
            lights.append(step)
    placed = dict.fromkeys(next(iter(leading.values())))  # Constants stay at the top.
    for step in filter(leading.__contains__, found):
        needed, pending = {step}, [step]
        while pending:
            new = [each for each in pending.pop().before if each not in placed]
            pending += (each for each in new if each not in needed)
            needed.update(new)
        waiting = (each for each in {*needed, *leading[step]} if each not in placed)
        for each in sorted(waiting, key=rank.__getitem__):
            if all(earlier in placed for earlier in each.before):
                placed[each] = None
    return list(placed)
