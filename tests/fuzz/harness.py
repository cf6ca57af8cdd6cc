"""Runs a random program through insitu and compares it with what NumPy computed."""

from dataclasses import replace

import numpy as np

import insitu
from insitu.api.compiling import compile_module
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.options import Options
from tests.support import DROP_IN, HEAP_OPS, bufferized, ops_in, parse

from .generator import sample_from_seed

ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer")
SIZES = (4, 8, 12, 20, 30)
# With no stack the checking heap sees every free, and with a small one the two kinds of memory meet.
STACK_LIMITS = (0, 65536, 0, 192, 65536, 0, 65536)
FAILED = "assertion failed: "


def copies_of(inputs):
    return [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]


class WrongResult(AssertionError):
    """A value, an argument's contents or the way that a run ends is not what NumPy computed."""


class UncleanHeap(AssertionError):
    """The program leaked, freed twice, or wrote where it must not."""


def _assert_equal(found, wanted, what):
    if np.shape(found) != np.shape(wanted) or np.ma.filled(found != wanted, False).any():
        found, wanted = (np.ma.array(x).tolist() for x in (found, wanted))
        raise WrongResult(f"{what} is {found}, not {wanted}")


def assert_same(returned, expected):
    results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        _assert_equal(result, wanted, f"result {number}")


def _assert_run(program, inputs, expected, ending):
    """Returns the arguments as the run has left them."""
    passed, returned, failed = copies_of(inputs), None, None
    try:
        returned = program.main(*passed)
    except insitu.InsituError as error:
        if not error.message.startswith(FAILED):
            raise
        failed = error.message.removeprefix(FAILED)
    if failed != ending.assertion:
        raise WrongResult(f"the assertion that failed is {failed}, not {ending.assertion}")
    if not failed:
        assert_same(returned, expected)
    for number, contents in ending.arguments.items():
        _assert_equal(passed[number], contents, f"argument {number}")
    return passed


def assert_right(sample, compile_module=compile_module, **options):
    """The checker passes, the values match, the inputs survive and nothing leaks."""
    heap = CheckingHeap()
    settings = Options(**{"verify": True, **options})
    program = compile_module(parse(sample.text), settings, heap=heap, opt_level=0)
    # A failed assertion leaves the program at once, with whatever it has allocated.
    abandoned = 0
    for (inputs, expected), ending in zip(sample.runs, sample.endings, strict=True):
        live = heap.report().leaks
        passed = _assert_run(program, inputs, expected, ending)
        for number in set(range(len(inputs))) - {*sample.writable, *ending.arguments}:
            if not settings.donate:
                _assert_equal(passed[number], inputs[number], f"read-only argument {number}")
        if ending.assertion:
            abandoned += heap.report().leaks - live
    report = heap.report()
    if not replace(report, leaks=report.leaks - abandoned).is_clean:
        raise UncleanHeap(str(report))
    if settings.has_no_heap:
        _assert_no_heap(sample, options)


def _assert_no_heap(sample, options):
    """Not even on a path that the runs have not taken."""
    if found := HEAP_OPS & ops_in(bufferized(sample.text, **options)).keys():
        raise UncleanHeap(f"the output has {sorted(found)}")


def assert_right_as_drop_in(sample, **options):
    """Under upstream's conventions, where nothing is freed."""
    module = parse(sample.text)
    plan = insitu.bufferize(module, **{**DROP_IN, "verify": True, **options})
    borrowed = {"main": plan.summary("main").results}
    program = Program(module, opt_level=0, borrowed=borrowed)
    for (inputs, expected), ending in zip(sample.runs, sample.endings, strict=True):
        _assert_run(program, inputs, expected, ending)


def assert_seed(seed):
    """One program under each order. Over all four, it meets each mix of arena and donation."""
    sample = sample_from_seed(seed, size=SIZES[seed % len(SIZES)])
    for mix, order in enumerate(ORDERS, seed // len(ORDERS)):
        settings = {"analysis_heuristic": order, "analysis_fuzzer_seed": seed}
        flags = {"arena": mix & 1, "donate": mix & 2, "all_strided_views": mix & 4}
        stack = {"stack_limit": STACK_LIMITS[(seed + mix) % len(STACK_LIMITS)]}
        assert_right(
            sample, **{name: bool(bit) for name, bit in flags.items()}, **stack, **settings
        )
    assert_right_as_drop_in(sample, **settings)
