"""What `--fit min` saves and costs: the peak, the arithmetic, its own time, and the run time.

Weights are folded first, and both programs get --donate --arena. They run on random weights, and
must give the same bits.
"""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from mlir import ir
from numpy.typing import NDArray

import insitu
from benchmarks.arrays import Arrays, random_array, recorded_arrays
from benchmarks.commands import require_upstream
from benchmarks.inputs import MODELS, is_dynamic, real_models, tiny_models
from benchmarks.native_calls import NativeCall, least_seconds
from benchmarks.tables import mebibytes, print_header, print_row
from benchmarks.weights import fold_weights, pass_weights
from insitu.fitting.outcome import Fitted

OPTIONS: dict[str, Any] = {"donate": True, "arena": True}
SECONDS = 2.0  # for each row of times
# A call of any other takes from seconds to a minute under plain loops.
TIMED = ("mlp_train", "mobilenet_v2", "resnet18", "unet")


class Versions(NamedTuple):
    """Both are bufferized."""

    plain: str
    fitted: str
    figures: Fitted
    seconds: float  # of the CPU, for fitting


def versions_of(text: str) -> Versions:
    # In one context, the second module's weights would get other names.
    plain, fitted = (ir.Module.parse(text, ir.Context()) for _ in range(2))
    started = time.process_time()
    figures = insitu.fit(fitted, "min", **OPTIONS)
    seconds = time.process_time() - started
    for module in (plain, fitted):
        insitu.bufferize(module, **OPTIONS)
    return Versions(str(plain), str(fitted), figures, seconds)


def random_call(text: str, inputs: Arrays = ()) -> NativeCall:
    """Without `inputs`, they are random too."""
    text, arguments, weights = pass_weights(text)
    inputs = inputs or [_random(name, type_) for name, type_ in arguments.items()]
    return NativeCall(text, [*inputs, *(_random(name, type_) for name, type_ in weights.items())])


def _random(name: str, type_: str) -> NDArray[Any]:
    """Integers are tokens, masks and positions, for all of which 1 will do."""
    *sizes, element = type_.removeprefix("memref<").removesuffix(">").split("x")
    shape = list(map(int, sizes))
    if element != "f32":
        return np.ones(shape, f"int{max(int(element[1:]), 8)}")
    long = [size for size in shape if size > 1]  # A folded vector may have more dimensions.
    return random_array(long, np.random.default_rng(crc32(name.encode()))).reshape(shape)


def have_same_results(one: NativeCall, other: NativeCall) -> bool:
    """Bit for bit. A result of nothing but NaNs would agree too easily."""
    pairs = zip(one.results(), other.results(), strict=True)
    return all(a.tobytes() == b.tobytes() and not np.isnan(a).all() for a, b in pairs)


def print_peaks(texts: Mapping[str, str]) -> dict[str, Versions]:
    columns = ("default", "`--fit min`", "added arithmetic", "changes", "seconds to fit")
    print_header("Peak under `--fit min` (MiB)", "model", *columns)
    versions = {}
    for name, text in texts.items():
        *_, figures, seconds = versions[name] = versions_of(text)
        peaks = mebibytes(figures.peak_before), f"**{mebibytes(figures.peak)}**"
        added = f"{max(figures.added_arithmetic, 0):.1%}"
        print_row(name, *peaks, added, len(figures.changes), f"{seconds:.1f}")
    return versions


def print_time(name: str, versions: Versions, inputs: Arrays = ()) -> bool:
    """Says whether both programs compute the same."""
    calls = [random_call(text, inputs) for text in (versions.plain, versions.fitted)]
    agree = have_same_results(*calls)
    plain, fitted = least_seconds(calls, SECONDS)
    times = (f"{seconds * 1e3:,.3f}" for seconds in (plain, fitted))
    print_row(name, *times, f"**{fitted / plain:.2f}x**", "yes" if agree else "**no**")
    return agree


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.fitting", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", default=(), choices=real_models())
    add("--timed", nargs="*", default=TIMED, choices=real_models(), help="which of them to run")
    add("--tiny", action="store_true", help="also run the tiny models")
    arguments = parser.parse_args()
    if not (paths := real_models(arguments.models)):
        print(f"Skipped: there are no models in {MODELS}")
        return
    texts = {name: path.read_text() for name, path in paths.items()}
    versions = print_peaks({n: fold_weights(t) for n, t in texts.items() if not is_dynamic(t)})
    timed = [name for name in versions if name in arguments.timed]
    tiny = tiny_models() if arguments.tiny else []
    if not (timed or tiny):
        return
    require_upstream()
    columns = ("default ms", "`--fit min` ms", "time over the default", "same bits")
    print_header("Run time under `--fit min`", "model", *columns)
    agreements = [print_time(name, versions[name]) for name in timed]
    for path in tiny:
        if not is_dynamic(text := path.read_text()):
            both = versions_of(text)
            agreements.append(print_time(f"tiny/{path.stem}", both, recorded_arrays(path)))
    if not all(agreements):
        sys.exit("a fitted model gives other results")


if __name__ == "__main__":
    main()
