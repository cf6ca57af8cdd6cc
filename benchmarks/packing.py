"""Arena size and packing time, on minimalloc's hard problems and on generated ones."""

import csv
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from statistics import mean

from benchmarks.inputs import PACKING_PROBLEMS
from benchmarks.packing_problems import FAMILIES, HEIGHT, generate
from benchmarks.tables import print_header, print_row
from insitu.memory.packing import Block, pack, peak_live

BEST_KNOWN = 1_048_576
ALIGNMENT = 64
LARGE = 100_000
# The packer was tuned on seeds below 10.
SEEDS = range(100, 108)

LIFETIMES: dict[str, Callable[[int, Random], tuple[int, int]]] = {
    "few live": lambda i, random: (i, i + random.randint(2, 10)),
    "thousands live": lambda i, random: (i, i + random.randint(1, 8_000)),
    "all live together": lambda i, random: (i, LARGE + random.randrange(LARGE)),
    "nested": lambda i, _: (i, 2 * LARGE - i),
}


def read_problem(path: Path) -> list[Block]:
    with path.open(newline="") as file:
        rows = csv.DictReader(file)
        return [Block(int(row["lower"]), int(row["upper"]), int(row["size"])) for row in rows]


def size_and_seconds(blocks: Sequence[Block]) -> tuple[int, float]:
    started = time.process_time()
    return pack(blocks, ALIGNMENT).size, time.process_time() - started


def print_family(family: str) -> None:
    sizes, seconds = zip(*(size_and_seconds(generate(family, s)) for s in SEEDS), strict=True)
    excess = [size / HEIGHT - 1 for size in sizes]
    near = f"{sum(share <= 0.03 for share in excess)} of {len(SEEDS)}"
    print_row(family, near, f"{mean(excess):.1%}", f"{max(excess):.1%}", f"{max(seconds):.2f}")


def print_packing(name: str, blocks: Sequence[Block], reference: int) -> None:
    size, seconds = size_and_seconds(blocks)
    excess = size / reference - 1
    print_row(name, f"{len(blocks):,}", f"{size:,}", f"{excess:.1%}", f"{seconds:.2f}")


def main() -> None:
    ArgumentParser(prog="python -m benchmarks.packing", description=__doc__).parse_args()
    if paths := sorted(PACKING_PROBLEMS.glob("*.csv")):
        print_header("Hard problems", "problem", "buffers", "bytes", "over best known", "seconds")
        for path in paths:
            print_packing(path.name.partition(".")[0], read_problem(path), BEST_KNOWN)
    print_header("Generated problems", "family", "within 3%", "mean", "worst", "most seconds")
    for family in FAMILIES:
        print_family(family)
    print_header("Large problems", "lifetimes", "buffers", "bytes", "over the bound", "seconds")
    for name, lifetime in LIFETIMES.items():
        random = Random(0)
        blocks = [
            Block(*lifetime(i, random), ALIGNMENT * random.randint(1, 100)) for i in range(LARGE)
        ]
        print_packing(name, blocks, peak_live(blocks))


if __name__ == "__main__":
    main()
