"""Builds HTML so that text is escaped unless it is known to be markup."""

from collections.abc import Iterable, Sequence
from html import escape

from insitu.explain.wording import printable

OPEN_ROWS = 8  # of a folded table


class Html(str):
    """Markup that is safe as it is."""

    __slots__ = ()


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def _escaped(text: str) -> str:
    return escape(printable(text))


def tag(name: str, *children: str, **attributes: object) -> Html:
    """`class_` gives the attribute `class`, and `aria_label` gives `aria-label`."""
    spelled = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{spelled}>{join(children)}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: range) -> Html:
    """The columns in `numeric` are aligned to the right."""

    def row(name: str, cells: Sequence[str]) -> Html:
        marks = ({"class_": "number"} if n in numeric else {} for n in range(len(cells)))
        return tag("tr", *(tag(name, c, **mark) for c, mark in zip(cells, marks, strict=True)))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return tag("div", tag("table", tag("thead", row("th", headings)), body), class_="scroll")


def folded_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], numeric: range, total: int, which: str
) -> Html:
    """A table with all but its first rows folded away. `rows` are the `which` of `total` items."""
    shown, rest = table(headings, rows[:OPEN_ROWS], numeric), rows[OPEN_ROWS:]
    if not rest:
        return shown
    summary = f"{total - OPEN_ROWS:,} more"
    if total > len(rows):
        summary += f", of which the {which} {len(rest)} are here"
    return join([shown, tag("details", tag("summary", summary), table(headings, rest, numeric))])


def aside(*text: str) -> Html:
    return tag("p", *text, class_="aside")
