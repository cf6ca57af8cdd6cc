"""Builds HTML so that text is escaped unless it is known to be markup."""

from collections.abc import Iterable, Sequence
from html import escape

from insitu.explain.wording import printable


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


def aside(*text: str) -> Html:
    return tag("p", *text, class_="aside")
