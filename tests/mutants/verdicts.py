"""Tries one mutant on some programs: plans each, checks what differs, and runs what is accepted."""

import signal
import traceback
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from tests.check.corruptions import complaint, in_child
from tests.mutants.subjects import facts_of

# Of CPU time, for one program. A right one takes less than a tenth of that.
SECONDS_TO_PLAN = 1
SECONDS_TO_RUN = 2
REJECTED_RUNS = 3  # These only tell a harmful mutant from one that the checker merely distrusts.


class Verdict(Enum):
    """On one plan. That on a mutant is the first in this list that any of its plans has."""

    MISSED = "MISSED: accepted, but wrong at run time"
    CHECKER_FAILS = "the checker itself fails"
    REWRITE_FAILS = "accepted, but the rewrite fails"
    HARMFUL = "rejected, and wrong if carried out"
    REJECTED = "rejected, with no harm seen"
    RIGHT = "accepted, and runs right"
    PLANNER_FAILS = "the planner fails, refuses or hangs"
    SAME = "no plan changes"
    UNREACHED = "no program reaches the condition"

    @property
    def is_fault(self):
        return self in (self.MISSED, self.CHECKER_FAILS)


class Caps(NamedTuple):
    """For each mutant. A miss may hide behind either, so the findings say what they left out."""

    plans: int  # how many programs it plans
    runs: int  # how many of its accepted plans are compiled and run


@dataclass
class Findings:
    examples: dict = field(default_factory=dict)  # for each verdict, a program and a remark
    plans: Counter = field(default_factory=Counter)  # how many were made, rejected, run and so on

    @property
    def verdict(self):
        return next((each for each in Verdict if each in self.examples), Verdict.UNREACHED)

    @property
    def is_complete(self):
        """Whether each program that could tell was planned, and each accepted plan was run."""
        return not (self.plans["not made"] or self.plans["accepted but not run"])

    def add(self, verdict, subject, remark=""):
        self.examples.setdefault(verdict, f"{subject.name}: {remark}")


def judge(mutated, subjects, caps):
    """Within `mutated()` the planner is broken. `subjects` are all that reach the broken part."""
    with mutated():
        planned = in_child(lambda: _plan_and_check(subjects[: caps.plans]), 0)
        findings, accepted, rejected = planned or (Findings(), [], [])
        if planned is None:
            findings.examples[Verdict.PLANNER_FAILS] = "it ends the process"
        findings.plans["not made"] = len(subjects) - findings.plans["made"]
        findings.plans["accepted and run"] = len(accepted[: caps.runs])
        findings.plans["accepted but not run"] = len(accepted[caps.runs :])
        if any(trouble_in(subjects[number].run) for number in rejected[:REJECTED_RUNS]):
            findings.examples[Verdict.HARMFUL] = findings.examples[Verdict.REJECTED]
        missed = _run_accepted([subjects[number] for number in accepted[: caps.runs]], findings)
    if missed and (trouble := trouble_in(missed.run)):
        raise AssertionError(f"{missed.name} is wrong without any mutant: {trouble}")
    return findings


def _plan_and_check(subjects):
    """Also gives the numbers of the subjects whose changed plans are accepted, and rejected."""
    findings, accepted, rejected = Findings(), {}, {}
    signal.signal(signal.SIGPROF, _time_out)
    for number, subject in enumerate(subjects):
        signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_PLAN)
        findings.plans["made"] += 1
        try:
            plan = subject.plan()
        except Exception as error:
            findings.add(Verdict.PLANNER_FAILS, subject, _told(error))
            findings.plans["failed"] += 1
            if isinstance(error, TimeoutError):
                break
            continue
        try:
            facts = facts_of(plan)
        except LookupError:  # The plan is not even whole, which the checker has to say.
            facts = Counter()
        if facts == subject.right:
            findings.add(Verdict.SAME, subject)
            findings.plans["unchanged"] += 1
            continue
        try:
            with subject.limits():
                error = complaint(plan)
        except Exception as failure:
            findings.add(Verdict.CHECKER_FAILS, subject, _told(failure))
            continue
        (rejected if error else accepted)[number] = _change(subject.right, facts)
        if error:
            findings.add(Verdict.REJECTED, subject, error.message)
            findings.plans["rejected"] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    return findings, _most_suspect_first(accepted), _most_suspect_first(rejected)


def _time_out(*_):
    raise TimeoutError


def _change(right, facts):
    """How many facts a plan has gained, and the kinds that it has lost and gained."""
    lost, gained = (frozenset(fact[0] for fact in each) for each in (right - facts, facts - right))
    return facts.total() - right.total(), (lost, gained)


def _most_suspect_first(changes):
    """One plan for each kind of change, then a second, and so on.

    A plan that has lost a copy or a free is more likely to be wrong, so the shortest lead.
    """
    seen, turns = Counter(), {}
    for number in sorted(changes, key=lambda number: changes[number][0]):
        _, kind = changes[number]
        turns[number] = seen[kind]
        seen[kind] += 1
    return sorted(turns, key=turns.get)


def _run_accepted(subjects, findings):
    """Gives the first that is wrong. Nearly all are right, so they first share one process."""
    is_any_wrong = subjects and trouble_in(*(subject.run_if_accepted for subject in subjects))
    for subject in subjects:
        if not (trouble := is_any_wrong and trouble_in(subject.run_if_accepted)):
            findings.add(Verdict.RIGHT, subject)
        elif in_rewrite := trouble_in(subject.rewrite):
            findings.add(Verdict.REWRITE_FAILS, subject, in_rewrite)
        else:
            findings.add(Verdict.MISSED, subject, trouble)
            return subject
    return None


def trouble_in(*steps):
    def take_steps():
        for step in steps:
            signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_RUN)
            try:
                step()
            except Exception as error:
                return _told(error)
        return ""

    told = in_child(take_steps, SECONDS_TO_RUN)
    return "it crashes or hangs" if told is None else told


def _told(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    what = " ".join(str(error).split())[:200]
    return f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {what}"
