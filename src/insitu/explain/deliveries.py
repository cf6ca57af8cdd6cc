"""Puts into words why a result is copied to its out param, and what would build it there."""

from insitu.explain.listing import Listing
from insitu.explain.reasons import Reasons
from insitu.explain.story import Pointer, Story
from insitu.memory.storage import Deliver, Detour, Source
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Cause, Origin, Value
from insitu.support.options import Options


def delivery_story(
    deliver: Deliver, plan: FunctionPlan, options: Options, listing: Listing
) -> Story:
    operand, detour = deliver.at, deliver.detour
    assert detour is not None
    (why, remedy), holder = detour.value, plan.buffer_of(operand)
    if detour is Detour.GIVEN and isinstance(holder, Value):
        name = listing.name_of(holder)
        if plan.is_constant(holder):
            why = f"it lies in the constant {name}"
        elif holder.origin is Origin.ARGUMENT:
            why = f"it lies in the argument {name}"
            reasons = Reasons(plan, options, listing)
            if reasons.is_kept_by_caller(holder):
                remedy = reasons.donation(holder)
    goal = "its out param" if deliver.out.source is Source.OUT_PARAM else "the returned buffer"
    result = f"result {operand.index} ({listing.name_of(operand.value)})"
    place = holder.place if isinstance(holder, Value) else holder.op.place
    origin = Pointer("buffer", "the buffer comes from here", place)
    return Story(Cause.RESULT.value, f"{result} is not built in {goal}: {why}", remedy, [origin])
