"""What a function takes and returns, in NumPy's terms.

These descriptions hold no MLIR object, so a compiled function outlives its module.
"""

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from insitu.program.types import DYNAMIC, extents
from insitu.runtime.lowering.memory_spaces import is_tiled
from insitu.support.bindings import IrType
from insitu.support.editing import has_identity_layout, is_memref

Array: TypeAlias = NDArray[Any]

_NAMED_DTYPES = {
    "i1": "bool",
    "index": "int64",
    "bf16": "float32",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}


@dataclass(frozen=True, slots=True)
class Element:
    """A scalar type. One that NumPy lacks (`i4`, `bf16`) is carried by a wider dtype."""

    name: str
    dtype: np.dtype[Any]  # what the caller sees
    storage: np.dtype[Any]  # what lies in the program's memory
    bits: int
    is_native: bool  # whether the two hold the same bits

    @property
    def integers(self) -> range:
        lowest = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        return range(lowest, lowest + (1 << self.bits))

    def encode(self, array: Array) -> Array:
        """From an array of `dtype` to the bits that the program expects."""
        if self.is_native:
            return array
        if self.name == "bf16":
            return to_bf16_bits(array)
        return np.array(array.astype(self.storage) & self.storage.type((1 << self.bits) - 1))

    def decode(self, stored: Array) -> Array:
        if self.is_native:
            return stored
        if self.name == "bf16":
            return np.array(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
        spare = self.dtype.type(8 * self.dtype.itemsize - self.bits)
        return np.array(stored.view(self.dtype) << spare >> spare)


@dataclass(frozen=True, slots=True)
class Parameter:
    """An argument or a result. In `shape` and `strides`, None stands for `?`."""

    mlir_type: str
    element: Element
    is_array: bool = False
    shape: tuple[int | None, ...] | None = ()
    """None for an unranked array."""
    strides: tuple[int | None, ...] | None = None
    """In elements. None for the identity layout."""
    offset: int = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype


def to_bf16_bits(array: Array) -> Array:
    bits = array.astype(np.float32).view(np.uint32).astype(np.int64)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, nearest_even).astype(np.uint16)


def element_named(name: str) -> Element | None:
    if name in _NAMED_DTYPES:
        dtype = np.dtype(_NAMED_DTYPES[name])
        storage = np.dtype(np.uint16) if name == "bf16" else dtype
        bits = 1 if name == "i1" else 8 * storage.itemsize
        return Element(name, dtype, storage, bits, is_native=storage == dtype)
    integer = re.fullmatch(r"([su]?)i(\d+)", name)
    if not integer or not 0 < (bits := int(integer[2])) <= 64:
        return None
    size = next(size for size in (1, 2, 4, 8) if bits <= 8 * size)
    dtype = np.dtype(f"{'u' if integer[1] == 'u' else 'i'}{size}")
    is_native = bits == 8 * size
    return Element(name, dtype, dtype if is_native else np.dtype(f"u{size}"), bits, is_native)


def describe(type_: IrType) -> Parameter | None:
    """None if no NumPy value can stand for the type."""
    is_array = is_memref(type_)
    element = element_named(str(type_.element_type if is_array else type_))
    if element is None:
        return None
    if not is_array:
        return Parameter(str(type_), element)
    if not type_.has_rank:
        return Parameter(str(type_), element, is_array, shape=None)
    shape = extents(type_.shape)
    if has_identity_layout(type_) or is_tiled(type_):
        return Parameter(str(type_), element, is_array, shape)
    try:
        strides, offset = type_.get_strides_and_offset()
    except RuntimeError:  # An affine map that no strides express.
        return None
    offset = 0 if offset == DYNAMIC else offset  # Any will do.
    return Parameter(str(type_), element, is_array, shape, extents(strides), offset)
