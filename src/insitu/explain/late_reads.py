"""Puts into words why a read that costs a copy was not moved ahead of the write."""

from insitu.explain.story import Pointer, Story
from insitu.order.clashes import clash_of, insertion_clash
from insitu.order.hindrances import Hindrances, Why
from insitu.plan.copies import operand_of
from insitu.plan.edits import CloneIfUnowned, Copy, CopyInto
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.motion import Motions
from insitu.program.nodes import Function
from insitu.support.errors import place_of

_NOT_MOVED = {
    Why.BLOCK: "the two do not stand in one block whose ops it may move",
    Why.LIMIT: "its search reached a limit",
    Why.COST: "that move alone would save nothing, or would raise the peak",
}


class LateReads:
    """Tells, for the copies of one plan, why no other order of the ops was taken."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._motions = plan, Motions()
        self._hindrances: dict[Function, Hindrances] = {}

    def amend(
        self, story: Story, plan: FunctionPlan, copy: Copy | CloneIfUnowned | CopyInto
    ) -> Story:
        """Where the way out is another order, says why insitu did not take it."""
        if not (story.is_about_order and self._plan.options.reorder):
            return story
        if plan.function not in self._hindrances:
            self._hindrances[plan.function] = Hindrances(plan, self._motions)
        if isinstance(copy, CopyInto):
            clash = insertion_clash(copy, plan)
        else:
            clash = clash_of(operand_of(copy), copy.reason)
        why, op = self._hindrances[plan.function].of(clash)
        unmoved = f"{story.remedy}; insitu keeps the order, since"
        if why is Why.UPDATE:
            remedy = "start one update from the other's result; no order lets both be in place"
        elif op is None:
            remedy = f"{unmoved} {_NOT_MOVED[why]}"
        elif why is Why.EFFECT:
            remedy = f"{unmoved} {op.name} may have an effect"
            effect = Pointer("effect", "this op holds them in their order", place_of(op.location))
            story = story._replace(pointers=[*story.pointers, effect])
        elif clash and clash.reason:
            remedy = f"read the updated tensor instead; {op.name} cannot go before the write, "
            remedy += "since it needs its result"
        else:
            remedy = f"let its place not depend on it; {op.name} cannot go first, since it needs it"
        return story._replace(remedy=remedy)
