"""Random programs that compute the sizes of their tensors, each with the same program in Python.

Every tensor is summed and printed as its block ends, so one that had too little room shows. A run
that divides by zero or makes a tensor of a wild size is `Undefined`, and is left out.

    python -m tests.fuzz.size_programs COUNT [FIRST_SEED]
"""

from collections import Counter

import numpy as np

from insitu import InsituError
from insitu.api.compiling import compile_module
from insitu.runtime.heap import CheckingHeap
from insitu.support.options import Options
from tests.support import parse

from . import semantics
from .writer import NUMBERS, Writer

SETTINGS = [{"arena": True}, {"workspace": True}, {"workspace": True, "out_params": True}]
LENGTHS = [0, 0, 1, 1, 2, 3, 7, 12, 33, 257]
MOST_BYTES = 2**26


def sample(seed, tries=30):
    """The text, and for each run that is defined: its arguments, its result and what it prints."""
    writer, runs = Writer(seed), []
    rng, names = writer.rng, {**vars(semantics)}
    exec("\n".join(writer.python), names)
    for _ in range(tries):
        u, v = ([*range(1, rng.choice(LENGTHS) + 1)] for _ in range(2))
        n, m, *data = (rng.choice(NUMBERS[: rng.choice([6, 11, 16])]) for _ in range(4))
        names["shown"] = []
        try:
            result = names["main"](u, v, n, m, data)
        except semantics.Undefined:
            continue
        arguments = [np.array(u, np.int32), np.array(v, np.int32), n, m, np.array(data)]
        runs.append((arguments, result, names["shown"]))
    return "\n".join(writer.mlir), runs


class SmallHeap(CheckingHeap):
    """A slot may be allocated for a loop that never runs. A huge one has no room here."""

    def allocate(self, size, alignment=64):
        return super().allocate(size if 0 <= size <= MOST_BYTES else 0, alignment)


def outcomes(text, runs, options):
    """Asserts that each run is right. A workspace is asked for no more than can be had."""
    counts, heap, printed = Counter(), SmallHeap(), []
    hooks = {"heap": heap, "on_print": printed.append, "opt_level": 0}
    try:
        main = compile_module(parse(text), Options(verify=True, **options), **hooks).main
    except InsituError as error:
        if "workspace" in options and "not follow from" in str(error):
            return Counter(refused=1)
        raise
    for arguments, result, shown in runs:
        if "workspace" in options and main.workspace_size(*arguments) > MOST_BYTES:
            counts["too large"] += 1
            continue
        printed.clear()
        assert main(*arguments).tolist() == result and heap.report().is_clean, arguments
        assert [*map(int, "".join(printed).split())] == shown, arguments
        counts["right"] += 1
    return counts
