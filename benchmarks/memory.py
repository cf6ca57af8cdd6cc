"""Allocations, copies and peak bytes on the real models, beside upstream's best recipe."""

import sys
from argparse import ArgumentParser
from statistics import geometric_mean

from benchmarks.commands import INSITU, UPSTREAM_BEST, output_of, require_upstream, writing
from benchmarks.footprint import Footprint, measure
from benchmarks.inputs import MODELS, real_models
from benchmarks.tables import mebibytes, print_header, print_row

_DONATE = writing(INSITU, "bufferize", "--donate")
_ARENA = writing(INSITU, "bufferize", "--donate", "--arena")


def read_baseline() -> dict[str, dict[str, str]]:
    """The table in the models' README, by model and then by column."""
    lines = (MODELS / "README.md").read_text().partition("## Baseline")[2].splitlines()
    header, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in lines
        if line.startswith("|")
    )
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def _size(footprint: Footprint, size: int) -> str:
    return mebibytes(size) if footprint.is_static else "-"


def print_upstream(best: dict[str, Footprint]) -> bool:
    """Whether the measure reproduces the baseline, which counts no disguised copies."""
    columns = ("allocations", "copies", "copied", "peak")
    print_header(
        "Upstream's best recipe (MiB)", "model", *columns, "as in the baseline", "disguised copies"
    )
    baseline = read_baseline()
    all_agree = True
    for name, found in best.items():
        cells = [
            str(found.allocations),
            str(found.copies - found.disguised_copies),
            _size(found, found.bytes_copied - found.disguised_bytes),
            _size(found, found.peak_bytes),
        ]
        agrees = cells == [baseline[name][column].split(" / ")[1] for column in columns]
        print_row(name, *cells, "yes" if agrees else "**no**", found.disguised_copies)
        all_agree &= agrees
    return all_agree


def print_copies(best: dict[str, Footprint], ours: dict[str, Footprint]) -> None:
    columns = ("allocations", "copies", "copies of fills", "MiB copied")
    print_header("Allocations and copies, upstream / insitu", "model", *columns)
    for name in best:
        cells = [
            (each.allocations, each.copies, each.copies_of_fills, _size(each, each.bytes_copied))
            for each in (best[name], ours[name])
        ]
        print_row(name, *(f"{left} / {right}" for left, right in zip(*cells, strict=True)))
    static = [name for name in best if best[name].is_static]
    before, after = (sum(side[name].bytes_copied for name in static) for side in (best, ours))
    fewer = f" (**{before / after:,.1f}x** fewer)" if after else ""
    print_row("all static models", "", "", "", f"{mebibytes(before)} / {mebibytes(after)}{fewer}")


def print_peaks(
    best: dict[str, Footprint], ours: dict[str, Footprint], arenas: dict[str, Footprint]
) -> None:
    columns = ("upstream", "bound", "insitu", "times lower", "over min(upstream, bound)")
    print_header("Peak (MiB)", "model", *columns, "arena + results", "over the peak")
    baseline = read_baseline()
    for name, arena in arenas.items():
        theirs, peak = best[name].peak_bytes, ours[name].peak_bytes
        bound = float(baseline[name]["bound"]) * 2**20
        print_row(
            name,
            *map(mebibytes, (theirs, bound, peak)),
            f"{theirs / peak:.2f}x",
            f"{peak / min(theirs, bound) - 1:+.1%}",
            mebibytes(arena.bytes_allocated),
            f"{arena.bytes_allocated / peak - 1:+.1%}",
        )
    mean = geometric_mean(best[name].peak_bytes / ours[name].peak_bytes for name in arenas)
    print_row("geometric mean", "", "", "", f"**{mean:.2f}x**", "", "", "")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--models", nargs="+", default=(), choices=real_models())
    parser.add_argument("--upstream-only", action="store_true", help="only check the baseline")
    arguments = parser.parse_args()
    paths = real_models(arguments.models)
    if not paths:
        print(f"Skipped: there are no models in {MODELS}")
        return
    require_upstream()

    best = {name: measure(output_of(UPSTREAM_BEST, path)) for name, path in paths.items()}
    reproduces_baseline = print_upstream(best)
    if not arguments.upstream_only:
        ours = {name: measure(output_of(_DONATE, path)) for name, path in paths.items()}
        print_copies(best, ours)
        if static := [name for name in paths if best[name].is_static]:
            print_peaks(
                best, ours, {name: measure(output_of(_ARENA, paths[name])) for name in static}
            )
    if not reproduces_baseline:
        sys.exit("the measure does not reproduce the baseline in the models' README")


if __name__ == "__main__":
    main()
