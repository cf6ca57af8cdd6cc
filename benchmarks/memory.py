"""Peak and bytes copied on the real models, beside the lowest of upstream's recipes for each.

Both sides get the same input, with its weights folded, and may overwrite its arguments.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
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
# Each summary is given without this model and with it.
_APART = "gpt_adam"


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


def _groups(rows: Sequence[Comparison]) -> Iterator[tuple[str, Sequence[Comparison]]]:
    others = [row for row in rows if row.model != _APART]
    if 0 < len(others) < len(rows):
        yield f"without {_APART}", others
    if rows:
        yield f"of all {len(rows)}", rows


def _mean(rows: Sequence[Comparison], ratio: Callable[[Comparison], float]) -> str:
    return f"**{geometric_mean(map(ratio, rows)):.2f}x**"


def _below_upstream(row: Comparison) -> float:
    return row.lowest("peak_bytes")[0] / row.ours.peak_bytes


def _below_iree_and_xla(row: Comparison) -> float:
    planned = planned_bytes(row.model)
    return min(planned["IREE"], planned["XLA"]) / row.ours.peak_bytes


def print_peaks(rows: Sequence[Comparison]) -> None:
    columns = ("insitu", "mlir-opt", "its recipe", "mlir-opt / insitu", "`--arena` + results")
    print_header("Peak (MiB)", "model", *columns)
    for row in rows:
        theirs, recipe = row.lowest("peak_bytes")
        print_row(
            row.model,
            _size(row.ours.peak_bytes),
            _size(theirs),
            recipe,
            f"{_below_upstream(row):.2f}x",
            _size(row.arena.bytes_allocated),
        )
    for label, group in _groups(rows):
        print_row(f"geometric mean {label}", "", "", "", _mean(group, _below_upstream), "")


def print_other_compilers(rows: Sequence[Comparison]) -> None:
    rows = [row for row in rows if planned_bytes(row.model)]
    columns = (*(f"{name} (planned)" for name in COMPILERS), "lower of IREE and XLA / insitu")
    print_header("Beside other compilers' planned sizes (MiB)", "model", "insitu", *columns)
    for row in rows:
        planned = planned_bytes(row.model)
        print_row(
            row.model,
            _size(row.ours.peak_bytes),
            *(_size(planned[name]) if name in planned else "-" for name in COMPILERS),
            f"{_below_iree_and_xla(row):.2f}x",
        )
    for label, group in _groups(rows):
        blanks = [""] * (1 + len(COMPILERS))
        print_row(f"geometric mean {label}", *blanks, _mean(group, _below_iree_and_xla))


def _bytes(rows: Sequence[Comparison], figure: str, *, with_ratio: bool = False) -> str:
    """The models' total of a figure, as `mlir-opt / insitu`."""
    if not all(row.ours.is_static for row in rows):
        return "-"
    theirs = sum(row.lowest(figure)[0] for row in rows)
    ours = sum(getattr(row.ours, figure) for row in rows)
    ratio = f" (**{theirs / ours:.1f}x**)" if with_ratio and ours else ""
    return f"{_size(theirs)} / {_size(ours)}{ratio}"


def print_copies(rows: Sequence[Comparison]) -> None:
    counts, sizes = ("allocations", "copies"), ("bytes_copied", "data_bytes_copied")
    columns = (*counts, "MiB copied", "MiB copied, fills aside")
    print_header("Copies (mlir-opt / insitu)", "model", *columns)
    for row in rows:
        print_row(
            row.model,
            *(f"{row.lowest(count)[0]} / {getattr(row.ours, count)}" for count in counts),
            *(_bytes([row], size) for size in sizes),
        )
    for label, group in _groups([row for row in rows if row.ours.is_static]):
        totals = (_bytes(group, size, with_ratio=True) for size in sizes)
        print_row(f"total {label}", "", "", *totals)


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
