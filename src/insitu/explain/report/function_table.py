"""The table of functions: their figures, and what each does to its arguments and results."""

from insitu.calls.summaries import ResultSummary, Summary
from insitu.explain.listing import Listing
from insitu.explain.report.markup import Html, aside, join, table, tag
from insitu.explain.stats import HEADINGS, Stats, by_weight, title_of
from insitu.explain.wording import counted
from insitu.memory.provisions import Provisions
from insitu.plan.result import Plan
from insitu.program.nodes import Function, Ownership

MAX_FUNCTIONS = 500
MAX_NAMES = 24
ACCESS_WORDS = {"read": "reads", "write": "writes", "read-write": "updates", "none": "ignores"}
OWNERSHIP_WORDS = {
    Ownership.ALWAYS: "the caller's to free",
    Ownership.SOMETIMES: "the caller's to free if a flag says so",
    Ownership.NEVER: "borrowed",
}


def function_table(plan: Plan, stats: Stats, listing: Listing) -> Html:
    functions, rows = by_weight(stats), []
    for function in functions[:MAX_FUNCTIONS]:
        name = [tag("code", title_of(function))]
        traits = {"private": function.is_private, "recursive": function.recursive}
        name += [tag("span", trait, class_="badge") for trait, holds in traits.items() if holds]
        summary = _summary(function, plan.summaries[function], plan.provisions[function], listing)
        rows.append([join(name), *stats.functions[function].cells(), summary])
    parts = [table(("function", *HEADINGS, "summary"), rows, range(1, 1 + len(HEADINGS)))]
    if (more := len(functions) - MAX_FUNCTIONS) > 0:
        parts.append(aside(f"And {counted(more, 'more function')}: insitu explain --json has all."))
    return join(parts)


def _summary(
    function: Function, summary: Summary, provisions: Provisions, listing: Listing
) -> Html:
    if not function.converts_signature:
        return Html()
    names = {a.index: listing.name_of(a) for a in function.blocks[0].arguments}
    by_access: dict[str, list[str]] = {}
    for index, name in names.items():
        by_access.setdefault(summary.access(index), []).append(name)
    lines = [f"{ACCESS_WORDS[access]} {_listed(found)}" for access, found in by_access.items()]
    by_kind: dict[str, list[str]] = {}
    for index, result in summary.results.items():
        if index in provisions.outs:
            by_kind.setdefault("in an out param", []).append(f"#{index}")
        elif result.equivalent is not None:
            name = f"#{index} in {names[result.equivalent]}"
            by_kind.setdefault("in an argument's buffer", []).append(name)
        else:
            by_kind.setdefault(_result_kind(result, names), []).append(f"#{index}")
    lines += [f"returns {_listed(found)}: {kind}" for kind, found in by_kind.items()]
    return join(tag("div", line) for line in lines)


def _result_kind(result: ResultSummary, names: dict[int, str]) -> str:
    shared = [names[index] for index in sorted(result.aliases)]
    if result.alias_group is not None:
        shared.append("another result")
    if result.read_only:
        shared.append("a constant")
    kind = f"may alias {_listed(shared)}" if shared else "fresh"
    return f"{kind}, {OWNERSHIP_WORDS[result.ownership]}"


def _listed(names: list[str]) -> str:
    more = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {more:,} more" if more > 0 else "")
