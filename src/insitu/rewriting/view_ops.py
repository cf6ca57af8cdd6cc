"""Spells views of memrefs, and new buffers that are shaped like old ones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from insitu.program.strides import flat_type
from insitu.program.types import BufferType, Extent, element_count
from insitu.program.views import Cast, Collapse, Memref, Permute, Slice, View
from insitu.rewriting.builder import Builder
from insitu.support.bindings import IrAttribute, IrValue
from insitu.support.op_builder import Mixed


def take_view(b: Builder, view: View, source: IrValue, old: BufferType, new: BufferType) -> IrValue:
    """Builds a view that planning has chosen, for which the input has no op of its own."""
    if isinstance(view, Memref):
        return get_global(b, view.name, view.type) if view.name else view.ir
    if isinstance(view, Slice):
        # Offsets, sizes and strides: static where the type spells them so, and else computed.
        columns = zip(*view.box, strict=True) if view.box else ((), (), ())
        spelled = (view.offsets, view.sizes, view.strides)
        pairs = [zip(*pair, strict=True) for pair in zip(columns, spelled, strict=True)]
        mixed = [[b.index(b.compute(i)) if n is None else n for i, n in each] for each in pairs]
        return subview(b, source, old, view.dims, *mixed)
    if isinstance(view, Cast):
        return b.cast(source, new)
    if isinstance(view, Permute):
        return _permute(b, view, source, old, new)
    return restride(b, source, old, new)


def global_type(type_: BufferType) -> BufferType:
    """MLIR lowers a global's data in row-major order, so one with strides is kept flat."""
    return flat_type(type_) if type_.strides is not None and type_.is_strided else type_


def get_global(b: Builder, name: str, type_: BufferType, /, **marks: IrAttribute) -> IrValue:
    symbol, stored = b.ir.FlatSymbolRefAttr.get(name), global_type(type_)
    memref = b.value("memref.get_global", b.memref_type(stored), **marks, name=symbol)
    return memref if stored is type_ else b.lay_over(memref, type_)


def lay_plain(
    b: Builder, memref: IrValue, type_: BufferType, dynamic: Sequence[IrValue]
) -> IrValue:
    """Views the start of a contiguous memref as a contiguous one that is no larger."""
    if memref.type == b.memref_type(type_) and not dynamic:
        return memref
    given = iter(dynamic)
    sizes: list[Mixed] = [next(given) if size is None else size for size in type_.shape or ()]
    strides: list[Mixed] = []
    step: Mixed = 1
    for size, known in zip(reversed(sizes), reversed(type_.explicit_strides()), strict=True):
        strides.insert(0, b.index(step) if known is None else known)
        step = b.multiply(step, size) if len(strides) < len(sizes) else step
    return b.strided_op("memref.reinterpret_cast", memref, type_, [0], sizes, strides)


def subview(
    b: Builder,
    source: IrValue,
    old: BufferType,
    dims: Sequence[int] | None,
    *columns: Sequence[Mixed],
    **attributes: Any,
) -> IrValue:
    """A window of `source` at the given offsets, sizes and strides, which keeps `dims`."""
    static = [tuple([n if isinstance(n, int) else None for n in column]) for column in columns]
    offsets, sizes, strides = static
    kept = tuple(range(len(sizes)) if dims is None else dims)
    window = Slice((), kept, tuple([sizes[dim] for dim in kept]), offsets, sizes, strides)
    if len(kept) == len(sizes) or _drops_clearly(window, old):
        return b.strided_op("memref.subview", source, window.layout(old), *columns, **attributes)
    # Take a subview of full rank, and drop the unit dimensions in a second op.
    full = Slice((), tuple(range(len(sizes))), sizes, offsets, sizes, strides).layout(old)
    memref = b.strided_op("memref.subview", source, full, *columns, **attributes)
    groups = [range(start, end) for start, end in pairwise([0, *kept[1:], len(sizes)])]
    collapsed = Collapse(groups).layout(full, window.shape)
    assert collapsed is not None
    type_, spelled = b.memref_type(collapsed), _reassociation(b, groups)
    memref = b.value("memref.collapse_shape", type_, memref, reassociation=spelled)
    return b.cast(memref, window.layout(old))


def _reassociation(b: Builder, groups: Sequence[range]) -> IrAttribute:
    return b.ir.ArrayAttr.get([b.ir.ArrayAttr.get([*map(b.integer, group)]) for group in groups])


def reshape(b: Builder, memref: IrValue, old: BufferType, new: BufferType) -> IrValue:
    """A contiguous memref in another static shape, by way of one dimension."""
    if old == new:
        return memref
    before, after = old.shape or (), new.shape or ()
    if len(before) > 1:
        flat = b.memref_type(old.contiguous((element_count(before),)))
        groups = _reassociation(b, [range(len(before))])
        memref = b.value("memref.collapse_shape", flat, memref, reassociation=groups)
    if len(after) > 1:
        attributes = {
            "reassociation": _reassociation(b, [range(len(after))]),
            "static_output_shape": b.ir.DenseI64ArrayAttr.get(after),
        }
        memref = b.value("memref.expand_shape", b.memref_type(new), memref, **attributes)
    return memref


def _drops_clearly(window: Slice, source: BufferType) -> bool:
    """Whether MLIR can tell which unit dimensions a subview drops.

    It goes by the source's strides, and where those do not tell, its lowering fails or aborts.
    """
    if 1 not in window.shape:
        return True
    return all(source.explicit_strides()) and all(stride == 1 for stride in window.strides)


def restride(b: Builder, source: IrValue, old: BufferType, new: BufferType) -> IrValue:
    """The memory at the start of `source`, under the static strides of `new`."""
    base, offset, *_ = b.metadata(source, old)
    start = offset if new.offset is None else new.offset
    # Only an empty buffer has strides that are not static.
    strides = [1 if stride is None else stride for stride in new.explicit_strides()]
    return b.strided_op("memref.reinterpret_cast", base, new, [start], new.shape or (), strides)


def _permute(
    b: Builder, view: Permute, source: IrValue, old: BufferType, new: BufferType
) -> IrValue:
    base, offset, *rest = b.metadata(source, old)
    rank = len(rest) // 2

    def pick(known: Sequence[Extent], dynamic: Sequence[IrValue]) -> list[Mixed]:
        pairs = zip(known, view.dims, strict=True)
        return [dynamic[dim or 0] if static is None else static for static, dim in pairs]

    start = offset if new.offset is None else new.offset
    sizes, strides = pick(new.shape or (), rest[:rank]), pick(new.explicit_strides(), rest[rank:])
    return b.strided_op("memref.reinterpret_cast", base, new, [start], sizes, strides)


def allocate_like(b: Builder, memref: IrValue, type_: BufferType) -> IrValue:
    """A new buffer of this type, with the sizes of `memref`."""
    if type_.is_opaque:  # Only the hook can ask it for its sizes.
        return b.allocate(type_, [memref])
    if type_.shape is None:
        return _allocate_unranked(b, memref, type_)
    return b.allocate(type_, b.dynamic(b.sizes(memref, type_.shape), type_.shape))


def _allocate_unranked(b: Builder, memref: IrValue, type_: BufferType) -> IrValue:
    """A flat buffer with as many elements, reshaped by a list of the sizes."""
    index = b.index_type
    rank = b.value("memref.rank", index, memref)
    sizes_type = BufferType((None,), index)
    sizes = b.allocate(sizes_type, [rank])
    with b.loops([rank]) as (dim,):
        b.store(b.value("memref.dim", index, memref, dim), sizes, [dim])
    flat = b.allocate(type_.contiguous((None,)), [_count_elements(b, memref)])
    shaped = b.value("memref.reshape", b.memref_type(type_), flat, sizes)
    if b.options.convention.frees_buffers:
        b.free(sizes, sizes_type)
    return shaped


def flatten(b: Builder, memref: IrValue, type_: BufferType) -> IrValue:
    """A contiguous unranked memref as one of rank 1."""
    size, flat = _count_elements(b, memref), type_.contiguous((None,))
    return b.strided_op("memref.reinterpret_cast", memref, flat, [0], [size], [1])


def _count_elements(b: Builder, memref: IrValue) -> IrValue:
    index, one = b.index_type, b.index(1)
    rank = b.value("memref.rank", index, memref)
    loop = b.create("scf.for", [b.index(0), rank, one, one], [index], regions=1)
    dim, product = (body := b.new_block(loop, [index, index])).arguments
    with b.inside(body):
        b.create("scf.yield", [b.multiply(product, b.value("memref.dim", index, memref, dim))])
    return loop.result
