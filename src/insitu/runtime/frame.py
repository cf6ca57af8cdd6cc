"""The memory through which one call passes its arguments and gets its results.

The engine gives each function an entry that takes a table of pointers: one to each argument (a
memref is an argument a descriptor word), then one to a C struct of the results.
"""

import ctypes
import struct
from collections.abc import Sequence
from itertools import accumulate

from insitu.runtime.descriptors import word_count
from insitu.runtime.signature import Parameter

_SCALAR_BYTES = 16


class FrameLayout:
    def __init__(self, arguments: Sequence[Parameter], results: Sequence[Parameter]) -> None:
        fields: list[str] = []
        for argument in arguments:
            fields += ["q"] * _words(argument) if argument.is_array else [f"{_SCALAR_BYTES}s"]
        self.offsets = list(accumulate(map(struct.calcsize, fields), initial=0))
        self.arguments = struct.Struct("".join(fields))
        self.results = struct.Struct("".join(map(_result_format, results)))
        self.result_fields = [_words(result) if result.is_array else 1 for result in results]


class Frame:
    def __init__(self, layout: FrameLayout) -> None:
        # One more word holds the padding that ends the struct of results.
        self.memory = (ctypes.c_int64 * ((layout.arguments.size + layout.results.size) // 8 + 2))()
        base = ctypes.addressof(self.memory)
        self.table = (ctypes.c_void_p * len(layout.offsets))(*(base + at for at in layout.offsets))


def _words(array: Parameter) -> int:
    return 2 if array.shape is None else word_count(len(array.shape))


def _result_format(result: Parameter) -> str:
    if result.is_array:
        return f"{_words(result)}q"
    storage = result.element.storage
    align_like = {1: "b", 2: "h", 4: "i", 8: "q"}[storage.alignment]
    return f"0{align_like}{storage.itemsize}s"
