"""Explains each copy of a plan: where, how large, how often, why, and the way out."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from insitu.api.steps import make_plan
from insitu.explain.copies import Copy, Kind, copies_in
from insitu.explain.landings import landing_story
from insitu.explain.listing import Listing
from insitu.explain.reasons import Reasons
from insitu.explain.stats import Stats
from insitu.explain.story import Story
from insitu.explain.wording import shortened, size_text
from insitu.plan.result import Plan
from insitu.program.nodes import Cause, Function, Origin, Value
from insitu.support.bindings import IrOperation
from insitu.support.errors import Place

Identity = tuple[IrOperation, int, int]


@dataclass(frozen=True, slots=True)
class Explanation:
    function: Function
    copy: Copy
    place: Place
    in_loop: bool  # its own, or one around a call that leads to it
    story: Story

    @property
    def amount(self) -> str:
        type_ = self.copy.type
        return f"a {shortened(str(type_.ir))}" if type_.bytes is None else size_text(type_.bytes)

    @property
    def circumstances(self) -> list[str]:
        is_conditional = self.copy.kind is Kind.UNLESS_OWNED
        return ["in a loop"] * self.in_loop + ["if not owned at run time"] * is_conditional


def explain_copies(
    plan: Plan, stats: Stats, listing: Listing, limit: int | None = None
) -> list[Explanation]:
    """Largest first. Those of dynamic size lead, since nothing limits them."""
    copies = [(f, copy) for f, figures in stats.functions.items() for copy in figures.copies]
    copies.sort(key=lambda pair: -inf if pair[1].type.bytes is None else -pair[1].type.bytes)
    repeated, narrator = _repeated_functions(stats), _Narrator(plan, listing)
    return [
        Explanation(
            function,
            copy,
            copy.operand.op.place or function.place or Place(listing.name),
            copy.operand.op.block.loop is not None or function in repeated,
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
        operand, reasons = copy.operand, Reasons(function, self._listing)
        if copy.kind is Kind.SPELLED:
            name = self._listing.name_of(operand.value)
            message = f"{operand.op.name} only passes {name} on to another buffer"
            return Story(Cause.REQUESTED.value, message, f"use {name} itself")
        if copy.kind is Kind.LANDING:
            return landing_story(operand, self._listing)
        story, argument = reasons.story(operand), _kept_argument(copy)
        if argument is None or "writable" in function.parameters[argument.index].attributes:
            return story
        remaining = self._copies_if_donated.get(_identity(function, copy))
        if remaining is None or not story.remedy.startswith("donate"):
            return story
        # Being read-only is only the first obstacle that the analysis met.
        behind = reasons.story(remaining.operand)
        remedy = f"{story.remedy}; then also {behind.remedy}"
        reads = [pointer for pointer in behind.pointers if pointer.role == "read"]
        return story._replace(remedy=remedy, pointers=[*story.pointers, *reads])

    @cached_property
    def _copies_if_donated(self) -> dict[Identity, Copy]:
        plan = make_plan(self._plan.root, replace(self._plan.options, donate=True, verify=False))
        return {
            _identity(function, copy): copy
            for function in plan.functions
            for copy in copies_in(function)
            if copy.kind in (Kind.OUT_OF_PLACE, Kind.UNLESS_OWNED)
        }


def _kept_argument(copy: Copy) -> Value | None:
    """The argument, not donated, that the copy is blamed on."""
    reason = copy.operand.reason
    if (
        reason is None
        or reason.value is None
        or reason.cause not in (Cause.READ_ONLY, Cause.RESULT)
    ):
        return None
    value = reason.value
    return value if value.origin is Origin.ARGUMENT and value.read_only else None


def _identity(function: Function, copy: Copy) -> Identity:
    """The same for one copy in two plans. The op's own hash would cost all of its operands."""
    return function.ir, copy.operand.op.start, copy.operand.index
