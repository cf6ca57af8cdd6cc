"""Prints the run time of insitu's code over upstream's, and what each leaves in loops."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks.commands import require_upstream
from benchmarks.race.hot_loops import count
from benchmarks.race.kernels import arguments_of, by_insitu, by_upstream, is_plain, kernels
from benchmarks.race.lowerings import LOWERINGS
from benchmarks.race.timing import race
from benchmarks.tables import print_header, print_row


def print_times(paths: Sequence[Path], budget: float) -> None:
    columns = ("kernel", "lowering", "upstream ms", "insitu ms", "time over upstream")
    print_header("Time of the generated code", *columns)
    ratios = []
    for kernel in paths:
        arguments = arguments_of(kernel.read_text())
        texts = by_upstream(kernel), by_insitu(kernel)
        for name, lower in (LOWERINGS if is_plain(kernel) else {"as it is": str}).items():
            seconds = race([*map(lower, texts)], arguments, budget)
            if seconds is None:
                sys.exit(f"{kernel.stem}, {name}: insitu's result differs from upstream's")
            theirs, ours = seconds
            ratios.append(ours / theirs)
            times = (f"{each * 1e3:,.2f}" for each in seconds)
            print_row(kernel.stem, name, *times, f"**{ratios[-1]:.2f}x**")
    print_row("geometric mean", "", "", "", f"**{geometric_mean(ratios):.2f}x**")


def print_counts(paths: Sequence[Path]) -> None:
    columns = ("kernel", "mallocs in loops", "copies in loops", "copies")
    print_header("Left in loops (insitu / mlir-opt)", *columns)
    for kernel in paths:
        pairs = zip(count(by_upstream(kernel)), count(by_insitu(kernel)), strict=True)
        print_row(kernel.stem, *(f"{ours} / {theirs}" for theirs, ours in pairs))


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    add = parser.add_argument
    add("--kernels", nargs="+", choices=[path.stem for path in kernels()], default=())
    add("--tables", nargs="+", choices=("time", "loops"), default=("time", "loops"))
    add("--seconds", type=float, default=3, help="of calls for each row, after which none starts")
    arguments = parser.parse_args()
    require_upstream()
    paths = kernels(arguments.kernels)
    timed = [path for path in paths if path.parent.name in ("plain", "scheduled")]
    if "time" in arguments.tables and timed:
        print_times(timed, arguments.seconds)
    looping = [path for path in paths if not is_plain(path)]
    if "loops" in arguments.tables and looping:
        print_counts(looping)


if __name__ == "__main__":
    main()
