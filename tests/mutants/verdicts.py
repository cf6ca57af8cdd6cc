"""Tries one mutant on some programs: plans each, checks what differs, and runs what is accepted."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

from tests.check.corruptions import complaint, in_child
from tests.mutants.subjects import described

SECONDS_TO_PLAN = 5  # of CPU time, for all of one mutant's programs
SECONDS_TO_RUN = 2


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


@dataclass
class Findings:
    examples: dict = field(default_factory=dict)  # for each verdict, a program and a remark
    plans: Counter = field(default_factory=Counter)  # how many were made, changed, run and so on

    @property
    def verdict(self):
        return next((each for each in Verdict if each in self.examples), Verdict.UNREACHED)

    def add(self, verdict, subject, remark=""):
        self.examples.setdefault(verdict, f"{subject.name}: {remark}")


def judge(mutated, subjects, runs, complain=complaint):
    """Within `mutated()` the planner is broken. At most `runs` accepted plans are compiled."""

    def plan_all():
        with mutated():
            return _plan_and_check(subjects, complain)

    planned = in_child(plan_all, SECONDS_TO_PLAN)
    if planned is None:
        return Findings({Verdict.PLANNER_FAILS: "it hangs or ends the process"})
    findings, accepted, rejected = planned
    for _, number in sorted(accepted)[:runs]:
        verdict, remark = _carry_out(mutated, subjects[number])
        findings.add(verdict, subjects[number], remark)
        findings.plans["accepted and run"] += 1
        if verdict is Verdict.MISSED:
            break
    for _, number in sorted(rejected)[: runs // 4]:
        if _carry_out(mutated, subjects[number])[0] is not Verdict.RIGHT:
            findings.add(Verdict.HARMFUL, subjects[number])
            break
    return findings


def _plan_and_check(subjects, complain):
    """Also lists the subjects whose plans have changed, each after the lines that it has gained.

    A plan that has lost a copy or a free is more likely to be wrong, so the shortest run first.
    """
    findings, accepted, rejected = Findings(), [], []
    for number, subject in enumerate(subjects):
        findings.plans["tried"] += 1
        try:
            plan = subject.plan()
        except Exception as error:
            findings.add(Verdict.PLANNER_FAILS, subject, _told(error))
            continue
        try:
            lines = described(plan)
        except Exception:  # The plan is not even whole, which the checker has to say.
            lines = []
        if lines == subject.right:
            findings.add(Verdict.SAME, subject)
            continue
        findings.plans["changed"] += 1
        try:
            error = complain(plan)
        except Exception as failure:
            findings.add(Verdict.CHECKER_FAILS, subject, _told(failure))
            continue
        (rejected if error else accepted).append((len(lines) - len(subject.right), number))
        findings.plans["rejected" if error else "accepted"] += 1
        if error:
            findings.add(Verdict.REJECTED, subject, error.message)
    return findings, accepted, rejected


def _carry_out(mutated, subject):
    def trouble_in(*steps):
        def take_steps():
            for step in steps:
                try:
                    step()
                except Exception as error:
                    return _told(error)
            return ""

        told = in_child(take_steps, SECONDS_TO_RUN)
        return "it crashes or hangs" if told is None else told

    with mutated():
        if not (trouble := trouble_in(subject.run)):
            return Verdict.RIGHT, ""
        if in_rewrite := trouble_in(subject.rewrite):
            return Verdict.REWRITE_FAILS, in_rewrite
    if blameless := trouble_in(subject.run):
        raise AssertionError(f"{subject.name} is wrong without any mutant: {blameless}")
    return Verdict.MISSED, trouble


def _told(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    what = " ".join(str(error).split())[:200]
    return f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {what}"
