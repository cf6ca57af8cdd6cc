"""Compiles bufferized modules with upstream's passes and LLVM at -O3, and times them in turns."""

import ctypes
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlir import ir, runtime
from mlir.execution_engine import ExecutionEngine
from numpy.typing import NDArray

from benchmarks.commands import MLIR_OPT, piped

_TO_LLVM = """builtin.module(
    func.func(llvm-request-c-wrappers), convert-bufferization-to-memref,
    func.func(scf-forall-to-for, convert-linalg-to-loops, lower-vector-mask,
              lower-vector-multi-reduction),
    canonicalize, convert-vector-to-scf{full-unroll=true}, fold-memref-alias-ops,
    expand-strided-metadata, lower-affine, canonicalize, cse, convert-scf-to-cf,
    convert-vector-to-llvm{vector-contract-lowering=outerproduct}, convert-math-to-llvm,
    convert-math-to-libm, finalize-memref-to-llvm, convert-to-llvm, reconcile-unrealized-casts)"""
_MOST_ROUNDS = 25
_ALIGNMENT = 64


class Entry(NamedTuple):
    """A kernel's public function, which has static shapes and one result of f32."""

    name: str
    arguments: list[NDArray[Any]]
    result_rank: int


def entry_of(text: str) -> Entry:
    module, random = ir.Module.parse(text, ir.Context()), np.random.default_rng(0)
    function = next(op for op in module.body if "private" not in str(op.sym_visibility))

    def argument(type_: ir.ShapedType) -> NDArray[Any]:
        if str(type_.element_type) != "f32":
            return np.ones(type_.shape, np.int64)
        return (random.random(type_.shape, np.float32) - 0.5) * 0.2

    arguments = [argument(type_) for type_ in function.type.inputs]
    return Entry(function.name.value, arguments, function.type.results[0].rank)


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    """Like the buffers that both sides allocate. NumPy's own alignment varies from call to call."""
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room.data, -room.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def compiled(text: str) -> ExecutionEngine:
    lowered = piped(text, f"--pass-pipeline={''.join(_TO_LLVM.split())}")
    # A strided memref.copy calls into these.
    folder = Path(shutil.which(MLIR_OPT) or "").resolve().parents[1] / "lib"
    libraries = sorted(map(str, folder.glob("libmlir_*runner_utils.so.*")))
    return ExecutionEngine(ir.Module.parse(lowered, ir.Context()), 3, libraries)


class _Compiled:
    def __init__(self, text: str, entry: Entry) -> None:
        self._engine, self._entry = compiled(text), entry
        self._engine.lookup(entry.name)  # It compiles now, and not in the first call.

    def __call__(self) -> tuple[float, NDArray[Any]]:
        """The CPU seconds of one call, and its result."""
        donated = [*map(aligned_copy, self._entry.arguments)]
        result = runtime.make_nd_memref_descriptor(self._entry.result_rank, ctypes.c_float)()
        descriptors = [result, *map(runtime.get_ranked_memref_descriptor, donated)]
        pointers = [ctypes.pointer(ctypes.pointer(descriptor)) for descriptor in descriptors]
        started = time.thread_time()
        self._engine.invoke(self._entry.name, *pointers)
        seconds = time.thread_time() - started
        values = runtime.ranked_memref_to_numpy(pointers[0][0]).copy()
        # Left to leak, it would give one side fresh pages to fault in, and the other used ones.
        if result.allocated not in (array.ctypes.data for array in donated):
            ctypes.CDLL(None).free(ctypes.c_void_p(result.allocated))
        return seconds, values


def least_seconds(texts: Sequence[str], entry: Entry, budget: float) -> list[float] | None:
    """For each module. None if their results differ."""
    programs = [_Compiled(text, entry) for text in texts]
    rounds: list[tuple[float, ...]] = []
    while not rounds or (len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < budget):
        seconds, results = zip(*(program() for program in programs), strict=True)
        if not all(np.allclose(results[0], other, rtol=1e-3, atol=1e-4) for other in results[1:]):
            return None
        rounds.append(seconds)
    return [min(seconds) for seconds in zip(*rounds, strict=True)]
