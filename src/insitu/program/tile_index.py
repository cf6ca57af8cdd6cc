"""Finds, among many windows, those that may meet a given one.

It is a tree with a level for each axis (`tiles.py`) that a window was filed along. A search skips
the branches whose reach misses its own, and enters all those along an axis that it does not have.

Invariant: it only saves time. A search gives all that may meet, and perhaps some that do not.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from insitu.program.nodes import Loop
from insitu.program.tiles import Axis, Reaches, lane_of, varies_from
from insitu.support.intervals import Interval, Intervals

Item = TypeVar("Item")

# An axis, and the lanes that another window must be in for the axis to tell the two apart.
Ruler = tuple[Axis, tuple[tuple[Loop, Hashable], ...]]
Path = list[tuple[Ruler, Interval]]


def path_of(reaches: Reaches, crossed: Sequence[Loop] = ()) -> Path:
    """Where to file a window that is to be compared with those of other trips of `crossed`."""
    path: Path = []
    for axis, reach in reaches.items():
        lanes: tuple[tuple[Loop, Hashable], ...] = ()
        if crossed:
            moving = (loop for loop in crossed if loop.start <= varies_from(axis, reach))
            lanes = tuple([(loop, lane_of(reaches, axis.frame, loop.trips)) for loop in moving])
        if not lanes or all(lane for _, lane in lanes):
            path.append(((axis, lanes), reach[:2]))
    return path


class TileIndex(Generic[Item]):
    __slots__ = ("_branches", "_items")

    def __init__(self) -> None:
        self._items: list[Item] = []
        self._branches: dict[Ruler, tuple[Intervals, dict[Interval, TileIndex[Item]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._items or self._branches)

    def add(self, path: Path, item: Item) -> None:
        node = self
        for ruler, interval in path:
            branch = node._branches.get(ruler)
            intervals, children = branch or node._branches.setdefault(ruler, (Intervals(), {}))
            if interval not in children:
                children[interval] = TileIndex()
                intervals.add(*interval)
            node = children[interval]
        node._items.append(item)

    def meeting(self, reaches: Reaches) -> list[Item]:
        found: list[Item] = []

        def note(item: Item) -> bool:
            found.append(item)
            return True

        self.visit(reaches, note)
        return found

    def visit(self, reaches: Reaches, stays: Callable[[Item], bool]) -> None:
        """Shows `stays` each item that may meet the window, and drops those that it refuses."""
        if self._items:
            self._items = [*filter(stays, self._items)]
        for ruler, (intervals, children) in [*self._branches.items()]:
            axis, lanes = ruler
            reach = reaches.get(axis)
            for loop, lane in lanes if reach else ():
                reach = reach if lane == lane_of(reaches, axis.frame, loop.trips) else None
            for interval in intervals.meeting(reach.first, reach.last) if reach else [*children]:
                child = children[interval]
                child.visit(reaches, stays)
                if not (child._items or child._branches):
                    del children[interval]
                    intervals.remove(*interval)
            if not children:
                del self._branches[ruler]
