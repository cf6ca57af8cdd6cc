"""The rules, one module a family. Each prints an op and gives its NumPy evaluator beside it.

Hypothesis shrinks towards the first rule, so the simplest family comes first.
"""

from . import elements

# isort: split
from . import (
    affine,
    arith,
    buffers,
    calls,
    cf,
    generic,
    linalg,
    pack,
    reshapes,
    scf,
    shape,
    slices,
    state,
    tiles,
    vector,
)

__all__ = [
    "affine", "arith", "buffers", "calls", "cf", "elements", "generic", "linalg", "pack",
    "reshapes", "scf", "shape", "slices", "state", "tiles", "vector",
]  # fmt: skip
