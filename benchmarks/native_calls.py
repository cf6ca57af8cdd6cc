"""Times calls of a bufferized function through its C interface, with all buffers made beforehand.

It is compiled by upstream's passes and LLVM at -O3. insitu's runtime is not used: tiny models run
for microseconds, so its checks of the arguments would swamp them.
"""

import ctypes
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mlir import ir, runtime
from mlir.execution_engine import ExecutionEngine
from numpy.typing import NDArray

from benchmarks.arrays import Arrays
from benchmarks.commands import MLIR_OPT, piped
from insitu.support.conventions import OUT_PARAM, WORKSPACE

_TO_LLVM = """builtin.module(
    func.func(llvm-request-c-wrappers), convert-bufferization-to-memref,
    func.func(scf-forall-to-for, convert-linalg-to-loops, lower-vector-mask,
              lower-vector-multi-reduction),
    canonicalize, convert-vector-to-scf{full-unroll=true}, fold-memref-alias-ops,
    expand-strided-metadata, lower-affine, canonicalize, cse, convert-scf-to-cf,
    convert-vector-to-llvm{vector-contract-lowering=outerproduct}, convert-math-to-llvm,
    convert-math-to-libm, finalize-memref-to-llvm, convert-to-llvm, reconcile-unrealized-casts)"""
_ALIGNMENT = 64
_MIN_ROUNDS = 5
_free = ctypes.CDLL(None).free
_free.argtypes = [ctypes.c_void_p]


class NativeCall:
    """Of a module's first public function, which has static shapes and gives tensors of f32."""

    def __init__(self, text: str, inputs: Arrays) -> None:
        module = ir.Module.parse(text, ir.Context())
        ops: list[Any] = [op for op in module.body if op.operation.name == "func.func"]
        function = next(op for op in ops if "private" not in str(op.sym_visibility))
        self._inputs = inputs
        self._arrays, self._outs = [*map(_aligned_copy, inputs)], list[NDArray[Any]]()
        for number in range(len(inputs), len(function.type.inputs)):
            marks = function.arg_attrs[number]
            dtype = np.int8 if WORKSPACE in marks else np.float32
            self._arrays.append(_aligned_copy(np.zeros(function.type.inputs[number].shape, dtype)))
            self._outs += self._arrays[-1:] * (OUT_PARAM in marks)
        fields = [(f"r{n}", _descriptor(each.rank)) for n, each in enumerate(function.type.results)]
        returned = type("Returned", (ctypes.Structure,), {"_fields_": fields})()
        self._returned = [getattr(returned, name) for name, _ in fields]
        descriptors = [*map(runtime.get_ranked_memref_descriptor, self._arrays)]
        self._pointers = [*map(ctypes.pointer, [returned] * bool(fields) + descriptors)]
        self._engine = _compiled(text)
        # The engine exposes each function behind one array of pointers to its arguments.
        self._entry = self._engine.lookup(function.name.value)
        addresses = map(ctypes.addressof, self._pointers)
        self._packed = (ctypes.c_void_p * len(self._pointers))(*addresses)

    def seconds(self) -> float:
        """The CPU time of one call. Freeing its results is not in it."""
        seconds = self._call()
        self._free_results()
        return seconds

    def results(self) -> Arrays:
        return self.seconds_and_results()[1]

    def seconds_and_results(self) -> tuple[float, Arrays]:
        seconds = self._call()
        views = [_view(each) for each in self._returned] + self._outs
        results = [view.copy() for view in views]
        self._free_results()
        return seconds, results

    def _call(self) -> float:
        started = time.thread_time()
        self._entry(self._packed)
        return time.thread_time() - started

    def _free_results(self) -> None:
        """Donated arguments may be results, and get their contents back.

        A leak would give one program fresh pages to fault in, and the other used ones.
        """
        given = {array.ctypes.data for array in self._arrays}
        for each in self._returned:
            if each.allocated not in given:
                _free(each.allocated)
        for array, contents in zip(self._arrays, self._inputs, strict=False):
            np.copyto(array, contents)


def _aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    """Like the buffers that both sides allocate. NumPy's own alignment varies from call to call."""
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room.data, -room.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def _compiled(text: str) -> ExecutionEngine:
    lowered = piped(text, f"--pass-pipeline={''.join(_TO_LLVM.split())}")
    # A strided memref.copy calls into these.
    folder = Path(shutil.which(MLIR_OPT) or "").resolve().parents[1] / "lib"
    libraries = sorted(map(str, folder.glob("libmlir_*runner_utils.so.*")))
    return ExecutionEngine(ir.Module.parse(lowered, ir.Context()), 3, libraries)


def _descriptor(rank: int) -> Any:
    if rank == 0:
        return runtime.make_zero_d_memref_descriptor(ctypes.c_float)
    return runtime.make_nd_memref_descriptor(rank, ctypes.c_float)


def _view(descriptor: Any) -> NDArray[Any]:
    if not hasattr(descriptor, "shape"):
        return np.ctypeslib.as_array(descriptor.aligned, (1,)).reshape(())
    return runtime.ranked_memref_to_numpy(ctypes.pointer(descriptor))


def least_seconds(calls: Sequence[NativeCall], budget: float) -> list[float]:
    """The programs take turns, so that a busy machine slows them alike."""
    rounds: list[list[float]] = []
    deadline = time.thread_time() + budget
    while len(rounds) < _MIN_ROUNDS or time.thread_time() < deadline:
        rounds.append([call.seconds() for call in calls])
    return [min(seconds) for seconds in zip(*rounds, strict=True)]
