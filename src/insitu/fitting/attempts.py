"""One attempt at one size: changes whatever is above it, plans again, and goes round.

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
from insitu.fitting.survey import Scene, Survey
from insitu.program.nodes import Op

ROUNDS = 16
IDLE_ROUNDS = 2  # in a row that hardly lower the peak
PROGRESS = 0.02  # of the peak, for a round to count as more than that
MOST_GROWTH, LEAST_OPS = 4, 1000  # It may add so many times its ops, or of that many.


class Step(NamedTuple):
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
    """`known` has the estimates for the unchanged module, by the number of each block."""
    changes: list[Change] = []
    lowest, idle, room = survey.peak, 0, MOST_GROWTH * max(goal.ops, LEAST_OPS)
    for _ in range(ROUNDS):
        chosen: dict[Scene, list[Step]] = {}
        for number, scene in enumerate(survey.scenes()):
            if scene.levels.max(initial=0) > goal.bytes:
                chosen[scene] = _steps(scene, goal, {} if changes else known.setdefault(number, {}))
                goal = _after(goal, chosen[scene])
        steps = [step for listed in chosen.values() for step in listed]
        if not steps or (room := room - sum(step.new_ops for step in steps)) < 0:
            return
        # Later ops go first, so that each change still finds the tensors that it was planned on.
        changes += (step.apply() for step in sorted(steps, key=lambda step: -step.ops[-1].start))
        for scene, listed in reversed(chosen.items()):
            erase_unused(_with_blanks(scene, listed))
        survey = plan()
        yield Round(survey, list(changes))
        idle = 0 if survey.peak < lowest * (1 - PROGRESS) else idle + 1
        lowest = min(lowest, survey.peak)
        is_grown = survey.size > MOST_GROWTH * goal.ops  # Then another try would be slow.
        if survey.peak <= goal.bytes or idle >= (1 if is_grown else IDLE_ROUNDS):
            return


def _after(goal: Goal, steps: list[Step]) -> Goal:
    return goal._replace(added=goal.added + sum(step.added for step in steps))


def _steps(scene: Scene, goal: Goal, known: Estimates) -> list[Step]:
    """Reliefs alone if they meet the goal at less cost, or strips with reliefs for the rest."""
    offered = [*fusions(scene, goal), *recomputations(scene, goal)]
    levels = scene.levels.copy()
    alone = _of_reliefs(choose_reliefs(offered, levels, goal))
    is_met, levels = levels.max() <= goal.bytes, scene.levels.copy()
    strips = _of_strips(scene, choose_strips(scene, goal, known, partly=False))
    taken = [op for step in strips for op in step.ops]
    levels[[*map(scene.position, taken)]] = 0
    mixed = strips + _of_reliefs(choose_reliefs(offered, levels, _after(goal, strips), taken))
    if is_met and (levels.max() > goal.bytes or _cost(alone, goal) <= _cost(mixed, goal)):
        return alone
    if levels.max() < scene.levels.max():
        return mixed
    return _of_strips(scene, choose_strips(scene, goal, known, partly=True)) or mixed


def _cost(steps: list[Step], goal: Goal) -> float:
    return float(goal.cost(*np.array([(s.added, s.new_ops) for s in steps] or [(0, 0)]).T).sum())


def _of_reliefs(reliefs: list[Relief]) -> list[Step]:
    return [Step(each.apply, each.ops, each.added, len(each.ops)) for each in reliefs]


def _of_strips(scene: Scene, choices: list[Choice]) -> list[Step]:
    steps = []
    for _, _, (dim, members, *_), count, added, new_ops in choices:
        apply = partial(run_in_strips, scene, members, dim, count)
        steps.append(Step(apply, [scene.ops[n] for n in reversed(members)], added, new_ops))
    return steps


def _with_blanks(scene: Scene, steps: list[Step]) -> set[Op]:
    """The ops that were replaced, their views, and the empty or filled tensors that they named."""
    found = {op for step in steps for op in step.ops}
    pending = list(found)
    while pending:
        op = pending.pop()
        named = (use.value.op for use in op.operands if scene.is_blank(use.value))
        views = (use.op for result in op.results for use in result.uses if scene.is_view(use.op))
        new = {each for each in (*named, *views) if each and each.block is scene.block} - found
        found |= new
        pending += new
    return found
