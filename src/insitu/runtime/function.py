"""One compiled function, called on Python values. Settles who owns each buffer.

The caller's arrays are never freed. A result is a view of the argument that was donated for it, or
an array that frees the program's allocation when it is dropped, or else a copy.
"""

import ctypes
from collections.abc import Callable, Collection
from itertools import chain
from typing import Any

import numpy as np

from insitu.program.models import traits_of
from insitu.runtime.arguments import (
    MismatchError,
    checked_array,
    is_usable_in_place,
    overlapping,
    private_copy,
    scalar_bytes,
)
from insitu.runtime.caller_memory import CallerBuffers, CallMemory, donated_result
from insitu.runtime.descriptors import Allocation, Descriptor, free, words_of
from insitu.runtime.frame import Frames, field_count
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.marked_signature import MarkedSignature
from insitu.runtime.signature import Array, Parameter, describe
from insitu.support.bindings import IrOperation, IrType
from insitu.support.conventions import DONATED
from insitu.support.editing import signature_marks
from insitu.support.errors import InsituError, Note, place_of

# What a descriptor has as its allocated pointer: ours for an argument, and MLIR's for a global.
_NOT_ALLOCATED = (0, 0xDEADBEEF)


class Function:
    """Takes NumPy arrays and Python numbers. Returns None, one value or a tuple."""

    def __init__(
        self,
        name: str,
        func: IrOperation,
        written: Collection[int],
        borrowed: Collection[int],
        heap: CheckingHeap | None,
    ) -> None:
        self.name = name
        self.place = place_of(func.location)
        self.arguments: tuple[Parameter, ...] = ()
        self.results: tuple[Parameter, ...] = ()
        self.refusal: str | None = None  # why it cannot be called
        self.entry: Callable[[Any], None] | None = None  # set once it is compiled
        signature = func.attributes[traits_of(func.name).signature].value
        try:
            parameters = _parameters("argument", signature.inputs)
            self._returned = _parameters("result", signature.results)
            self._marked = marked = MarkedSignature(name, func, parameters, self._returned)
        except MismatchError as mismatch:
            self.refusal = f"@{name} cannot be called from Python: {mismatch}"
            return
        self.buffers = CallerBuffers(marked)
        self.arguments, self.results = marked.arguments, marked.results
        arrays = {index for index, argument in enumerate(self.arguments) if argument.is_array}
        self._donated = _donations(func, arrays)
        self._donors = {*self._donated.values(), *marked.donated.values()}
        self._written = arrays & {*written, *self._donors}
        self._borrowed = set(borrowed)
        self._is_plain = not (marked.added or marked.donated)
        self._first_added_field = sum(map(field_count, parameters[: marked.first_added]))
        self._heap = heap
        self._frames = Frames(parameters, self._returned)

    def __repr__(self) -> str:
        return f"<compiled function @{self.name}>"

    def __call__(self, *values: Any, out: Any = None, workspace: Any = None) -> Any:
        """`out` and `workspace` are the caller's own buffers. Any that it leaves out is made."""
        fields, arrays, originals = self._prepare(values)
        if self._is_plain and out is None and workspace is None:
            results = self._run(fields, arrays)
        else:
            results = self._run_with_buffers(values, fields, arrays, originals, out, workspace)
        for index, original in originals.items():
            self._write_back(index, original, arrays)
        return _one_or_all(results)

    def workspace_size(self, *values: Any) -> Any:
        """The bytes that a call with these arguments needs. A tuple for several memory spaces."""
        self._prepare(values)
        return _one_or_all(self.buffers.workspace_sizes(values)) or 0

    def new_workspace(self, *values: Any) -> Any:
        """A `workspace` for calls that need no more than one with these arguments."""
        self._prepare(values)
        return _one_or_all(self.buffers.new_workspaces(values, CallMemory(None)))

    def new_out(self, *values: Any) -> Any:
        """An `out` for calls whose results have the sizes that these arguments give."""
        self._prepare(values)
        return _one_or_all(self.buffers.new_outs(values))

    def _run(self, fields: list[Any], arrays: dict[int, Array]) -> list[Any]:
        assert self.entry is not None
        return self._collect(self._frames.call(self.entry, fields), arrays)

    def _run_with_buffers(
        self,
        values: tuple[Any, ...],
        fields: list[Any],
        arrays: dict[int, Array],
        originals: dict[int, Array],
        out: Any,
        workspace: Any,
    ) -> list[Any]:
        """Runs with out params or workspaces, and gives the results that it had on tensors."""
        marked, memory = self._marked, CallMemory(self._heap)
        own = {} if out is None else self.buffers.own_outs(out)
        provided = self.buffers.provide(values, arrays | originals, own, workspace, memory)
        words = map(words_of, provided, marked.added)
        fields[self._first_added_field : self._first_added_field] = chain.from_iterable(words)
        try:
            results = dict(zip(marked.returned, self._run(fields, arrays), strict=True))
        finally:
            memory.release()
        for index, argument in marked.donated.items():
            result = self.results[index]
            results[index] = result.element.decode(donated_result(arrays[argument], result))
        for index, array in zip(marked.outs, provided, strict=False):
            decoded = self.results[index].element.decode(array)
            results[index] = own.get(index, decoded)
            if results[index] is not decoded:
                results[index][...] = decoded
        return [results[index] for index in range(len(results))]

    def _prepare(
        self, values: tuple[Any, ...]
    ) -> tuple[list[Any], dict[int, Array], dict[int, Array]]:
        """The frame's fields, the memory that they point to, and the arrays that were copied."""
        if self.entry is None:
            way_out = Note("call it from a function that takes and returns only arrays and scalars")
            raise InsituError(str(self.refusal), self.place, [way_out])
        if len(values) != (count := len(self.arguments)):
            raise InsituError(
                f"@{self.name} takes {count} argument{'s' * (count != 1)}, but got {len(values)}",
                self.place,
                [Note(f"it takes ({', '.join(each.mlir_type for each in self.arguments)})")],
            )
        written = self._written
        arrays: dict[int, Array] = {}
        originals: dict[int, Array] = {}
        fields: list[Any] = []
        index = 0  # The loops share it, so that the error below names the right argument.
        try:
            for index, parameter in enumerate(self.arguments):
                if parameter.is_array:
                    array = checked_array(values[index], parameter)
                    if is_usable_in_place(array, parameter, index in written):
                        arrays[index] = array
                    else:
                        originals[index] = array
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
                self.place,
                [Note(f"its type is {self.arguments[index].mlir_type}")],
            ) from None
        return fields, arrays, originals

    def _collect(self, returned: list[tuple[Any, ...]], arrays: dict[int, Array]) -> list[Any]:
        """The returned values, as Python numbers and as arrays that own or borrow their memory."""
        results: list[Any] = []
        owned = set(_NOT_ALLOCATED)
        to_free = []
        for index, result in enumerate(self._returned):
            fields, element = returned[index], result.element
            if not result.is_array:
                results.append(element.decode(np.frombuffer(fields[0], element.storage)).item())
                continue
            if result.shape is None:
                descriptor = Descriptor.from_unranked(*fields)
                free(fields[1])  # The lowering returns this descriptor on the C heap.
            else:
                descriptor = Descriptor.from_words(fields)

            allocated = descriptor.allocated
            if index in self._donated:
                array = _view_of_donated(descriptor, result, arrays[self._donated[index]])
            elif index in self._borrowed:
                array = descriptor.view(element.storage).copy()
                if self._heap is not None:
                    self._heap.note_returned(allocated)
            elif self._heap is not None:
                array = descriptor.view(element.storage).copy()
                to_free.append(allocated)
            elif allocated in owned:
                # The function broke its promise of a fresh buffer. That is no reason to crash.
                array = descriptor.view(element.storage).copy()
            else:
                owned.add(allocated)
                array = descriptor.view(element.storage, Allocation(allocated))
            results.append(element.decode(array))
        if self._heap is not None:
            for allocated in to_free:
                self._heap.free(allocated)
        return results

    def _write_back(self, index: int, original: Array, arrays: dict[int, Array]) -> None:
        """Shows the caller what the function stored in an argument that had to be copied."""
        if index not in self._written or not original.flags.writeable:
            return
        donors = self._donors
        if index in donors or any(np.may_share_memory(original, arrays[i]) for i in donors):
            return
        original[...] = self.arguments[index].element.decode(arrays[index])


def _one_or_all(items: list[Any]) -> Any:
    if len(items) > 1:
        return tuple(items)
    return items[0] if items else None


def _parameters(role: str, types: list[IrType]) -> tuple[Parameter, ...]:
    parameters = []
    for index, type_ in enumerate(types):
        if (parameter := describe(type_)) is None:
            raise MismatchError(f"{role} {index} is {type_}")
        parameters.append(parameter)
    return tuple(parameters)


def _donations(func: IrOperation, arrays: Collection[int]) -> dict[int, int]:
    """From a result to the argument whose buffer it is."""
    donated: dict[int, Any] = {}
    for index, marks in enumerate(signature_marks(func, "res_attrs")):
        if DONATED in marks:
            donated[index] = getattr(marks[DONATED], "value", None)
            if donated[index] not in arrays:
                message = f"{DONATED} on result {index} names no memref argument"
                raise InsituError(message, place_of(func.location))
    return donated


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
