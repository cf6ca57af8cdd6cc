"""Draws bytes against the order of the program, as inline SVG."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from insitu.explain.report.markup import Html, tag
from insitu.explain.wording import size_text
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Op, Origin

WIDTH, HEIGHT = 1000, 230
LEFT, RIGHT, TOP, BOTTOM = 72, 990, 22, 204
TIME_MARKS = 8
MIN_SIDE = 0.6  # of a box, so that the smallest buffer still shows


class Box(NamedTuple):
    start: int
    end: int
    offset: int
    size: int
    title: str


class Chart:
    """Each op gets the same width. Constants get none, as a model may begin with hundreds."""

    def __init__(self, plan: FunctionPlan, most_bytes: int, file: str) -> None:
        self._ops = [op for op in plan.ops if op not in plan.edits.omitted and not _is_constant(op)]
        self._starts = [op.start for op in self._ops]
        self._most = max(most_bytes, 1)
        self._file = file

    def levels(self, spans: Iterable[tuple[int, int, int]], style: str) -> Html:
        """The area under the sum of (start, end, bytes). Each column shows its highest level."""
        changes: dict[int, int] = {}
        for start, end, size in spans:
            changes[start] = changes.get(start, 0) + size
            changes[end] = changes.get(end, 0) - size
        columns = [0] * (RIGHT - LEFT)
        level, points = 0, sorted(changes)
        for point, until in pairwise(points):
            level += changes[point]
            left, right = self._x(point) - LEFT, self._x(until) - LEFT
            if right > left:
                for column in range(int(left), max(int(right), int(left) + 1)):
                    columns[column] = max(columns[column], level)
        steps = (
            f"H{LEFT + column}V{self._y(height):.1f}"
            for column, height in enumerate(columns)
            if column == 0 or height != columns[column - 1]
        )
        return tag("path", d=f"M{LEFT} {BOTTOM}{''.join(steps)}H{RIGHT}V{BOTTOM}Z", class_=style)

    def marker(self, point: int, size: int, label: str) -> Html:
        x, y = (self._x(point) + self._x(point + 1)) / 2, self._y(size)
        side, shift = ("start", 8) if x < WIDTH / 2 else ("end", -8)
        return tag(
            "g",
            tag("path", d=f"M{x:.1f} {y:.1f}V{BOTTOM}"),
            tag("circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r=3.5),
            tag("text", label, x=f"{x + shift:.1f}", y=f"{y - 7:.1f}", text_anchor=side),
            class_="peak",
        )

    def box(self, box: Box, style: str) -> Html:
        left, top = self._x(box.start), self._y(box.offset + box.size)
        return tag(
            "rect",
            tag("title", box.title),
            x=f"{left:.2f}",
            y=f"{top:.2f}",
            width=f"{max(self._x(box.end) - left, MIN_SIDE):.2f}",
            height=f"{max(self._y(box.offset) - top, MIN_SIDE):.2f}",
            class_=style,
        )

    def svg(self, label: str, *shapes: Html) -> Html:
        axes = tag("g", *self._byte_marks(), *self._time_marks(), class_="axis")
        view = f"0 0 {WIDTH} {HEIGHT}"
        picture = tag("svg", axes, *shapes, viewBox=view, role="img", aria_label=label)
        return tag("div", picture, class_="scroll")

    def _x(self, point: int) -> float:
        return LEFT + (RIGHT - LEFT) * bisect_left(self._starts, point) / len(self._starts)

    def _y(self, size: int) -> float:
        return BOTTOM - (BOTTOM - TOP) * (size / self._most)

    def _byte_marks(self) -> Iterator[Html]:
        step = 1 << max(self._most.bit_length() - 3, 0)
        for size in range(0, self._most + 1, step):
            y = self._y(size)
            yield tag("path", d=f"M{LEFT} {y:.1f}H{RIGHT}")
            yield tag("text", size_text(size), x=LEFT - 8, y=f"{y + 4:.1f}", text_anchor="end")

    def _time_marks(self) -> Iterator[Html]:
        for number in sorted({len(self._ops) * n // TIME_MARKS for n in range(TIME_MARKS)}):
            op = self._ops[number]
            x, place = self._x(op.start), op.place
            label = f"line {place.line}" if place and place.file == self._file else f"op {number}"
            yield tag("path", d=f"M{x:.1f} {BOTTOM}v16")
            yield tag("text", label, x=f"{x + 4:.1f}", y=BOTTOM + 16)


def _is_constant(op: Op) -> bool:
    return bool(op.results) and op.results[0].origin is Origin.CONSTANT
