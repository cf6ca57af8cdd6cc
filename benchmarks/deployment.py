"""The memory that is set aside beforehand, beside the peak of buffers that are allocated singly.

Weights are folded first. Static models get --out-params --workspace, and dynamic ones --arena.
Then the tiny models and the loop kernels are timed with and without --out-params --workspace.
"""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from mlir import ir

from benchmarks import footprint
from benchmarks.arrays import Arrays, recorded_arrays
from benchmarks.commands import require_upstream
from benchmarks.inputs import MODELS, is_dynamic, real_models, tiny_models
from benchmarks.native_calls import NativeCall, least_seconds
from benchmarks.race.kernels import arguments_of, kernels
from benchmarks.tables import print_header, print_row
from benchmarks.weights import fold_weights
from insitu.api.steps import carry_out, make_plan
from insitu.memory.lodgers import bytes_for
from insitu.program.formulas import Input, Size, evaluate
from insitu.program.lengths import tensor_in
from insitu.program.nodes import Operand
from insitu.support.options import Options
from insitu.support.usage import Usage

# The batch and the length of the sequence, which each argument of a dynamic model has.
INPUT_SIZES = ((1, 16), (4, 128), (8, 512))
SECONDS = 2.0  # for each row of times


def _bufferized(text: str, **options: Any) -> str:
    with ir.Context():
        module = ir.Module.parse(text)
        carry_out(make_plan(module.operation, Options(**options)))
        return str(module)


def static_figures(text: str, *, donate: bool) -> tuple[int, int, int]:
    """The workspace, the out params, and the peak without either, all as the output's IR tells."""
    peak = footprint.measure(_bufferized(text, donate=donate)).peak_bytes
    deployed = _bufferized(text, donate=donate, out_params=True, workspace=True)
    if "memref.alloc(" in deployed:
        raise ValueError("the deployed model still allocates")
    workspace = footprint.parameter_bytes(deployed, "insitu.workspace")
    return workspace, footprint.parameter_bytes(deployed, "bufferize.result"), peak


def dynamic_peaks(text: str, shapes: Sequence[Sequence[int]], **options: Any) -> list[int]:
    """The peak on the heap of a straight-line function, if each argument has each shape."""
    with ir.Context():
        module = ir.Module.parse(text)
        plan = make_plan(module.operation, Options(**options))
        (function,) = (each for each in plan.functions if each.name)
        planned, sizes = plan.functions[function], plan.capacities(function)
        allocs, end = planned.edits.allocs, function.blocks[0].end
        held: list[tuple[int, int, Size]] = [(0, end, a.bytes) for a in planned.edits.arenas]
        lives = {life.buffer: life for life in planned.lifetimes()}
        for buffer, life in lives.items():
            if not isinstance(buffer, Operand):
                raise ValueError("not straight-line code")
            alloc = allocs[buffer]
            size = bytes_for(alloc.type, tensor_in(buffer, alloc.part), sizes)
            if size is None:
                raise ValueError("a size does not follow from the arguments")
            if alloc.storage is None:
                held.append(
                    (lives[alloc.reuses].end if alloc.reuses else life.start, life.end, size)
                )
        arguments = range(len(function.type.inputs))
        return [
            _peak(held, {Input(a, dim): n for a in arguments for dim, n in enumerate(shape)})
            for shape in shapes
        ]


def _peak(held: Sequence[tuple[int, int, Size]], given: Mapping[Input, int]) -> int:
    numbers = evaluate([size for _, _, size in held], given)
    return Usage((start, end, n) for (start, end, _), n in zip(held, numbers, strict=True)).peak


def _over(size: int, peak: int) -> str:
    return f"**{size / peak - 1:+.1%}**"


def print_static(models: Mapping[str, str], *, donate: bool) -> None:
    columns = ("workspace", "out params", "peak", "both over the peak")
    print_header("Workspace and out params (bytes)", "model", *columns)
    for name, text in models.items():
        workspace, outs, peak = figures = static_figures(text, donate=donate)
        print_row(name, *(f"{size:,}" for size in figures), _over(workspace + outs, peak))


def print_dynamic(models: Mapping[str, str], *, donate: bool) -> None:
    columns = ("input", "allocations beside results", "arena and results", "peak", "over the peak")
    print_header("An arena for dynamic shapes (bytes)", "model", *columns)
    for name, text in models.items():
        output = _bufferized(text, donate=donate, arena=True)
        freed = output.count("memref.dealloc ")  # Its results are not freed.
        packed = dynamic_peaks(text, INPUT_SIZES, donate=donate, arena=True)
        single = dynamic_peaks(text, INPUT_SIZES, donate=donate)
        for shape, size, peak in zip(INPUT_SIZES, packed, single, strict=True):
            spelled = "x".join(map(str, shape))
            print_row(name, spelled, freed, f"{size:,}", f"{peak:,}", _over(size, peak))


def _timed_programs() -> Iterator[tuple[str, str, Arrays]]:
    for path in tiny_models():
        if not is_dynamic(text := path.read_text()):
            yield f"tiny/{path.stem}", text, recorded_arrays(path)
    for path in kernels():
        if path.parent.name == "loops":
            text = path.read_text()
            yield f"loops/{path.stem}", text, arguments_of(text)


def print_times() -> None:
    columns = ("default µs", "no heap µs", "time over the default")
    print_header("Run time with no heap", "program", *columns)
    for name, text, inputs in _timed_programs():
        outputs = (_bufferized(text), _bufferized(text, out_params=True, workspace=True))
        calls = [NativeCall(output, inputs) for output in outputs]
        pairs = zip(*(call.results() for call in calls), strict=True)
        if not all(np.allclose(*pair, rtol=1e-4, atol=1e-6) for pair in pairs):
            sys.exit(f"{name} gives other results with no heap")
        default, deployed = least_seconds(calls, SECONDS)
        times = (f"{seconds * 1e6:,.1f}" for seconds in (default, deployed))
        print_row(name, *times, f"**{deployed / default:.2f}x**")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.deployment", description=__doc__)
    parser.add_argument("--models", nargs="+", default=(), choices=real_models())
    parser.add_argument("--no-donate", dest="donate", action="store_false")
    parser.add_argument("--no-times", dest="times", action="store_false")
    arguments = parser.parse_args()
    paths = real_models(arguments.models)
    if not paths:
        print(f"Skipped: there are no models in {MODELS}")
    models = {name: fold_weights(path.read_text()) for name, path in paths.items()}
    dynamic = {name: text for name, text in models.items() if is_dynamic(text)}
    if static := {name: text for name, text in models.items() if name not in dynamic}:
        print_static(static, donate=arguments.donate)
    if dynamic:
        print_dynamic(dynamic, donate=arguments.donate)
    if arguments.times:
        require_upstream()
        print_times()


if __name__ == "__main__":
    main()
