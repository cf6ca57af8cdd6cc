"""Prints explanations as a compiler's remarks, or as JSON."""

import json
from collections.abc import Iterator
from typing import Any

from insitu.explain.donations import Untaken, untaken_in
from insitu.explain.explanations import Explanation
from insitu.explain.listing import Listing, op_name
from insitu.explain.reorderings import moves_as_json, reordered_functions
from insitu.explain.stats import Stats, summary_lines, title_of
from insitu.explain.story import Story
from insitu.explain.strays import strays_in
from insitu.explain.wording import printable
from insitu.plan.copies import condition_of, operand_of
from insitu.support.errors import SourceLocation

BOLD, CARET = "1", "1;32"  # as a terminal's escape codes
SEVERITY_STYLES = {"remark": "1;34", "note": "1;36"}


class Remarks:
    def __init__(self, listing: Listing, *, colour: bool) -> None:
        self._listing = listing
        self._colour = colour

    def paragraphs(self, explanations: list[Explanation], stats: Stats) -> Iterator[str]:
        for explanation in explanations:
            yield "\n".join(self._lines(explanation)) + "\n\n"
        for stray in strays_in(stats.plan, self._listing):
            place = stray.label.place or stray.function.place
            lines = [self._message(place, "remark", stray.message)]
            lines += self._quote(place)
            lines.append(self._message(None, "note", f"to plan its memory, {stray.remedy}"))
            yield "\n".join(lines) + "\n\n"
        for function, text in reordered_functions(stats.plan):
            yield self._message(function.place, "note", text) + "\n\n"
        for untaken in untaken_in(stats.plan, self._listing):
            yield "\n".join(self._of_untaken(untaken)) + "\n\n"
        for function, figures in stats.functions.items():
            if limits := ", ".join(figures.limits_reached):
                text = (
                    f"{title_of(function)} reached search limits, which may cost copies or memory"
                )
                yield self._message(function.place, "note", f"{text}: {limits}") + "\n\n"
        yield "\n".join(summary_lines(stats)) + "\n"

    def _lines(self, explanation: Explanation) -> Iterator[str]:
        place, story = explanation.place, explanation.story
        what = ", ".join([explanation.amount, *explanation.circumstances])
        yield self._message(place, "remark", f"copies {what}: {story.message}")
        yield from self._quote(place)
        for pointer in story.pointers:
            if pointer.place != place or pointer.role == "read":
                yield self._message(pointer.place, "note", pointer.message)
            if pointer.place != place:
                yield from self._quote(pointer.place)
        yield self._message(None, "note", f"to remove it, {story.remedy}")

    def _of_untaken(self, untaken: Untaken) -> Iterator[str]:
        place, story = untaken.argument.place or untaken.function.place, untaken.story
        yield self._message(place, "remark", story.message)
        for pointer in story.pointers:
            yield self._message(pointer.place, "note", pointer.message)
            yield from self._quote(pointer.place)
        if story.remedy:
            yield self._message(None, "note", f"to use it, {story.remedy}")

    def _message(self, place: SourceLocation | None, severity: str, text: str) -> str:
        where = self._paint(BOLD, printable(f"{place}: ")) if place else ""
        return f"{where}{self._paint(SEVERITY_STYLES[severity], severity + ':')} {printable(text)}"

    def _quote(self, place: SourceLocation | None) -> Iterator[str]:
        if place and (excerpt := self._listing.excerpt(place)):
            number = f"{place.line:>6}"
            yield f"{number} | {excerpt.text}"
            yield f"{' ' * len(number)} | {' ' * excerpt.caret}{self._paint(CARET, '^')}"

    def _paint(self, style: str, text: str) -> str:
        return f"\033[{style}m{text}\033[0m" if self._colour else text


def as_json(explanations: list[Explanation], stats: Stats, listing: Listing) -> str:
    def located(place: SourceLocation | None) -> dict[str, Any]:
        excerpt = place and listing.excerpt(place)
        return {
            "file": place and place.file,
            "line": (place and place.line) or None,
            "column": (place and place.column) or None,
            "source": excerpt and excerpt.text,
        }

    def told(story: Story) -> dict[str, Any]:
        notes = [
            {"role": pointer.role, "message": pointer.message, **located(pointer.place)}
            for pointer in story.pointers
        ]
        remedy = story.remedy or None
        return {"cause": story.cause, "message": story.message, "notes": notes, "remedy": remedy}

    copies = [
        {
            **located(each.place),
            "function": each.function.path,
            "op": op_name(operand_of(each.copy).op),
            "type": str(each.copy.tensor.ir),
            "bytes": each.copy.tensor.bytes,
            "in_loop": each.in_loop,
            "conditional": condition_of(each.copy) is not None,
            **told(each.story),
        }
        for each in explanations
    ]
    strays = [
        {
            **located(each.label.place),
            "function": each.function.path,
            "type": each.label.type or None,
            "cause": each.why.name.lower(),
            "message": each.message,
            "remedy": each.remedy,
        }
        for each in strays_in(stats.plan, listing)
    ]
    untaken = [
        {
            **located(each.argument.place or each.function.place),
            "function": each.function.path,
            "argument": each.argument.index,
            "type": str(each.argument.type.ir),
            "bytes": each.argument.type.bytes,
            "result": each.result,
            **told(each.story),
        }
        for each in untaken_in(stats.plan, listing)
    ]
    whole = {
        "copies": copies,
        "not_in_arena": strays,
        "reordered": moves_as_json(stats.plan),
        "unused_donations": untaken,
        "stats": stats.as_json(),
    }
    return json.dumps(whole) + "\n"
