"""The rules, one module a family. Each prints an op and gives its NumPy evaluator beside it.

Hypothesis shrinks towards the first rule, so the simplest family comes first.
"""

from . import elements

# isort: split
from . import (
    accesses,
    affine,
    arith,
    assertions,
    bridges,
    buffers,
    calls,
    cf,
    chains,
    generic,
    geometry,
    kernels,
    lifetimes,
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
    "accesses", "affine", "arith", "assertions", "bridges", "buffers", "calls", "cf", "chains",
    "elements", "generic", "geometry", "kernels", "lifetimes", "linalg", "pack",
    "reshapes", "scf", "shape", "slices", "state", "tiles", "vector",
]  # fmt: skip
