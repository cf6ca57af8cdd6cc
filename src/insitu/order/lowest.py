"""Searches for the order of a block's steps that has the lowest peak.

Invariant: a stretch of the given order is changed only if it rises above the peak that is found.
The work is a fixed number of passes.
"""

from collections.abc import Iterator, Sequence

from insitu.order.greedy import order_within
from insitu.order.meter import Step, forced_level, levels_of, peak_of
from insitu.support.limits import Reached, give_up

LEAST_GAIN = 0.01  # of the peak; less is not worth a program that reads differently
CEILINGS = 5  # that are tried between the floor and the best peak so far


def _floor(order: Sequence[Step], levels: list[int]) -> int:
    """The results are all there at the end."""
    return max(levels[-1], forced_level(order, levels.index(max(levels))))


def lowest_order(given: Sequence[Step]) -> Sequence[Step]:
    """The last step stays the last."""
    levels = levels_of(given)
    peak, floor = max(levels, default=0), _floor(given, levels) if levels else 0
    if floor >= peak * (1 - LEAST_GAIN):
        return given
    with (reached := Reached()):
        best, lowest = _search(given, peak, floor)
    if _floor(best, levels_of(best)) < lowest * (1 - LEAST_GAIN):  # Else they have cost nothing.
        for limit in reached.names:
            give_up(limit)
    if lowest >= peak * (1 - LEAST_GAIN):
        return given
    return [*_settled(given, levels, best, lowest)]


def _search(given: Sequence[Step], peak: int, floor: int) -> tuple[list[Step], int]:
    tried = ((each, order_within(each, peak - 1)) for each in (given, _on_demand(given)))
    preferred, best = min(tried, key=lambda pair: peak_of(pair[1]))
    lowest = peak_of(best)
    for _ in range(CEILINGS if lowest < peak else 0):  # Else even the easiest ceiling was too low.
        floor = max(floor, _floor(best, levels_of(best)))
        if floor >= lowest * (1 - LEAST_GAIN):
            break
        ceiling = (floor + lowest) // 2
        order = order_within(preferred, ceiling)
        if (reached := peak_of(order)) < lowest:
            best, lowest = order, reached
        if reached > ceiling:
            floor = ceiling
    return best, lowest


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


def _settled(
    given: Sequence[Step], levels: list[int], found: list[Step], peak: int
) -> Iterator[Step]:
    """The order that was found, but with each stretch as it was given if that is low enough."""
    rank = {step: number for number, step in enumerate(given)}
    order, start, furthest = with_light_steps(given, found), 0, 0
    for number, step in enumerate(order):
        furthest = max(furthest, rank[step])
        if furthest == number:  # Both orders have run the same steps.
            stretch = slice(start, start := number + 1)
            yield from (given if max(levels[stretch]) <= peak else order)[stretch]


def with_light_steps(given: Sequence[Step], found: Sequence[Step]) -> list[Step]:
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
