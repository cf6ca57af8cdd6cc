"""Puts into words why the source of a slice, concat or pad was not built in its place."""

from insitu.coalesce.obstacles import Obstacle
from insitu.explain.listing import Listing, op_name
from insitu.explain.story import Pointer, Story
from insitu.plan.edits import CopyInto
from insitu.program.nodes import Buffer, Cause, Operand, Origin, Value

CAUSE = "not built in place"
USE_SLICE = "compute it into a tensor.extract_slice of the destination"

# What stood in the way, and what would remove it. `{}` is the op that makes its buffer.
_WORDS = {
    Obstacle.SWITCHED_OFF: ("forward_destinations is off", "turn that option on"),
    Obstacle.UNKNOWN_WINDOW: (
        "a size or the padding is not fixed",
        f"use static sizes and pad with one value, or {USE_SLICE}",
    ),
    Obstacle.TAKEN: ("its buffer is needed as it is, or in another place", USE_SLICE),
    Obstacle.OTHER_BLOCK: (
        "it is computed in another block",
        "compute it in the block where it is used",
    ),
    Obstacle.PART: (
        "it is part of another tensor",
        "compute the part on its own, for this use alone",
    ),
    Obstacle.SHAPE: ("it is computed in another shape, of which less or more is known", USE_SLICE),
    Obstacle.LATE_WINDOW: (
        "its place is known only after it is computed",
        "compute offsets and sizes first",
    ),
    Obstacle.LATE_DESTINATION: (
        "the destination does not exist yet when it is computed",
        "compute the destination first",
    ),
    Obstacle.SIDE_EFFECT: (
        "an assertion or an access to a memref could tell that it is written early",
        "compute it after those",
    ),
    Obstacle.PEAK: (
        "to allocate the destination that early would raise the peak",
        "compute it later",
    ),
    Obstacle.OWN_BUFFER: (
        "{} needs a buffer of its own",
        "compute it into a tensor.empty, or into a slice that nothing else reads",
    ),
    Obstacle.SOURCE_COPIED: ("it is itself a copy, made for {}", "remove that copy first"),
    Obstacle.DESTINATION_MOVED: (
        "the destination itself gets another buffer",
        "keep that in place first",
    ),
}
# By the cause for which the analysis refused the place.
_REFUSALS = {
    Cause.CONFLICT: (
        "its place is still in use then",
        "compute it after the last use of the destination's old contents",
    ),
    Cause.READ_ONLY: ("its place may not be written", "make the destination writable"),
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
    if obstacle is Obstacle.NO_DESTINATION:
        message = f"{source.op.name} stores {name} in the global's own memory"
        return Story(CAUSE, message, "keep the state in a donated argument instead")
    if isinstance(buffer, Operand):
        refusal = reason if obstacle is Obstacle.REFUSED else None
        why, remedy = _REFUSALS[refusal.cause] if refusal else _WORDS[obstacle]
        why = why.format(op_name(buffer.op))
        pointers = [Pointer("producer", "its buffer is made here", buffer.op.place)]
    else:
        why, remedy = _WORDS.get(obstacle) or _existing_buffer(source, buffer, listing)
        pointers = [Pointer("buffer", "its buffer comes from here", buffer.place)]
    if reason and reason.read:
        pointers.append(Pointer("read", "the old contents are read here", reason.read.op.place))
    message = f"{source.op.name} could not have {name} built in place: {why}"
    return Story(CAUSE, message, remedy, pointers)


def _existing_buffer(source: Operand, holder: Value, listing: Listing) -> tuple[str, str]:
    subject = "it" if holder is source.value else f"it lies in {listing.name_of(holder)}, which"
    if holder.origin is Origin.ARGUMENT:
        remedy = "let the caller put it there, and pass the larger tensor instead"
        return f"{subject} is an argument", remedy
    if holder.origin is Origin.CONSTANT:
        return f"{subject} is a constant", "fold the op, or make the constant part of a larger one"
    if holder.origin in (Origin.PHI, Origin.RETURNED):
        maker = "a call" if holder.origin is Origin.RETURNED else "a loop or branch"
        remedy = "pass a slice of the destination into it, and write the result there"
        return f"{subject} comes out of {maker}", remedy
    return f"{subject} is in other memory already", "read it from where it is"
