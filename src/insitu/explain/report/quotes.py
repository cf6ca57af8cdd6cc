"""The source lines that the page links to. The rest of the file stays out of it."""

import re

from insitu.explain.listing import Listing
from insitu.explain.report.markup import Html, aside, join, tag
from insitu.explain.wording import shortened
from insitu.support.errors import SourceLocation

CONTEXT = 1  # lines shown on either side of a linked one
_WORD_END = re.compile(r"(?=[ :(,)]|$)")


class Quotes:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._linked: set[int] = set()

    def link(self, place: SourceLocation | None) -> Html:
        if place is None or self.listing.excerpt(place) is None:
            return tag("span", shortened(str(place or "no location")), class_="place")
        self._linked.add(place.line)
        return tag("a", f"{place.line}:{place.column}", href=f"#L{place.line}", class_="place")

    def line(self, place: SourceLocation | None) -> Html:
        """The text at a place, with the word there marked."""
        excerpt = place and self.listing.excerpt(place)
        if not excerpt:
            return Html()
        before, rest = excerpt.text[: excerpt.caret], excerpt.text[excerpt.caret :]
        word, after = _WORD_END.split(rest, maxsplit=1)
        return tag("code", before.lstrip(), tag("mark", word), after, class_="quote")

    def source(self) -> Html:
        """Call it last, once every link is made."""
        wanted = {line + n for line in self._linked for n in range(-CONTEXT, CONTEXT + 1)}
        rows: list[Html] = []
        for line in sorted(wanted):
            if excerpt := self.listing.excerpt(SourceLocation(self.listing.name, line, 1)):
                style = "line" if line - 1 in wanted or not rows else "line gap"
                number = tag("span", str(line))
                rows.append(tag("div", number, excerpt.text, id=f"L{line}", class_=style))
        if not rows:
            return aside("Nothing on this page points into the text of this file.")
        note = aside("The lines that this page links to, with their neighbours.")
        return join([note, tag("div", *rows, class_="source")])
