"""Puts every memref in the default memory space: the host has no other.

A tiled layout, such as `(d0) -> (d0 floordiv 4, d0 mod 4)`, becomes the identity too. MLIR cannot
lower it, and since such a memref has no views, no op can tell the difference.
"""

import re
from itertools import chain
from typing import Any

from insitu.support.bindings import IrType, bindings_of
from insitu.support.editing import OpsByName, blocks_of

_TYPE_ATTRIBUTES = {"func.func": "function_type", "memref.global": "type"}
# A memory space enters a program only through those attributes or the results of these ops. If
# none has one, no other value needs a look.
_SOURCES = ("memref.alloc", "memref.alloca", "memref.memory_space_cast", "ub.poison")


def drop_memory_spaces(ops: OpsByName, ir: Any) -> None:
    entering = {op.result.type for name in _SOURCES for op in ops[name]}
    for name, key in _TYPE_ATTRIBUTES.items():
        for op in ops[name]:
            type_ = op.attributes[key].value
            entering.add(type_)
            op.attributes[key] = ir.TypeAttr.get(_without_space(type_))
    if all(type_ == _without_space(type_) for type_ in entering):
        return
    for op in chain(*ops.values()):
        for value in chain(op.results, *(block.arguments for block in blocks_of(op))):
            value.set_type(_without_space(value.type))


def is_tiled(memref: IrType) -> bool:
    """Whether its layout is a map to several indices that is sure to keep all elements apart.

    Each dimension must be among them whole, or as a quotient and its remainder.
    """
    layout = memref.layout
    if not isinstance(layout, bindings_of(memref).AffineMapAttr) or layout.value.n_symbols:
        return False
    results = {str(result) for result in layout.value.results}
    quotients = (each for each in results if re.fullmatch(r"d\d+ floordiv \d+", each))
    split = {each.split()[0] for each in quotients if each.replace("floordiv", "mod") in results}
    return len(results) > 1 and all(f"d{dim}" in results | split for dim in range(memref.rank))


def _without_space(type_: IrType) -> IrType:
    ir = bindings_of(type_)
    if isinstance(type_, ir.MemRefType):
        layout = None if is_tiled(type_) else type_.layout
        return ir.MemRefType.get(type_.shape, _without_space(type_.element_type), layout)
    if isinstance(type_, ir.UnrankedMemRefType):
        return ir.UnrankedMemRefType.get(type_.element_type, None)
    if isinstance(type_, ir.FunctionType):
        inputs, results = ([*map(_without_space, each)] for each in (type_.inputs, type_.results))
        return ir.FunctionType.get(inputs, results)
    return type_
