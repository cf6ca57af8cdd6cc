"""The parts of the page on how much memory is held: its course, and its peaks."""

from collections.abc import Mapping
from functools import cache

from insitu.explain.holders import Labels
from insitu.explain.peaks import Held, Peak
from insitu.explain.report.charts import Chart
from insitu.explain.report.markup import Html, aside, folded_table, join, table, tag
from insitu.explain.report.quotes import Quotes
from insitu.explain.spaces import SpacePeak
from insitu.explain.stats import title_of
from insitu.explain.tenancy import Tenants, tenants_of
from insitu.explain.wording import counted, shortened, size_text
from insitu.plan.occupancy import Occupancy
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.nodes import Function

MAX_AT_PEAK = 200
MAX_SPACES = 32
MAX_NAMES = 4


def live_memory(
    plan: FunctionPlan, memory: Occupancy, tenants: Tenants, labels: Labels, quotes: Quotes
) -> Html:
    usage, parts = memory.usage, []
    if memory.unknown:
        unsized = counted(sum(not isinstance(span.size, int) for span in memory.spans), "item")
        text = f"The peak is unknown: {memory.unknown.value}. This leaves out {unsized} of"
        parts.append(tag("p", f"{text} unknown size.", class_="warning"))
    if not usage.peak:
        return join([*parts, aside("It allocates nothing of a known size.")])
    peak = Peak(memory, tenants, labels)
    chart = Chart(plan, usage.peak, quotes.listing.name)
    picture = chart.svg(
        "Live memory over the program",
        chart.levels(peak.allocated, "allocated"),
        chart.levels(peak.used, "used"),
        chart.marker(peak.point, usage.peak, f"peak {size_text(usage.peak)}"),
    )
    keys = {"used": "in use", "allocated": "allocated, but idle"}
    legend = aside(*(tag("span", text, class_=f"key {style}") for style, text in keys.items()))
    return join([*parts, picture, legend, _peak_table(peak.held(), usage.peak, quotes)])


def _peak_table(held: list[Held], peak: int, quotes: Quotes) -> Html:
    rows = []
    for size, (name, type_, place), holder in held[:MAX_AT_PEAK]:
        share = tag("span", class_="bar", style=f"width:{100 * size / peak:.1f}%")
        where = quotes.link(place) if place else ""
        what = [tag("code", name), tag("code", type_), holder.value, where]
        rows.append([*what, size_text(size), tag("span", share, class_="track")])
    headings, numeric = ("holds", "type", "kind", "line", "size", "share of the peak"), range(4, 5)
    title = tag("h4", f"At the peak: {counted(len(held), 'item')}")
    return join([title, folded_table(headings, rows, numeric, len(held), "largest")])


def space_table(plan: Plan, peaks: Mapping[str, SpacePeak], quotes: Quotes) -> Html:
    @cache  # Many spaces may peak in one function.
    def contents_of(function: Function) -> tuple[Tenants, Labels]:
        labels = Labels(plan.functions[function], quotes.listing)
        return tenants_of(plan, function, labels), labels

    rows = []
    for name, peak in list(peaks.items())[:MAX_SPACES]:
        has_any = peak.memory.usage.peak > 0
        held = Peak(peak.memory, *contents_of(peak.function)).held() if has_any else []
        names = [f"{each.label.name} ({size_text(each.size)})" for each in held[:MAX_NAMES]]
        if len(held) > MAX_NAMES:
            names.append(f"{len(held) - MAX_NAMES:,} more")
        size = "unknown" if peak.peak is None else size_text(peak.peak)
        function = "" if peak.peak == 0 else title_of(peak.function)
        rows.append(
            [*(tag("code", t) for t in (shortened(name), function, ", ".join(names))), size]
        )
    headings = ("space", "peaks in", "held by", "peak")
    note = "These peaks include the stack, and every function's global workspace."
    if len(peaks) > MAX_SPACES:
        note += f" The first {MAX_SPACES} spaces are listed."
    return join([tag("h3", "Memory spaces"), table(headings, rows, range(3, 4)), aside(note)])
