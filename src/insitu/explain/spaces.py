"""Names a module's memory spaces, and tells the most bytes that each has to hold."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from insitu.memory.provisions import is_public
from insitu.plan.occupancy import (
    Holder,
    Inventories,
    Occupancy,
    Scope,
    Unknown,
    occupancies,
)
from insitu.plan.result import Plan
from insitu.program.nodes import Function
from insitu.program.types import Mark

DEFAULT = "default"
Memory = dict[Function, Occupancy]  # callees before their callers


def space_name(space: Mark | None) -> str:
    """As MLIR prints it. An integer goes without its type, which tells no two spaces apart."""
    if space is None:
        return DEFAULT
    name = re.sub(r"^(-?\d+) : \w+$", r"\1", str(space.ir))
    return DEFAULT if name == "0" else name


def spaces_in(plan: Plan) -> dict[str, set[Mark | None]]:
    """The memory spaces of the plan's buffers, by name, with the default space first."""
    found: set[Mark | None] = set()
    for planned in plan.functions.values():
        found.update(type_.space for type_ in planned.types.values())
        found.update(alloc.type.space for alloc in planned.edits.allocs.values())
        found.update(each.type.space for each in planned.edits.storages.get(None, ()))
    names: dict[str, set[Mark | None]] = {DEFAULT: {None}}
    for space in sorted(found, key=space_name):
        names.setdefault(space_name(space), set()).add(space)
    return names


class SpacePeak(NamedTuple):
    function: Function  # whose call makes it
    memory: Occupancy  # of that function
    others: int = 0  # in the global workspaces of other functions

    @property
    def known(self) -> int:
        return self.memory.usage.peak + self.others

    @property
    def unknown(self) -> Unknown | None:
        return self.memory.unknown

    @property
    def peak(self) -> int | None:
        return None if self.unknown else self.known


def peak_in(
    plan: Plan,
    spaces: set[Mark | None],
    measured: Callable[[Memory], Memory] = dict,
    inventories: Inventories | None = None,
) -> SpacePeak | None:
    """The peak in these spaces. It counts the stack, and the global workspaces of all functions."""
    planned = occupancies(plan, Scope(spaces, plan.options.buffer_alignment), inventories)
    memory = measured(planned)
    in_globals = {
        function: span.size
        for function, occupancy in planned.items()
        for span in occupancy.spans
        if span.holder is Holder.GLOBAL and isinstance(span.size, int)
    }
    always = sum(in_globals.values())
    # A private function's workspace is part of a global one, so that function counts only at its
    # calls.
    roots = [
        f for f in memory if not (in_globals and plan.provisions[f].parameters) or is_public(f)
    ]
    return highest(SpacePeak(f, memory[f], always - in_globals.get(f, 0)) for f in roots)


def highest(callees_first: Iterable[SpacePeak]) -> SpacePeak | None:
    """The highest peak, where an unknown one beats all. A caller wins a tie with its callee."""
    return max(
        reversed(list(callees_first)),
        key=lambda each: (each.unknown is not None, each.known, each.memory.usage.peak),
        default=None,
    )


def peaks_by_space(plan: Plan) -> dict[str, SpacePeak]:
    known = Inventories()
    peaks = {
        name: peak_in(plan, spaces, inventories=known) for name, spaces in spaces_in(plan).items()
    }
    return {name: peak for name, peak in peaks.items() if peak is not None}
