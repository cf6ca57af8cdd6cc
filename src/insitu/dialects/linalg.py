"""linalg: one model for every destination-passing op, driven by its indexing maps and body."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from insitu.dialects.common import rebuild, retype
from insitu.dialects.declare import declare, model
from insitu.program.marks import marks_of
from insitu.program.models import overwrite
from insitu.program.nodes import Op, Splat
from insitu.program.side_effects import Role, Writes
from insitu.program.types import Shape
from insitu.program.views import Permute
from insitu.read.reader import Reader
from insitu.rewriting.rewriter import Rewriter
from insitu.support.bindings import IrAttribute, bindings_of

ZERO = -1  # in place of a loop, for an index that is always 0

Loops = Sequence[int | None]  # the loop that indexes each dimension; None for anything else

OWN = "indexing_maps iterator_types doc cast permutation dimensions linalg.memoized_indexing_maps"
TILING = "inner_dims_pos outer_dims_perm static_inner_tiles"

declare("linalg.*", Role.ACCESS, writes=Writes.OUTS, own_attributes=OWN)
declare("linalg.broadcast linalg.map linalg.transpose", Role.ACCESS, writes=-1)
declare("linalg.softmax", Role.ACCESS, writes=1)
declare("linalg.pack linalg.unpack", own_attributes=TILING)
declare("linalg.index", Role.NONE, scalar=True)
declare("linalg.yield", Role.TERMINATE, scalar=True)


class Walk(NamedTuple):
    """How an op's loops go over one operand."""

    indexing: tuple[int, ...] | None  # set if each iteration has an element to itself
    covers: bool  # every element is visited


def describe(op: Op, reader: Reader) -> None:
    if not op.results:
        return
    ir_op, memo = op.anchor, reader.types.memo
    maps = indexing_maps(op)
    if maps is None:
        reader.leave_on_tensors(op)
        return
    key = (maps, len(op.results), *[(operand.index, operand.value.type) for operand in op.operands])
    if key not in memo:
        memo[key] = _study(op, maps, reader.ir)
    walks, permutes = memo[key]
    first = len(op.operands) - len(op.results)
    body = op.regions[0][0].ir if op.regions else ir_op.regions[0].blocks[0]
    arguments = body.arguments
    for position, (operand, walk) in enumerate(zip(op.operands, walks, strict=True)):
        operand.indexing = walk.indexing
        if position >= first:
            operand.writes = True
            operand.reads = not walk.covers or _is_used(arguments[operand.index], op, reader)
            reader.alias(operand, op.results[position - first])
    # An external routine need not go through its operands in step, so it overwrites no input.
    if len(op.results) == 1 and "library_call" not in ir_op.attributes:
        op.destination = op.operands[-1]
    if op.name == "linalg.fill":
        _describe_fill(op, reader)
    elif permutes and op.arity == 2 and _only_yields_input(body) and not marks_of(op):
        op.permutes = permutes


def indexing_maps(op: Op) -> IrAttribute | None:
    if op.name == "linalg.generic":
        return op.anchor.attributes["indexing_maps"]
    return bindings_of(op.anchor, "_mlir_libs._mlirDialectsLinalg").get_indexing_maps(op.anchor)


def _is_used(argument: Any, op: Op, reader: Reader) -> bool:
    if op.model.traits.element_body:
        return next(argument.uses, None) is not None
    memo = reader.types.memo
    if op.name not in memo:
        memo[op.name] = next(argument.uses, None) is not None
    return bool(memo[op.name])


def _only_yields_input(body: Any) -> bool:
    first = body.operations[0].operation
    return bool(first.name == "linalg.yield" and first.operands[0] == body.arguments[0])


def _describe_fill(op: Op, reader: Reader) -> None:
    scalar, result = op.inputs[0], op.results[0]
    if scalar.type == result.type.plain.element:
        result.splat = Splat(op, reader.definition(scalar)[0], scalar)


def _study(op: Op, maps: IrAttribute, ir: Any) -> tuple[list[Walk], Permute | None]:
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
        return Walk(None, covers=False)
    others = [size for loop, size in enumerate(extents) if loop not in named]
    # Another loop that may run zero times would leave every element untouched.
    return Walk(tuple(named) if all(size == 1 for size in others) else None, covers=all(others))


def _permutation(source: Loops, result: Loops, shape: Shape) -> Permute | None:
    named = [loop for loop in source if loop != ZERO]
    if None in named or len(set(named)) < len(named):
        return None
    dims = tuple([source.index(loop) if loop in named else None for loop in result])
    is_sized = all(dim is not None or size for dim, size in zip(dims, shape, strict=True))
    return Permute(dims) if is_sized and 0 not in shape else None


@model("linalg.fill", describe=describe, scalar_body=True, pure=True)
@model("linalg.copy", describe=describe, scalar_body=True, copies=True)
@model("linalg.*", describe=describe, scalar_body=True)
@model("linalg.generic linalg.map linalg.reduce", describe=describe, element_body=True)
def lower(op: Op, b: Rewriter) -> None:
    if not op.results:
        retype(op, b)
    else:
        rebuild(op, b, b.operands(op), ())


model("linalg.softmax", effects={1: overwrite()})(retype)
