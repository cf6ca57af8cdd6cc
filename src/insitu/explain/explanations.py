"""Explains each copy of a plan: where, how large, how often, why, and the way out."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

from insitu.api.steps import plan_again
from insitu.coalesce.obstacles import Obstacle
from insitu.explain.deliveries import delivery_story
from insitu.explain.insertions import insertion_story
from insitu.explain.listing import Listing
from insitu.explain.reasons import DONATE, Reasons
from insitu.explain.stats import Stats
from insitu.explain.story import Story
from insitu.explain.wording import shortened, size_text
from insitu.plan.copies import Copy, Delivered, Spelled, condition_of, operand_of
from insitu.plan.edits import CopyInto
from insitu.plan.result import Plan
from insitu.program.nodes import Cause, Function
from insitu.support.errors import SourceLocation


@dataclass(frozen=True, slots=True)
class Explanation:
    function: Function
    copy: Copy
    place: SourceLocation
    in_loop: bool  # its own, or one around a call that leads to it
    story: Story

    @property
    def amount(self) -> str:
        type_ = self.copy.tensor
        return f"a {shortened(str(type_.ir))}" if type_.bytes is None else size_text(type_.bytes)

    @property
    def circumstances(self) -> list[str]:
        return ["in a loop"] * self.in_loop + [*filter(None, [condition_of(self.copy)])]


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
    repeated: set[Function | None] = {f for f in stats.memory if f.recursive}
    for function in reversed(stats.memory):
        for call in function.calls:
            if function in repeated or call.block.loop is not None:
                repeated.add(function.callee(call))
    return repeated


class _Narrator:
    def __init__(self, plan: Plan, listing: Listing) -> None:
        self._plan = plan
        self._listing = listing

    def story(self, function: Function, copy: Copy) -> Story:
        planned = self._plan.functions[function]
        if isinstance(copy, Spelled):
            name = self._listing.name_of(copy.at.value)
            message = f"{copy.at.op.name} only passes {name} on to another buffer"
            return Story(Cause.REQUESTED.value, message, f"use {name} itself")
        if isinstance(copy, CopyInto) and copy.obstacle is not Obstacle.NEEDED:
            return insertion_story(copy, planned.buffer_of(copy.at), self._listing)
        operand = operand_of(copy)
        if isinstance(copy, Delivered):
            story = delivery_story(copy.edit, planned, self._plan.options, self._listing)
        else:
            story = Reasons(planned, self._plan.options, self._listing).story(operand, copy.reason)
        if not story.remedy.endswith(DONATE):
            return story
        # Being read-only is only the first obstacle that the analysis met.
        donated = self._donated.functions[function]
        remaining = donated.edits.copies.get(operand) or donated.edits.clones.get(operand)
        options, deliver = self._donated.options, donated.edits.deliveries.get(operand)
        if remaining is not None:
            behind = Reasons(donated, options, self._listing).story(operand, remaining.reason)
        elif deliver is not None and deliver.detour is not None:
            behind = delivery_story(deliver, donated, options, self._listing)
        else:
            return story
        remedy = f"{story.remedy}; then also {behind.remedy}"
        reads = [pointer for pointer in behind.pointers if pointer.role == "read"]
        return story._replace(remedy=remedy, pointers=[*story.pointers, *reads])

    @cached_property
    def _donated(self) -> Plan:
        return plan_again(self._plan, donate=True)
