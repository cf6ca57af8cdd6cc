"""The ways in which a result can be a view of an operand, and the memref type of each.

The bindings cannot infer the type of a subview, a collapse or an expansion, so `layout` does. It
must agree with MLIR, whose verifier infers them again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from insitu.program.indices import computable_from
from insitu.program.types import BufferType, Extent, Shape, element_count, times, wrapped
from insitu.program.windows import Box, extents_of, plain_box
from insitu.support.bindings import IrValue


class View:
    """Some elements of the source, in a layout that is unknown until run time."""

    __slots__ = ()

    #: Out of place, the view is taken first and only its elements are copied.
    narrows = False

    @property
    def may_overlap(self) -> bool:
        """Whether two of its elements may be one element of the source."""
        return False

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType | None:
        """The type of the view, or None if a buffer of type `source` has no such view."""
        return source.any_layout(shape)


@dataclass(eq=False)
class Slice(View):
    box: Box
    dims: tuple[int, ...]  # the dimensions of `box` that the result keeps
    shape: Shape
    # As the op spells them: MLIR infers types from these, even where `box` knows more.
    offsets: Shape
    sizes: Shape
    strides: Shape

    narrows = True

    # Each attempt at placing a function asks these again.
    @cached_property
    def plain(self) -> Box:
        return plain_box(self.box)

    @cached_property
    def extents(self) -> Shape:
        return extents_of(self.box, self.dims)

    @cached_property
    def may_overlap(self) -> bool:
        return any(span.may_overlap for span in self.box)

    @cached_property
    def known_from(self) -> int:
        """The earliest point at which its offsets, sizes and strides could be computed."""
        return computable_from(*chain(*self.box))

    def layout(self, source: BufferType, shape: Shape | None = None) -> BufferType:
        outer = source.explicit_strides()
        offset = source.offset
        for start, stride in zip(self.offsets, outer, strict=True):
            step = times(start, stride)
            offset = None if offset is None or step is None else wrapped(offset + step)
        strides = [times(outer[dim], self.strides[dim]) for dim in self.dims]
        return source.strided(self.shape, strides, offset)


class Cast(View):
    """The same elements, with more or less of the shape known."""

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType:
        if source.strides is None:
            return source.contiguous(shape)
        if source.shape is None or shape is None:
            return source.any_layout(shape)
        return source._replace(shape=shape)


class Reshape(View):
    """The same elements in row-major order, in any other shape."""

    __slots__ = ()

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType | None:
        if source.strides is None:
            return source.contiguous(shape)
        strides = _regrouped_strides(source.shape, source.strides, shape)
        return None if strides is None else source.strided(shape, strides, source.offset)


@dataclass(slots=True, eq=False)
class Collapse(Reshape):
    groups: Sequence[Sequence[int]]

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType | None:
        if source.strides is None or source.shape is None:
            return source.contiguous(shape)
        strides = []
        for group in self.groups:
            dims = [dim for dim in group if source.shape[dim] != 1] or [group[0]]
            inner = dims[-1]
            stride = source.strides[inner]
            strides.append(stride if source.shape[inner] is not None or inner == group[0] else None)
            for dim in reversed(dims[:-1]):
                stride = times(stride, source.shape[inner])
                if stride is None or stride != source.strides[dim]:
                    return None
                inner = dim
        return source.strided(shape, strides, source.offset)


@dataclass(slots=True, eq=False)
class Expand(Reshape):
    groups: Sequence[Sequence[int]]

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType | None:
        if source.strides is None or shape is None:
            return source.contiguous(shape)
        strides: list[Extent] = [1] * len(shape)
        for group, stride in zip(self.groups, source.strides, strict=True):
            for dim in reversed(group):
                strides[dim] = stride
                stride = times(stride, shape[dim])
        return source.strided(shape, strides, source.offset)


@dataclass(slots=True, eq=False)
class Permute(View):
    """A transpose or broadcast: the source dimension behind each result dimension, if any."""

    dims: tuple[int | None, ...]

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType:
        strides = source.explicit_strides()
        permuted = [0 if dim is None else strides[dim] for dim in self.dims]
        if source.strides is None and self._keeps_order(source.shape or (), shape or ()):
            return source.contiguous(shape)
        return source.strided(shape, permuted, source.offset)

    def _keeps_order(self, old: Shape, new: Shape) -> bool:
        """Whether it only copies, or only moves dimensions of size 1."""
        if None in old or None in new:
            return old == new and self.dims == tuple(range(len(old)))
        kept = [dim for dim, size in zip(self.dims, new, strict=True) if size != 1]
        return kept == [dim for dim, size in enumerate(old) if size != 1]


@dataclass(slots=True, eq=False)
class Returned(View):
    """What a callee hands back of an argument, in the layout of the callee's signature."""

    type: BufferType
    reshaped: bool

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType | None:
        return CAST.layout(self.type, shape)


@dataclass(slots=True, eq=False)
class Memref(View):
    """One of the input's own memrefs, within the memory that it may share with others."""

    ir: IrValue
    type: BufferType
    known_from: int
    name: str = ""  # of the global, if it has no `ir`

    narrows = True

    def layout(self, source: BufferType, shape: Shape | None) -> BufferType:
        return self.type


CAST = Cast()


def _regrouped_strides(old: Shape | None, strides: Shape, new: Shape | None) -> Shape | None:
    """Strides that walk the same elements in the shape `new`, if static ones exist."""
    if old is None or new is None or not element_count(old) or not element_count(new):
        return None
    # Merge dimensions into maximal evenly spaced runs, innermost first, then cut those anew.
    runs: list[tuple[int, int]] = []
    for size, stride in zip(reversed(old), reversed(strides), strict=True):
        if size == 1:
            continue
        if size is None or stride is None:
            return None
        if runs and runs[-1][0] * runs[-1][1] == stride:
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        else:
            runs.append((size, stride))
    result = []
    left, step = 1, 1
    for size in reversed(new):
        assert size is not None
        if left == 1 and size != 1 and runs:
            left, step = runs.pop(0)
        if left % size:
            return None
        result.append(step)
        left, step = left // size, step * size
    return tuple(reversed(result))
