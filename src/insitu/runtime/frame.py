"""The memory through which one call passes its arguments and gets its results.

The engine gives each function an entry that takes a table of pointers: one to each argument,
then one to a C struct of the results. Each word of a memref's descriptor counts as an argument.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from insitu.runtime.descriptors import word_count
from insitu.runtime.signature import Parameter

_SCALAR_BYTES = 16


class Frames:
    """The frames of one function. Threads and nested calls never share one."""

    def __init__(self, arguments: Sequence[Parameter], results: Sequence[Parameter]) -> None:
        fields: list[str] = []
        for argument in arguments:
            fields += ["q"] * _words(argument) if argument.is_array else [f"{_SCALAR_BYTES}s"]
        self._offsets = list(accumulate(map(struct.calcsize, fields), initial=0))
        self._arguments = struct.Struct("".join(fields))
        self._results = struct.Struct("".join(map(_result_format, results)))
        ends = accumulate(map(field_count, results), initial=0)
        self._result_fields = [slice(start, end) for start, end in pairwise(ends)]
        self._unused: list[tuple[Any, Any]] = []

    def call(self, entry: Callable[[Any], None], fields: list[Any]) -> list[tuple[Any, ...]]:
        """Gives the fields of each result: a memref's words, or a scalar's bytes."""
        try:
            memory, table = self._unused.pop()
        except IndexError:
            # One more word holds the padding that ends the struct of results.
            memory = (ctypes.c_int64 * ((self._arguments.size + self._results.size) // 8 + 2))()
            addresses = [ctypes.addressof(memory) + offset for offset in self._offsets]
            table = (ctypes.c_void_p * len(addresses))(*addresses)
        self._arguments.pack_into(memory, 0, *fields)
        entry(table)
        returned = self._results.unpack_from(memory, self._arguments.size)
        self._unused.append((memory, table))
        return [returned[span] for span in self._result_fields]


def field_count(parameter: Parameter) -> int:
    return _words(parameter) if parameter.is_array else 1


def _words(array: Parameter) -> int:
    return 2 if array.shape is None else word_count(len(array.shape))


def _result_format(result: Parameter) -> str:
    if result.is_array:
        return f"{_words(result)}q"
    storage = result.element.storage
    align_like = {1: "b", 2: "h", 4: "i", 8: "q"}[storage.alignment]
    return f"0{align_like}{storage.itemsize}s"
