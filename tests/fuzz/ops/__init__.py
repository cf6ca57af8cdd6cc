"""The rules, one module a family. Each prints an op and gives its NumPy evaluator beside it.

Hypothesis shrinks towards the first rule, so the simplest family comes first, and those with
memory and side effects last. A seed picks rules by position, so another order of these imports,
or of the rules in a module, gives each seed another program.
"""

from . import elements

# isort: split
from . import (
    affine,
    alternation,
    arith,
    buffers,
    calls,
    cf,
    generic,
    linalg,
    pack,
    reductions,
    reshapes,
    scf,
    shape,
    slices,
    state,
    sweeps,
    tiles,
    vector,
    weights,
)

# isort: split
from . import accesses, aliases, assertions, bridges, chains, geometry, kernels, lifetimes

__all__ = [
    "accesses", "affine", "aliases", "alternation", "arith", "assertions", "bridges", "buffers",
    "calls", "cf", "chains", "elements", "generic", "geometry", "kernels", "lifetimes", "linalg",
    "pack", "reductions", "reshapes", "scf", "shape", "slices", "state", "sweeps", "tiles",
    "vector", "weights",
]  # fmt: skip
