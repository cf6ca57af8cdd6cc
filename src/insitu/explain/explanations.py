"""Explains each copy of a plan: where, how large, how often, why, and the way out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from insitu.api.steps import make_plan
from insitu.coalesce.obstacles import Obstacle
from insitu.explain.deliveries import delivery_story
from insitu.explain.insertions import insertion_story
from insitu.explain.late_reads import LateReads
from insitu.explain.listing import Listing
from insitu.explain.reasons import DONATE, Reasons
from insitu.explain.stats import Stats
from insitu.explain.story import Story
from insitu.explain.wording import shortened, size_text
from insitu.plan.copies import Copy, Delivered, Spelled, condition_of, copies_in, operand_of
from insitu.plan.edits import CopyInto
from insitu.plan.result import Plan
from insitu.program.nodes import Cause, Function
from insitu.support.errors import SourceLocation


@dataclass(frozen=True, slots=True)
class Explanation:
    function: Function
    copy: Copy
    place: SourceLocation
    in_loop: bool  # It stands in a loop, or its function is called from one.
    story: Story

    @property
    def amount(self) -> str:
        type_ = self.copy.tensor
        return f"a {shortened(str(type_.ir))}" if type_.bytes is None else size_text(type_.bytes)

    @property
    def circumstances(self) -> list[str]:
        found = ["in a loop"] if self.in_loop else []
        if condition := condition_of(self.copy):
            found.append(condition)
        return found


def explain_copies(
    plan: Plan, stats: Stats, listing: Listing, limit: int | None = None
) -> list[Explanation]:
    """Largest first. Those of dynamic size lead, since nothing limits them."""
    copies = [(f, copy) for f, figures in stats.functions.items() for copy in figures.copies]
    copies.sort(key=lambda pair: -inf if pair[1].tensor.bytes is None else -pair[1].tensor.bytes)
    repeated, narrator = _repeated_functions(stats), _Narrator(plan, listing)
    return [
        Explanation(
            function,
            copy,
            operand_of(copy).op.place or function.place or SourceLocation(listing.name),
            copy.at.op.block.loop is not None or function in repeated,
            narrator.story(function, copy),
        )
        for function, copy in copies[:limit]
    ]


def _repeated_functions(stats: Stats) -> set[Function | None]:
    """The functions that are recursive, or that a loop calls, directly or not."""
    repeated: set[Function | None] = {f for f in stats.memory if f.recursive}
    for function in reversed(stats.memory):
        for call in function.calls:
            if function in repeated or call.block.loop is not None:
                repeated.add(function.callee(call))
    return repeated


class _Narrator:
    """Tells the story of each copy of one plan."""

    def __init__(self, plan: Plan, listing: Listing) -> None:
        self._plan, self._listing, self._late_reads = plan, listing, LateReads(plan)

    def story(self, function: Function, copy: Copy) -> Story:
        story = self._first_story(function, copy)
        # Advice to donate is tried out: being read-only may be only the first of two obstacles.
        remaining = story.remedy.endswith(DONATE) and self._donated_copies.get(operand_of(copy).key)
        if not remaining:
            return story
        behind = self._donated._first_story(*remaining)
        remedy = f"{story.remedy}; then also {behind.remedy}"
        reads = [pointer for pointer in behind.pointers if pointer.role in ("read", "effect")]
        return story._replace(remedy=remedy, pointers=[*story.pointers, *reads])

    def _first_story(self, function: Function, copy: Copy) -> Story:
        planned, listing = self._plan.functions[function], self._listing
        options = self._plan.options
        if isinstance(copy, Spelled):
            name = listing.name_of(copy.at.value)
            message = f"{copy.at.op.name} only passes {name} on to another buffer"
            return Story(Cause.REQUESTED.value, message, f"use {name} itself")
        if isinstance(copy, Delivered):
            return delivery_story(copy.edit, planned, options, listing)
        if isinstance(copy, CopyInto) and copy.obstacle is not Obstacle.NEEDED:
            story = insertion_story(copy, planned.buffer_of(copy.at), listing)
        else:
            story = Reasons(planned, options, listing).story(operand_of(copy), copy.reason)
        return self._late_reads.amend(story, planned, copy)

    @cached_property
    def _donated(self) -> "_Narrator":
        """The narrator under --donate. It reads the module anew, as the order may differ."""
        options = replace(self._plan.options, donate=True, verify=False, extensions=())
        return _Narrator(make_plan(self._plan.root, options), self._listing)

    @cached_property
    def _donated_copies(self) -> dict[Hashable, tuple[Function, Copy]]:
        return {
            operand_of(copy).key: (function, copy)
            for function, planned in self._donated._plan.functions.items()
            for copy in copies_in(planned)
            if not isinstance(copy, CopyInto | Spelled)
        }
