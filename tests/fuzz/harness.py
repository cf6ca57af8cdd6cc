"""Runs a random program through insitu and compares it with what NumPy computed."""

import numpy as np

import insitu
from insitu.compiling import compile_module
from insitu.options import Options
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from tests.fuzz.generator import sample_from_seed
from tests.support import DROP_IN, parse

ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer")
SIZES = (4, 8, 12, 20, 30)


def copies_of(inputs):
    return [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]


def assert_same(returned, expected):
    results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result, wanted, f"result {number}")


def assert_right(sample, **options):
    """The checker passes, the values match, the inputs survive and nothing leaks."""
    heap = CheckingHeap()
    settings = Options(**{"verify": True, **options})
    module = parse(sample.text)
    program = compile_module(module, settings, heap=heap, opt_level=0)
    for inputs, expected in sample.runs:
        passed = copies_of(inputs)
        assert_same(program.main(*passed), expected)
        for number, (before, after) in enumerate(zip(inputs, passed, strict=True)):
            if not settings.donate and number not in sample.writable:
                np.testing.assert_array_equal(after, before, f"argument {number} was overwritten")
    assert heap.report().is_clean, heap.report()


def assert_right_as_drop_in(sample, **options):
    """Under upstream's conventions, where nothing is freed."""
    module = parse(sample.text)
    plan = insitu.bufferize(module, **{**DROP_IN, "verify": True, **options})
    borrowed = {"main": plan.summary("main").results}
    program = Program(module, opt_level=0, borrowed=borrowed)
    for inputs, expected in sample.runs:
        assert_same(program.main(*copies_of(inputs)), expected)


def assert_seed(seed, orders):
    """One program under each order. Over all four, it meets each mix of arena and donation."""
    sample = sample_from_seed(seed, size=SIZES[seed % len(SIZES)])
    for mix, order in enumerate(orders, seed // len(ORDERS)):
        settings = {"analysis_heuristic": order, "analysis_fuzzer_seed": seed}
        assert_right(sample, arena=bool(mix & 1), donate=bool(mix & 2), **settings)
    assert_right_as_drop_in(sample, **settings)
