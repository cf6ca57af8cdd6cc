"""Whether each block runs, as far as the function's arguments tell.

    scf.if %is_short { tensor.empty(%n, %n) }    // needs no room where %n is long

Invariant: a condition here holds in every run that enters its block. It may hold in others too.
"""

from typing import NamedTuple

from insitu.memory.size_rules import Integer, TripCount, countings
from insitu.memory.size_solver import Solver
from insitu.program.formula_nodes import Size
from insitu.program.integers import TRUE, bit_and, less
from insitu.program.nodes import Block, Flow
from insitu.support.editing import entry_of


class Guard(NamedTuple):
    is_chosen: Size = TRUE  # by the branches around it
    has_trips: Size = TRUE  # in the loops around it
    is_exact: bool = True  # It runs whenever both hold, unless the program stops before.
    is_obscure: bool = False  # A branch leads to it whose condition is no formula.


class Guards:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._known: dict[Block, Guard] = {}

    def of(self, block: Block) -> Guard:
        path = [block]
        while path[-1] not in self._known and (parent := path[-1].parent):
            path.append(parent.block)
        guard = Guard()
        for each in reversed(path):
            guard = self._known[each] = self._known.get(each) or self._within(guard, each)
        return guard

    def _within(self, outer: Guard, block: Block) -> Guard:
        op, obscure = block.parent, outer._replace(is_exact=False, is_obscure=True)
        if block is not block.region[0]:
            return obscure
        if op is None:
            return outer
        if op.model.traits.chooses:
            # A condition that holds is -1, so it may if `low` is, and it must if `high` is.
            low, high = self._solver.range_of(Integer(op.anchor.operands[0]))
            is_first = block.ir == entry_of(op.anchor)
            is_chosen = bit_and(outer.is_chosen, less(low, 0) if is_first else less(TRUE, high))
            return (outer if low == high else obscure)._replace(is_chosen=is_chosen)
        if op.flow is Flow.BRANCH:
            return obscure
        counters = range(len(countings(op.anchor)))
        guard = outer if counters else outer._replace(is_exact=False)
        for trips in (self._solver.range_of(TripCount(op, number)) for number in counters):
            has_trips = bit_and(guard.has_trips, less(0, trips.high))
            guard = guard._replace(
                has_trips=has_trips, is_exact=guard.is_exact and trips.exact is not None
            )
        return guard
