"""Reports that race upstream's bufferizer: on long chains, on small files and on real models."""

import sys
from math import isqrt

from benchmarks.commands import FLOOR, INTERFACES, UPSTREAM
from benchmarks.inputs import real_models
from benchmarks.recipes import RECIPES
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import Outcome, Run
from benchmarks.tables import print_header, print_row

# Each with its steps. On 1,000 tiles upstream would take hours.
_RACED_SHAPES = {
    "element-chain": 1_000,
    "tile-chain": 300,
    "disjoint-tiles": 300,
    "deep-network": 1_000,
    "loops-with-branches": 1_000,
}
_OVERTAKING_RANGE = (50, 102_400)
_OVERTAKING_PRECISION = 1.1


def upstream(bench: Bench) -> None:
    """beside upstream's --one-shot-bufferize, on long chains"""
    interfaces = bench.interfaces or ("bufferize", "opt")
    print_header("Time over upstream", "shape", "steps", "upstream", *interfaces)
    for shape in bench.shapes or _RACED_SHAPES:
        steps = bench.steps or _RACED_SHAPES.get(shape, 1_000)
        source = bench.generate(shape, steps, "--steps")
        theirs = bench.measure(UPSTREAM, source)
        runs = [bench.measure(INTERFACES[name], source) for name in interfaces]
        cells = (f"**{_share(run, theirs)}** ({run.time})" for run in runs)
        print_row(shape, f"{steps:,}", theirs.time, *cells)


def _share(ours: Run, theirs: Run) -> str:
    """As a fraction, since a decimal would be nearly all zeros."""
    if not ours.finished or theirs.outcome is Outcome.FAILED:
        return "-"
    times = theirs.seconds / ours.seconds
    share = f"1/{times:,.0f}" if times >= 10 else f"{1 / times:.2f}x"
    return share if theirs.finished else f"< {share}"


def startup(bench: Bench) -> None:
    """the time to bufferize one op, over the time to import the bindings"""
    source = bench.generate("element-chain", 1)
    bindings = bench.measure_words([sys.executable, "-c", "import mlir.ir"])
    print_header("Start-up", "process", "time", "over the bindings", "memory")
    theirs = bench.measure(UPSTREAM, source)
    print_row("upstream", theirs.time, "", theirs.memory)
    print_row("`import mlir.ir`", bindings.time, "", bindings.memory)
    for name in bench.interfaces or INTERFACES:
        run = bench.measure(INTERFACES[name], source)
        print_row(name, run.time, run.show(f"{run.seconds - bindings.seconds:+.3f} s"), run.memory)


def overtaking(bench: Bench) -> None:
    """the size from which insitu is faster than upstream"""
    interfaces = bench.interfaces or ("opt",)
    print_header("Ops from which insitu is faster than upstream", "shape", *interfaces)
    for shape in bench.shapes or _RACED_SHAPES:
        print_row(shape, *(_overtaking_size(bench, shape, name) for name in interfaces))


def _overtaking_size(bench: Bench, shape: str, interface: str) -> str:
    """Doubles the size until insitu wins, since upstream may be cubic, and then bisects."""
    ops, largest = _OVERTAKING_RANGE
    behind, ahead = ops, None
    while ahead is None or ahead > behind * _OVERTAKING_PRECISION:
        if ops > largest:
            return f"> {largest:,}"
        source = bench.generate(shape, ops)
        ours, theirs = bench.measure(INTERFACES[interface], source), bench.measure(UPSTREAM, source)
        if not ours.finished:
            return f"{ours.time} at {ops:,}"
        if ours.seconds < theirs.seconds:
            ahead = ops
        elif theirs.finished:
            behind = ops
        else:
            return "upstream failed"
        ops = 2 * ops if ahead is None else isqrt(behind * ahead)
    return f"{ahead:,}"


def models(bench: Bench) -> None:
    """the real models, beside upstream's tuned recipe"""
    paths = real_models(bench.models)
    if not paths:
        print("\nThe real models are absent.")
        return
    interfaces = bench.interfaces or ("bufferize",)
    print_header("Time over upstream's tuned recipe", "model", "floor", "upstream", *interfaces)
    for name, source in paths.items():
        base, theirs = bench.measure(FLOOR, source), bench.measure(RECIPES["tuned"], source)
        runs = [bench.measure(INTERFACES[interface], source) for interface in interfaces]
        cells = (f"**{run.time_over(theirs)}** ({run.time})" for run in runs)
        print_row(name, base.time, theirs.time, *cells)


def weights(bench: Bench) -> None:
    """a model with 500 MiB of weights"""
    source = bench.generate("weights", bench.weights)
    print_header(f"A model with {bench.weights:,} MiB of weights", "process", "time", "memory")
    ours = {name: INTERFACES[name] for name in bench.interfaces or ("bufferize", "opt", "api")}
    for name, command in {"floor": FLOOR, "upstream": UPSTREAM, **ours}.items():
        run = bench.measure(command, source)
        print_row(name, run.time, run.memory)
