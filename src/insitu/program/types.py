"""Tensor and memref types as plain data, the arithmetic of strided layouts, and element sizes.

`None` stands for MLIR's `?` throughout.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self, TypeAlias

from insitu.program.indices import MAX_INDEX, wrap
from insitu.support.bindings import IrAttribute, IrOperation, IrType, IrValue, bindings_of, items

Extent: TypeAlias = int | None
Shape: TypeAlias = tuple[Extent, ...]
MixedLists: TypeAlias = Sequence[Sequence[IrValue | int]]  # such as offsets, sizes and strides
_POINTER_BYTES = 8

USUAL = 64  # what a dimension of unknown size counts as in an estimate


class Mark(NamedTuple):
    """An attribute that can be compared with None, which the bindings' own objects refuse."""

    ir: IrAttribute


def mark(attribute: IrAttribute | None) -> Mark | None:
    return None if attribute is None else Mark(attribute)


class BufferType(NamedTuple):
    """A memref type. An unranked one has no shape, and empty strides if its layout is unknown."""

    shape: Shape | None
    element: IrType
    space: Mark | None = None
    strides: Shape | None = None  # None is the identity layout
    offset: Extent = 0
    spelling: Mark | None = None  # the user's affine map for these strides
    is_strided: bool = True  # False: only `spelling` tells where an element is, so it has no views
    is_opaque: bool = False  # a dialect's own buffer type, which is `element`; it has no shape

    @property
    def is_static(self) -> bool:
        """Whether its sizes, strides and offset are all known."""
        numbers = (*(self.shape or ()), *(self.strides or ()), self.offset)
        return self.shape is not None and None not in numbers

    def explicit_strides(self) -> Shape:
        return row_major(self.shape or ()) if self.strides is None else self.strides

    def strided(self, shape: Shape | None, strides: Iterable[Extent], offset: Extent) -> Self:
        if self.is_opaque:
            return self
        return type(self)(shape, self.element, self.space, tuple(strides), offset)

    def contiguous(self, shape: Shape | None) -> "BufferType":
        return self if self.is_opaque else BufferType(shape, self.element, self.space)

    def any_layout(self, shape: Shape | None) -> "BufferType":
        return self.strided(shape, [None] * len(shape or ()), None)

    def joined(self, other: "BufferType") -> "BufferType":
        """The most precise layout that this one and `other`, of the same shape, both fit."""
        if self == other:
            return self
        for plain, rest in ((self, other), (other, self)):
            if plain.strides is None and rest.fits(plain):
                return plain
        if self.shape is None or other.shape is None or not (self.is_strided and other.is_strided):
            return self.any_layout(self.shape)
        numbers = ((each.offset, *each.explicit_strides()) for each in (self, other))
        offset, *strides = (a if a == b else None for a, b in zip(*numbers, strict=True))
        return self.strided(self.shape, strides, offset)

    def in_mlir(self) -> IrType:
        if self.is_opaque:
            return self.element
        ir, space = bindings_of(self.element), self.space and self.space.ir
        layout, loc = self.spelling and self.spelling.ir, ir.Location.unknown(self.element.context)
        if self.shape is None:
            return ir.UnrankedMemRefType.get(self.element, space, loc)
        if layout is None and self.strides is not None:
            offset, *strides = spelled([self.offset, *self.strides])
            layout = ir.StridedLayoutAttr.get(offset, strides, loc.context)
        return ir.MemRefType.get(spelled(self.shape), self.element, layout, space, loc)

    def fits(self, wanted: "BufferType") -> bool:
        """Whether every buffer of this type also has the layout and memory space of `wanted`."""
        if self == wanted:
            return True
        if self.space != wanted.space or not (self.is_strided and wanted.is_strided):
            return False
        if wanted.strides is None:
            if self.strides is None:
                return True
            dense = row_major(self.shape or ())
            return self.offset == 0 and None not in dense and self.strides == dense
        if wanted.shape is None or self.shape is None:
            return wanted.offset is None and not any(wanted.strides)
        have, want = (*self.explicit_strides(), self.offset), (*wanted.strides, wanted.offset)
        return all(w is None or w == h for h, w in zip(have, want, strict=True))


@dataclass(slots=True, eq=False)
class TensorType:
    """One object per MLIR type, so identity is equality."""

    ir: IrType
    shape: Shape | None
    plain: BufferType  # a contiguous buffer for it
    is_static: bool
    bytes: int | None  # None if the size is dynamic, or the element's is unknown
    is_hooked: bool = False  # the user's hook has named its buffer type
    layout: BufferType | None = None  # what the hook asks for, if that is not `plain`
    is_users: bool = False  # it or its buffer type is a dialect's own

    @property
    def fresh(self) -> BufferType:
        """What a new buffer for it looks like."""
        return self.layout or self.plain

    @property
    def stored(self) -> BufferType:
        """What a global for it looks like. Strides must tell now where each element's bytes go."""
        layout = self.layout
        if layout is None or not layout.is_strided:
            return self.fresh
        return layout if self.bytes and layout.is_static else self.plain


def times(left: Extent, right: Extent) -> Extent:
    """Even an unknown number times 0 is 0."""
    if left == 0 or right == 0:
        return 0
    return None if left is None or right is None else wrapped(left * right)


def wrapped(number: int) -> Extent:
    """As MLIR computes strides and offsets: in 64 bits, where the least number stands for `?`."""
    number = wrap(number)
    return None if number < -MAX_INDEX else number


def element_count(shape: Shape) -> Extent:
    return None if None in shape else prod(size or 0 for size in shape)


def estimated_bytes(type_: TensorType, unknown: int = USUAL) -> int:
    """For weighing one choice against another, also where a size is dynamic."""
    if type_.bytes is not None:
        return type_.bytes
    sizes = (unknown if size is None else size for size in type_.shape or ())
    return prod(sizes) * (element_bytes(type_.plain.element) or 1)


def row_major(shape: Sequence[Extent]) -> Shape:
    strides: list[Extent] = []
    stride: Extent = 1
    for extent in reversed(shape):
        strides.append(stride)
        # MLIR takes the strides outside an empty dimension to be unknown.
        stride = stride * extent if stride and extent else None
    return tuple(reversed(strides))


DYNAMIC = -(2**63)  # MLIR's marker in arrays of sizes, strides and offsets


def extents(numbers: Any) -> Shape:
    return tuple([None if number == DYNAMIC else number for number in numbers])


SLICE_LISTS = ("static_offsets", "static_sizes", "static_strides")


def static_lists(op: IrOperation, names: Iterable[str] = SLICE_LISTS) -> list[Shape]:
    return [extents(items(op.attributes[name])) for name in names]


def mixed_lists(lists: Iterable[Shape], dynamic: Iterable[IrValue]) -> MixedLists:
    """An op's static lists, with the next of its operands `dynamic` in the place of each `?`."""
    values = iter(dynamic)
    return [[next(values) if n is None else n for n in numbers] for numbers in lists]


def spelled(sizes: Sequence[Extent]) -> list[int]:
    return [DYNAMIC if size is None else size for size in sizes]


def element_bytes(element: IrType) -> int | None:
    """The bytes that one element takes in memory, if that is the same on every 64-bit target."""
    text = str(element)
    if text == "index":
        return 8
    match = re.fullmatch(r"(complex<)?(?:[su]?i|b?f)(\d+)(?:E\w+)?>?", text)
    if match is None:
        return None
    size = 1 << max((int(match[2]) - 1).bit_length() - 3, 0)
    return 2 * size if match[1] else size


def footprint(element: IrType) -> tuple[int, int] | None:
    """The most bytes that an element of a memref takes on a 64-bit target, and its alignment."""
    ir = bindings_of(element)
    if isinstance(element, ir.MemRefType):  # two pointers, an offset, the sizes and the strides
        return _POINTER_BYTES * (3 + 2 * element.rank), _POINTER_BYTES
    if not isinstance(element, ir.VectorType):
        return None if (size := element_bytes(element)) is None else (size, 1)
    if element.scalable or (size := element_bytes(element.element_type)) is None:
        return None
    *outer, lanes = element.shape or [1]
    row = 1 << (lanes * size - 1).bit_length()
    return prod(outer) * row, row


def most_element_bytes(element: IrType) -> int | None:
    """Enough room for one element. Of a vector, a target may use less."""
    return None if (found := footprint(element)) is None else found[0]
