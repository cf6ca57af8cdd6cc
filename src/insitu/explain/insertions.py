"""Puts into words why the source of a slice, concat or pad was not built in its place."""

from insitu.coalesce.obstacles import USE_SLICE, Obstacle
from insitu.explain.listing import Listing, op_name
from insitu.explain.reasons import STORE_NEXT
from insitu.explain.story import Pointer, Story
from insitu.order.clashes import LATE_PLACES
from insitu.plan.edits import CopyInto
from insitu.program.nodes import Buffer, Cause, Operand, Origin, Value

CAUSE = "not built in place"
# By the cause for which the analysis refused the place.
_REFUSALS = {
    Cause.CONFLICT: (
        "its place is still in use then",
        "compute it after the last use of the destination's old contents",
    ),
    Cause.READ_ONLY: ("its place may not be written", "make the destination writable"),
    Cause.GLOBAL: ("the global may still be looked at then", STORE_NEXT),
    Cause.SHARED: ("parallel iterations share its place", USE_SLICE),
    Cause.LAYOUT: (
        "its place has a layout that some op on the way cannot take",
        "compute it in the shape that it has here, with no reshape between",
    ),
    Cause.LIMIT: ("a search reached its limit", "use fewer or simpler views of one tensor"),
}


def insertion_story(copy: CopyInto, buffer: Buffer, listing: Listing) -> Story:
    """`buffer` is the one that the source lies in."""
    source, _, obstacle, reason = copy
    name = listing.name_of(source.value)
    why, remedy = obstacle.why, obstacle.remedy
    if isinstance(buffer, Operand):
        pointers = [Pointer("producer", "its buffer is made here", buffer.op.place)]
    else:
        pointers = [Pointer("buffer", "its buffer comes from here", buffer.place)]
    if reason and obstacle is Obstacle.REFUSED:
        why, remedy = _REFUSALS[reason.cause]
    elif obstacle is Obstacle.EXISTS and isinstance(buffer, Value):
        why, remedy = _existing_buffer(source, buffer, listing)
    if reason and reason.read:
        pointers.append(Pointer("read", "the old contents are read here", reason.read.op.place))
    message = f"{op_name(source.op)} could not have {name} built in place: {why}"
    is_about_order = obstacle in LATE_PLACES or (why, remedy) == _REFUSALS[Cause.CONFLICT]
    return Story(CAUSE, message, remedy, pointers, is_about_order)


def _existing_buffer(source: Operand, holder: Value, listing: Listing) -> tuple[str, str]:
    """The obstacle and the way out, for a source in a buffer that no op here allocates."""
    subject = "it" if holder is source.value else f"it lies in {listing.name_of(holder)}, which"
    if holder.origin is Origin.ARGUMENT:
        remedy = "let the caller put it there, and pass the larger tensor instead"
        return f"{subject} is an argument", remedy
    if holder.origin in (Origin.CONSTANT, Origin.OPERAND):  # OPERAND: its op is folded.
        return f"{subject} is a constant", "fold the op, or make the constant part of a larger one"
    if holder.origin in (Origin.PHI, Origin.RETURNED):
        maker = "a call" if holder.origin is Origin.RETURNED else "a loop or branch"
        remedy = "pass a slice of the destination into it, and write the result there"
        return f"{subject} comes out of {maker}", remedy
    return f"{subject} is in other memory already", Obstacle.EXISTS.remedy
