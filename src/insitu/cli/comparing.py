"""`insitu check --run`: runs a program beside a reference that trusts no op model.

In the reference every op works on private copies of its operands, and nothing is fitted. A value
that depends on the contents of new memory is undefined, and may differ. To find such values, the
reference runs a second time, with other bytes in its new memory.
"""

import ctypes
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from insitu.api.compiling import callable_functions, compile_module
from insitu.cli.calling import as_tuple, choose_entry, load_inputs
from insitu.cli.planning import Prepared
from insitu.cli.process import report
from insitu.plan.result import Plan
from insitu.program.nodes import Function
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.inputs import seeded_inputs
from insitu.runtime.signature import Array
from insitu.support.bindings import IrModule
from insitu.support.errors import InsituError, Note, SourceLocation, format_diagnostic
from insitu.support.options import OPTIMISATIONS, Options

# Unlike the heap's own poison it is odd, positive, and of moderate size as a float.
OTHER_POISON = 0x41
# printMemref shows where a buffer lies, which is the planner's to choose.
PLACEMENT = re.compile(r"base@ = \S+|offset = -?\d+|strides = \[[^]]*\]")
HEAP_FAULTS = ("leaks", "bad_frees", "writes_after_free", "overruns")
SUSPECT_MODEL = Note("the plan is proved, so suspect an op's model or lowering (docs/checking.md)")
SUSPECT_BOUNDS = Note(
    "so does the run with private copies: an index may be out of bounds, so try --inputs"
)


class OtherPoisonHeap(CheckingHeap):
    def allocate(self, size: int, alignment: int = 64) -> int:
        address = super().allocate(size, alignment)
        ctypes.memset(address, OTHER_POISON, size)
        return address


class Outcome(NamedTuple):
    """All that one call shows."""

    seen: dict[str, Array]  # its results, the memrefs that it was given, and the words printed
    faults: list[str]  # each completes "@name ..."
    error: InsituError | None = None


class Runner:
    """One compiled version of the module, on a checking heap."""

    def __init__(self, module: IrModule, options: Options, heap: CheckingHeap) -> None:
        self._heap = heap
        self._printed: list[str] = []
        self._donate = options.donate
        # LLVM's optimiser may round differently in the two programs.
        self.program = compile_module(
            module, options, heap=heap, on_print=self._printed.append, opt_level=0
        )

    def call(self, name: str, function: Function, inputs: list[Any]) -> Outcome:
        self._printed.clear()
        passed = [np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs]
        before = asdict(self._heap.report())
        try:
            results = as_tuple(self.program[name](*passed))
        except InsituError as error:
            return Outcome({}, [], error)
        after = asdict(self._heap.report())
        faults = [
            f"misuses the heap ({fault.replace('_', ' ')}: {after[fault] - before[fault]})"
            for fault in HEAP_FAULTS
            if after[fault] > before[fault]
        ]
        seen = {f"result {index}": np.asarray(result) for index, result in enumerate(results)}
        for index, array in enumerate(passed):
            if index not in function.parameters:
                seen[f"argument {index}"] = np.asarray(array)
            elif function.is_writable(index, donate=self._donate):
                continue
            elif _differs(array, inputs[index]).any():
                faults.append(f"overwrites argument {index}, which is not donated")
        words = PLACEMENT.sub("", "".join(self._printed)).split()
        seen["the printed output"] = np.array(words, str)
        return Outcome(seen, faults)


def compare_runs(
    source: Prepared, plan: Plan, entry: str | None, inputs_path: str | None, seed: int | None
) -> list[str]:
    """Raises at the first difference. Gives the names of the functions that were compared."""
    optimised = Runner(source.module, replace(plan.options, verify=False), CheckingHeap())
    compiled = optimised.program.functions
    is_single = entry is not None or inputs_path is not None or len(compiled) <= 1
    names = [choose_entry(compiled, entry, source.name)] if is_single else list(compiled)
    functions = callable_functions(plan)
    if inputs_path is None:
        inputs = {name: seeded_inputs(compiled[name], seed or 0) for name in names}
    else:
        inputs = {
            name: load_inputs(inputs_path, name, len(compiled[name].arguments)) for name in names
        }

    @cache
    def reference(heap: type[CheckingHeap]) -> dict[str, Outcome]:
        runner = Runner(source.original, _trusting_nothing(plan.options), heap())
        return {name: runner.call(name, functions[name], inputs[name]) for name in names}

    compared = []
    for name, wanted in reference(CheckingHeap).items():
        if wanted.error is not None and is_single:
            raise wanted.error
        got, place = optimised.call(name, functions[name], inputs[name]), functions[name].place
        if wanted.error is not None:
            message = f"@{name} is not compared: {wanted.error.message}"
            report(format_diagnostic("warning", message, place))
            continue
        _require_same(name, place, got, wanted, partial(reference, OtherPoisonHeap))
        compared.append(name)
    if not compared:
        raise InsituError("none of the public functions could be run", SourceLocation(source.name))
    return compared


def _trusting_nothing(options: Options) -> Options:
    """The reference's options.

    `disjoint_windows` stays as it is: without it, a materialization in a loop may be refused.
    """
    off: dict[str, Any] = {name: False for name in OPTIMISATIONS if name != "disjoint_windows"}
    off |= {"all_strided_views": False, "stack_limit": 0, "out_params": False, "workspace": False}
    return replace(options, private_copies=True, verify=False, arena=False, **off)


def _require_same(
    name: str,
    place: SourceLocation | None,
    got: Outcome,
    wanted: Outcome,
    again: Callable[[], dict[str, Outcome]],
) -> None:
    """`again` runs the second reference, which is needed only if something differs."""
    if got.error is not None:
        message = f"@{name} fails, but not with private copies: {got.error.message}"
        raise InsituError(message, got.error.place or place, [SUSPECT_MODEL])
    for what, expected in wanted.seen.items():
        if _differs(got.seen[what], expected).any():
            difference = _defined_difference(got.seen[what], expected, again()[name].seen.get(what))
            if difference is not None:
                message = f"{what} of @{name} is not as with private copies: {difference}"
                raise InsituError(message, place, [SUSPECT_MODEL])
    if got.faults:
        notes = [SUSPECT_BOUNDS, SUSPECT_MODEL] if wanted.faults else [SUSPECT_MODEL]
        raise InsituError(f"@{name} {got.faults[0]}", place, notes)


def _differs(first: Array, second: Array) -> Array:
    """Element by element. One NaN is as good as another."""
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape:
        return np.array(True)
    return np.asarray((first != second) & ((first == first) | (second == second)))


def _defined_difference(got: Array, expected: Array, again: Array | None) -> str | None:
    """Words the first difference from `expected`, if there is any in a defined element.

    `again` is from the second reference. Where that differs from `expected`, any value will do.
    """
    if again is None or again.shape != expected.shape:
        return None
    if got.shape != expected.shape:
        return f"its shape is {list(got.shape)}, not {list(expected.shape)}"
    wrong = np.argwhere(_differs(got, expected) & ~_differs(expected, again))
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    where = f"element {list(first)}" if first else "it"
    return f"{where} is {got[first]}, not {expected[first]} ({len(wrong)} of {got.size} differ)"
