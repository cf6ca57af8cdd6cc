"""One attempt at one size: changes what lies above the size, plans again, and repeats.

Invariant: it works on a copy of the module, and ends after a fixed number of rounds.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from insitu.fitting.building import erase_unused
from insitu.fitting.fusing import fusions
from insitu.fitting.goals import Goal
from insitu.fitting.outcome import Change
from insitu.fitting.recomputing import recomputations
from insitu.fitting.reliefs import Relief, choose_reliefs
from insitu.fitting.stripping import run_in_strips
from insitu.fitting.strips import Choice, Estimates, choose_strips
from insitu.fitting.survey import Profile, Survey
from insitu.program.nodes import Op

ROUNDS = 16
IDLE_ROUNDS = 2  # An attempt ends after so many rounds in a row with no progress.
PROGRESS = 0.02  # the share by which a round must lower the peak, to count as progress
MOST_GROWTH = 4  # An attempt may add so many times the program's number of ops.
LEAST_OPS = 1000  # For that, a smaller program counts as this many ops.


class Step(NamedTuple):
    """A change that has been chosen, and not yet made."""

    apply: Callable[[], Change]
    ops: Sequence[Op]  # that it may leave unused
    added: int  # arithmetic
    new_ops: int


class Round(NamedTuple):
    survey: Survey
    changes: list[Change]  # all that have led to it


def rounds(
    survey: Survey, plan: Callable[[], Survey], goal: Goal, known: dict[int, Estimates]
) -> Iterator[Round]:
    """Changes the surveyed module, and yields after each round. `plan` surveys it again.

    `known` keeps the estimates for the unchanged module from one attempt to the next, by block.
    """
    changes: list[Change] = []
    lowest, idle, room = survey.peak, 0, MOST_GROWTH * max(goal.ops, LEAST_OPS)
    for _ in range(ROUNDS):
        chosen: dict[Profile, list[Step]] = {}
        for number, profile in enumerate(survey.profiles()):
            if profile.levels.max(initial=0) > goal.bytes:
                chosen[profile] = _steps(
                    profile, goal, {} if changes else known.setdefault(number, {})
                )
                goal = _with_added(goal, chosen[profile])
        steps = [step for listed in chosen.values() for step in listed]
        if not steps or (room := room - sum(step.new_ops for step in steps)) < 0:
            return
        # Later ops go first, so that each change still finds the tensors that it was planned on.
        changes += (step.apply() for step in sorted(steps, key=lambda step: -step.ops[-1].start))
        for profile, listed in reversed(chosen.items()):
            erase_unused(_with_blanks(profile, listed))
        survey = plan()
        yield Round(survey, list(changes))
        idle = 0 if survey.peak < lowest * (1 - PROGRESS) else idle + 1
        lowest = min(lowest, survey.peak)
        is_grown = survey.size > MOST_GROWTH * goal.ops  # Then another try would be slow.
        if survey.peak <= goal.bytes or idle >= (1 if is_grown else IDLE_ROUNDS):
            return


def _with_added(goal: Goal, steps: list[Step]) -> Goal:
    return goal._replace(added=goal.added + sum(step.added for step in steps))


def _steps(profile: Profile, goal: Goal, known: Estimates) -> list[Step]:
    """Reliefs alone if they meet the goal at less cost, or strips with reliefs for the rest."""
    offered = [*fusions(profile, goal), *recomputations(profile, goal)]
    levels = profile.levels.copy()
    alone = _of_reliefs(choose_reliefs(offered, levels, goal))
    is_met, levels = levels.max() <= goal.bytes, profile.levels.copy()
    strips = _of_strips(profile, choose_strips(profile, goal, known, partly=False))
    taken = [op for step in strips for op in step.ops]
    levels[[*map(profile.position, taken)]] = 0
    mixed = strips + _of_reliefs(choose_reliefs(offered, levels, _with_added(goal, strips), taken))
    if is_met and (levels.max() > goal.bytes or _cost(alone, goal) <= _cost(mixed, goal)):
        return alone
    if levels.max() < profile.levels.max():
        return mixed
    return _of_strips(profile, choose_strips(profile, goal, known, partly=True)) or mixed


def _cost(steps: list[Step], goal: Goal) -> float:
    added = np.array([step.added for step in steps], np.float64)
    new_ops = np.array([step.new_ops for step in steps], np.int64)
    return float(goal.cost(added, new_ops).sum())


def _of_reliefs(reliefs: list[Relief]) -> list[Step]:
    return [Step(each.apply, each.ops, each.added, len(each.ops)) for each in reliefs]


def _of_strips(profile: Profile, choices: list[Choice]) -> list[Step]:
    steps = []
    for _, _, (dim, members, *_), count, added, new_ops in choices:
        apply = partial(run_in_strips, profile, members, dim, count)
        steps.append(Step(apply, [profile.ops[n] for n in reversed(members)], added, new_ops))
    return steps


def _with_blanks(profile: Profile, steps: list[Step]) -> set[Op]:
    """The ops that were replaced, their views, and the empty or filled tensors that they named."""
    found = {op for step in steps for op in step.ops}
    pending = list(found)
    while pending:
        op = pending.pop()
        named = (use.value.op for use in op.operands if profile.is_blank(use.value))
        views = (use.op for result in op.results for use in result.uses if profile.is_view(use.op))
        new = {each for each in (*named, *views) if each and each.block is profile.block} - found
        found |= new
        pending += new
    return found
