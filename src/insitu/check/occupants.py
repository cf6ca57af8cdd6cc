"""Follows which held buffers may lie in each slot of a pool, as part of the simulation in `owners`.

A member whose draw names its slot lies in that one. Any other, such as a phi, is *loose*: it may
lie in any slot of its pool.

Invariant: each held member is on the lists of all the slots that it may lie in.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, count

from insitu.check.cell_lists import CellLists, add_cell, sift_cells
from insitu.check.cells import Cell
from insitu.memory.storage import Draw, Pool, Slot
from insitu.plan.edits import Edits

IsHeld = Callable[[Cell], bool]


class Occupants:
    def __init__(self, edits: Edits) -> None:
        self._edits = edits
        served: dict[Slot, list[Pool]] = defaultdict(list)
        for pool in chain.from_iterable(edits.pools.values()):
            for slot in pool.slots:
                served[slot].append(pool)
        # The keys of the lists. Slots that serve the same pools share those for all and for loose
        # members, so that a pool of many slots has few.
        keys = count()
        self._named = {slot: next(keys) for slot in served}
        self._all: dict[Pool, list[int]] = defaultdict(list)
        self._loose: dict[Pool, list[int]] = defaultdict(list)
        for sharing in dict.fromkeys(map(tuple, served.values())):
            of_all, of_loose = next(keys), next(keys)
            for pool in sharing:
                self._all[pool].append(of_all)
                self._loose[pool].append(of_loose)

    def add(self, cell: Cell, lists: CellLists, is_held: IsHeld) -> None:
        if pool := self._edits.pool_of.get(cell.buffer):
            named = self._named_by(self._edits.draws.get(cell.buffer))
            for key in (*self._all[pool], *(named or self._loose[pool])):
                add_cell(lists, key, cell, is_held)

    def in_the_way(self, draw: Draw, lists: CellLists, is_held: IsHeld) -> Iterator[Cell]:
        """The held buffers whose slot it may take."""
        pool, pool_of = draw.pool, self._edits.pool_of
        if named := self._named_by(draw):
            keys, avoided = [*named, *self._loose[pool]], set()
        else:
            keys, avoided = self._all[pool], {b for b in draw.avoids if pool_of.get(b) is pool}
        held = (cell for key in keys for cell in sift_cells(lists, key, is_held))
        return (cell for cell in held if cell.buffer not in avoided)

    def _named_by(self, draw: Draw | None) -> list[int]:
        if draw is None or draw.slot is None:
            return []
        return [self._named[draw.pool.slots[draw.slot]]]
