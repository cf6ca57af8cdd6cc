"""Finds the likely reason why the source of a slice, concat or pad was not built in its place.

The plan does not keep why it made no offer, or why one was refused. So this asks the questions of
`insitu.coalesce.destinations` again, and names the first obstacle.
"""

from insitu.explain.listing import Listing, op_name
from insitu.explain.story import Pointer, Story
from insitu.program.nodes import Cause, Contents, Operand, Origin, Value
from insitu.program.views import Memref, Slice

CAUSE = "not built in place"


def landing_story(source: Operand, listing: Listing) -> Story:
    op, holder, site = source.op, source.buffer.value, source.buffer.site
    name = listing.name_of(source.value)
    if op.destination is None:
        message = f"{op.name} stores {name} in the global's own memory"
        return Story(CAUSE, message, "keep the state in a donated argument instead")
    if holder is not None:
        why, remedy = _existing_buffer(source, holder, listing)
        pointer = Pointer("buffer", "its buffer comes from here", holder.place)
    else:
        assert site is not None
        why, remedy = _own_buffer(source, site, op.destination)
        pointer = Pointer("producer", "its buffer is made here", site.op.place)
    return Story(CAUSE, f"{op.name} could not have {name} built in place: {why}", remedy, [pointer])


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


def _own_buffer(source: Operand, site: Operand, destination: Operand) -> tuple[str, str]:
    op, lands = source.op, source.lands
    use_slice = "compute it into a tensor.extract_slice of the destination"
    if lands is None:
        if op.name == "tensor.pad" and source.value.type.is_static:
            return "the padding is not fixed", "pad by static widths, with one value"
        return "a size is dynamic", f"make the sizes static, or {use_slice}"
    if site.contents is Contents.COPY:
        return f"it is itself a copy, made for {op_name(site.op)}", "remove that copy first"
    if site.reason is not None and site.op.ir is not None:
        why = f"{site.op.name} cannot work in its operand's buffer"
        if site.reason.cause is Cause.REQUESTED:
            why = f"{site.op.name} asks for a buffer of its own"
        return why, "compute it into a tensor.empty, or into a slice that nothing else reads"
    if destination.contents is Contents.COPY:
        return "the destination is itself copied here", "remove that copy first"
    if site.reason is not None and site.reason.cause is Cause.LAYOUT:
        why = "its place has gaps, and cannot be given the shape in which it is computed"
        return why, "compute it in the shape that it has here, with no reshape between"
    if source.is_settled:
        return (
            "its place is probably still in use then, or has a layout that some op cannot take",
            "compute it after the last use of the destination's old contents",
        )
    if source.location.whole.frame is not None:
        return "it is part of another tensor", "compute the part on its own, for this use alone"
    if site.op.block is not op.block:
        return "it is computed in another block", "compute it in the block where it is used"
    if isinstance(lands, Slice | Memref) and lands.known_from >= site.op.start:
        return "its place is known only after it is computed", "compute offsets and sizes first"
    if destination.named.point >= site.op.start and not destination.named.undefined:
        return "the destination is computed after it", "compute the destination first"
    return "its buffer is probably needed in another shape or place too", use_slice
