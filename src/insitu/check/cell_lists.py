"""Linked lists of cells, as part of a simulation's state, that cost nothing to copy or to add to.

A cell that no longer matters is not searched for. It is dropped when a walk comes by.

Invariant: a list has every cell that was put on it and still matters. It may have others too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from insitu.check.cells import Cell
from insitu.check.shared_map import SharedMap


class Link(NamedTuple):
    cell: Cell
    earlier: Link | None


CellLists = SharedMap[Link]


def add_cell(lists: CellLists, key: int, cell: Cell, matters: Callable[[Cell], bool]) -> None:
    link = lists.get(key)
    while link is not None and not matters(link.cell):
        link = link.earlier
    lists.put(key, Link(cell, link))


def sift_cells(lists: CellLists, key: int, matters: Callable[[Cell], bool]) -> list[Cell]:
    """Those that still matter, each once. It drops the others."""
    found, link = set(), lists.get(key)
    while link is not None:
        found.add(link.cell)
        link = link.earlier
    cells = sorted(filter(matters, found), key=lambda cell: cell.number)
    for cell in cells:
        link = Link(cell, link)
    lists.put(key, link)
    return cells
