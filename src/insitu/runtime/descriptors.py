"""Memref descriptors, as MLIR's LLVM lowering lays them out, to and from NumPy arrays.

A descriptor is a row of 64-bit words: the pointer to free, the pointer to the data, an offset, the
sizes and the strides. An unranked memref is a rank and a pointer to such a row.
"""

import ctypes
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from insitu.runtime.signature import Array, Parameter

PROCESS = ctypes.CDLL(None)
"""The symbols that this process has loaded, which include the C and math libraries."""

free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", PROCESS))


class Descriptor(NamedTuple):
    allocated: int
    aligned: int
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def from_words(cls, words: Sequence[int]) -> "Descriptor":
        middle = (len(words) + 3) // 2
        return cls(words[0], words[1], words[2], tuple(words[3:middle]), tuple(words[middle:]))

    @classmethod
    def from_unranked(cls, rank: int, address: int) -> "Descriptor":
        return cls.from_words((ctypes.c_int64 * word_count(rank)).from_address(address)[:])

    def view(self, dtype: np.dtype[Any], owner: object = None) -> Array:
        """The elements, not copied. The array keeps `owner` alive."""
        if 0 in self.sizes:
            return np.empty(self.sizes, dtype)
        size = dtype.itemsize
        interface = {
            "version": 3,
            "typestr": dtype.str,
            "data": (self.aligned + self.offset * size, False),
            "shape": self.sizes,
            "strides": tuple([stride * size for stride in self.strides]),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


class Allocation:
    """Memory from `malloc`, which is freed with this object."""

    __slots__ = ("_address",)
    _free = free  # A module's globals may be gone when the interpreter's exit drops the object.

    def __init__(self, address: int) -> None:
        self._address = address

    def __del__(self) -> None:
        self._free(self._address)


def word_count(rank: int) -> int:
    return 3 + 2 * rank


def words_of(array: Array, parameter: Parameter) -> list[int]:
    """The descriptor of an argument. Its allocated pointer is null: it is not the program's."""
    size = array.itemsize
    shape = array.shape
    if parameter.strides is None:
        # NumPy's own strides are arbitrary along a dimension of size 0 or 1.
        strides = [1] * len(shape)
        for dim in range(len(shape) - 1, 0, -1):
            strides[dim - 1] = strides[dim] * shape[dim]
    else:
        strides = [stride // size for stride in array.strides]
    return [0, array.ctypes.data - parameter.offset * size, parameter.offset, *shape, *strides]


def copy_unranked(element_size: int, source: int, target: int) -> None:
    """`memrefCopy`: each address holds a rank and a pointer to a descriptor."""
    dtype = np.dtype(f"V{element_size}")
    source_array, target_array = (
        Descriptor.from_unranked(*(ctypes.c_int64 * 2).from_address(address)).view(dtype)
        for address in (source, target)
    )
    target_array[...] = source_array
