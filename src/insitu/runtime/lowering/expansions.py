"""Rewrites the ops that MLIR's passes lower slowly, or not at all, into ones that they lower.

Each op is replaced where it stands, by ops that compute the same and allocate nothing.
"""

import math
from collections.abc import Callable
from typing import Any

from insitu.program.types import DYNAMIC, BufferType, extents
from insitu.rewriting.builder import Builder
from insitu.rewriting.pack_loops import LOOPS
from insitu.support.bindings import IrOperation, IrValue
from insitu.support.editing import OpsByName, children_of, has_identity_layout, replace_op
from insitu.support.op_builder import Mixed
from insitu.support.options import Options

_Replacements = list[IrValue] | None  # for an op's results. None leaves the op to MLIR.


def expand_ops(ops: OpsByName, ir: Any) -> None:
    b = Builder(ir, Options())
    for name, expand in _EXPANSIONS.items():
        for op in ops[name]:
            if isinstance(op.operands[0].type, ir.MemRefType):
                b.load_dialects("affine", "arith", "linalg", "math", "scf")
                b.ip, b.loc = ir.InsertionPoint(op), op.location
                if (replacements := expand(b, op)) is not None:
                    replace_op(op, replacements)
    # A scope may hold only one block, so no loop in it could be lowered.
    for scope in ops["memref.alloca_scope"] + ops["shape.assuming"]:
        *body, terminator = children_of(scope)
        for op in body:
            op.move_before(scope)
        replace_op(scope, terminator.operands)


def _copy(b: Builder, op: IrOperation) -> _Replacements:
    """A strided `memref.copy` would call `memrefCopy`, which here is Python."""
    source, target = op.operands
    if not target.type.has_rank or all(map(has_identity_layout, (source.type, target.type))):
        return None
    b.move_elements("linalg.copy", source, target)
    return []


def _softmax(b: Builder, op: IrOperation) -> _Replacements:
    """Three loops along the axis, which need no temporary and let the output be the input."""
    source, target = op.operands
    element, axis = source.type.element_type, op.attributes["dimension"].value
    if not isinstance(element, b.ir.FloatType):
        return None
    zero, minus_one = (b.constant(b.attribute("FloatAttr", element, x)) for x in (0.0, -1.0))
    lowest = b.value("arith.divf", element, minus_one, zero)
    sizes = b.sizes(source, extents(source.type.shape))
    length = sizes.pop(axis)

    def at(counter: IrValue) -> list[IrValue]:
        return [*outer[:axis], counter, *outer[axis:]]

    def keep_larger(counter: IrValue, so_far: IrValue) -> IrValue:
        return b.value("arith.maxnumf", element, so_far, b.load(source, at(counter)))

    def store_and_add_exp(counter: IrValue, so_far: IrValue) -> IrValue:
        shifted = b.value("arith.subf", element, b.load(source, at(counter)), largest)
        exp = b.value("math.exp", element, shifted)
        b.store(exp, target, at(counter))
        return b.value("arith.addf", element, so_far, exp)

    with b.loops(sizes) as outer:
        largest = b.fold(length, lowest, keep_larger)
        total = b.fold(length, zero, store_and_add_exp)
        with b.loops([length]) as (counter,):
            share = b.value("arith.divf", element, b.load(target, at(counter)), total)
            b.store(share, target, at(counter))
    return []


def _expand_shape(b: Builder, op: IrOperation) -> _Replacements:
    """MLIR aborts on an `expand_shape` that splits one dimension into two dynamic ones."""
    (source, *dynamic), wanted = op.operands, op.result.type
    groups = [[dim.value for dim in group] for group in op.attributes["reassociation"]]
    if all(sum(map(wanted.is_dynamic_dim, group)) < 2 for group in groups):
        return None
    given, static = iter(dynamic), op.attributes["static_output_shape"]
    sizes = [next(given) if size == DYNAMIC else b.index(size) for size in static]
    type_ = BufferType(extents(source.type.shape), wanted.element_type)
    base, offset, *sizes_and_strides = b.metadata(source, type_)
    strides = [None] * wanted.rank
    for group, stride in zip(groups, sizes_and_strides[len(groups) :], strict=True):
        for dim in reversed(group):
            strides[dim], stride = stride, b.multiply(stride, sizes[dim])
    unknown = type_.any_layout((None,) * wanted.rank)
    view = b.strided_op("memref.reinterpret_cast", base, unknown, [offset], sizes, strides)
    return [b.convert("memref.cast", view, wanted)]


def _gather_or_scatter(b: Builder, op: IrOperation) -> _Replacements:
    """A loop over the lanes: MLIR lowers these only with a 1-D vector and contiguous memory.

    An index counts elements from the base position in row-major order, so it may cross rows.
    """
    base, *position, indices, mask, vector = op.operands
    if vector.type.rank == 1 and has_identity_layout(base.type):
        return None
    is_gather, lanes = op.name == "vector.gather", math.prod(vector.type.shape)
    at_lane = {"static_position": b.attribute("DenseI64ArrayAttr", (DYNAMIC,))}
    sizes = [b.index(size) for size in b.sizes(base, extents(base.type.shape))]
    basis = {"static_basis": b.attribute("DenseI64ArrayAttr", (DYNAMIC,) * len(sizes))}
    start: Mixed = 0
    for index, size in zip(position, sizes, strict=True):
        start = b.add(b.multiply(start, size), index)
    flat_indices, flat_mask, flat = (
        b.value("vector.shape_cast", b.ir.VectorType.get([lanes], each.type.element_type), each)
        for each in (indices, mask, vector)
    )

    def extract(values: IrValue, lane: IrValue) -> IrValue:
        return b.value("vector.extract", values.type.element_type, values, lane, **at_lane)

    def access(lane: IrValue, values: IrValue) -> IrValue:
        index = b.convert("arith.index_cast", extract(flat_indices, lane), b.index_type)
        operands, types = [b.add(start, index), *sizes], [b.index_type] * len(sizes)
        at = b.create("affine.delinearize_index", operands, types, basis).results if sizes else []
        if is_gather:
            return b.value("vector.insert", flat.type, b.load(base, at), values, lane, **at_lane)
        b.store(extract(values, lane), base, at)
        return values

    def access_if_on(lane: IrValue, values: IrValue) -> IrValue:
        is_on = extract(flat_mask, lane)
        return b.branch(is_on, [flat.type], lambda: [access(lane, values)], lambda: [values])[0]

    gathered = b.fold(lanes, flat, access_if_on)
    return [b.value("vector.shape_cast", vector.type, gathered)] if is_gather else []


def _pack_or_unpack(b: Builder, op: IrOperation) -> _Replacements:
    """Not every build of MLIR that has these on memrefs can lower them."""
    LOOPS[op.name](b, op, op.operands[0], op.operands[1])
    return []


_EXPANSIONS: dict[str, Callable[[Builder, IrOperation], _Replacements]] = {
    "memref.copy": _copy,
    "linalg.softmax": _softmax,
    "linalg.pack": _pack_or_unpack,
    "linalg.unpack": _pack_or_unpack,
    "vector.gather": _gather_or_scatter,
    "vector.scatter": _gather_or_scatter,
    "memref.expand_shape": _expand_shape,
}
