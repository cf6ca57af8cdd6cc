"""Peak and bytes copied on the real models, beside the lowest of upstream's recipes for each.

Both sides get the same input, with its weights folded, and may overwrite its arguments.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.commands import INSITU, output_of, require_upstream, writing
from benchmarks.footprint import Footprint, measure
from benchmarks.inputs import MODELS, real_models
from benchmarks.other_compilers import COMPILERS, planned_bytes
from benchmarks.recipes import RECIPES
from benchmarks.tables import mebibytes, print_header, print_row
from benchmarks.weights import fold_weights

_DONATE = writing(INSITU, "bufferize", "--donate")
_ARENA = writing(INSITU, "bufferize", "--donate", "--arena")


@dataclass(frozen=True)
class Comparison:
    model: str
    ours: Footprint
    arena: Footprint
    upstream: dict[str, Footprint]
    """By recipe."""

    def lowest(self, figure: str) -> tuple[int, str]:
        """The least that any recipe has of a footprint's figure, and the first to have it."""
        read = attrgetter(figure)
        recipe = min(self.upstream, key=lambda name: read(self.upstream[name]))
        return read(self.upstream[recipe]), recipe


def compare(path: Path) -> Comparison:
    with TemporaryDirectory() as scratch:
        folded = Path(scratch, path.name)
        folded.write_text(fold_weights(path.read_text()))
        return Comparison(
            model=path.stem,
            ours=measure(output_of(_DONATE, folded)),
            arena=measure(output_of(_ARENA, folded)),
            upstream={name: measure(output_of(each, folded)) for name, each in RECIPES.items()},
        )


def _size(size: float) -> str:
    """Two decimals would say too little of a small size."""
    return f"{size / 2**20:.3f}" if 0 < size < 2**19 else mebibytes(size)


def _mean(rows: Sequence[Comparison], ratio: Callable[[Comparison], float]) -> str:
    return f"**{geometric_mean(map(ratio, rows)):.2f}x**"


def _over_upstream(row: Comparison) -> float:
    return row.ours.peak_bytes / row.lowest("peak_bytes")[0]


def _over_iree_and_xla(row: Comparison) -> float:
    planned = planned_bytes(row.model)
    return row.ours.peak_bytes / min(planned["IREE"], planned["XLA"])


def print_peaks(rows: Sequence[Comparison]) -> None:
    columns = ("insitu", "mlir-opt", "its recipe", "over mlir-opt", "`--arena` + results")
    print_header("Peak (MiB)", "model", *columns)
    for row in rows:
        theirs, recipe = row.lowest("peak_bytes")
        print_row(
            row.model,
            _size(row.ours.peak_bytes),
            _size(theirs),
            recipe,
            f"{_over_upstream(row):.2f}x",
            _size(row.arena.bytes_allocated),
        )
    print_row("geometric mean", "", "", "", _mean(rows, _over_upstream), "")


def print_other_compilers(rows: Sequence[Comparison]) -> None:
    rows = [row for row in rows if planned_bytes(row.model)]
    columns = (*(f"{name} (planned)" for name in COMPILERS), "over the lower of IREE and XLA")
    print_header("Beside other compilers' planned sizes (MiB)", "model", "insitu", *columns)
    for row in rows:
        planned = planned_bytes(row.model)
        print_row(
            row.model,
            _size(row.ours.peak_bytes),
            *(_size(planned[name]) if name in planned else "-" for name in COMPILERS),
            f"{_over_iree_and_xla(row):.2f}x",
        )
    if rows:
        blanks = [""] * (1 + len(COMPILERS))
        print_row("geometric mean", *blanks, _mean(rows, _over_iree_and_xla))


def _bytes(rows: Sequence[Comparison], figure: str, *, with_ratio: bool = False) -> str:
    """The models' total of a figure, as `insitu / mlir-opt`."""
    if not all(row.ours.is_static for row in rows):
        return "-"
    theirs = sum(row.lowest(figure)[0] for row in rows)
    ours = sum(getattr(row.ours, figure) for row in rows)
    ratio = f" (**{ours / theirs:.2g}x**)" if with_ratio and theirs else ""
    return f"{_size(ours)} / {_size(theirs)}{ratio}"


def print_copies(rows: Sequence[Comparison]) -> None:
    counts, sizes = ("allocations", "copies"), ("bytes_copied", "data_bytes_copied")
    columns = (*counts, "MiB copied", "MiB copied, fills aside")
    print_header("Copies (insitu / mlir-opt)", "model", *columns)
    for row in rows:
        print_row(
            row.model,
            *(f"{getattr(row.ours, count)} / {row.lowest(count)[0]}" for count in counts),
            *(_bytes([row], size) for size in sizes),
        )
    if static := [row for row in rows if row.ours.is_static]:
        print_row("total", "", "", *(_bytes(static, size, with_ratio=True) for size in sizes))


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--models", nargs="+", default=(), choices=real_models())
    paths = real_models(parser.parse_args().models)
    if not paths:
        print(f"Skipped: there are no models in {MODELS}")
        return
    require_upstream()

    rows = [compare(path) for path in paths.values()]
    if static := [row for row in rows if row.ours.is_static]:
        print_peaks(static)
        print_other_compilers(static)
    print_copies(rows)


if __name__ == "__main__":
    main()
