"""A relation between cells that is part of a simulation's state.

Invariant: only pairs with a dead cell are ever dropped, which keeps it small.
"""

from collections.abc import Iterable

from insitu.check.cells import Cell
from insitu.check.shared_map import SharedMap

Relation = SharedMap[frozenset[Cell]]  # by the number of the first cell of each pair

NONE: frozenset[Cell] = frozenset()


def related(relation: Relation, cell: Cell) -> frozenset[Cell]:
    return relation.get(cell.number) or NONE


def live(cells: Iterable[Cell], point: int) -> frozenset[Cell]:
    return frozenset([cell for cell in cells if cell.point <= point <= cell.last])
