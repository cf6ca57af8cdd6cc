"""Lists of cells, as part of a simulation's state, that cost nothing to copy or to add to.

Invariant: a roll has every cell that was put on it and still matters. It may have others too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from insitu.check.cells import Cell
from insitu.check.shared_map import SharedMap


class Roll(NamedTuple):
    last: Cell
    earlier: Roll | None


Rolls = SharedMap[Roll]


def enrol(rolls: Rolls, key: int, cell: Cell, matters: Callable[[Cell], bool]) -> None:
    roll = rolls.get(key)
    while roll is not None and not matters(roll.last):
        roll = roll.earlier
    rolls.put(key, Roll(cell, roll))


def call_roll(rolls: Rolls, key: int, matters: Callable[[Cell], bool]) -> list[Cell]:
    """Those that still matter, each once. It drops the others."""
    found, roll = set(), rolls.get(key)
    while roll is not None:
        found.add(roll.last)
        roll = roll.earlier
    cells = sorted(filter(matters, found), key=lambda cell: cell.number)
    for cell in cells:
        roll = Roll(cell, roll)
    rolls.put(key, roll)
    return cells
