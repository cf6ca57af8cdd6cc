"""Arena size and packing time, on minimalloc's hard problems and on large generated ones."""

import csv
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from benchmarks.inputs import PACKING_PROBLEMS
from benchmarks.tables import print_header, print_row
from insitu.memory.packing import Block, pack, peak_live

BEST_KNOWN = 1_048_576
ALIGNMENT = 64
LARGE = 100_000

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


def print_packing(name: str, blocks: Sequence[Block], reference: int) -> None:
    started = time.perf_counter()
    size = pack(blocks, ALIGNMENT).size
    seconds = time.perf_counter() - started
    excess = size / reference - 1
    print_row(name, f"{len(blocks):,}", f"{size:,}", f"{excess:.1%}", f"{seconds:.2f}")


def main() -> None:
    if paths := sorted(PACKING_PROBLEMS.glob("*.csv")):
        print_header("Hard problems", "problem", "buffers", "bytes", "over best known", "seconds")
        for path in paths:
            print_packing(path.name.partition(".")[0], read_problem(path), BEST_KNOWN)
    print_header("Large problems", "lifetimes", "buffers", "bytes", "over the bound", "seconds")
    for name, lifetime in LIFETIMES.items():
        random = Random(0)
        blocks = [
            Block(*lifetime(i, random), ALIGNMENT * random.randint(1, 100)) for i in range(LARGE)
        ]
        print_packing(name, blocks, peak_live(blocks))


if __name__ == "__main__":
    main()
