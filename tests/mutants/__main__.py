"""`python -m tests.mutants [COUNT]`. It exits with 1 if the checker misses a mutant, or fails."""

import argparse
import multiprocessing
import random
import re
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial

from tests.mutants.conditions import Sources
from tests.mutants.subjects import subjects
from tests.mutants.verdicts import Verdict, judge

JOBS = []  # Workers inherit these, since a Program cannot be pickled.


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        "python -m tests.mutants", description="Breaks the planner, to test the checker."
    )
    add = parser.add_argument
    add("count", nargs="?", type=int, help="how many mutants to draw; the default is all")
    add("--seed", type=int, default=0, help="draws the mutants and the programs")
    add("--programs", type=int, default=1200, help="how many random programs there are")
    add("--plans", type=int, default=200, help="how many programs each mutant plans, at most")
    add("--runs", type=int, default=16, help="how many of its accepted plans are run, at most")
    add("--jobs", type=int, default=1, help="how many mutants are tried at once")
    add("--only", default="", metavar="REGEX", help="those mutants whose description matches")
    add("--verbose", action="store_true", help="list every mutant, and not only the faults")
    return parser.parse_args(argv)


def subjects_by_mutant(sources, mutants, programs):
    """A mutant can change only a plan that was made by evaluating its condition."""
    found, reached = defaultdict(list), set()
    with ExitStack() as stack:
        for path in {mutant.path for mutant in mutants}:
            stack.enter_context(sources.watched(path, reached))
        for subject in programs:
            reached.clear()
            subject.plan()
            for key in reached:
                found[key].append(subject)
    return {mutant: found[mutant.path, mutant.action, mutant.span] for mutant in mutants}


def do_job(number):
    return JOBS[number]()


def main(argv=None):
    arguments, sources = parse_arguments(argv), Sources()
    mutants = [mutant for mutant in sources.mutants() if re.search(arguments.only, str(mutant))]
    if arguments.count is not None:
        mutants = random.Random(arguments.seed).sample(mutants, min(arguments.count, len(mutants)))
    programs = list(subjects(arguments.programs, arguments.seed))
    for mutant, reaching in subjects_by_mutant(sources, mutants, programs).items():
        random.Random(f"{arguments.seed} {mutant.text}").shuffle(reaching)
        mutated = partial(sources.mutated, mutant)
        JOBS.append(partial(judge, mutated, reaching[: arguments.plans], arguments.runs))
    verdicts, plans = Counter(), Counter()
    with multiprocessing.get_context("fork").Pool(arguments.jobs) as pool:
        for mutant, findings in zip(mutants, pool.imap(do_job, range(len(JOBS))), strict=True):
            verdicts[findings.verdict] += 1
            plans += findings.plans
            for verdict, example in findings.examples.items():
                if verdict.is_fault or arguments.verbose:
                    print(f"{mutant}\n  {verdict.value}: {example}", flush=True)
    print(f"{len(mutants)} mutants, on {len(programs)} programs with their settings")
    for verdict in Verdict:
        print(f"{verdicts[verdict]:6} {verdict.value}")
    print("plans:", ", ".join(f"{count} {what}" for what, count in plans.items()))
    return any(verdict.is_fault for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())
