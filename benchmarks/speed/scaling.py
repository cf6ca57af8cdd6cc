"""Reports on large generated modules: distance from the floor, growth, and the split by stage."""

import re
import sys
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

from benchmarks.commands import FLOOR, INSITU, INTERFACES, writing
from benchmarks.shapes import SHAPES
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import Run
from benchmarks.tables import print_header, print_row

_LARGE = (100_000,)
_DECADES = (100, 1_000, 10_000, 100_000, 1_000_000)


def floor(bench: Bench) -> None:
    """time over mlir-opt's parse and print, and over the bare calls into the bindings"""
    names = bench.interfaces or ("bufferize", "opt")
    columns = ("bare bindings", *names, f"{names[0]} over the bare bindings")
    for ops in bench.sizes or _LARGE:
        print_header(f"Time over the floor at {ops:,} ops", "shape", "floor", *columns)
        rows = []
        for shape in bench.shapes or SHAPES:
            source = bench.generate(shape, ops)
            base = bench.measure(FLOOR, source)
            ours = bench.measure(INTERFACES[names[0]], source)
            probe = bench.measure(_bare_calls, source)  # It reads what that run has written.
            runs = [ours, *(bench.measure(INTERFACES[name], source) for name in names[1:])]
            if all(run.finished for run in (base, probe, *runs)):
                seconds = [float(probe.stderr), *(run.seconds for run in runs)]
                rows.append([*(each / base.seconds for each in seconds), seconds[1] / seconds[0]])
                print_row(shape, base.time, *(f"{ratio:.1f}x" for ratio in rows[-1]))
            else:
                print_row(shape, base.time, *["incomplete"] * len(columns))
        for title, summary in (("geometric mean", geometric_mean), ("worst", max)):
            cells = (f"**{summary(column):.1f}x**" for column in zip(*rows, strict=True))
            print_row(f"{title} of {len(rows)}", "", *cells)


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
