"""`python -m tests.mutants [COUNT]`. It exits with 1 if the checker misses a mutant, or fails."""

import argparse
import multiprocessing
import random
import re
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import zip_longest

from tests.mutants.conditions import Sources
from tests.mutants.subjects import subjects
from tests.mutants.verdicts import Caps, Verdict, judge

JOBS = []  # Workers inherit these, since a Program cannot be pickled.


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        "python -m tests.mutants", description="Breaks the planner, to test the checker."
    )
    add = parser.add_argument
    add("count", nargs="?", type=int, help="how many mutants to draw; the default is all")
    add("--seed", type=int, default=0, help="draws the mutants and the programs")
    add("--programs", type=int, default=2000, help="how many random programs there are")
    add("--plans", type=int, default=80, help="how many programs each mutant plans, at most")
    add("--runs", type=int, default=8, help="how many of its accepted plans are run, at most")
    add("--jobs", type=int, default=1, help="how many mutants are tried at once")
    add("--only", default="", metavar="REGEX", help="those mutants whose description matches")
    add("--verbose", action="store_true", help="list every mutant, and not only the faults")
    return parser.parse_args(argv)


def subjects_by_mutant(sources, mutants, programs, seed=0):
    """A mutant can change only a plan that was made by evaluating its condition.

    Programs in which the condition held take turns with those in which it did not. So a cap on
    plans does not cut off the rare side, which is often the one that the condition is there for.
    """
    found, reached = defaultdict(list), set()
    with ExitStack() as stack:
        for path in {mutant.path for mutant in mutants}:
            stack.enter_context(sources.watched(path, reached))
        for subject in programs:
            reached.clear()
            subject.plan()
            for key in reached:
                found[key].append(subject)

    def in_turns(mutant):
        sides = [found[mutant.path, mutant.action, mutant.span, truth] for truth in (True, False)]
        draw = random.Random(f"{seed} {mutant.text}").sample
        turns = zip_longest(*(draw(side, len(side)) for side in sides))
        return list(dict.fromkeys(subject for turn in turns for subject in turn if subject))

    return {mutant: in_turns(mutant) for mutant in mutants}


def do_job(number):
    return JOBS[number]()


def main(argv=None):
    arguments, sources = parse_arguments(argv), Sources()
    mutants = [mutant for mutant in sources.mutants() if re.search(arguments.only, str(mutant))]
    # In a random order, so that a run which is cut short is still a fair sample.
    random.Random(arguments.seed).shuffle(mutants)
    mutants = mutants[: arguments.count]
    programs = list(subjects(arguments.programs, arguments.seed))
    programs[-1].run()  # This starts the JIT once, and not in each child.
    caps = Caps(arguments.plans, arguments.runs)
    for mutant, reaching in subjects_by_mutant(sources, mutants, programs, arguments.seed).items():
        JOBS.append(partial(judge, partial(sources.mutated, mutant), reaching, caps))
    results = []
    with multiprocessing.get_context("fork").Pool(arguments.jobs) as pool:
        for mutant, findings in zip(mutants, pool.imap(do_job, range(len(JOBS))), strict=True):
            results.append(findings)
            if findings.verdict.is_fault or arguments.verbose:
                examples = (f"  {v.value}: {example}" for v, example in findings.examples.items())
                print(f"{mutant}: {findings.verdict.name}", *examples, sep="\n", flush=True)
    print(f"{len(mutants)} mutants, on {len(programs)} programs with their settings")
    print_counts(results)
    return any(findings.verdict.is_fault for findings in results)


def print_counts(results):
    print("mutants  capped  (--plans or --runs left something untried, which could hide a miss)")
    for verdict in Verdict:
        alike = [findings for findings in results if findings.verdict is verdict]
        capped = sum(not findings.is_complete for findings in alike)
        print(f"{len(alike):7} {capped:7}  {verdict.value}")
    plans = sum((findings.plans for findings in results), Counter())
    print("plans:", ", ".join(f"{count} {what}" for what, count in plans.items()))


if __name__ == "__main__":
    sys.exit(main())
