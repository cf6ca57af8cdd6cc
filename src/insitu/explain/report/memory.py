"""The parts of the page on one function's memory: its course, its peak, and its arena."""

from heapq import nlargest

from insitu.explain.listing import Listing
from insitu.explain.occupancy import Holder, Occupancy, Span
from insitu.explain.report.charts import Box, Chart
from insitu.explain.report.holders import Labels
from insitu.explain.report.markup import Html, aside, join, table, tag
from insitu.explain.report.quotes import Quotes
from insitu.explain.wording import counted, size_text
from insitu.memory.lifetimes import Lifetime
from insitu.plan.result import FunctionPlan
from insitu.support.usage import Usage

MAX_AT_PEAK = 200
OPEN_AT_PEAK = 8  # The others are folded away.
MAX_BOXES = 20_000
SHADES = 5


def live_memory(plan: FunctionPlan, memory: Occupancy, quotes: Quotes) -> Html:
    usage, parts = memory.usage, []
    if memory.unknown:
        unsized = counted(sum(not isinstance(span.size, int) for span in memory.spans), "item")
        text = f"The peak is unknown: {memory.unknown.value}. This leaves out {unsized} of"
        parts.append(tag("p", f"{text} unknown size.", class_="warning"))
    if not usage.peak:
        return join([*parts, aside("It allocates nothing of a known size.")])
    sized = [(span.size, span) for span in memory.spans if isinstance(span.size, int) and span.size]
    # Room that is allocated but holds no tensor: idle buffers, and the gaps in an arena.
    used = [(s.start, s.end, n) for n, s in sized if s.holder not in (Holder.IDLE, Holder.ARENA)]
    tenants = _tenants(plan)
    used += [(life.start, life.end, life.bytes or 0) for life in tenants]
    point = _point_of_peak(plan, usage, Usage(used))
    chart = Chart(plan, usage.peak, quotes.listing.name)
    picture = chart.svg(
        "Live memory over the program",
        chart.levels(((s.start, s.end, n) for n, s in sized), "allocated"),
        chart.levels(used, "used"),
        chart.marker(point, usage.peak, f"peak {size_text(usage.peak)}"),
    )
    keys = {"used": "in use", "allocated": "allocated, but idle"}
    legend = aside(*(tag("span", text, class_=f"key {style}") for style, text in keys.items()))
    held = [(size, span) for size, span in sized if span.start <= point < span.end]
    held = _with_arena_opened(held, [life for life in tenants if life.start <= point < life.end])
    return join([*parts, picture, legend, _peak_table(plan, held, usage.peak, quotes)])


def _point_of_peak(plan: FunctionPlan, allocated: Usage, used: Usage) -> int:
    """Where the peak lasts a while, as beside an arena, the moment at which most is in use."""
    peak, first = allocated.peak, allocated.points[allocated.levels.index(allocated.peak)]
    if plan.edits.arena is None:
        return first
    at_peak = [
        (level, -point)
        for point, level in zip(used.points, used.levels, strict=True)
        if allocated.levels[allocated.position(point + 1) - 1] == peak
    ]
    return -max(at_peak)[1] if at_peak else first


def _with_arena_opened(
    held: list[tuple[int, Span]], inside: list[Lifetime]
) -> list[tuple[int, Span]]:
    """Lists the buffers in the arena one by one, and leaves it only the room between them."""
    sizes = [life.bytes or 0 for life in inside]
    opened = [(n - sum(sizes) if span.holder is Holder.ARENA else n, span) for n, span in held]
    opened += [
        (size, Span(life.start, life.end, size, Holder.ARENA, life.buffer))
        for size, life in zip(sizes, inside, strict=True)
    ]
    return [(size, span) for size, span in opened if size]


def _peak_table(
    plan: FunctionPlan, held: list[tuple[int, Span]], peak: int, quotes: Quotes
) -> Html:
    labels, rows = Labels(plan, quotes.listing), []
    for size, span in nlargest(MAX_AT_PEAK, held, key=lambda pair: pair[0]):
        name, type_, place = labels.of_span(span)
        share = tag("span", class_="bar", style=f"width:{100 * size / peak:.1f}%")
        where = quotes.link(place) if place else ""
        what = [tag("code", name), tag("code", type_), span.holder.value, where]
        rows.append([*what, size_text(size), tag("span", share, class_="track")])
    headings, numeric = ("holds", "type", "kind", "line", "size", "share of the peak"), range(4, 5)
    parts = [
        tag("h4", f"At the peak: {counted(len(held), 'item')}"),
        table(headings, rows[:OPEN_AT_PEAK], numeric),
    ]
    if rest := rows[OPEN_AT_PEAK:]:
        summary = f"{len(held) - OPEN_AT_PEAK:,} more"
        summary += f", of which the largest {len(rest)} are here" * (len(held) > MAX_AT_PEAK)
        parts.append(tag("details", tag("summary", summary), table(headings, rest, numeric)))
    return join(parts)


def _tenants(plan: FunctionPlan) -> list[Lifetime]:
    arena = plan.edits.arena
    inside = {at for at, alloc in plan.edits.allocs.items() if arena and alloc.storage is arena}
    return [life for life in plan.lifetimes() if life.buffer in inside] if inside else []


def arena_map(plan: FunctionPlan, listing: Listing, *, is_requested: bool) -> Html:
    """`plan` is made with an arena, whether or not the user asked for one."""
    title = tag("h4", "Arena" if is_requested else "Arena, as --arena would pack it")
    if plan.edits.arena is None:
        return join([title, aside("None: the function has no temporaries of a fixed size.")])
    size, tenants = plan.edits.arena.bytes, _tenants(plan)
    if not isinstance(size, int):
        return join([title, aside("Its size and its offsets are computed on entry.")])
    labels, chart = Labels(plan, listing), Chart(plan, size, listing.name)
    allocs = plan.edits.allocs.items()
    offsets: dict[object, int] = {at: a.offset for at, a in allocs if isinstance(a.offset, int)}
    shapes = []
    for number, life in enumerate(nlargest(MAX_BOXES, tenants, key=lambda life: life.bytes or 0)):
        (name, type_, place), offset = labels.of_buffer(life.buffer), offsets[life.buffer]
        text = f"{name}: {type_}, {size_text(life.bytes or 0)} at offset {offset:,}"
        text += f", line {place.line}" if place else ""
        box = Box(life.start, life.end, offset, life.bytes or 0, text)
        shapes.append(chart.box(box, f"shade{number % SHADES}"))
    live = Usage((life.start, life.end, life.bytes or 0) for life in tenants).peak
    text = (
        f"{counted(len(tenants), 'buffer')} in {size_text(size)}, of which at most "
        f"{size_text(live)} is live at once. Each box is a lifetime at its offset; point at one "
        "for its name."
    )
    text += f" The largest {MAX_BOXES:,} are drawn." * (len(tenants) > MAX_BOXES)
    picture = chart.svg("The arena: lifetime against offset", tag("g", *shapes, class_="boxes"))
    return join([title, picture, aside(text)])
