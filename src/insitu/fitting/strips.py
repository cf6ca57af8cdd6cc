"""Chooses the cones that bring a block's levels down if they run in strips.

Invariant: the chosen cones lie apart in the block, so each estimate holds whatever the others do.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from insitu.fitting.cuts import cut_of
from insitu.fitting.goals import Goal
from insitu.fitting.strip_costs import Estimate, estimates
from insitu.fitting.survey import Numbers, Profile
from insitu.program.nodes import Value

REACH = 64  # ops past the last one that is too high, among which a root is looked for
NEARLY = 1.05  # If the goal is out of reach, fewer strips may peak this much higher than many.
INNER_DIM_COST = 0.1  # Strips of an outer dimension are contiguous.

# By the position of a root. They do not depend on the goal.
Estimates = dict[int, list[Estimate]]


class Choice(NamedTuple):
    relief: int  # bytes above the goal that go, summed over ops
    cost: float
    estimate: Estimate
    strips: int
    added: int  # arithmetic
    ops: int  # how many are added


def choose_strips(profile: Profile, goal: Goal, known: Estimates, *, partly: bool) -> list[Choice]:
    """With `partly`, a cone need not reach the goal."""
    excess = np.maximum(profile.levels - goal.bytes, 0)
    # Weighted interval scheduling: `best[n]` is the best set of cones with no root after `ends[n]`,
    # as its relief, its negated cost and its choices.
    ends: list[int] = [-1]
    best: list[tuple[int, float, list[Choice]]] = [(0, 0.0, [])]
    for position, root in _roots(profile, goal):
        if position not in known:
            known[position] = list(estimates(profile, root, goal.arithmetic))
        leader = best[-1]
        for estimate in known[position]:
            hot = excess[estimate.members]
            if choice := _choice(estimate, hot[hot > 0], goal, partly):
                relief, cost, chosen = best[bisect_left(ends, estimate.members[-1]) - 1]
                total = (relief + choice.relief, cost - choice.cost)
                leader = (*total, [*chosen, choice]) if total > leader[:2] else leader
        ends.append(position)
        best.append(leader)
    return best[-1][2]


def _roots(profile: Profile, goal: Goal) -> Iterator[tuple[int, Value]]:
    last_hot = -REACH
    for position, op in enumerate(profile.ops):
        last_hot = position if profile.levels[position] > goal.bytes else last_hot
        used = [result for result in op.results if result.uses]
        if position - last_hot >= REACH or len(used) != 1 or not profile.levels[position]:
            continue
        if profile.producer(used[0]) and not _goes_on_in_place(profile, used[0]):
            yield position, used[0]


def _goes_on_in_place(profile: Profile, value: Value) -> bool:
    """Whether the next op updates it elementwise. That op is then the better root."""
    use, *others = value.uses
    result = use.op.results[0] if len(use.op.results) == 1 else None
    if others or not (result and profile.producer(result) and result.type is value.type):
        return False
    is_in_step = use.op.destination and use.indexing == use.op.destination.indexing is not None
    between = profile.ops[profile.position(value.op or use.op) + 1 : profile.position(use.op)]
    is_next = all(map(profile.does_no_work, between))
    return bool(is_in_step and is_next and result.type.shape and cut_of(profile, result, 0))


def _choice(estimate: Estimate, excess: Numbers, goal: Goal, partly: bool) -> Choice | None:
    """The cheapest count of strips that brings this cone down far enough, if there is one."""
    affordable = estimate.added <= goal.most_added - goal.added
    if not (excess.size and affordable.any()):
        return None
    reachable = max(goal.bytes, estimate.levels[affordable].min() * NEARLY if partly else 0)
    fitting = np.flatnonzero(affordable & (estimate.levels <= reachable))
    if not fitting.size:
        return None
    sizes = estimate.copies * len(estimate.members)
    costs = goal.cost(estimate.added, sizes + estimate.counts) * (1 + INNER_DIM_COST * estimate.dim)
    at = fitting[costs[fitting].argmin()]
    left = max(int(estimate.levels[at]) - goal.bytes, 0)
    if left * NEARLY >= excess.max():
        return None
    return Choice(
        int((excess - left).sum()),
        float(costs[at]),
        estimate,
        estimate.counts[at],
        int(estimate.added[at]),
        int(sizes[at]),
    )
