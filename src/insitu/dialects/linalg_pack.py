"""linalg.pack and linalg.unpack. They have no form on memrefs, so they become loops."""

from functools import reduce

import insitu.dialects.linalg  # noqa: F401  (declares their traits)
from insitu.dialects.common import keeping_marks
from insitu.dialects.declare import model
from insitu.program.marks import SEGMENTS
from insitu.program.models import overwrite
from insitu.program.nodes import Op
from insitu.rewriting.builder import Mixed
from insitu.rewriting.rewriter import Rewriter
from insitu.support.bindings import IrValue, items

LESS_THAN = 6  # arith.cmpi ult


def tiling_of(op: Op, rank: int) -> tuple[list[int], list[int]]:
    """The plain dimension behind each outer and each inner dimension of the packed tensor."""
    attributes = op.anchor.attributes
    outer = items(attributes["outer_dims_perm"]) if "outer_dims_perm" in attributes else []
    return outer or list(range(rank)), items(attributes["inner_dims_pos"])


def sizes_and_buffers(op: Op, b: Rewriter) -> list[tuple[list[Mixed], IrValue]]:
    memrefs = [(b.buffer(operand), operand.value.type.shape or ()) for operand in op.operands]
    return [(b.sizes(memref, shape), memref) for memref, shape in memrefs]


@model("linalg.pack", effects={1: overwrite()})
@keeping_marks
def lower_pack(op: Op, b: Rewriter) -> None:
    (plain_sizes, plain), (packed_sizes, packed) = sizes_and_buffers(op, b)
    rank = len(plain_sizes)
    outer, inner = tiling_of(op, rank)
    padding = op.inputs[2] if op.anchor.attributes[SEGMENTS][2] else None
    with b.loops(packed_sizes) as counters:
        position: list[Mixed] = [counters[outer.index(dim)] for dim in range(rank)]
        for dim, size, counter in zip(inner, packed_sizes[rank:], counters[rank:], strict=True):
            position[dim] = b.add(b.multiply(position[dim], size), counter)
        if padding is None or not inner:
            element = b.load(plain, position)
        else:
            less = b.integer(LESS_THAN)
            bounds = [(b.index(position[dim]), b.index(plain_sizes[dim])) for dim in inner]
            tests = [b.value("arith.cmpi", b.bit_type, *pair, predicate=less) for pair in bounds]
            inside = reduce(lambda one, other: b.value("arith.andi", b.bit_type, one, other), tests)
            arms = (lambda: [b.load(plain, position)], lambda: [padding])
            (element,) = b.branch(inside, [padding.type], *arms)
        b.store(element, packed, counters)


@model("linalg.unpack", effects={1: overwrite()})
@keeping_marks
def lower_unpack(op: Op, b: Rewriter) -> None:
    (packed_sizes, packed), (plain_sizes, plain) = sizes_and_buffers(op, b)
    rank = len(plain_sizes)
    outer, inner = tiling_of(op, rank)
    with b.loops(plain_sizes) as counters:
        tiles, within = list(counters), []
        for dim, size in zip(inner, map(b.index, packed_sizes[rank:]), strict=True):
            tiles[dim] = b.value("arith.divui", b.index_type, counters[dim], size)
            within.append(b.value("arith.remui", b.index_type, counters[dim], size))
        b.store(b.load(packed, [tiles[dim] for dim in outer] + within), plain, counters)
