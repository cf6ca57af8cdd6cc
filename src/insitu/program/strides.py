"""What a strided layout says about where a buffer's elements lie.

    memref<4x4xf32, strided<[1, 1]>>    // [0, 1] and [1, 0] have one address

A buffer that overlaps itself can be read, but a write to one element would change others.
"""

from collections.abc import Sequence
from math import inf, prod
from operator import itemgetter
from typing import Any

from insitu.program.index_ops import constant_of
from insitu.program.indices import MAX_INDEX
from insitu.program.models import traits_of
from insitu.program.traits import Shows
from insitu.program.types import (
    BufferType,
    Extent,
    element_count,
    extents,
    mixed_lists,
    most_element_bytes,
    static_lists,
)
from insitu.support.bindings import IrOperation, IrValue, bindings_of
from insitu.support.limits import SEARCH, give_up

MAX_ELEMENT_BYTES = 16  # of a scalar, such as a complex<f64>


def _static_steps(type_: BufferType) -> list[tuple[int, int]]:
    """The stride and size of each dimension that has several elements, or may have: then 2."""
    pairs = zip(type_.strides or (), type_.shape or (), strict=False)
    return [(stride, size or 2) for stride, size in pairs if stride is not None and size != 1]


def overlaps_itself(type_: BufferType) -> bool:
    """Whether two elements have one address, whatever the dynamic strides are."""
    if type_.strides is None or 0 in (type_.shape or ()):
        return False
    steps = sorted((abs(stride), size) for stride, size in _static_steps(type_))
    if is_nested([size for _, size in steps], [stride for stride, _ in steps]):
        return False
    span = 1 + sum(stride * (size - 1) for stride, size in steps)
    if span > SEARCH.interleaved_span:
        give_up("interleaved_span")
        return True
    taken, count = 1, 1  # a bit for each address
    for stride, size in steps:
        done, count = 1, count * size  # Each shift doubles the indices that are done.
        while done < size:
            more = min(done, size - done)
            taken, done = taken | taken << stride * more, done + more
    return taken.bit_count() < count


def is_nested(shape: Sequence[Extent], strides: Sequence[Extent]) -> bool:
    """Whether each dimension is sure to step over all the finer ones, so that nothing overlaps."""
    steps = [(stride, size) for stride, size in zip(strides, shape, strict=True) if size != 1]
    known = [(abs(stride), size) for stride, size in steps if stride is not None]
    span: float = 1
    for stride, size in sorted(known, key=itemgetter(0)):
        if stride < span:
            return False
        span += inf if size is None else stride * (size - 1)
    return len(known) == len(steps)


def may_start_overlap(memref: IrValue, op: IrOperation | None) -> bool:
    """Whether the memref's type or its own op may give two of its elements one address."""
    ir, type_ = bindings_of(memref), memref.type
    layout = getattr(type_, "layout", None)
    if not isinstance(layout, ir.StridedLayoutAttr):
        return False
    if overlaps_itself(BufferType(extents(type_.shape), None, strides=extents(layout.strides))):
        return True
    shows = None if op is None else traits_of(op.name).shows
    if shows not in (Shows.SLICE, Shows.RESTRIDED):
        return False
    _, sizes, steps = constant_slice(op, ir)
    return 0 in steps or None in steps if shows is Shows.SLICE else not is_nested(sizes, steps)


def constant_slice(op: IrOperation, ir: Any) -> list[list[Extent]]:
    """The offsets, sizes and strides of a view of a memref, where they are constants."""
    lists = mixed_lists(static_lists(op), op.operands[1:])
    return [[constant_of(entry, ir) for entry in entries] for entries in lists]


def why_not_allocatable(type_: BufferType) -> str | None:
    """What stands against a new buffer of this type that can hold any tensor."""
    if not type_.is_strided:
        has_symbols = type_.spelling is not None and type_.spelling.ir.value.n_symbols
        return "its layout has symbols" if has_symbols else None
    if overlaps_itself(type_):
        return "its elements would overlap"
    steps = [] if 0 in (type_.shape or ()) else _static_steps(type_)
    backwards = sum(-stride * (size - 1) for stride, size in steps if stride < 0)
    if type_.offset is not None and type_.offset < backwards:
        return "it would begin before its allocation"
    span = (type_.offset or 0) + sum(abs(stride) * (size - 1) for stride, size in steps)
    for stride, size in zip(type_.strides or (), type_.shape or (), strict=False):
        span = span if stride is not None else (span + 1) * (size or 1)
    return "no index can hold its size" if span * MAX_ELEMENT_BYTES > MAX_INDEX else None


def flat_type(type_: BufferType) -> BufferType:
    """The allocation that a new strided buffer is a view of. Its shape must be static."""
    pairs = [*zip(type_.shape or (), type_.explicit_strides(), strict=True)]
    reaches = [max((size or 0) - 1, 0) * stride for size, stride in pairs if stride]
    extent = (1 + sum(map(abs, reaches))) * prod(n or 0 for n, by in pairs if by is None)
    offset = -sum(n for n in reaches if n < 0) if type_.offset is None else type_.offset
    return type_.contiguous((extent + offset,))


def allocated_bytes(type_: BufferType) -> int:
    """Of a new buffer of a static shape, with the gaps between its strides."""
    has_gaps = type_.strides is not None and type_.is_strided
    count = element_count((flat_type(type_) if has_gaps else type_).shape or ())
    return (count or 0) * (most_element_bytes(type_.element) or 0)


def with_room_for(layout: BufferType, other: BufferType) -> BufferType:
    """Their join, for a phi or a parameter: it must be able to take a copy too."""
    joined = layout.joined(other)
    is_fit = joined.strides is None or not why_not_allocatable(joined)
    return joined if is_fit else joined.any_layout(joined.shape)
