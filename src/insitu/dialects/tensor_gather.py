"""tensor.gather and tensor.scatter. Memrefs have no such ops, so they become loops."""

from collections.abc import Iterator
from contextlib import contextmanager

import insitu.dialects.tensor  # noqa: F401  (declares the dialect's traits)
from insitu.dialects.common import keeping_marks
from insitu.dialects.declare import Op, Rewriter, model
from insitu.program.models import update
from insitu.program.size_terms import DimOf, Term
from insitu.program.types import Shape
from insitu.support.bindings import IrOperation, IrValue, items
from insitu.support.op_builder import Mixed


@contextmanager
def for_each_gathered(
    op: Op, b: Rewriter, picked: list[int], part: IrValue, part_shape: Shape, rank: int
) -> Iterator[tuple[list[IrValue], list[Mixed]]]:
    """Builds loops over the gathered or scattered part; gives its indices and the whole's.

    `picked` are the dimensions of the whole for which the op's last operand holds the index.
    """
    indices = op.operands[op.arity - 1]
    batch = len(indices.value.type.shape or ()) - 1
    with b.loops(b.sizes(part, part_shape)) as counters:
        inner = iter(counters[batch:])
        keeps_unit_dims = len(counters) == batch + rank
        position: list[Mixed] = []
        for dim in range(rank):
            counter = next(inner) if keeps_unit_dims or dim not in picked else None
            if dim in picked:
                counter = b.load(b.buffer(indices), [*counters[:batch], picked.index(dim)])
                if counter.type != b.index_type:
                    counter = b.value("arith.index_cast", b.index_type, counter)
            position.append(counter)
        yield counters, position


def gathered_size(op: IrOperation, dim: int) -> Term:
    source, indices = op.operands
    batch, rank = indices.type.rank - 1, source.type.rank
    dropped = () if op.result.type.rank == batch + rank else items(op.attributes["gather_dims"])
    kept = [DimOf(source, n) for n in range(rank) if n not in dropped]
    return DimOf(indices, dim) if dim < batch else kept[dim - batch]


@model("tensor.gather", result_size=gathered_size, own_attributes="gather_dims unique")
@keeping_marks
def lower_gather(op: Op, b: Rewriter) -> None:
    source, indices, _ = op.operands
    whole, shape = source.value.type.shape or (), op.results[0].type.shape or ()
    sizes = b.sizes(b.buffer(indices), (indices.value.type.shape or ())[:-1])
    picked = items(op.anchor.attributes["gather_dims"])
    keeps_unit_dims = len(shape) == len(sizes) + len(whole)
    for dim, size in enumerate(b.sizes(b.buffer(source), whole)):
        if keeps_unit_dims or dim not in picked:
            sizes.append(1 if dim in picked else size)
    part = b.result_buffer(op, sizes=b.dynamic(sizes, shape))
    with for_each_gathered(op, b, picked, part, shape, len(whole)) as (at, position):
        b.store(b.load(b.buffer(source), position), part, at)


@model("tensor.scatter", effects={1: update()}, own_attributes="scatter_dims unique")
@keeping_marks
def lower_scatter(op: Op, b: Rewriter) -> None:
    source, destination, _ = op.operands
    picked = items(op.anchor.attributes["scatter_dims"])
    part, shape = b.buffer(source), source.value.type.shape or ()
    rank = len(destination.value.type.shape or ())
    with for_each_gathered(op, b, picked, part, shape, rank) as (at, position):
        b.store(b.load(part, at), b.buffer(destination), position)
