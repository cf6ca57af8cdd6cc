"""Puts the report together. Every list on it has a limit, so a large module gives a usable page."""

from importlib.resources import files

from insitu.api.steps import plan_again
from insitu.explain.explanations import Explanation, explain_copies
from insitu.explain.holders import Labels
from insitu.explain.listing import Listing
from insitu.explain.report.function_table import function_table
from insitu.explain.report.maps import arena_maps, out_param_table
from insitu.explain.report.markup import Html, aside, join, table, tag
from insitu.explain.report.memory import live_memory, space_table
from insitu.explain.report.quotes import Quotes
from insitu.explain.spaces import peaks_by_space, spaces_in
from insitu.explain.stats import HEADINGS, Stats, by_weight, measure, title_of
from insitu.explain.strays import strays_in
from insitu.explain.tenancy import tenants_of
from insitu.explain.wording import counted
from insitu.plan.result import Plan
from insitu.program.nodes import Function

MAX_CHARTED_FUNCTIONS = 8
MAX_COPIES = 500
MAX_STRAYS = 200
OPEN_COPIES = 5  # The others are folded away.

# Should some text ever slip through unescaped, it still cannot run or load anything.
HEAD = Html(
    '<meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def render_report(plan: Plan, listing: Listing) -> str:
    stats, quotes = measure(plan), Quotes(listing)
    sections = {
        "memory": _memory(plan, stats, quotes),
        "copies": _copies(plan, stats, quotes),
        "functions": function_table(plan, stats, listing),
        "source": quotes.source(),
    }
    links = tag("nav", *(tag("a", name.title(), href=f"#{name}") for name in sections))
    body = [tag("header", _heading(plan, listing), links), _figures(stats)]
    body += [tag("section", tag("h2", key.title()), part, id=key) for key, part in sections.items()]
    style = Html(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    head = tag("head", HEAD, tag("title", f"insitu: {listing.name}"), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _heading(plan: Plan, listing: Listing) -> Html:
    options = plan.options
    flags = {
        "--donate": options.donate,
        "--arena": options.arena,
        "--out-params": options.out_params,
        "--workspace": options.workspace is True,
        "--workspace=global": options.workspace == "global",
        "--all-strided-views": options.all_strided_views,
        "--no-fold-constants": not options.fold_constants,
        "--no-reorder": not options.reorder,
        "--no-strided-views": not options.strided_views,
    }
    badges = (tag("span", flag, class_="badge") for flag, is_set in flags.items() if is_set)
    return tag("h1", listing.name, *badges)


def _figures(stats: Stats) -> Html:
    pairs = zip(HEADINGS, stats.total.cells(), strict=True)
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", text)) for name, text in pairs))


def _memory(plan: Plan, stats: Stats, quotes: Quotes) -> Html:
    functions = [function for function in by_weight(stats) if stats.functions[function].peak != 0]
    parts = [space_table(plan, peaks_by_space(plan), quotes)] if len(spaces_in(plan)) > 1 else []
    if not functions:
        return join([*parts, aside("No function allocates anything on the heap.")])
    packed = plan if plan.options.arena or plan.options.workspace else plan_again(plan, arena=True)
    parts += [_function(f, stats, packed, quotes) for f in functions[:MAX_CHARTED_FUNCTIONS]]
    if (more := len(functions) - MAX_CHARTED_FUNCTIONS) > 0:
        parts.append(aside(f"Not drawn: {counted(more, 'more function')}, with no higher peak."))
    return join([*parts, _strays(plan, quotes)])


def _function(function: Function, stats: Stats, packed: Plan, quotes: Quotes) -> Html:
    plan, listing = stats.plan, quotes.listing
    planned, with_arena = plan.functions[function], packed.functions[function]
    labels = Labels(planned, listing)
    tenants = in_arenas = tenants_of(plan, function, labels)
    if packed is not plan:
        in_arenas = tenants_of(packed, function, Labels(with_arena, listing))
    parts = [
        tag("h3", tag("code", title_of(function))),
        live_memory(planned, stats.memory[function], tenants, labels, quotes),
        arena_maps(with_arena, in_arenas, listing.name, is_requested=packed is plan),
        out_param_table(plan.provisions[function].outs, tenants),
    ]
    return join(parts)


def _strays(plan: Plan, quotes: Quotes) -> Html:
    strays, rows = list(strays_in(plan, quotes.listing)), []
    for stray in strays[:MAX_STRAYS]:
        name, type_, place = stray.label
        where = quotes.link(place) if place else ""
        rows.append([tag("code", name), tag("code", type_), where, stray.cause, stray.remedy])
    if not rows:
        return Html()
    parts = [
        tag("h3", "Not in the arena"),
        table(("holds", "type", "line", "why", "way out"), rows, range(0)),
    ]
    if (more := len(strays) - MAX_STRAYS) > 0:
        parts.append(aside(f"And {more:,} more: insitu explain lists them all."))
    return join(parts)


def _copies(plan: Plan, stats: Stats, quotes: Quotes) -> Html:
    explanations = explain_copies(plan, stats, quotes.listing, MAX_COPIES)
    if not explanations:
        return aside("Nothing is copied.")
    parts = [_copy(each, quotes, n < OPEN_COPIES) for n, each in enumerate(explanations)]
    if (more := len(stats.total.copies) - MAX_COPIES) > 0:
        rest = counted(more, "more copy", "more copies")
        parts.append(aside(f"And {rest}, none larger: insitu explain lists them all."))
    return join(parts)


def _copy(explanation: Explanation, quotes: Quotes, is_open: bool) -> Html:
    place, story = explanation.place, explanation.story
    badges = (tag("span", text, class_="badge") for text in explanation.circumstances)
    amount = tag("b", explanation.amount)
    summary = tag("summary", amount, quotes.link(place), story.message, *badges)
    notes = [
        tag("div", quotes.link(pointer.place), pointer.message, quotes.line(pointer.place))
        for pointer in story.pointers
        if pointer.place != place or pointer.role == "read"
    ]
    remedy = tag("p", f"To remove it, {story.remedy}.", class_="remedy")
    marks = {"open": ""} if is_open else {}
    return tag("details", summary, quotes.line(place), *notes, remedy, class_="copy", **marks)
