"""Holds a plan to the limits that a build sets on its copies and its peaks."""

from collections.abc import Iterator, Sequence

from insitu.explain.holders import Labels
from insitu.explain.listing import Listing
from insitu.explain.peaks import Peak
from insitu.explain.spaces import DEFAULT, SpacePeak, highest, peak_in, space_name, spaces_in
from insitu.explain.stats import Stats, by_weight, title_of
from insitu.explain.tenancy import tenants_of
from insitu.explain.wording import counted, exact_size_text, printable, shortened, size_text
from insitu.plan.occupancy import Holder, Unknown
from insitu.plan.result import Plan
from insitu.program.types import Mark
from insitu.support.bindings import bindings_of
from insitu.support.errors import Diagnostic, Note, SourceLocation, UsageError

MAX_HOLDERS = 5

PeakLimit = tuple[str | None, int]  # a memory space as the user spelled it, or None for all


def overruns(
    stats: Stats, listing: Listing, max_copies: int | None, peaks: Sequence[PeakLimit]
) -> Iterator[Diagnostic]:
    """An error for each limit that the plan exceeds, and a warning for each unused space."""
    plan, total, place = stats.plan, stats.total, SourceLocation(printable(listing.name))
    if max_copies is not None and len(total.copies) > max_copies:
        copies = counted(len(total.copies), "copy", "copies")
        way_out = Note("insitu explain says what would remove each copy")
        yield Diagnostic("error", f"{copies}, but --max-copies is {max_copies}", place, (way_out,))
    for text, limit in peaks:
        if text is None:
            peak = _whole_peak(stats)
            where = ""
        else:
            spaces = spaces_in(plan)
            known = Note(printable(f"the module's memory spaces are: {', '.join(spaces)}"))
            name = text if text in spaces else _canonical(text, plan, known)
            if name not in spaces:
                message = printable(f"--max-peak names the space {name}, in which no buffer lies")
                yield Diagnostic("warning", message, place, (known,))
                continue
            peak = peak_in(plan, spaces[name], stats.measured)
            where = printable(f" in space {name}")
        if peak is not None and (peak.peak is None or peak.peak > limit):
            message, notes = _overrun(plan, peak, limit, where, listing)
            yield Diagnostic("error", message, place, tuple(notes))


def _whole_peak(stats: Stats) -> SpacePeak | None:
    if not stats.sizes:
        return next((SpacePeak(f, stats.memory[f]) for f in by_weight(stats)), None)
    return highest(SpacePeak(*each) for each in stats.measured(stats.memory).items())


def _canonical(text: str, plan: Plan, known: Note) -> str:
    """The name of the space that the user's text stands for, as `space_name` spells it."""
    ir = bindings_of(plan.root)
    try:
        return space_name(Mark(ir.Attribute.parse(printable(text), plan.root.context)))
    except ir.MLIRError:
        spelled = printable(shortened(text))
        message = f"--max-peak names the space {spelled}, which is no attribute and not '{DEFAULT}'"
        raise UsageError(message, notes=[known]) from None


def _overrun(
    plan: Plan, peak: SpacePeak, most: int, where: str, listing: Listing
) -> tuple[str, list[Note]]:
    title, limit = printable(title_of(peak.function)), exact_size_text(most)
    if peak.unknown is not None:
        message = f"the peak of {title}{where} is unknown, so it may exceed --max-peak {limit}"
        way_out = "check a version with static sizes, or measure with insitu run --heap"
        if peak.unknown is Unknown.DYNAMIC:
            way_out = "give the largest sizes with --arg-size, under --out-params --workspace"
        return message, [Note(peak.unknown.value), Note(way_out)]
    message = f"{title} peaks at {exact_size_text(peak.known)}{where}, but --max-peak is {limit}"
    notes = list(_holders(plan, peak, listing)) if peak.memory.usage.peak else []
    if peak.others:
        notes.append(Note(f"{size_text(peak.others)}: the global workspaces of other functions"))
    return message, [*notes, Note("insitu report shows the memory over the whole program")]


def holders_of_peak(stats: Stats, listing: Listing) -> Iterator[Note]:
    """A note for each of the largest buffers at the highest peak, and one for the stack."""
    for function in by_weight(stats)[:1]:
        if stats.memory[function].usage.peak:
            yield from _holders(stats.plan, SpacePeak(function, stats.memory[function]), listing)
    if stats.total.stack:
        yield Note(f"{size_text(stats.total.stack)}: the stack")


def _holders(plan: Plan, peak: SpacePeak, listing: Listing) -> Iterator[Note]:
    labels = Labels(plan.functions[peak.function], listing)
    held = Peak(peak.memory, tenants_of(plan, peak.function, labels), labels).held()
    for size, (name, type_, place), holder in held[:MAX_HOLDERS]:
        parts = (name, type_, "" if holder is Holder.BUFFER else holder.value)
        place = place and place._replace(file=printable(place.file))
        yield Note(printable(f"{size_text(size)}: {', '.join(filter(None, parts))}"), place)
    if rest := held[MAX_HOLDERS:]:
        size = sum(each.size for each in rest)
        yield Note(f"{size_text(size)}: {counted(len(rest), 'more item')}")
