"""Runs a random program through insitu and compares it with what NumPy computed."""

import numpy as np
from mlir import ir

from insitu.compiling import compile_module
from insitu.options import Options
from insitu.runtime.heap import CheckingHeap

ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer")


def assert_right(sample, context, **options):
    """The checker passes, the values match, the inputs survive and nothing leaks."""
    heap = CheckingHeap()
    settings = Options(**{"verify": True, **options})
    module = ir.Module.parse(sample.text, context)
    program = compile_module(module, settings, heap=heap, opt_level=0)
    for inputs, expected in sample.runs:
        passed = [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        returned = program.main(*passed)
        results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
        for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_array_equal(result, wanted, f"result {number}")
        for number, (before, after) in enumerate(zip(inputs, passed, strict=True)):
            if not settings.donate and number not in sample.writable:
                np.testing.assert_array_equal(after, before, f"argument {number} was overwritten")
    assert heap.report().is_clean, heap.report()
