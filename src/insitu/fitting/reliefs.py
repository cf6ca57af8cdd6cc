"""Chooses among ways to be rid of one tensor over a stretch of a block.

Invariant: no chosen relief counts on an op that another one takes away.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from insitu.fitting.goals import Goal
from insitu.fitting.outcome import Change
from insitu.fitting.survey import Numbers
from insitu.program.nodes import Op

LEAST_SHARE = 0.25  # of what one op is above the goal, that its reliefs must take off together
PATIENCE = 8  # It waits for a relief that is so many times better, and only blocked by another.


class Relief(NamedTuple):
    start: int  # the positions at which the level falls
    end: int
    bytes: int
    added: int  # arithmetic
    ops: Sequence[Op]  # that it runs somewhere else, and which may then be unused
    relies_on: Sequence[Op | None]  # whose results it needs there, or whose operands it changes
    apply: Callable[[], Change]


def choose_reliefs(
    offered: Iterable[Relief], levels: Numbers, goal: Goal, taken: Iterable[Op] = ()
) -> list[Relief]:
    """Always for the highest level, the most bytes for the cost. It lowers `levels` to match."""
    reliefs = list(offered)
    rows = [(*each[:4], len(each.ops)) for each in reliefs]
    starts, ends, sizes, added, ops = np.array(rows, np.int64).reshape(-1, 5).T
    costs, is_open, spent = goal.cost(added, ops), np.ones(len(reliefs), bool), goal.added
    excess, is_blocked = levels - goal.bytes, ~is_open
    chosen: list[Relief] = []
    gone: set[Op | None] = set(taken)
    needed: set[Op | None] = set()
    while (left := int(excess[top := excess.argmax()])) > 0:
        helps = is_open & (starts <= top) & (top < ends) & (added <= goal.most_added - spent)
        worth = np.minimum(sizes, left) / costs * ((starts <= top) & (top < ends))
        best = np.where(helps, worth, -1).argmax() if reliefs else 0
        is_early = worth[is_blocked].max(initial=0) > PATIENCE * worth[helps].max(initial=0)
        if is_early or sizes[helps].sum() < left * LEAST_SHARE:
            excess[top] = 0  # It is left to the next round, or to strips.
            continue
        is_open[best], relief = False, reliefs[best]
        if gone.isdisjoint((*relief.ops, *relief.relies_on)) and needed.isdisjoint(relief.ops):
            chosen.append(relief)
            gone.update(relief.ops)
            needed.update(relief.relies_on)
            levels[relief.start : relief.end] -= relief.bytes
            excess[relief.start : relief.end] -= relief.bytes
            spent += relief.added
        else:
            is_blocked[best] = relief.ops[-1] not in gone
    return chosen
