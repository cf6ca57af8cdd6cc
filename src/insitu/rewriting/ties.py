"""Keeps true the attribute in which a function or call ties results to its operands' memory."""

from collections.abc import Collection, Mapping, Sequence

from insitu.calls.summaries import ResultSummary
from insitu.memory.provisions import Provisions
from insitu.support.bindings import IrAttribute, IrType, bindings_of
from insitu.support.editing import listed_integers

UNTIED = -1


def tied_operands(
    old: IrAttribute,
    tensors: Collection[int],
    promises: Mapping[int, ResultSummary],
    inputs: Sequence[IrType],
    results: Sequence[IrType],
    provisions: Provisions,
) -> IrAttribute:
    """A result that was a tensor is tied if it is sure to be that argument's memref."""
    ir, ties = bindings_of(old), listed_integers(old) or []
    ties += [UNTIED] * (len(results) - len(ties))
    for index in tensors:
        same = promises[index].equivalent if index in promises else None
        ties[index] = same if same is not None and inputs[same] == results[index] else UNTIED
    ties = provisions.returned(ties)
    if not isinstance(old, ir.ArrayAttr):
        return type(old).get(ties)
    type_ = old[0].type if len(old) else ir.IndexType.get()
    return ir.ArrayAttr.get([ir.IntegerAttr.get(type_, tie) for tie in ties])
