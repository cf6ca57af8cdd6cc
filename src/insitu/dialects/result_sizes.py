"""The sizes of results, for the ops that tensors and memrefs have in common.

Invariant: each is asked only about a dynamic dimension of a ranked result.
"""

from insitu.program.size_terms import DimOf, Product, Term
from insitu.program.types import extents, mixed_lists, static_lists
from insitu.read.index_reader import kept_dims
from insitu.support.bindings import IrOperation, items


def same_size(op: IrOperation, dim: int) -> Term:
    return DimOf(op.operands[0], dim)


def given_size(op: IrOperation, dim: int, first: int = 0) -> Term:
    """The operands from `first` on are the dynamic sizes."""
    return op.operands[first + extents(op.result.type.shape)[:dim].count(None)]


def window_size(op: IrOperation, dim: int) -> Term | None:
    lists, shape = static_lists(op), extents(op.result.type.shape)
    if lists[1].count(None) != shape.count(None):
        return None
    return mixed_lists(lists, op.operands[1:])[1][kept_dims(lists[1], shape)[dim]]


def expanded_size(op: IrOperation, dim: int) -> Term:
    return mixed_lists(static_lists(op, ["static_output_shape"]), op.operands[1:])[0][dim]


def collapsed_size(op: IrOperation, dim: int) -> Product:
    group = items(op.attributes["reassociation"][dim])
    return Product([DimOf(op.operands[0], each.value) for each in group])
