"""`--verify-diagnostics`: compares what was reported with the input's `expected-*` comments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from insitu.source import Input
from insitu.support.errors import Diagnostic, InsituError, Note, SourceLocation

_COMMENT = (
    r"expected-(error|warning|note|remark)(-re)? *(?:@([+-]\d+|above|below|unknown))? *{{(.*)}}\s*$"
)


@dataclass
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    written_at: SourceLocation
    is_met: bool = False


def mismatches(
    chunk: Input, reported: Sequence[Diagnostic], *, only_expected: bool
) -> Iterator[Diagnostic]:
    """An error for each diagnostic that no comment expects, and each comment that none meets."""
    by_line = _expectations(chunk)
    for severity, message, place, _ in _flattened(reported):
        line = place.line if place and place.file == chunk.name and place.line else None
        matching = [
            expectation
            for expectation in by_line.get(line, [])
            if expectation.severity == severity and expectation.pattern.search(message)
        ]
        for expectation in matching:
            expectation.is_met = True
        if not matching and not only_expected:
            yield Diagnostic("error", f"unexpected {severity}: {message}", place)
    for expectations in by_line.values():
        for unmet in (expectation for expectation in expectations if not expectation.is_met):
            message = f'expected {unmet.severity} "{unmet.text}" was not produced'
            yield Diagnostic("error", message, unmet.written_at)


def _flattened(reported: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
    for diagnostic in reported:
        yield diagnostic
        # A note without a place is advice on the way out, which no test should have to spell.
        yield from (Diagnostic("note", *note) for note in diagnostic.notes if note.place)


def _expectations(chunk: Input) -> dict[int | None, list[_Expectation]]:
    """The expectations for each line of the file, and under `None` those for no place."""
    comments = [re.search(_COMMENT, line) for line in chunk.lines]
    by_line: dict[int | None, list[_Expectation]] = {}
    for index, comment in enumerate(comments):
        if comment is None:
            continue
        severity, is_regex, designator, text = comment.groups()
        target = index
        if designator in ("above", "below"):
            while 0 <= target < len(comments) and comments[target]:
                target += 1 if designator == "below" else -1
        elif designator and designator != "unknown":
            target += int(designator)
        place = chunk.place(index + 1, comment.start() + 1)
        pattern = _pattern(text, place) if is_regex else re.compile(re.escape(text))
        line = None if designator == "unknown" else chunk.line + target
        by_line.setdefault(line, []).append(_Expectation(severity, text, pattern, place))
    return by_line


def _pattern(text: str, place: SourceLocation) -> re.Pattern[str]:
    """Literal text, with regular expressions between `{{` and `}}`."""
    parts = enumerate(re.split(r"{{(.*?)}}", text))
    try:
        return re.compile("".join(f"(?:{p})" if index % 2 else re.escape(p) for index, p in parts))
    except re.error as error:
        way_out = Note("correct the part between the inner {{ and }}")
        raise InsituError(f"invalid regular expression: {error.msg}", place, [way_out]) from None
