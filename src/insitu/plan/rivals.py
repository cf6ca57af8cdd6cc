"""Holds the best placing of a function so far, and makes rivals to it from other lessons.

Invariant: a rival is judged by the cost of its finished plan, never by an estimate. A placing is
finished and measured only once somebody asks for that.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from insitu.calls.summaries import Summary
from insitu.calls.summarize import Endings
from insitu.coalesce.destinations import Obstacles
from insitu.coalesce.lessons import Lessons
from insitu.coalesce.pressure import Part
from insitu.memory.buffers import Assignment
from insitu.plan.costs import Cost, Scales
from insitu.plan.result import FunctionPlan
from insitu.support.errors import InsituError


class Placed(NamedTuple):
    """A function up to where its summary is known. A recursive one gets here several times."""

    assignment: Assignment
    obstacles: Obstacles
    parts: Sequence[Part]
    lessons: Lessons  # those that led to it
    summary: Summary
    endings: Endings


Finish = Callable[[Placed], FunctionPlan]


class Rival:
    def __init__(self, placed: Placed, finish: Finish, scales: Scales) -> None:
        self.placed, self._finish, self._scales = placed, finish, scales

    @cached_property
    def plan(self) -> FunctionPlan:
        return self._finish(self.placed)

    @cached_property
    def cost(self) -> Cost:
        return self._scales.cost(self.plan)

    @property
    def is_accepted(self) -> bool:
        """Finishing may refuse one placing of a function, though it accepts another."""
        try:
            return self.plan is not None
        except InsituError:
            return False


class Rivals:
    def __init__(self, place: Callable[[Lessons], Placed], finish: Finish, scales: Scales) -> None:
        self._place, self._finish, self.scales = place, finish, scales
        self.best = self.taught(Lessons())

    def taught(self, lessons: Lessons) -> Rival:
        return Rival(self._place(lessons), self._finish, self.scales)
