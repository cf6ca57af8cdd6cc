"""Times whole processes beside mlir-opt and prints Markdown tables. All reports take hours."""

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import INTERFACES, require_upstream
from benchmarks.inputs import real_models
from benchmarks.shapes import SHAPES
from benchmarks.speed import scaling, versus
from benchmarks.speed.bench import Bench


def call(bench: Bench) -> None:
    """the cost of one call to a compiled function"""
    bench.run_module("benchmarks.speed.call_cost")


REPORTS: dict[str, Callable[[Bench], None]] = {
    report.__name__: report
    for report in (
        scaling.floor,
        scaling.growth,
        scaling.stages,
        versus.upstream,
        versus.startup,
        versus.overtaking,
        versus.models,
        versus.weights,
        call,
    )
}

_QUICK = {
    "shapes": ["element-chain", "loops-with-branches"],
    "sizes": [1_000, 10_000],
    "interfaces": ["bufferize"],
    "models": ["bert_base"],
    "steps": 200,
    "weights": 20,
    "repeats": 1,
    "timeout": 10.0,
}


def _parse_arguments() -> Namespace:
    parser = ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="reports:\n"
        + "\n".join(f"  {name:12}{report.__doc__}" for name, report in REPORTS.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("reports", nargs="*", metavar="REPORT", help="by default, all of them")
    add("--shapes", nargs="+", choices=SHAPES, metavar="NAME", help="from: %(choices)s")
    add("--sizes", nargs="+", type=int, metavar="OPS")
    add(
        "--interfaces",
        nargs="+",
        choices=[*INTERFACES, "all"],
        metavar="NAME",
        help="from: %(choices)s",
    )
    add("--models", nargs="+", choices=real_models(), metavar="NAME", help="from: %(choices)s")
    add("--steps", type=int, help="the length of each race with upstream")
    add("--weights", type=int, default=500, metavar="MIB")
    add("--repeats", type=int, default=3, help="a short run is the fastest of this many")
    add("--timeout", type=float, default=120.0, metavar="SECONDS", help="for each process")
    add("--quick", action="store_true", help="defaults under which all reports take about a minute")
    if parser.parse_args().quick:
        parser.set_defaults(**_QUICK)
    arguments = parser.parse_args()
    for name in arguments.reports:
        if name not in REPORTS:
            parser.error(f"no report '{name}'; choose from {', '.join(REPORTS)}")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    require_upstream()
    interfaces = arguments.interfaces or []
    with TemporaryDirectory() as scratch:
        bench = Bench(
            scratch=Path(scratch),
            shapes=arguments.shapes or [],
            sizes=arguments.sizes or [],
            interfaces=list(INTERFACES) if "all" in interfaces else interfaces,
            models=arguments.models or [],
            steps=arguments.steps,
            weights=arguments.weights,
            repeats=arguments.repeats,
            timeout=arguments.timeout,
        )
        for name in arguments.reports or REPORTS:
            REPORTS[name](bench)
    if bench.failures:
        sys.exit("\n".join(f"\nfailed: {failure}" for failure in bench.failures))


if __name__ == "__main__":
    main()
