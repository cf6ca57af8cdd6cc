"""linalg: one model for all structured ops, driven by their indexing maps and their bodies.

`softmax`, `pack` and `unpack` are not structured, and have models of their own at the end.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from insitu.dialects.common import keeping_marks, rebuild, retype
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.dialects.selected_slices import describe_selection, find_selection, lower_selection
from insitu.program.marks import marks_of
from insitu.program.models import READ_ONCE, overwrite
from insitu.program.nodes import Operand, Splat
from insitu.program.rearrangements import MAX_RANK, Rearrangement, sizes_of, transposition
from insitu.program.side_effects import Writes
from insitu.program.types import Shape, element_count
from insitu.program.views import Permute, Slice
from insitu.rewriting.pack_loops import LOOPS, packs_memrefs, tiling_of
from insitu.support.bindings import IrAttribute, bindings_of
from insitu.support.editing import entry_of

WITH_BODIES = "linalg.generic linalg.map linalg.reduce"

ZERO = -1  # in place of a loop, for an index that is always 0

Loops = Sequence[int | None]  # the loop that indexes each dimension; None for anything else

OWN = "indexing_maps iterator_types doc cast permutation dimensions linalg.memoized_indexing_maps"
TILING = "inner_dims_pos outer_dims_perm static_inner_tiles"

declare("linalg.*", Role.ACCESS, writes=Writes.OUTS, own_attributes=OWN, movable=True)
declare("linalg.broadcast linalg.map linalg.transpose", Role.ACCESS, writes=-1)
declare("linalg.pack linalg.softmax linalg.unpack", Role.ACCESS, writes=1)
declare("linalg.index", Role.NONE, scalar=True)
declare("linalg.yield", Role.TERMINATE, scalar=True)


class Walk(NamedTuple):
    """How an op's loops go over one operand."""

    indexing: tuple[int, ...] | None  # the loops that index it, if no two iterations meet
    covers: bool  # every element is visited
    visits: int | None  # the most that one element gets, if that is known


def describe(op: Op, reader: Reader) -> None:
    """Each output is written. It is read too, unless the loops cover it and the body ignores it."""
    if not op.results:
        return
    ir_op, memo = op.anchor, reader.types.memo
    maps = indexing_maps(op)
    if maps is None:
        reader.leave_on_tensors(op)
        return
    key = (maps, len(op.results), *[(operand.index, operand.value.type) for operand in op.operands])
    if key not in memo:
        memo[key] = _walks_of(op, maps, reader.ir)
    walks, permutes = memo[key]
    first = len(op.operands) - len(op.results)
    # An external routine goes through its operands as it likes, so it also overwrites no input.
    is_external = "library_call" in ir_op.attributes
    for operand, walk in zip(op.operands, walks, strict=True):
        operand.indexing, operand.visits = walk.indexing, None if is_external else walk.visits
    if first == 3 and reader.options.disjoint_windows and (found := find_selection(op, reader.ir)):
        describe_selection(op, reader, found)
        return
    for operand, walk, result in zip(op.operands[first:], walks[first:], op.results, strict=True):
        operand.writes = True
        operand.reads = not walk.covers or _is_used(operand, reader)
        reader.alias(operand, result)
    if len(op.results) == 1 and not is_external:
        op.destination = op.operands[-1]
    if op.name == "linalg.fill":
        _describe_fill(op, reader)
    elif permutes and op.arity == 2 and _only_yields_input(op) and not marks_of(op):
        op.permutes = permutes


def indexing_maps(op: Op) -> IrAttribute | None:
    if op.name == "linalg.generic":
        return op.anchor.attributes["indexing_maps"]
    return bindings_of(op.anchor, "_mlir_libs._mlirDialectsLinalg").get_indexing_maps(op.anchor)


def _is_used(output: Operand, reader: Reader) -> bool:
    """Whether the body looks at the output's old element. A named op always has the same body."""
    op, memo = output.op, reader.types.memo
    if op.model.traits.element_body or op.name not in memo:
        memo[op.name] = next(entry_of(op.anchor).arguments[output.index].uses, None) is not None
    return bool(memo[op.name])


def _only_yields_input(op: Op) -> bool:
    body = entry_of(op.anchor)
    first = body.operations[0].operation
    return bool(first.name == "linalg.yield" and first.operands[0] == body.arguments[0])


def _describe_fill(op: Op, reader: Reader) -> None:
    scalar, result = op.inputs[0], op.results[0]
    if scalar.type == result.type.plain.element:
        result.splat = Splat(op, reader.definition(scalar)[0], scalar)


def _walks_of(op: Op, maps: IrAttribute, ir: Any) -> tuple[list[Walk], Permute | None]:
    """How the loops go over each tensor, and the view that the op is if its body only copies."""
    affine_maps = [maps[operand.index].value for operand in op.operands]
    indexed = [[_loop_of(index, ir) for index in affine.results] for affine in affine_maps]
    shapes = [operand.value.type.shape or () for operand in op.operands]
    extents: list[int | None] = [None] * affine_maps[0].n_dims
    for loops, shape in zip(indexed, shapes, strict=True):
        for loop, size in zip(loops, shape, strict=True):
            if loop is not None and loop != ZERO and size is not None:
                extents[loop] = size
    walks = [_walk(loops, shape, extents) for loops, shape in zip(indexed, shapes, strict=True)]
    is_rearrangement = len(walks) == 2 and len(op.results) == 1 and walks[1].indexing is not None
    return walks, _permutation(indexed[0], indexed[1], shapes[1]) if is_rearrangement else None


def _loop_of(index: Any, ir: Any) -> int | None:
    if isinstance(index, ir.AffineDimExpr):
        return int(index.position)
    return ZERO if isinstance(index, ir.AffineConstantExpr) and index.value == 0 else None


def _walk(loops: Loops, shape: Shape, extents: Sequence[int | None]) -> Walk:
    """Dimensions of size 1 are the same however they are indexed, so they do not count."""
    used = [loop for loop, size in zip(loops, shape, strict=True) if size != 1 or loop is None]
    named = [loop for loop in used if loop is not None and loop != ZERO]
    if len(set(named)) < len(used):
        return Walk(None, covers=False, visits=None)
    others = [size for loop, size in enumerate(extents) if loop not in named]
    visits = element_count(tuple(others))
    # Another loop that may run zero times would leave every element untouched.
    return Walk(tuple(named) if visits == 1 else None, covers=all(others), visits=visits)


def _permutation(source: Loops, result: Loops, shape: Shape) -> Permute | None:
    """The view of the input that a copy with these loops gives: a transpose or a broadcast."""
    named = [loop for loop in source if loop != ZERO]
    if None in named or len(set(named)) < len(named):
        return None
    dims = tuple([source.index(loop) if loop in named else None for loop in result])
    is_sized = all(dim is not None or size for dim, size in zip(dims, shape, strict=True))
    return Permute(dims) if is_sized and 0 not in shape else None


@model("linalg.fill", describe=describe, scalar_body=True, pure=True)
@model("linalg.copy", describe=describe, scalar_body=True, copies=True)
@model("linalg.*", describe=describe, scalar_body=True)
@model(WITH_BODIES, describe=describe, element_body=True, has_stack=True)
def lower(op: Op, b: Rewriter) -> None:
    if not op.results:
        retype(op, b)
    elif isinstance(op.detail, Slice):
        lower_selection(op, b)
    else:
        rebuild(op, b, b.operands(op), ())


model("linalg.softmax", effects={1: overwrite()})(retype)


def _packing(op: Op, plain: Operand, packed: Operand) -> Rearrangement | None:
    """With no padding, a pack splits each tiled dimension in two and transposes the parts."""
    sizes, packed_sizes = sizes_of(plain.value) or (), sizes_of(packed.value) or ()
    outer, inner = tiling_of(op.anchor, len(sizes))
    tiles = dict(zip(inner, packed_sizes[len(sizes) :], strict=True))
    pairs = [(size // tiles.get(dim, 1), tiles.get(dim, 1)) for dim, size in enumerate(sizes)]
    shape = [size for pair in pairs for size in pair]
    untiled = [dim for dim in outer if dim not in tiles]
    order = [2 * dim for dim in outer] + [2 * dim + 1 for dim in inner + untiled]
    return transposition(shape, order) if len(shape) <= MAX_RANK else None


def packs(op: Op) -> Rearrangement | None:
    return _packing(op, *op.operands)


def unpacks(op: Op) -> Rearrangement | None:
    if (packing := _packing(op, *reversed(op.operands))) is None:
        return None
    shape, _, order = packing
    return transposition([shape[dim] for dim in order], [*map(order.index, range(len(order)))])


@keeping_marks
def lower_to_loops(op: Op, b: Rewriter) -> None:
    LOOPS[op.name](b, op.anchor, *map(b.buffer, op.operands))


@model("linalg.pack", {0: READ_ONCE, 1: overwrite()}, rearranges=packs, own_attributes=TILING)
@model("linalg.unpack", {0: READ_ONCE, 1: overwrite()}, rearranges=unpacks, own_attributes=TILING)
def lower_packing(op: Op, b: Rewriter) -> None:
    if packs_memrefs(b.ir):
        retype(op, b)
    else:
        lower_to_loops(op, b)
