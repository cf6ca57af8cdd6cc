"""Follows which cells may point into which held buffers, as part of the simulation in `owners`.

    %c = arith.select %p, %a, %b   // with no move, %c *borrows* from its *lenders* %a and %b,
    tensor.extract %c[%i]          // so it *dangles* once either is freed

A borrower of a borrower has all the lenders of that one, which is quadratic along a chain. So many
lenders are tied into a *bundle*: a cell with no memory, which borrows from them and lends in their
stead. A back edge unties those of its loop, since the next trip ties them anew.

Invariant: a live cell that may point into a held buffer has it as a lender, or has a bundle that
leads to it. One that may point into a freed buffer dangles.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.check.cell_lists import CellLists, add_cell, sift_cells
from insitu.check.cells import FOR_EVER, Cell, Relation, related
from insitu.check.shared_map import SharedMap
from insitu.program.nodes import Block, Op
from insitu.support.graphs import closure

FEW_LENDERS = 4


class End(NamedTuple):
    """Where a buffer was let go."""

    how: str
    at: Op | Block


def bundle_for(cell: Cell, number: int) -> Cell:
    return Cell(number, cell.point, cell.buffer, last=FOR_EVER)


def is_bundle(cell: Cell) -> bool:
    return cell.last == FOR_EVER


@dataclass(slots=True)
class Loans:
    lenders: Relation = field(default_factory=Relation)
    borrowers: CellLists = field(default_factory=CellLists)  # the reverse
    dangling: SharedMap[End] = field(default_factory=SharedMap)

    def copy(self) -> Loans:
        return Loans(self.lenders.copy(), self.borrowers.copy(), self.dangling.copy())

    def lend(self, lenders: frozenset[Cell], cell: Cell, point: int) -> None:
        """From `point` on, `cell` may point into these too."""
        self.lenders.put(cell.number, related(self.lenders, cell) | lenders)
        for lender in lenders:
            add_cell(self.borrowers, lender.number, cell, lambda other: other.is_live_at(point))

    def bind(self, cell: Cell, lenders: frozenset[Cell]) -> None:
        """It comes into being, and may point into just these."""
        self.lenders.put(cell.number, None)
        self.lend(lenders, cell, cell.point)

    def untied(self, lenders: frozenset[Cell], since: int) -> frozenset[Cell]:
        """Without the bundles from that point on."""

        def is_untied(cell: Cell) -> bool:
            return is_bundle(cell) and cell.point >= since

        reached = closure(lenders, lambda c: related(self.lenders, c) if is_untied(c) else ())
        return frozenset(cell for cell in reached if not is_untied(cell))

    def take_borrowers(self, lender: Cell) -> list[Cell]:
        """Ends its loans, and gives the cells that may have pointed into it."""
        borrowers = self._borrowers(lender)
        for cell in borrowers:
            self.lenders.put(cell.number, related(self.lenders, cell) - {lender})
        return borrowers

    def free(self, lender: Cell, end: End) -> list[Cell]:
        """Gives it, and the bundles that go with it."""
        gone = [lender]
        for each in gone:
            for cell in self._borrowers(each):
                self.lenders.put(cell.number, None)
                if is_bundle(cell):
                    gone.append(cell)
                else:
                    self.dangling.put(cell.number, end)
        return gone

    def _borrowers(self, lender: Cell) -> list[Cell]:
        if self.borrowers.get(lender.number) is None:
            return []
        found = sift_cells(
            self.borrowers, lender.number, lambda c: lender in related(self.lenders, c)
        )
        self.borrowers.put(lender.number, None)
        return found

    def behind(self, lenders: Iterable[Cell], seen: set[Cell]) -> list[Cell]:
        """These and all that their bundles lead to, but for those `seen`, which it adds to."""
        found, pending = [], list(lenders)
        while pending:
            if (cell := pending.pop()) not in seen:
                seen.add(cell)
                found.append(cell)
                pending += related(self.lenders, cell) if is_bundle(cell) else ()
        return sorted(found, key=lambda cell: cell.number)

    def merge(self, arriving: Loans, cells: list[Cell], point: int) -> bool:
        """Tells whether it grew. `cells` has each by its number."""
        grew = False
        for number, end in arriving.dangling.beyond(self.dangling):
            if cells[number].is_live_at(point) and self.dangling.get(number) is None:
                self.dangling.put(number, end)
                grew = True
        for number, lenders in arriving.lenders.beyond(self.lenders):
            cell = cells[number]
            if cell.is_live_at(point) and (new := lenders - related(self.lenders, cell)):
                self.lend(new, cell, point)
                grew = True
        return grew
