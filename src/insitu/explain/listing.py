"""The user's source text: its lines, and the names that it gives to values.

Only a few bytes around each position are ever read, since one line may hold all the weights.
"""

import re
from functools import cached_property
from typing import NamedTuple

from insitu.explain.wording import printable, shortened
from insitu.program.nodes import Op, Origin, Value
from insitu.source import Input
from insitu.support.errors import SourceLocation

WIDTH = 160  # of an excerpt, in bytes
LEAD = 60  # kept before the position, where the start of its line is too far away
NAME_BYTES = 512  # looked at on either side of a position, for names

_NAME = re.compile(rb"%[\w$.-]+")
_RESULT_GROUP = re.compile(rb"(%[\w$.-]+)(?:\s*:\s*(\d+))?")
# `%a, %b:2 = `, spelled backwards, to be matched from the name of the op.
_BACKWARD_GROUP = rb"(?:\d+\s*:\s*)?[\w$.-]+%"
_BACKWARD_RESULTS = re.compile(rb"\s*=\s*%s(?:\s*,\s*%s)*" % (_BACKWARD_GROUP, _BACKWARD_GROUP))


class Excerpt(NamedTuple):
    """A line, or the part of it around a position. It is safe to print."""

    text: str
    caret: int


class Listing:
    def __init__(self, origin: Input) -> None:
        self.name = origin.name
        self._origin = origin

    def excerpt(self, place: SourceLocation) -> Excerpt | None:
        """None unless the place is in this text. Other files that locations name are not read."""
        offset = self._offset(place)
        if offset is None:
            return None
        data, (first, end) = self._origin.data, self._bounds(place.line)
        start = first if offset - first <= WIDTH - LEAD else offset - LEAD
        stop = min(end, start + WIDTH)
        before = ("..." if start > first else "") + _decoded(data[start:offset])
        after = _decoded(data[offset:stop].rstrip()) + ("..." if stop < end else "")
        return Excerpt(before + after, len(before))

    def name_of(self, value: Value) -> str:
        """`%cache` if the text tells, and a description otherwise."""
        return shortened(self.spelled_name(value) or _description(value))

    def spelled_name(self, value: Value) -> str | None:
        offset = self._offset(value.place)
        if offset is None:
            return None
        data = self._origin.data
        if value.op is None:  # The location of a block argument is that of its name.
            name = _NAME.match(data[offset : offset + NAME_BYTES])
            return name and name[0].decode()
        results = _BACKWARD_RESULTS.match(data[max(offset - NAME_BYTES, 0) : offset][::-1])
        if results is None or value.op.ir is None:
            return None
        # Counted from the last result, since the first may lie beyond what was read.
        back = len(value.op.ir.results) - value.index
        for group, digits in reversed(_RESULT_GROUP.findall(results[0][::-1])):
            count = int(digits or 1)
            if back <= count:
                return str(group.decode()) + (f"#{count - back}" if count > 1 else "")
            back -= count
        return None

    def _offset(self, place: SourceLocation | None) -> int | None:
        if place is None or place.file != self.name or not 0 < place.line < len(self._starts):
            return None
        start, end = self._bounds(place.line)
        return min(start + max(place.column - 1, 0), end)

    def _bounds(self, line: int) -> tuple[int, int]:
        return self._starts[line - 1], self._starts[line] - 1

    @cached_property
    def _starts(self) -> list[int]:
        """The offset of each line, and of one more after the last."""
        if self._origin.is_bytecode:
            return []
        data, starts = self._origin.data, [0]
        while starts[-1] < len(data):
            end = data.find(b"\n", starts[-1])
            starts.append((len(data) if end < 0 else end) + 1)
        return starts


def _decoded(text: bytes) -> str:
    return printable(text.decode(errors="replace"))


def op_name(op: Op) -> str:
    """The op's name. One that planning added goes by the name of the op that it serves."""
    return op.name if op.ir is not None else str(op.anchor.name)


def _description(value: Value) -> str:
    if value.op is not None and value.op.ir is None:
        return f"the destination of {op_name(value.op)}"
    if value.op is not None:
        which = "the result" if len(value.op.results) == 1 else f"result {value.index}"
        return f"{which} of {value.op.name}"
    if value.origin is Origin.MEMREF:
        return "a memref or global of the input"
    if value.ir is None:
        return "a new tensor"
    kind = "argument" if value.origin is Origin.ARGUMENT else "block argument"
    return f"{kind} {value.index}"
