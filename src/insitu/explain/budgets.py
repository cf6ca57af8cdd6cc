"""Holds a plan to the limits that a build sets on its copies and its peak."""

from collections.abc import Iterator

from insitu.explain.stats import Stats, by_weight, title_of
from insitu.explain.wording import counted, exact_size_text, printable
from insitu.support.errors import InsituError, Note, SourceLocation


def overruns(
    stats: Stats, file: str, max_copies: int | None, max_peak: int | None
) -> Iterator[InsituError]:
    total, place = stats.total, SourceLocation(printable(file))
    if max_copies is not None and len(total.copies) > max_copies:
        copies = counted(len(total.copies), "copy", "copies")
        way_out = Note("each remark says what would remove its copy")
        yield InsituError(f"{copies}, but --max-copies is {max_copies}", place, [way_out])
    if max_peak is None or (total.peak is not None and total.peak <= max_peak):
        return
    limit = exact_size_text(max_peak)
    title = printable(title_of(by_weight(stats)[0]))
    if total.unknown is None:
        peak = exact_size_text(total.known_peak)
        way_out = Note("insitu report shows the buffers that make the peak")
        yield InsituError(f"{title} peaks at {peak}, but --max-peak is {limit}", place, [way_out])
    else:
        why = stats.functions[by_weight(stats)[0]].unknown or total.unknown
        message = f"the peak of {title} is unknown, so it may exceed --max-peak {limit}"
        way_out = Note("check a version with static sizes, or measure with insitu run --heap")
        yield InsituError(message, place, [Note(why.value), way_out])
