"""Runs the models as insitu and as upstream's tuned recipe bufferize them, under one lowering."""

import json
import re
import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from mlir import ir

from benchmarks.arrays import Arrays, random_array, recorded_arrays
from benchmarks.commands import INSITU, output_of, require_upstream, run, writing
from benchmarks.inputs import MODELS, real_models, tiny_models
from benchmarks.recipes import RECIPES
from benchmarks.tables import print_header, print_row
from insitu.runtime.function import Function
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program

_OURS = writing(INSITU, "bufferize", "--donate", "--stats=json")
# Their inputs are all floats, so any random values are valid.
_FULL_SIZE = ("resnet18", "mobilenet_v2", "unet", "mlp_train")
_MIN_CALLS = 3
_MIN_SECONDS = 1.0


def with_random_weights(text: str, random: np.random.Generator) -> str:
    """Supplies the data that a full-size model's `dense_resource` constants lack."""
    shapes = dict(re.findall(r"dense_resource<([^>]+)> : tensor<((?:\d+x)*)f32>", text))
    alignment = (64).to_bytes(4, "little").hex()
    blobs = ",\n".join(
        f'{name}: "0x{alignment}{random_array(_extents(shape), random).tobytes().hex()}"'
        for name, shape in shapes.items()
    )
    return f"{text}\n{{-# dialect_resources: {{ builtin: {{\n{blobs}\n}} }} #-}}\n"


def random_inputs(text: str, random: np.random.Generator) -> Arrays:
    shapes = re.findall(r"%arg\d+: tensor<((?:\d+x)*)f32>", text)
    return [random_array(_extents(shape), random) for shape in shapes]


def _extents(shape: str) -> list[int]:
    return [int(extent) for extent in shape.split("x")[:-1]]


def _compile(text: str, inputs: Arrays, heap: CheckingHeap | None = None) -> Function:
    with ir.Context():
        written = {"forward": range(len(inputs))}
        return Program(ir.Module.parse(text), heap=heap, written=written).forward


def _checked_run(text: str, inputs: Arrays) -> tuple[Arrays, int]:
    """The results and the peak of one call. The checking heap is too slow to time."""
    heap = CheckingHeap()
    results = _compile(text, inputs, heap)(*(array.copy() for array in inputs))
    return results if isinstance(results, tuple) else [results], heap.report().peak_bytes


def _fastest_calls(texts: Sequence[str], inputs: Arrays) -> list[float]:
    """The programs take turns, so that a busy machine slows them alike."""
    functions = [_compile(text, inputs) for text in texts]
    times: list[list[float]] = [[] for _ in functions]
    deadline = time.perf_counter() + _MIN_SECONDS
    while len(times[0]) < _MIN_CALLS or time.perf_counter() < deadline:
        for function, seconds in zip(functions, times, strict=True):
            donated = [array.copy() for array in inputs]
            started = time.perf_counter()
            function(*donated)
            seconds.append(time.perf_counter() - started)
    return [min(seconds) for seconds in times]


def compare(name: str, source: Path, inputs: Arrays) -> bool:
    """Prints the model's row, and says whether both programs compute the same."""
    theirs = output_of(RECIPES["tuned"], source)
    ours, stats = run(_OURS, source)
    their_results, _ = _checked_run(theirs, inputs)
    our_results, our_peak = _checked_run(ours, inputs)
    their_seconds, our_seconds = _fastest_calls((theirs, ours), inputs)
    agree = all(
        np.allclose(mine, other, rtol=1e-3, atol=1e-4)
        for mine, other in zip(our_results, their_results, strict=True)
    )
    planned_peak = json.loads(stats)["peak_bytes"]
    print_row(
        name,
        f"{their_seconds * 1e3:,.3f}",
        f"{our_seconds * 1e3:,.3f}",
        f"**{our_seconds / their_seconds:.2f}x**",
        f"{our_peak:,}",
        "-" if planned_peak is None else f"{planned_peak:,}",
        "yes" if agree else "**no**",
    )
    return agree


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.execution", description=__doc__)
    parser.add_argument(
        "--full-size",
        nargs="*",
        choices=_FULL_SIZE,
        default=["resnet18"],
        help="the full-size models to run beside the tiny ones",
    )
    arguments = parser.parse_args()
    if not real_models():
        print(f"Skipped: there are no models in {MODELS}")
        return
    require_upstream()

    times = ("upstream ms", "insitu ms", "time over upstream")
    # Upstream's peak would count its transposes of the weights, which are not folded here.
    peaks = ("insitu peak", "`--stats` peak")
    print_header("Run time, and peak bytes at run time", "model", *times, *peaks, "same results")
    agreements = []
    for source in tiny_models():
        agreements.append(compare(f"tiny/{source.stem}", source, recorded_arrays(source)))
    for name in arguments.full_size:
        random = np.random.default_rng(0)
        text = real_models()[name].read_text()
        with TemporaryDirectory() as scratch:
            source = Path(scratch, f"{name}.mlir")
            source.write_text(with_random_weights(text, random))
            agreements.append(compare(name, source, random_inputs(text, random)))
    if not all(agreements):
        sys.exit("insitu's results differ from upstream's")


if __name__ == "__main__":
    main()
