"""Finds, reads and replaces the ops of an existing module. `op_builder` makes the new ones."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

from insitu.support.bindings import IrAttribute, IrBlock, IrOperation, IrType, IrValue, bindings_of
from insitu.support.errors import InsituError, Note, lacking, refusal

OpsByName: TypeAlias = defaultdict[str, list[IrOperation]]
Marks: TypeAlias = dict[str, IrAttribute]  # the attributes of one argument or result


def operation_of(given: Any) -> IrOperation:
    """The op behind the module or op that a user passes to the API."""
    if not hasattr(given, "operation"):
        way_out = Note("parse text first, with mlir.ir.Module.parse")
        raise InsituError(f"expected an MLIR module, got {type(given).__name__}", notes=[way_out])
    return given.operation


def module_of(given: Any) -> IrOperation:
    """As `operation_of`, where only a whole module will do."""
    op = operation_of(given)
    if op.name != "builtin.module":
        raise refusal(op, f"expected an MLIR module, got '{op.name}'", "pass the module around it")
    return op


def all_ops(
    root: IrOperation, named: Collection[str] | None = None, *, holders_first: bool = False
) -> list[IrOperation]:
    """The root and every op inside it, or those whose name is in `named`, in program order.

    An op comes after the ops in its regions, or before them with `holders_first`.
    """
    ir = bindings_of(root)
    found: list[IrOperation] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: IrOperation) -> Any:
        if named is None or op.name in named:
            found.append(op)
        return advance

    root.walk(visit, ir.WalkOrder.PRE_ORDER if holders_first else ir.WalkOrder.POST_ORDER)
    return found


def ops_by_name(root: IrOperation) -> OpsByName:
    """The root and every op inside it. In each list, an op comes before those that it holds."""
    found: OpsByName = defaultdict(list)
    for op in all_ops(root, holders_first=True):
        found[op.name].append(op)
    return found


def blocks_of(op: IrOperation) -> list[IrBlock]:
    regions = op.regions  # Indexed, since iterating ends in a slow C++ exception.
    return [block for index in range(len(regions)) for block in regions[index].blocks]


def children_of(op: IrOperation) -> list[IrOperation]:
    """The ops that stand directly in the op's blocks."""
    return [view.operation for block in blocks_of(op) for view in block.operations]


def operand_types(op: IrOperation) -> list[IrType]:
    return [operand.type for operand in op.operands]


def entry_of(op: IrOperation, region: int = 0) -> IrBlock:
    return op.regions[region].blocks[0]


def terminator_of(block: IrBlock) -> IrOperation:
    return block.operations[-1].operation


def producer_of(value: IrValue) -> IrOperation | None:
    """The op that defines the value, or nothing for a block's argument."""
    owner = value.owner
    return None if isinstance(owner, bindings_of(value).Block) else owner.operation


def is_memref(type_: IrType) -> bool:
    ir = bindings_of(type_)
    return isinstance(type_, (ir.MemRefType, ir.UnrankedMemRefType))


def has_identity_layout(memref: IrType) -> bool:
    ir = bindings_of(memref)
    identity = ir.AffineMapAttr.get(ir.AffineMap.get_identity(memref.rank, memref.context))
    return bool(memref.layout == identity)


def attributes_of(op: IrOperation) -> dict[str, IrAttribute]:
    return dict(op.attributes.items())


def listed_integers(attribute: IrAttribute) -> list[int] | None:
    """The numbers of `[0, -1]` or `array<i64: 0, -1>`. None for any other kind of attribute."""
    ir = bindings_of(attribute)
    if isinstance(attribute, ir.DenseI32ArrayAttr | ir.DenseI64ArrayAttr):
        return list(attribute)
    if isinstance(attribute, ir.ArrayAttr) and all(
        isinstance(n, ir.IntegerAttr) for n in attribute
    ):
        return [number.value for number in attribute]
    return None


def signature_marks(op: IrOperation, key: str, count: int = 0) -> list[Marks]:
    """A function's or call's `arg_attrs` or `res_attrs`. If it has none, `count` empty ones."""
    if key not in op.attributes:
        return [{} for _ in range(count)]
    return [{named.name: named.attr for named in marks} for marks in op.attributes[key]]


def set_signature_marks(op: IrOperation, key: str, marks: list[Marks], keep: bool = False) -> None:
    """Sets `arg_attrs` or `res_attrs`. If every entry is empty it is removed, unless `keep`."""
    ir = bindings_of(op)
    # To remove a property of an unregistered op aborts the process.
    keep |= key in op.attributes and not op.context.is_registered_operation(op.name)
    if keep or any(marks):
        each = [ir.DictAttr.get(of_one, op.context) for of_one in marks]
        op.attributes[key] = ir.ArrayAttr.get(each, op.context)
    elif key in op.attributes:
        del op.attributes[key]


def symbol_name(symbol: IrOperation) -> str:
    return str(symbol.attributes["sym_name"].value)


def visibility_of(symbol: IrOperation) -> str:
    attributes = symbol.attributes
    return str(attributes["sym_visibility"].value) if "sym_visibility" in attributes else "public"


def is_isolated(op: IrOperation) -> bool:
    """Whether it is isolated from above. The bindings cannot ask; modules and symbols are."""
    return op.name == "builtin.module" or (len(op.regions) > 0 and "sym_name" in op.attributes)


def has_body(function: IrOperation) -> bool:
    return len(function.regions[0].blocks) > 0


def defined_functions(module: IrOperation) -> dict[str, IrOperation]:
    """The functions with a body that stand directly in the module, by name and in its order."""
    functions = [op for op in children_of(module) if op.name == "func.func" and has_body(op)]
    return {symbol_name(op): op for op in functions}


def callee_of(call: IrOperation) -> str:
    return str(call.attributes["callee"].value)


def replace_op(op: IrOperation, values: Iterable[IrValue]) -> None:
    """Erases the op, once `values` have taken over the uses of its results."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def swap_bodies(one: IrOperation, other: IrOperation) -> None:
    for first, second in zip(one.regions, other.regions, strict=True):
        old, new = list(first.blocks), list(second.blocks)
        for block in new:
            block.append_to(first)
        for block in old:
            block.append_to(second)


def run_passes(root: IrOperation, passes: str) -> None:
    """Runs MLIR's own passes, given as a comma-separated list."""
    manager = bindings_of(root, "passmanager").PassManager
    try:
        pipeline = manager.parse(f"any({' '.join(passes.split())})", root.context)
    except ValueError as error:
        cause = str(error).strip().splitlines()[0].rpartition("error: ")[2]
        raise lacking(root, f"a pass or an option that insitu needs: {cause}") from None
    pipeline.run(root)
