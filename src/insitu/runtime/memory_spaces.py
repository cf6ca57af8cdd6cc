"""Puts every memref in the default memory space: the host has no other."""

from insitu.support.bindings import IrOperation, IrType, IrValue, bindings_of
from insitu.support.editing import OpsByName

_TYPE_ATTRIBUTES = {"func.func": "function_type", "memref.global": "type"}
# With those attributes, these are the ops through which a memory space can enter a program.
_SOURCES = ("memref.alloc", "memref.alloca", "memref.memory_space_cast", "ub.poison")


def drop_memory_spaces(ops: OpsByName) -> None:
    ir = bindings_of(ops["builtin.module"][0])
    entering = {op.result.type for name in _SOURCES for op in ops[name]}
    for name, key in _TYPE_ATTRIBUTES.items():
        for op in ops[name]:
            type_ = op.attributes[key].value
            entering.add(type_)
            op.attributes[key] = ir.TypeAttr.get(_without_space(type_))
    if all(type_ == _without_space(type_) for type_ in entering):
        return
    for group in ops.values():
        for op in group:
            for value in _values_defined_by(op):
                value.set_type(_without_space(value.type))


def _values_defined_by(op: IrOperation) -> list[IrValue]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [*op.results, *(argument for block in blocks for argument in block.arguments)]


def _without_space(type_: IrType) -> IrType:
    ir = bindings_of(type_)
    if isinstance(type_, ir.MemRefType):
        return ir.MemRefType.get(type_.shape, _without_space(type_.element_type), type_.layout)
    if isinstance(type_, ir.UnrankedMemRefType):
        return ir.UnrankedMemRefType.get(type_.element_type, None)
    if isinstance(type_, ir.FunctionType):
        inputs, results = ([*map(_without_space, each)] for each in (type_.inputs, type_.results))
        return ir.FunctionType.get(inputs, results)
    return type_
