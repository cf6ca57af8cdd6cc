"""The cost of calling a compiled function that does next to nothing."""

from functools import partial
from timeit import repeat

import numpy as np
from mlir import ir

import insitu
from benchmarks.shapes.text import LENGTH, VECTOR, listed
from benchmarks.tables import print_header, print_row

_CALLS = 2_000


def _negations(count: int) -> str:
    types = listed(VECTOR, count)
    body = "\n".join(
        f"%r{n} = linalg.negf ins(%t{n} : {VECTOR}) outs(%empty : {VECTOR}) -> {VECTOR}"
        for n in range(count)
    )
    return f"""
    func.func @f({listed("%t{}: " + VECTOR, count)}) -> ({types}) {{
      %empty = tensor.empty() : {VECTOR}
      {body}
      return {listed("%r{}", count)} : {types}
    }}"""


def main() -> None:
    print_header("One call to a compiled function", "arrays in, and out", "microseconds")
    for count in (1, 8):
        with ir.Context():
            program = insitu.compile(ir.Module.parse(_negations(count)))
        arrays = [np.ones(LENGTH, np.float32) for _ in range(count)]
        seconds = min(repeat(partial(program.f, *arrays), number=_CALLS, repeat=5)) / _CALLS
        print_row(count, f"{seconds * 1e6:.1f}")


if __name__ == "__main__":
    main()
