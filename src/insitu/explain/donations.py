"""Explains the donated arguments that no result took, from the reasons that planning kept."""

from collections.abc import Iterator
from typing import NamedTuple

from insitu.explain.listing import Listing, op_name
from insitu.explain.story import Pointer, Story
from insitu.plan.idle_arguments import Idle, Why
from insitu.plan.result import Plan
from insitu.program.nodes import Function, Op, Value

# For each reason: its name in the JSON, what it means, and what would change it.
_WORDS = {
    Why.SWITCHED_OFF: (
        "switched off",
        "the options leave each result where the program puts it",
        "turn overwrite_inputs, deallocate and the analysis on",
    ),
    Why.CONVENTION: (
        "convention",
        "the function is recursive, or its address is taken",
        "make it the destination of the result",
    ),
    Why.CALLERS: (
        "callers",
        "a call in this module may need what it passes",
        "pass a tensor that has no other use",
    ),
    Why.SEEN: ("materialized", "a tensor is materialized in it", "return that tensor"),
    Why.DYNAMIC: (
        "dynamic size",
        "its size is dynamic, and no elementwise op turns it into a result",
        "make it the destination of the result",
    ),
    Why.NO_RESULT: ("no result", "no result has its element type and number of elements", ""),
    Why.LAYOUT: (
        "layout",
        "it is empty, or its layout or memory space is not that of a result of its size",
        "",
    ),
    Why.TAKEN: (
        "taken",
        "each result of its size lies in another argument, as {result} does in {value}",
        "",
    ),
    Why.FIXED: (
        "made elsewhere",
        "{result} may lie in {value}, which cannot be built in another place",
        "compute the result with an op that has a destination, on every path",
    ),
    Why.IN_USE: (
        "in use",
        "it is still in use{used} when {result} is made{made}",
        "finish with it before the result is made",
    ),
    Why.SWAPPED: (
        "swapped",
        "the loop of {result} still reads the old value{used} when it makes the new one{made}",
        "end each trip with an elementwise op",
    ),
    Why.STOP: (
        "may stop",
        "an assertion or an unknown op may stop the program after {result} is made{made}",
        "make the result after that op",
    ),
    Why.REFUSED: (
        "refused",
        "{result} cannot work there all the way from where it is made{made}",
        "make it the destination of the result",
    ),
    Why.COSTS: ("costs more", "to build {result} there would add a copy or raise the peak", ""),
    Why.LIMIT: (
        "search limit",
        "the search ended before {result} was tried there",
        "make it the destination of the result",
    ),
}


class Untaken(NamedTuple):
    function: Function
    argument: Value
    result: int | None  # the one that came closest
    story: Story


def untaken_in(plan: Plan, listing: Listing) -> Iterator[Untaken]:
    """A private function may write to every argument, so only those that it marks count."""
    for function, planned in plan.functions.items():
        idle_arguments = (planned.idle_arguments or {}).items()
        for argument, idle in sorted(idle_arguments, key=lambda pair: pair[0].index):
            is_marked = "writable" in function.parameters[argument.index].attributes
            if is_marked or not function.is_private:
                yield Untaken(function, argument, idle.result, _story(argument, idle, listing))


def _story(argument: Value, idle: Idle, listing: Listing) -> Story:
    cause, why, remedy = _WORDS[idle.why]
    user, pointers = idle.use.op if idle.use else None, []
    if idle.use is not None:
        message = f"{op_name(idle.use.op)} uses {listing.name_of(idle.use.value)} in that memory"
        pointers.append(Pointer("read", message, idle.use.op.place))
    if idle.made_by is not None:
        message = f"{op_name(idle.made_by)} needs a buffer for result {idle.result}"
        pointers.append(Pointer("producer", message, idle.made_by.place))
    why = why.format(
        result=f"result {idle.result}",
        value=listing.name_of(idle.value) if idle.value else "other memory",
        used=_on_line(user),
        made=_on_line(idle.made_by),
    )
    message = f"no result takes the donated {listing.name_of(argument)}: {why}"
    return Story(cause, message, remedy, pointers)


def _on_line(op: Op | None) -> str:
    place = op and op.place
    return f" on line {place.line}" if place and place.line else ""
