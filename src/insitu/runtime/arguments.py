"""Checks Python values against parameters, and puts them in memory that the program can use.

An array is used where it lies if it has the parameter's layout and encoding, and shares no memory
with an argument that is written. Any other is copied.
"""

import math
import numbers
import struct
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from insitu.runtime.signature import Array, Element, Parameter


class MismatchError(Exception):
    """A value does not fit its parameter. The text completes "argument 0 of @f ..."."""


def scalar_bytes(value: Any, element: Element) -> bytes:
    number = _checked_number(value, element)
    if element.dtype.kind in "biu":
        return int(number % (1 << element.bits)).to_bytes(8, "little")
    return element.encode(np.array(number, element.dtype)).tobytes()


def _checked_number(value: Any, element: Element) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        if value.ndim:
            raise MismatchError(f"must be a scalar, but has shape {value.shape}")
        value = value.item()
    kind = element.dtype.kind
    if kind in "biu":
        if not isinstance(value, int):
            raise MismatchError(f"must be an integer, not {type(value).__name__}")
        allowed = element.integers
        if not allowed.start <= value < allowed.stop:
            raise MismatchError(f"must lie between {allowed.start} and {allowed.stop - 1}")
        return value
    wanted, noun = (numbers.Real, "real") if kind == "f" else (numbers.Complex, "complex")
    if not isinstance(value, wanted):
        raise MismatchError(f"must be a {noun} number, not {type(value).__name__}")
    try:
        number = complex(value)
        # Packing tells if it overflows. In lower case, a complex dtype's code is that of its parts.
        struct.pack(f"=2{element.dtype.char.lower()}", number.real, number.imag)
    except OverflowError:
        raise MismatchError(f"is too large for {element.name}") from None
    return number.real if kind == "f" else number


def checked_array(value: Any, parameter: Parameter) -> Array:
    """`value` as an array of the parameter's dtype (in either byte order) and shape."""
    element = parameter.element
    array: Array
    if type(value) is np.ndarray:
        array = value
    elif isinstance(value, int | float | complex) and not parameter.shape:
        array = np.array(_checked_number(value, element), element.dtype)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        raise MismatchError(f"must be a NumPy array, not {type(value).__name__}")

    if array.dtype != element.dtype and array.dtype != element.dtype.newbyteorder():
        raise MismatchError(f"must have dtype {element.dtype}, not {array.dtype}")
    shape = parameter.shape
    if shape is not None and array.shape != shape:
        if array.ndim != len(shape):
            raise MismatchError(f"must have rank {len(shape)}, but has shape {array.shape}")
        if any(size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)):
            wanted = str(shape).replace("None", "?")
            raise MismatchError(f"must have shape {wanted}, not {array.shape}")
    if not element.is_native and element.dtype.kind in "iu" and array.size:
        _checked_number(array.min(), element)
        _checked_number(array.max(), element)
    return array


def is_usable_in_place(array: Array, parameter: Parameter, is_written: bool) -> bool:
    flags = array.flags
    if not (parameter.element.is_native and array.dtype.isnative and flags.aligned):
        return False
    if is_written and not flags.writeable:
        return False
    if parameter.strides is None:
        return flags.c_contiguous
    size = array.itemsize
    return all(
        actual > 0 and actual % size == 0 and wanted in (None, actual // size)
        for wanted, actual in zip(parameter.strides, array.strides, strict=True)
    )


def private_copy(array: Array, parameter: Parameter) -> Array:
    """A writable copy in the parameter's own layout and encoding."""
    element = parameter.element
    array = element.encode(array)
    if parameter.strides is None or array.size == 0:
        return np.array(array, element.storage, order="C")

    copy = laid_out(array.shape, parameter, partial(np.zeros, dtype=np.uint8))
    copy[...] = array
    if copy.tobytes() != array.astype(element.storage).tobytes():
        raise MismatchError("has different values in elements that its layout overlaps")
    return copy


def laid_out(shape: tuple[int, ...], parameter: Parameter, take: Callable[[int], Array]) -> Array:
    """An array in the parameter's layout and encoding. `take(n)` provides its n bytes."""
    storage = parameter.element.storage
    size = storage.itemsize
    if parameter.strides is None or 0 in shape:
        return np.ndarray(shape, storage, buffer=take(size * math.prod(shape)))

    # The dimensions whose stride is free go outside all those whose stride is given.
    strides = [stride or 0 for stride in parameter.strides]
    reaches = [stride * (count - 1) for stride, count in zip(strides, shape, strict=True)]
    extent = 1 + sum(map(abs, reaches))
    for dim in reversed(range(len(shape))):
        if parameter.strides[dim] is None:
            strides[dim] = extent
            extent *= shape[dim]
    return np.ndarray(
        shape,
        storage,
        buffer=take(size * extent),
        offset=-size * sum(reach for reach in reaches if reach < 0),
        strides=[stride * size for stride in strides],
    )


def overlapping(arrays: Mapping[int, Array], written: Collection[int]) -> list[int]:
    """The arguments to copy so that no written one shares memory with any other."""
    spans = sorted((*_span(array), index) for index, array in arrays.items() if array.size)
    to_copy = []
    end_of_any = end_of_written = -math.inf
    for start, end, index in spans:
        if start < (end_of_any if index in written else end_of_written):
            to_copy.append(index)
            continue
        end_of_any = max(end_of_any, end)
        if index in written:
            end_of_written = end
    return to_copy


def _span(array: Array) -> tuple[int, int]:
    """The addresses from its lowest byte to just past its highest. Strides may be negative."""
    first = array.ctypes.data
    if array.flags.c_contiguous:
        return first, first + array.nbytes
    reaches = [stride * (size - 1) for stride, size in zip(array.strides, array.shape, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return first + below, first + above + array.itemsize
