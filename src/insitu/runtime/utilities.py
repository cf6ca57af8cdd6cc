"""The functions of MLIR's runner libraries that write nothing to standard output."""

import ctypes
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from insitu.runtime.printing import MEMREF_ELEMENTS, UNRANKED, elements_of

# The relative errors that `verifyMemRef` allows. Other types must be equal.
_TOLERANCES = {"f32": 1e-6, "f64": 1e-12}


class Utility(NamedTuple):
    signature: str
    function: Callable[..., Any]
    c_types: tuple[Any, ...]
    """Of the result, and then of the arguments."""


def _print_flops(flops: float) -> None:
    print(f"{flops / 1e9:f} GFLOPS", file=sys.stderr)


def _count_mismatches(element: str, *memrefs: int) -> int:
    """Takes the actual and the expected memref. Gives -1 if their shapes differ."""
    actual, expected = elements_of(element, *memrefs[:2]), elements_of(element, *memrefs[2:])
    if actual.shape != expected.shape:
        return -1
    if element not in _TOLERANCES:
        return int(np.count_nonzero(actual != expected))
    is_close = np.isclose(actual, expected, rtol=_TOLERANCES[element], atol=0)
    return int(np.count_nonzero(~(is_close & np.isfinite(expected))))


UTILITIES = {
    "rtclock": Utility("() -> f64", time.time, (ctypes.c_double,)),
    **dict.fromkeys(
        ("nanoTime", "_mlir_ciface_nanoTime"),
        Utility("() -> i64", time.perf_counter_ns, (ctypes.c_int64,)),
    ),
    "printFlops": Utility("(f64) -> ()", _print_flops, (None, ctypes.c_double)),
    **{
        f"verifyMemRef{suffix}": Utility(
            f"(memref<*x{name}>, memref<*x{name}>) -> i64",
            partial(_count_mismatches, name),
            (ctypes.c_int64, *UNRANKED, *UNRANKED),
        )
        for suffix, name in MEMREF_ELEMENTS.items()
    },
}
