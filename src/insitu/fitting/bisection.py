"""Finds the least change that meets a size, or the lowest peak that a little more work buys.

Invariant: each peak that it reports is that of a real plan under the user's options. It works on
copies of the module.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import Literal, NamedTuple

from insitu.api.steps import make_plan
from insitu.explain.stats import Stats, measure
from insitu.fitting.attempts import rounds
from insitu.fitting.goals import Goal
from insitu.fitting.outcome import Change, Fitted
from insitu.fitting.strips import Estimates
from insitu.fitting.survey import Survey
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.options import Options

MIN_ADDED = 0.10  # the share of arithmetic that `min` may add
MOST_ADDED = 1.0  # the share that a given size may add, if `MIN_ADDED` does not meet it
DEEPEST = 24  # The search looks for no peak below the first divided by this.
CLOSE = 1.05  # Peaks within this factor count as equal.
GAP_TRIES = 3  # how often the aim is lowered to make up for an arena's gaps and the stack
EFFORT = 12  # One descent may plan so many times the program's ops,
LEAST_EFFORT = 27_000  # or this many ops if that is more.
STACK_SHARE = 0.125  # Strips share a loop only if the stack limit is at most this share of the aim.


class Version(NamedTuple):
    """The module after some changes."""

    root: IrOperation
    changes: list[Change]
    live: int  # the most bytes that are live at once
    arithmetic: int


class Measured(NamedTuple):
    version: Version
    stats: Stats

    @property
    def peak(self) -> int:
        """With an arena's gaps, and the stack."""
        return self.stats.total.known_peak + self.stats.total.stack


def search(
    root: IrOperation, size: int | Literal["min"], options: Options
) -> tuple[Fitted, IrOperation]:
    """Gives the best version that it finds, which may not meet the size, and its figures."""
    with root.context, bindings_of(root).Location.unknown():
        searcher = _Searcher(root, replace(options, verify=False, extensions=()))
        given = searcher.given
        if size == "min":
            best = searcher.lowest(MIN_ADDED)
        else:
            best = given if given.stats.total.unknown else searcher.meet(size)
    unknown = given.stats.total.unknown
    fitted = Fitted(
        peak_before=given.peak,
        peak=best.peak,
        arithmetic_before=given.version.arithmetic,
        arithmetic=best.version.arithmetic,
        changes=best.version.changes,
        unknown=unknown and unknown.value,
        is_cut_short=searcher.is_cut_short,
    )
    return fitted, best.version.root


class _Searcher:
    def __init__(self, root: IrOperation, options: Options) -> None:
        self._options, self._ops_planned, self.is_cut_short = options, 0, False
        self._known: dict[bool, dict[int, Estimates]] = {False: {}, True: {}}
        survey = Survey(_copy(root), options)
        self._start, work = survey.plan.root, survey.arithmetic()  # It is in the planned order.
        self._goal = Goal(0, work, survey.size, 0)
        self.given = self._measured(Version(root, [], survey.peak, work))

    def meet(self, size: int) -> Measured:
        """The first version that fits, with the least added arithmetic, or else the lowest.

        The lowest comes from a descent, which is the same for any size. So a user who then asks
        for its peak will get it.
        """
        lowest = self.given
        if lowest.peak <= size:
            return lowest
        for share in (MIN_ADDED, MOST_ADDED):
            if aimed := self._aim_at(size, share):
                return aimed
            for each in map(self._measured, self._descend(share)):
                if each.peak <= size:
                    return each
                lowest = min(lowest, each, key=lambda measured: measured.peak)
        return lowest

    def _aim_at(self, size: int, share: float) -> Measured | None:
        """Aims at the size itself, and then lower by what an arena's gaps and the stack add."""
        last, aim = self.given, size
        for _ in range(GAP_TRIES):
            if last.version.live <= aim:
                aim = last.version.live - max(last.peak - size, size // 100, 1)
            if aim <= 0 or (version := self._attempt(aim, share)).live > aim:
                break
            if (last := self._measured(version)).peak <= size:
                return last
        return None

    def lowest(self, share: float) -> Measured:
        """The version with the lowest peak, for this share of added arithmetic.

        A peak is no less than the bytes that are live, so most versions need not be measured.
        """
        best = self.given
        for version in reversed(list(self._descend(share))):
            if version.live * CLOSE < _rank(best):
                best = min(best, self._measured(version), key=_rank)
        return best

    def _descend(self, share: float) -> Iterator[Version]:
        """Ever lower versions. It bisects between a size that was met and one that was not."""
        lowest = self.given.version
        missed = max(lowest.live // DEEPEST, 1)
        limit = self._ops_planned + max(EFFORT * self._goal.ops, LEAST_EFFORT)
        while lowest.live > missed * CLOSE:
            if self._ops_planned >= limit:
                self.is_cut_short = True
                return
            aim = int(sqrt(missed * lowest.live))
            version = self._attempt(aim, share)
            missed = max(aim, missed + 1) if version.live > aim else missed
            if version.live < lowest.live:
                yield (lowest := version)

    def _attempt(self, aim: int, share: float) -> Version:
        """The lowest version that it comes to, with no more than this share of added arithmetic."""
        root, lowest = _copy(self._start), self.given.version
        may_loop = _may_loop(self._options, aim)
        plan = partial(self._survey, root, may_loop=may_loop)
        goal = self._goal._replace(bytes=aim, most_added=int(share * self._goal.arithmetic))
        for survey, changes in rounds(plan(), plan, goal, self._known[may_loop]):
            if survey.peak < lowest.live:
                arithmetic = survey.arithmetic()
                if arithmetic - goal.arithmetic <= goal.most_added:
                    lowest = Version(_copy(root), changes, survey.peak, arithmetic)
        return lowest

    def _survey(self, root: IrOperation, *, may_loop: bool) -> Survey:
        survey = Survey(root, self._options, may_loop=may_loop)
        self._ops_planned += survey.size
        return survey

    def _measured(self, version: Version) -> Measured:
        return Measured(version, measure(make_plan(version.root, self._options)))


def _may_loop(options: Options, aim: int) -> bool:
    """Whether strips may share a loop. Its buffers share memory with others only in an arena."""
    return bool(options.arena or options.workspace) and options.stack_limit <= aim * STACK_SHARE


def _rank(each: Measured) -> float:
    """A changed version must be clearly lower than the given one to be worth it."""
    return each.peak * (CLOSE if each.version.changes else 1)


def _copy(root: IrOperation) -> IrOperation:
    return root.clone(ip=False).operation
