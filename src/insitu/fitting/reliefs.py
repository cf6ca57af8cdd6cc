"""Chooses among *reliefs*: changes that get rid of one tensor over a stretch of a block.

Fusion and recomputation offer them.

Invariant: no chosen relief counts on an op that another one takes away.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from insitu.fitting.goals import Goal
from insitu.fitting.outcome import Change
from insitu.fitting.survey import Numbers
from insitu.program.nodes import Op

LEAST_SHARE = 0.25  # An op is passed over unless its reliefs take off this share of its excess.
PATIENCE = 8  # It is also passed over if a relief that is so many times better is blocked for now.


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
    """Again and again, takes the relief with the most bytes for its cost at the highest level.

    It lowers `levels` to match. `taken` are the ops that other changes of this round replace.
    """
    reliefs = list(offered)
    rows = [(each.start, each.end, each.bytes, len(each.ops)) for each in reliefs]
    starts, ends, sizes, ops = np.array(rows, np.int64).reshape(-1, 4).T
    added = np.array([each.added for each in reliefs], np.float64)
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
