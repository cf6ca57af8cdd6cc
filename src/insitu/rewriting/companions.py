"""Builds the functions that tell a caller how much memory to provide, for given argument sizes.

    func.func @f(%t: tensor<?x4x?xf32>) -> tensor<?xf32>
    func.func @f_workspace_size(%rows: index, %columns: index) -> index
    func.func @f_result_sizes(%rows: index, %columns: index) -> index

Both take each dynamic size of each argument in order, and any integer argument that a size depends
on in its place among them.
"""

from collections.abc import Sequence

from insitu.memory.provisions import Provisions
from insitu.program.formulas import Input, Size, inputs_of
from insitu.program.nodes import Function
from insitu.rewriting.builder import Builder
from insitu.rewriting.formula_ops import Formulas
from insitu.rewriting.globals import Globals
from insitu.support.bindings import IrOperation
from insitu.support.conventions import RESULT_SIZES, SIZE_OF, WORKSPACE_SIZE

C_INTERFACE = "llvm.emit_c_interface"


def add_companions(
    function: Function, provisions: Provisions, b: Builder, globals_: Globals
) -> None:
    """Must run before the function's type is rewritten. With static sizes it adds nothing."""
    if function.is_private or not function.blocks or not (b.options.workspace or provisions.outs):
        return
    workspaces = [storage.bytes for storage in provisions.workspaces]
    types = function.result_types
    sizes = [
        size
        for index, shape in provisions.shapes.items()
        for size, known in zip(shape, types[index].shape or (), strict=True)
        if known is None
    ]
    if len(provisions.shapes) < len(types):
        sizes = []  # The function would list the sizes of only some results.
    inputs = _inputs(function, b, [*workspaces, *sizes])
    if not inputs:
        workspaces = []  # Their types tell their sizes.
    after = function.ir
    for mark, wanted in ((WORKSPACE_SIZE, workspaces), (RESULT_SIZES, sizes)):
        if wanted:
            name = globals_.unused_name(
                function.module, f"{function.name}_{mark.partition('.')[2]}"
            )
            function.ir.attributes[mark] = b.ir.FlatSymbolRefAttr.get(name)
            b.ip, b.loc = b.ir.InsertionPoint.after(after), function.ir.location
            after = _build(function, name, inputs, wanted, b)


def _inputs(function: Function, b: Builder, sizes: Sequence[Size]) -> list[Input]:
    """The companions' parameters: each dynamic size of an argument, and what `sizes` depend on."""
    found = set(inputs_of(sizes))
    for number, type_ in enumerate(function.type.inputs):
        if isinstance(type_, b.ir.RankedTensorType | b.ir.MemRefType):
            found.update(
                Input(number, dim) for dim in range(type_.rank) if type_.is_dynamic_dim(dim)
            )
    return sorted(found, key=lambda each: (each.argument, each.dim or 0))


def _build(
    function: Function, name: str, inputs: Sequence[Input], sizes: Sequence[Size], b: Builder
) -> IrOperation:
    ir, given = b.ir, function.type.inputs
    types = [given[each.argument] if each.dim is None else b.index_type for each in inputs]
    numbers = ([n for n in each if n is not None] for each in inputs)
    marks = [ir.DictAttr.get({SIZE_OF: ir.DenseI64ArrayAttr.get(each)}) for each in numbers]
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get(types, [b.index_type] * len(sizes))),
        "arg_attrs": ir.ArrayAttr.get(marks),
    }
    if C_INTERFACE in function.ir.attributes:
        attributes[C_INTERFACE] = ir.UnitAttr.get()
    b.load_dialects("func")
    companion = b.create("func.func", attributes=attributes, regions=1)
    body = b.new_block(companion, types)
    formulas = Formulas(b, dict(zip(inputs, body.arguments, strict=True)).__getitem__)
    with b.inside(body):
        b.create("func.return", [b.index(formulas.build(size)) for size in sizes])
    return companion
