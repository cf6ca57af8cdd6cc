"""Reads the data of a tensor constant, and makes a constant of other data.

The bindings have no call that reads a `dense_resource`, nor a `dense` of such types as bf16. But an
op's bytecode holds both raw: https://mlir.llvm.org/docs/BytecodeFormat/

Invariant: elements are moved as bytes and never interpreted, so every bit of them is kept.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from math import prod
from typing import Any

from insitu.program.rearrangements import Rearrangement
from insitu.program.types import BufferType, element_bytes
from insitu.support.bindings import IrAttribute, IrOperation, IrType, bindings_of

_RESOURCE = re.compile(rb'dense_resource<("(?:[^"\\]|\\.)*"|[^>]*)>')
# Numbers of the bytecode format: three sections, and the kind of attribute that `dense` is.
_ATTRIBUTES, _ATTRIBUTE_SIZES, _RESOURCES = 2, 3, 5
_DENSE = 18


def _is_dense(value: IrAttribute) -> bool:
    return isinstance(value, bindings_of(value).DenseElementsAttr)


def holds_numbers(value: IrAttribute) -> bool:
    """Whether it is a `dense` that `read_data` can read, and not one of strings."""
    if not _is_dense(value) or element_bytes(element := value.type.element_type) is None:
        return False
    return bool(getattr(element, "width", 1))  # An i0 has no bytes to move.


def resource_of(value: IrAttribute) -> bytes | None:
    """The name of its blob, as MLIR spells it. None unless it is a `dense_resource`."""
    found = None if _is_dense(value) else _RESOURCE.match(str(value).encode())
    return found[1] if found else None


def count_resources(root: IrOperation) -> Counter[bytes]:
    """How often each blob is named, by whatever attribute."""
    text = root.get_asm(
        binary=True, large_elements_limit=16, large_resource_limit=0, print_generic_op_form=True
    )
    return Counter(_RESOURCE.findall(text))


def read_data(value: IrAttribute) -> memoryview | None:
    """The bytes of a `dense` or `dense_resource`. None for a resource that has no data."""
    ir, written = bindings_of(value), BytesIO()
    holder = ir.Module.create(ir.Location.unknown(value.context))
    holder.operation.attributes["insitu.value"] = value
    holder.operation.write_bytecode(written)
    sections = dict(_sections(_Cursor(written.getbuffer())))
    if _is_dense(value):
        return _dense_data(sections[_ATTRIBUTE_SIZES], sections[_ATTRIBUTES])
    blob = sections.get(_RESOURCES)
    if blob is None or blob.is_done:
        return None
    alignment, size = blob.number(), blob.number()
    blob.align(alignment)
    return blob.take(size).data


def lacks_data(value: IrAttribute) -> bool:
    """Whether it is a resource whose blob is missing or elided."""
    return resource_of(value) is not None and read_data(value) is None


def has_whole_elements(value: IrAttribute, data: memoryview) -> bool:
    """Nothing verifies a blob's size, and some exporters pack several i4 or i1 in a byte."""
    width = element_bytes(value.type.element_type)
    return width is not None and len(data) == width * prod(value.type.shape)


def movable_data(value: IrAttribute) -> memoryview | None:
    """The bytes of a constant whose elements can be put in another order."""
    if holds_numbers(value):
        return read_data(value)
    data = None if resource_of(value) is None else read_data(value)
    return data if data and has_whole_elements(value, data) else None


def rearranged(
    value: IrAttribute, data: memoryview, steps: Sequence[Rearrangement], type_: IrType
) -> IrAttribute:
    """A constant of the kind of `value`, whose `data` has gone through `steps`."""

    def move(array: Any) -> Any:
        for shape, window, order in steps:
            cuts = tuple([slice(span.start, span.stop, span.step) for span in window])
            array = array.reshape(shape)[(*cuts, ...)].transpose(order)
        return array

    return _moved(value, data, move, type_)


def laid_out(value: IrAttribute, data: memoryview, layout: BufferType, flat: IrType) -> IrAttribute:
    """A `flat` constant with each element of `value` where the static `layout` has it."""

    def move(array: Any) -> Any:
        import numpy as np

        memory, shape = np.zeros(flat.shape, array.dtype), value.type.shape
        strides = [(stride or 0) * array.itemsize for stride in layout.explicit_strides()]
        window = np.lib.stride_tricks.as_strided(memory[layout.offset :], shape, strides)
        window[...] = array.reshape(shape)
        return memory

    return _moved(value, data, move, flat)


def _moved(
    value: IrAttribute, data: memoryview, move: Callable[[Any], Any], type_: IrType
) -> IrAttribute:
    import numpy as np  # Late: it takes longer to import than most modules do to bufferize.

    ir, resource, count = bindings_of(value), resource_of(value), prod(value.type.shape)
    array: Any = np.frombuffer(data, np.uint8)
    if resource is None and value.is_splat:
        return ir.DenseElementsAttr.get(array, type=type_, context=value.context)
    is_bits = len(data) < count  # A `dense` packs eight i1 in a byte.
    if is_bits:
        array = np.unpackbits(array, count=count, bitorder="little")
    width = len(array) // count
    array = array.view(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}")
    array = move(array).flatten().view(np.uint8)
    if resource is None:
        array = np.packbits(array, bitorder="little") if is_bits else array
        return ir.DenseElementsAttr.get(array, type=type_, context=value.context)
    name = re.sub(r"\W", "", resource.decode("ascii", "ignore")) + "_folded"
    make = ir.DenseResourceElementsAttr.get_from_buffer
    return make(array, name, type_, alignment=min(width, 8), context=value.context)


class _Cursor:
    """Reads a part of the bytecode. It counts from the start of all, as alignments do."""

    def __init__(self, whole: memoryview, start: int = 0, end: int | None = None) -> None:
        self._whole, self._at, self._end = whole, start, len(whole) if end is None else end

    @property
    def is_done(self) -> bool:
        return self._at >= self._end

    @property
    def data(self) -> memoryview:
        return self._whole[self._at : self._end]

    def take(self, size: int) -> "_Cursor":
        self._at += size
        return _Cursor(self._whole, self._at - size, self._at)

    def byte(self) -> int:
        return self.take(1).data[0]

    def number(self) -> int:
        """The trailing zeros of its first byte tell how many more it has."""
        first = self.data[0]
        if first == 0:
            return int.from_bytes(self.take(9).data[1:], "little")
        size = (first & -first).bit_length()
        return int.from_bytes(self.take(size).data, "little") >> size

    def align(self, alignment: int) -> None:
        self._at += -self._at % alignment


def _sections(file: _Cursor) -> Iterator[tuple[int, _Cursor]]:
    file.take(4)  # the magic number
    file.number()  # the version
    while file.byte():  # the producer's name
        pass
    while not file.is_done:
        is_aligned, number = divmod(file.byte(), 128)
        size = file.number()
        if is_aligned:
            file.align(file.number())
        yield number, file.take(size)


def _dense_data(sizes: _Cursor, attributes: _Cursor) -> memoryview | None:
    """The data of the one `dense` among the attributes, which stand in groups by dialect."""
    left, _types = sizes.number(), sizes.number()
    while left > 0:
        _dialect, count = sizes.number(), sizes.number()
        left -= count
        for _ in range(count):
            size, is_binary = divmod(sizes.number(), 2)
            entry = attributes.take(size)
            if is_binary and entry.number() == _DENSE:
                entry.number()  # its type
                return entry.take(entry.number()).data
    return None
