"""Explains the *strays*: the buffers that stay on the heap although there is an arena."""

from collections.abc import Iterator
from typing import NamedTuple

from insitu.explain.holders import Label, Labels
from insitu.explain.listing import Listing
from insitu.memory.storage import Homeless
from insitu.plan.result import Plan
from insitu.program.nodes import Function, Op


class Stray(NamedTuple):
    function: Function
    label: Label
    why: Homeless

    @property
    def cause(self) -> str:
        return self.why.value[0]

    @property
    def message(self) -> str:
        return f"{self.label.name} is not in the arena: {self.cause}"

    @property
    def remedy(self) -> str:
        return self.why.value[1]


def strays_in(plan: Plan, listing: Listing) -> Iterator[Stray]:
    """A buffer that is plainly a result is expected on the heap, and is left out."""
    for function, planned in plan.functions.items():
        if not planned.homeless:
            continue
        labels = Labels(planned, listing)
        returned = (o for op in function.returns for o in op.operands if o in planned.edits.moves)
        results = set(map(planned.buffer_of, returned))
        for node, why in planned.homeless.items():
            if isinstance(node, Op):
                yield Stray(function, labels.of_maker(node), why)
            elif node not in results:
                yield Stray(function, labels.of_buffer(node), why)
