"""`python -m conformance`: insitu beside upstream's passes, chunk by chunk."""

import argparse
import difflib
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import insitu.api.steps  # noqa: F401 (imported once here, rather than in every forked process)
from conformance.comparison import Kind, Mode, Run, differences, runs_of
from conformance.outcomes import Outcome, outcome_of, run_ours, run_upstream
from conformance.suite import DEFAULT_DIRECTORY

_FAILURES = (Kind.REFUSED, Kind.CRASHED, Kind.INVALID)
# For each mode: the kind whose absence counts as the same result, and the kinds to count.
_ROWS = {
    Mode.ANALYSIS: (Kind.ANNOTATIONS, "identical annotations", (Kind.OUT_OF_PLACE,)),
    Mode.REWRITE: (Kind.SIGNATURE, "the same signatures", (Kind.COSTLIER, Kind.DEALLOCATION)),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=DEFAULT_DIRECTORY)
    parser.add_argument("-v", "--verbose", action="store_true", help="list each difference")
    parser.add_argument("-k", "--only", default="", metavar="TEXT", help="only paths with TEXT")
    parser.add_argument("--show", metavar="FILE:LINE", help="print one chunk and both outputs")
    arguments = parser.parse_args()
    if not arguments.directory.is_dir():
        print(f"skipped: {arguments.directory} does not exist; name a copy of LLVM's mlir/test")
        return 0
    if not arguments.show:
        return compare(all_runs(arguments.directory, arguments.only), arguments.verbose)
    name, _, line = arguments.show.rpartition(":")
    runs = [
        run
        for run in all_runs(arguments.directory, name)
        if line.isdigit() and 0 <= int(line) - run.chunk.line < run.chunk.data.count(b"\n")
    ]
    if not runs:
        parser.error(f"no chunk that is compared lies at {arguments.show}")
    show(runs)
    return 0


def all_runs(directory: Path, part_of_name: str) -> Iterator[Run]:
    for path in sorted(directory.rglob("*.mlir")):
        name = str(path.relative_to(directory))
        if part_of_name in name and not name.startswith("Integration"):
            yield from runs_of(path, name)


def both_outcomes(run: Run) -> tuple[Outcome, Outcome]:
    is_rewrite = run.mode is Mode.REWRITE
    ours, upstream = (
        outcome_of(side, run.pipeline, run.chunk, is_rewrite=is_rewrite)
        for side in (run_ours, run_upstream)
    )
    return ours, upstream


def compare(runs: Iterator[Run], verbose: bool) -> int:
    """Prints the figures. Fails if insitu gives no valid output for a chunk that upstream takes."""
    counts: dict[Mode, Counter[str]] = defaultdict(Counter)
    listed = set()
    for run in runs:
        ours, upstream = both_outcomes(run)
        count = counts[run.mode]
        if upstream.status == "accepted":
            count["compared"] += 1
        else:
            count["upstream fails"] += 1
            count["only ours"] += ours.status == "accepted"
            if ours.status in ("accepted", "refused"):
                continue
        found = differences(run.mode, ours, upstream)
        if upstream.status == "accepted":
            count.update({difference.kind for difference in found})
        else:
            count["fails uncleanly"] += 1
        for kind, function, detail in found:
            line = f"{run.chunk.name}:{run.chunk.line}: {function}: {kind}"
            if verbose and line not in listed:  # Once, however many pipelines show it.
                listed.add(line)
                print(f"{line} ({detail})" if detail else line, flush=True)
    for mode in Mode:
        print_figures(mode, counts[mode])
    fatal = (*_FAILURES, "fails uncleanly")
    return int(any(count[kind] for count in counts.values() for kind in fatal))


def print_figures(mode: Mode, count: Counter[str]) -> None:
    total = count["compared"]
    rows = [(str(kind), count[kind]) for kind in _FAILURES]
    if mode in _ROWS:
        differing, label, counted = _ROWS[mode]
        rows.append((label, total - sum(count[kind] for kind in (differing, *_FAILURES))))
        rows += [(str(kind), count[kind]) for kind in counted]
    print(f"{mode}: {total} that upstream accepts")
    for label, number in rows:
        print(f"  {label:<46}{number:>5}{number / max(total, 1):>8.1%}")
    print(
        f"  of {count['upstream fails']} more that upstream fails on, insitu accepts "
        f"{count['only ours']} and crashes or writes invalid IR on {count['fails uncleanly']}"
    )


def show(runs: list[Run]) -> None:
    chunk = None
    for run in runs:
        if run.chunk is not chunk:
            chunk = run.chunk
            print(f"=== {chunk.name}:{chunk.line}")
            print("\n".join(line for line in chunk.lines if not line.lstrip().startswith("//")))
        ours, upstream = both_outcomes(run)
        print(f"=== {run.pipeline}\n=== - upstream: {upstream.status}, + insitu: {ours.status}")
        if ours.text == upstream.text or (
            run.mode is Mode.FUZZER and ours.status == upstream.status
        ):
            print("(no difference)")
        else:
            texts = upstream.text.splitlines(), ours.text.splitlines()
            print("\n".join(list(difflib.unified_diff(*texts, lineterm="", n=1000))[3:]))


if __name__ == "__main__":
    sys.exit(main())
