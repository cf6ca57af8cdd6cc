"""Times calls of a bufferized function through its C interface, with all buffers made beforehand.

Tiny models run for microseconds, so the runtime's checks of its arguments would swamp them.
"""

import ctypes
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlir import ir, runtime
from numpy.typing import NDArray

from benchmarks.race.timing import aligned_copy, compiled
from insitu.support.conventions import OUT_PARAM, WORKSPACE

Arrays = Sequence[NDArray[Any]]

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
        self._arrays, self._outs = [*map(aligned_copy, inputs)], list[NDArray[Any]]()
        for number in range(len(inputs), len(function.type.inputs)):
            marks = function.arg_attrs[number]
            dtype = np.int8 if WORKSPACE in marks else np.float32
            self._arrays.append(aligned_copy(np.zeros(function.type.inputs[number].shape, dtype)))
            self._outs += self._arrays[-1:] * (OUT_PARAM in marks)
        fields = [(f"r{n}", _descriptor(each.rank)) for n, each in enumerate(function.type.results)]
        returned = type("Returned", (ctypes.Structure,), {"_fields_": fields})()
        self._returned = [getattr(returned, name) for name, _ in fields]
        descriptors = [*map(runtime.get_ranked_memref_descriptor, self._arrays)]
        self._pointers = [*map(ctypes.pointer, [returned] * bool(fields) + descriptors)]
        self._engine = compiled(text)
        # The engine exposes each function behind one array of pointers to its arguments.
        self._entry = self._engine.lookup(function.name.value)
        addresses = map(ctypes.addressof, self._pointers)
        self._packed = (ctypes.c_void_p * len(self._pointers))(*addresses)

    def seconds(self) -> float:
        """The CPU time of one call. Freeing its results is not in it."""
        started = time.thread_time()
        self._entry(self._packed)
        seconds = time.thread_time() - started
        self._free_results()
        return seconds

    def results(self) -> Arrays:
        self._entry(self._packed)
        views = [_view(each) for each in self._returned] + self._outs
        results = [view.copy() for view in views]
        self._free_results()
        return results

    def _free_results(self) -> None:
        """Donated arguments may be results, and get their contents back."""
        given = {array.ctypes.data for array in self._arrays}
        for each in self._returned:
            if each.allocated not in given:
                _free(each.allocated)
        for array, contents in zip(self._arrays, self._inputs, strict=False):
            np.copyto(array, contents)


def _descriptor(rank: int) -> Any:
    if rank == 0:
        return runtime.make_zero_d_memref_descriptor(ctypes.c_float)
    return runtime.make_nd_memref_descriptor(rank, ctypes.c_float)


def _view(descriptor: Any) -> NDArray[Any]:
    shape = tuple(getattr(descriptor, "shape", ()))
    return np.ctypeslib.as_array(descriptor.aligned, shape or (1,)).reshape(shape)


def least_seconds(calls: Sequence[NativeCall], budget: float) -> list[float]:
    """The programs take turns, so that a busy machine slows them alike."""
    rounds: list[list[float]] = []
    deadline = time.thread_time() + budget
    while len(rounds) < _MIN_ROUNDS or time.thread_time() < deadline:
        rounds.append([call.seconds() for call in calls])
    return [min(seconds) for seconds in zip(*rounds, strict=True)]
