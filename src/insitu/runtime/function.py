"""One compiled function, called on Python values. Settles who owns each buffer."""

import ctypes
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from insitu.runtime.arguments import (
    MismatchError,
    checked_array,
    is_usable_in_place,
    overlapping,
    private_copy,
    scalar_bytes,
)
from insitu.runtime.descriptors import Allocation, Descriptor, free, words_of
from insitu.runtime.frame import Frame, FrameLayout
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.signature import Array, Parameter, describe
from insitu.support.bindings import IrOperation
from insitu.support.conventions import DONATED
from insitu.support.errors import InsituError, Note, Place, place_of

# The allocated pointers of an argument and of a global.
_NOT_ALLOCATED = (0, 0xDEADBEEF)


@dataclass(frozen=True)
class Interface:
    """How a function is called. With a `refusal`, it cannot be."""

    name: str
    place: Place | None
    arguments: tuple[Parameter, ...] = ()
    results: tuple[Parameter, ...] = ()
    written: frozenset[int] = frozenset()
    borrowed: frozenset[int] = frozenset()
    donated: dict[int, int] = field(default_factory=dict)
    """From a result to the argument whose buffer it is."""
    refusal: str | None = None


def read_interface(
    name: str, func: IrOperation, written: Collection[int], borrowed: Collection[int]
) -> Interface:
    place = place_of(func.location)
    function_type = func.attributes["function_type"].value
    described: dict[str, list[Parameter]] = {"argument": [], "result": []}
    for role, types in (("argument", function_type.inputs), ("result", function_type.results)):
        for index, type_ in enumerate(types):
            if (parameter := describe(type_)) is None:
                refusal = f"@{name} cannot be called from Python: {role} {index} is {type_}"
                return Interface(name, place, refusal=refusal)
            described[role].append(parameter)
    arguments, results = tuple(described["argument"]), tuple(described["result"])

    donated = {}
    if "res_attrs" in func.attributes:
        for index, attributes in enumerate(func.attributes["res_attrs"]):
            if DONATED in attributes:
                donated[index] = getattr(attributes[DONATED], "value", None)
    arrays = {index for index, argument in enumerate(arguments) if argument.is_array}
    for index, source in donated.items():
        if source not in arrays:
            raise InsituError(f"{DONATED} on result {index} names no memref argument", place)
    return Interface(
        name,
        place,
        arguments,
        results,
        written=frozenset(arrays & {*written, *donated.values()}),
        borrowed=frozenset(borrowed),
        donated={index: source for index, source in donated.items() if source is not None},
    )


class Function:
    """Takes NumPy arrays and Python numbers. Returns None, one value or a tuple."""

    def __init__(
        self, interface: Interface, run: Callable[[Any], None] | None, heap: CheckingHeap | None
    ) -> None:
        self.name = interface.name
        self.place = interface.place
        self.arguments = interface.arguments
        self.results = interface.results
        self._interface = interface
        self._run = run
        self._heap = heap
        self._layout = FrameLayout(self.arguments, self.results)
        # A call takes a frame out of this pool, so threads and nested calls never share one.
        self._frames: list[Frame] = []

    def __repr__(self) -> str:
        return f"<compiled function @{self.name}>"

    def __call__(self, *values: Any) -> Any:
        if self._run is None:
            raise InsituError(
                str(self._interface.refusal),
                self._interface.place,
                [Note("call it from a function that takes and returns only arrays and scalars")],
            )
        fields, arrays, originals = self._prepare(values)
        layout = self._layout
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = Frame(layout)
        layout.arguments.pack_into(frame.memory, 0, *fields)
        self._run(frame.table)
        returned = layout.results.unpack_from(frame.memory, layout.arguments.size)
        self._frames.append(frame)

        results = self._collect(returned, arrays)
        for index, original in originals.items():
            self._write_back(index, original, arrays)
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _prepare(
        self, values: tuple[Any, ...]
    ) -> tuple[list[Any], dict[int, Array], dict[int, Array]]:
        """The frame's fields, the memory that they point to, and the arrays that were copied."""
        if len(values) != (count := len(self.arguments)):
            raise InsituError(
                f"@{self.name} takes {count} argument{'s' * (count != 1)}, but got {len(values)}",
                self._interface.place,
                [Note(f"it takes ({', '.join(each.mlir_type for each in self.arguments)})")],
            )
        written = self._interface.written
        arrays: dict[int, Array] = {}
        originals: dict[int, Array] = {}
        fields: list[Any] = []
        index = 0
        try:
            for index, parameter in enumerate(self.arguments):
                if parameter.is_array:
                    array = checked_array(values[index], parameter)
                    fits = is_usable_in_place(array, parameter, index in written)
                    (arrays if fits else originals)[index] = array
            if written and len(arrays) > 1:
                for index in overlapping(arrays, written):
                    originals[index] = arrays[index]
            for index, original in originals.items():
                arrays[index] = private_copy(original, self.arguments[index])

            for index, parameter in enumerate(self.arguments):
                if not parameter.is_array:
                    fields.append(scalar_bytes(values[index], parameter.element))
                elif parameter.shape is not None:
                    fields += words_of(arrays[index], parameter)
                else:
                    words = words_of(arrays[index], parameter)
                    fields += (arrays[index].ndim, _Pointer(words))
        except MismatchError as mismatch:
            raise InsituError(
                f"argument {index} of @{self.name} {mismatch}",
                self._interface.place,
                [Note(f"its type is {self.arguments[index].mlir_type}")],
            ) from None
        return fields, arrays, originals

    def _collect(self, returned: tuple[Any, ...], arrays: dict[int, Array]) -> list[Any]:
        interface = self._interface
        results: list[Any] = []
        owned: dict[int, Allocation] = {}
        to_free = []
        end = 0
        for index, result in enumerate(self.results):
            start, end = end, end + self._layout.result_fields[index]
            element = result.element
            if not result.is_array:
                scalar = np.frombuffer(returned[start], element.storage)
                results.append((scalar if element.is_native else element.decode(scalar)).item())
                continue
            if result.shape is None:
                descriptor = Descriptor.from_unranked(*returned[start:end])
                free(returned[start + 1])  # The lowering returns this descriptor on the C heap.
            else:
                descriptor = Descriptor.from_words(returned[start:end])

            allocated = descriptor.allocated
            if index in interface.donated:
                array = _view_of_donated(descriptor, result, arrays[interface.donated[index]])
            elif index in interface.borrowed:
                array = descriptor.view(element.storage).copy()
            elif self._heap is not None:
                array = descriptor.view(element.storage).copy()
                to_free.append(allocated)
            elif allocated in owned or allocated in _NOT_ALLOCATED:
                # The function broke its promise of a fresh buffer. That is no reason to crash.
                array = descriptor.view(element.storage).copy()
            else:
                owned[allocated] = Allocation(allocated)
                array = descriptor.view(element.storage, owned[allocated])
            results.append(array if element.is_native else element.decode(array))
        if self._heap is not None:
            for allocated in to_free:
                self._heap.free(allocated)
        return results

    def _write_back(self, index: int, original: Array, arrays: dict[int, Array]) -> None:
        """Shows the caller what the function stored in an argument that had to be copied."""
        if index not in self._interface.written or not original.flags.writeable:
            return
        donors = self._interface.donated.values()
        if index in donors or any(np.may_share_memory(original, arrays[i]) for i in donors):
            return
        element = self.arguments[index].element
        original[...] = arrays[index] if element.is_native else element.decode(arrays[index])


class _Pointer:
    """Words in memory, which `struct` packs as their address."""

    def __init__(self, words: list[int]) -> None:
        self._words = (ctypes.c_int64 * len(words))(*words)

    def __index__(self) -> int:
        return ctypes.addressof(self._words)


def _view_of_donated(descriptor: Descriptor, result: Parameter, argument: Array) -> Array:
    view = descriptor.view(result.element.storage, argument)
    is_whole = (view.shape, view.strides) == (argument.shape, argument.strides)
    return argument if is_whole and view.dtype == argument.dtype else view
