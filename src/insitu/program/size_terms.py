"""The words in which a dialect says how large an op's result is.

    %p = tensor.pad %t low[1] high[%n]    // Sum([DimOf(%t, 0), 1, %n])

Invariant: a term names only the op's operands, and is exact wherever the op is defined.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from insitu.support.bindings import IrOperation, IrValue


class DimOf(NamedTuple):
    shaped: IrValue  # a tensor or a memref
    dim: int


class ElementOf(NamedTuple):
    tensor: IrValue  # of at most one dimension, such as a list of sizes
    position: IrValue | int


Term: TypeAlias = IrValue | int | DimOf | ElementOf


class Sum(NamedTuple):
    terms: Sequence[Term]


class Product(NamedTuple):
    terms: Sequence[Term]


# From an op and the number of a dimension or an element of its result. None if nothing tells.
Told: TypeAlias = Callable[[IrOperation, int], Term | Sum | Product | None]
