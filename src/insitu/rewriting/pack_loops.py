"""Spells `linalg.pack` and `linalg.unpack` as loops, and tells which bindings need that."""

from functools import cache, reduce
from typing import Any

from insitu.program.marks import SEGMENTS
from insitu.program.types import extents
from insitu.rewriting.builder import Builder
from insitu.support.bindings import IrOperation, IrValue, items
from insitu.support.op_builder import UNSIGNED_LESS, Mixed

_ON_MEMREFS = """func.func @probe(%plain: memref<4xf32>, %packed: memref<2x2xf32>) {
  linalg.pack %plain inner_dims_pos = [0] inner_tiles = [2] into %packed
    : memref<4xf32> -> memref<2x2xf32>
  linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [2] into %plain
    : memref<2x2xf32> -> memref<4xf32>
  return
}"""


@cache
def packs_memrefs(ir: Any) -> bool:
    """Whether both ops have a form on memrefs in these bindings. In MLIR 22 they have none."""
    try:
        ir.Module.parse(_ON_MEMREFS, ir.Context())
    except ir.MLIRError:
        return False
    return True


def tiling_of(op: IrOperation, rank: int) -> tuple[list[int], list[int]]:
    """The plain dimension behind each outer and each inner dimension of the packed tensor."""
    attributes = op.attributes
    outer = items(attributes["outer_dims_perm"]) if "outer_dims_perm" in attributes else []
    return outer or list(range(rank)), items(attributes["inner_dims_pos"])


def build_pack(b: Builder, op: IrOperation, plain: IrValue, packed: IrValue) -> None:
    plain_sizes, packed_sizes = _sizes(b, plain), _sizes(b, packed)
    rank = len(plain_sizes)
    outer, inner = tiling_of(op, rank)
    padding = op.operands[2] if op.attributes[SEGMENTS][2] else None
    with b.loops(packed_sizes) as counters:
        position: list[Mixed] = [counters[outer.index(dim)] for dim in range(rank)]
        for dim, size, counter in zip(inner, packed_sizes[rank:], counters[rank:], strict=True):
            position[dim] = b.add(b.multiply(position[dim], size), counter)
        if padding is None or not inner:
            element = b.load(plain, position)
        else:
            bounds = [(b.index(position[dim]), b.index(plain_sizes[dim])) for dim in inner]
            tests = [b.compare(UNSIGNED_LESS, *pair) for pair in bounds]
            inside = reduce(lambda one, other: b.value("arith.andi", b.bit_type, one, other), tests)
            arms = (lambda: [b.load(plain, position)], lambda: [padding])
            (element,) = b.branch(inside, [padding.type], *arms)
        b.store(element, packed, counters)


def build_unpack(b: Builder, op: IrOperation, packed: IrValue, plain: IrValue) -> None:
    packed_sizes, plain_sizes = _sizes(b, packed), _sizes(b, plain)
    rank = len(plain_sizes)
    outer, inner = tiling_of(op, rank)
    with b.loops(plain_sizes) as counters:
        tiles, within = list(counters), []
        for dim, size in zip(inner, map(b.index, packed_sizes[rank:]), strict=True):
            tiles[dim] = b.value("arith.divui", b.index_type, counters[dim], size)
            within.append(b.value("arith.remui", b.index_type, counters[dim], size))
        b.store(b.load(packed, [tiles[dim] for dim in outer] + within), plain, counters)


def _sizes(b: Builder, memref: IrValue) -> list[Mixed]:
    return b.sizes(memref, extents(memref.type.shape))


LOOPS = {"linalg.pack": build_pack, "linalg.unpack": build_unpack}
