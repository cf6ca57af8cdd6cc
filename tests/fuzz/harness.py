"""Runs a random program through insitu and compares it with what NumPy computed."""

import numpy as np
from mlir import ir

import insitu
from insitu.compiling import compile_module
from insitu.options import UPSTREAM_CONVENTIONS, Options
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program

ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer")


def copies_of(inputs):
    return [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]


def assert_same(returned, expected):
    results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result, wanted, f"result {number}")


def assert_right(sample, context, **options):
    """The checker passes, the values match, the inputs survive and nothing leaks."""
    heap = CheckingHeap()
    settings = Options(**{"verify": True, **options})
    module = ir.Module.parse(sample.text, context)
    program = compile_module(module, settings, heap=heap, opt_level=0)
    for inputs, expected in sample.runs:
        passed = copies_of(inputs)
        assert_same(program.main(*passed), expected)
        for number, (before, after) in enumerate(zip(inputs, passed, strict=True)):
            if not settings.donate and number not in sample.writable:
                np.testing.assert_array_equal(after, before, f"argument {number} was overwritten")
    assert heap.report().is_clean, heap.report()


def assert_right_as_drop_in(sample, context, **options):
    """Under upstream's conventions, where nothing is freed."""
    module = ir.Module.parse(sample.text, context)
    identity = {"function_boundary_type_conversion": "identity-layout-map"}
    settings = {**UPSTREAM_CONVENTIONS, "bufferize_function_boundaries": True, **identity}
    plan = insitu.bufferize(module, **{**settings, "verify": True, **options})
    borrowed = {"main": plan.summary("main").results}
    program = Program(module, opt_level=0, borrowed=borrowed)
    for inputs, expected in sample.runs:
        assert_same(program.main(*copies_of(inputs)), expected)
