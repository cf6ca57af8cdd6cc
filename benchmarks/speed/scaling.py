"""Reports on large generated modules: distance from the floor, growth, and the split by stage."""

import re
import sys
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

from benchmarks.commands import FLOOR, INSITU, INTERFACES, writing
from benchmarks.shapes import SHAPES
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import Outcome, Run
from benchmarks.tables import print_header, print_row

_LARGE = (100_000,)
_DECADES = (100, 1_000, 10_000, 100_000, 1_000_000)


def floor(bench: Bench) -> None:
    """time over mlir-opt's parse and print, at 100,000 ops"""
    interfaces = bench.interfaces or ("bufferize", "opt")
    for ops in bench.sizes or _LARGE:
        print_header(f"Time over the floor at {ops:,} ops", "shape", "floor", *interfaces)
        rows = []
        for shape in bench.shapes or SHAPES:
            source = bench.generate(shape, ops)
            base = bench.measure(FLOOR, source)
            runs = [bench.measure(INTERFACES[name], source) for name in interfaces]
            cells = (_floor_cell(run, base) for run in runs)
            print_row(shape, f"{base.time}, {base.memory}", *cells)
            rows.append([(run, base) for run in runs])
        summaries = [_mean_and_worst(column) for column in zip(*rows, strict=True)]
        print_row("geometric mean", "", *(mean for mean, _ in summaries))
        print_row("worst", "", *(worst for _, worst in summaries))


def _floor_cell(run: Run, base: Run) -> str:
    if run.outcome is Outcome.FAILED:
        return "failed"
    return f"**{run.time_over(base)}** ({run.time}, {run.memory})"


def _mean_and_worst(pairs: tuple[tuple[Run, Run], ...]) -> tuple[str, str]:
    if not all(run.finished and base.finished for run, base in pairs):
        return "incomplete", "incomplete"
    ratios = [run.seconds / base.seconds for run, base in pairs]
    return f"**{geometric_mean(ratios):.1f}x**", f"**{max(ratios):.1f}x**"


def bindings(bench: Bench) -> None:
    """time over the bare cost of the calls into the bindings, at 100,000 ops"""
    for ops in bench.sizes or _LARGE:
        columns = ("bindings", "over the floor", "bufferize", "over the bindings")
        print_header(f"The bare cost of the bindings at {ops:,} ops", "shape", *columns)
        ratios = []
        for shape in bench.shapes or SHAPES:
            source = bench.generate(shape, ops)
            base, ours = (bench.measure(each, source) for each in (FLOOR, INTERFACES["bufferize"]))
            probe = bench.measure(_bare_calls, source)
            if base.finished and ours.finished and probe.finished:
                bare = float(probe.stderr)
                ratios.append((bare / base.seconds, ours.seconds / bare))
                above, over = (f"{ratio:.1f}x" for ratio in ratios[-1])
                print_row(shape, f"{bare:.2f} s", above, ours.time, f"**{over}**")
            else:
                print_row(shape, *["incomplete"] * len(columns))
        for title, summary in (
            (("geometric mean", geometric_mean), ("worst", max)) if ratios else ()
        ):
            above, over = (f"{summary(column):.1f}x" for column in zip(*ratios, strict=True))
            print_row(title, "", above, "", f"**{over}**")


def _bare_calls(source: Path, bufferized: Path) -> list[str]:
    return [
        sys.executable,
        str(Path(__file__).with_name("bare_calls.py")),
        str(source),
        str(bufferized),
    ]


def growth(bench: Bench) -> None:
    """the cost of ten times the ops, from 100 to 1,000,000"""
    sizes = sorted(bench.sizes or _DECADES)
    for name in bench.interfaces or ("bufferize",):
        steps = [f"to {ops:,}" for ops in sizes[1:]]
        title = f"Growth of `{name}` in time / memory"
        print_header(title, "shape", f"at {sizes[0]:,} ops", *steps, f"at {sizes[-1]:,} ops")
        for shape in bench.shapes or SHAPES:
            runs = [bench.measure(INTERFACES[name], bench.generate(shape, ops)) for ops in sizes]
            first, last = (f"{run.time} / {run.memory}" for run in (runs[0], runs[-1]))
            ratios = (f"{b.time_over(a)} / {b.memory_over(a)}" for a, b in pairwise(runs))
            print_row(shape, first, *ratios, last)


def stages(bench: Bench) -> None:
    """where `insitu bufferize` spends its time, at 100,000 ops"""
    command = writing(INSITU, "bufferize", "--timing")
    for ops in bench.sizes or _LARGE:
        shapes = bench.shapes or SHAPES
        runs = {shape: bench.measure(command, bench.generate(shape, ops)) for shape in shapes}
        splits = {shape: _seconds_by_stage(run) for shape, run in runs.items()}
        names = dict.fromkeys(name for split in splits.values() for name in split)
        print_header(f"Seconds by stage at {ops:,} ops", "shape", *names, "rest", "process")
        for shape, run in runs.items():
            split = splits[shape]
            cells = (f"{split[name]:.2f}" if name in split else "-" for name in names)
            rest = f"{run.seconds - sum(split.values()):.2f}" if run.finished else "-"
            print_row(shape, *cells, rest, run.time)


def _seconds_by_stage(run: Run) -> dict[str, float]:
    lines = re.findall(r"^(\S+) +(\d+\.\d+)$", run.stderr, re.MULTILINE)
    return {name: float(seconds) for name, seconds in lines}
