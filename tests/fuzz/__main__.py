"""The long run, `python -m tests.fuzz [COUNT]`, and a look at one of its programs."""

import argparse
import os
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from .shrinking import shrunk
from .trials import CONFIGURATIONS, Outcome, Trial, configurations_of
from .upstream import PassFailed
from .workers import Worker, verdicts


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        "python -m tests.fuzz", description="Checks and runs random programs."
    )
    add = parser.add_argument
    add("count", nargs="?", type=int, default=5000)
    add("--first", type=int, default=0, metavar="SEED")
    add("--jobs", type=int, default=os.cpu_count(), help="how many processes run programs")
    add("--all", action="store_true", help="every configuration, not a few for each seed")
    add("--only", choices=CONFIGURATIONS, help="this configuration alone")
    add("--verbose", action="store_true", help="also list what is counted but is no fault")
    add("--show", type=int, metavar="SEED", help="print one program, its runs and its outcome")
    add("--shrink", action="store_true", help="with --show, a smaller program with that outcome")
    add("--write", type=Path, metavar="DIR", help="write the programs there, and run none")
    return parser.parse_args(argv)


def show(trial, shrinks):
    with Worker() as worker:
        outcome, message = worker.judge(trial)
        if shrinks and outcome != Outcome.RIGHT:
            trial = shrunk(trial, lambda other: worker.judge(other)[0] == outcome)
            outcome, message = worker.judge(trial)
    sample = trial.sample()
    with suppress(PassFailed):
        sample = trial.transformed(sample)
    print(f"{sample!r}// {trial.configuration} {trial.options}\n// {outcome}: {message}")
    return outcome.is_fault


def run_many(trials, jobs, verbose):
    counts, failed, steps = Counter(), set(), defaultdict(Counter)
    for trial, outcome, message in verdicts(trials, jobs):
        counts[trial.configuration, outcome] += 1
        if outcome == Outcome.RIGHT and message:
            steps[trial.configuration].update(["any step", *message.split()])
        if outcome.is_fault:
            failed.add(trial.seed)
        if outcome.is_fault or (verbose and outcome != Outcome.RIGHT):
            print(
                f"seed {trial.seed} {trial.configuration}: {outcome}: {message[:200]}", flush=True
            )
    for name in CONFIGURATIONS:
        if found := [f"{counts[name, each]} {each}" for each in Outcome if counts[name, each]]:
            print(f"{name:18} {', '.join(found)}")
        if found := [f"{count} by {kind}" for kind, count in sorted(steps[name].items())]:
            print(f"{'':18} changed: {', '.join(found)}")
    print(f"{len({trial.seed for trial in trials} - failed)} seeds passed, {len(failed)} failed")
    return bool(failed)


def main(argv=None):
    arguments = parse_arguments(argv)
    if arguments.show is not None:
        return show(Trial(arguments.show, arguments.only or "defaults"), arguments.shrink)
    chosen = [arguments.only] if arguments.only else CONFIGURATIONS if arguments.all else None
    seeds = range(arguments.first, arguments.first + arguments.count)
    if arguments.write is not None:
        arguments.write.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            trial = Trial(seed, arguments.only or "defaults")
            with suppress(PassFailed):
                text = trial.transformed(trial.sample()).text
                (arguments.write / f"{seed}.mlir").write_text(text)
        return False
    trials = [Trial(seed, name) for seed in seeds for name in chosen or configurations_of(seed)]
    return run_many(trials, arguments.jobs, arguments.verbose)


if __name__ == "__main__":
    sys.exit(main())
