"""Lowers torch-mlir's `tm_tensor` ops to loops, with that project's own pass."""

from insitu.support.bindings import IrBlock, IrOperation, bindings_of
from insitu.support.editing import OpsByName, all_ops, ops_by_name, run_passes
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.op_builder import OpBuilder
from insitu.support.torch_dialects import load_tm_tensor

_YIELD = "tm_tensor.yield"
_KNOWN = "insitu.known"  # marks the allocations that were there before the pass


def tm_tensor_ops(ops: OpsByName) -> list[IrOperation]:
    return [op for name in ops if name.startswith("tm_tensor.") for op in ops[name]]


def with_tm_tensor_registered(source: IrOperation) -> IrOperation:
    """No pass knows an op that was parsed as unregistered, so its module is parsed again."""
    old = source.context
    may_have_any = old.allow_unregistered_dialects and not old.is_registered_operation(_YIELD)
    if not (may_have_any and (found := tm_tensor_ops(ops_by_name(source)))):
        return source
    ir = bindings_of(source)
    context = ir.Context()
    context.allow_unregistered_dialects = True
    if not load_tm_tensor(context):
        raise InsituError(
            f"cannot compile the program: only torch-mlir's bindings can lower '{found[0].name}'",
            place_of(found[0].location),
            [Note("parse it with torch_mlir.ir, or pass --bindings torch_mlir")],
        )
    text = source.get_asm(enable_debug_info=True, print_generic_op_form=True)
    return ir.Operation.parse(text, context=context).operation


def lower_tm_tensor(root: IrOperation) -> None:
    """The pass never frees the temporaries that it gives `attention`, so they are freed here."""
    ir = bindings_of(root)
    for alloc in all_ops(root, ["memref.alloc"]):
        alloc.attributes[_KNOWN] = ir.UnitAttr.get()
    run_passes(root, "func.func(tm-tensor-to-loops)")
    for alloc in all_ops(root, ["memref.alloc"]):
        if _KNOWN in alloc.attributes:
            del alloc.attributes[_KNOWN]
        else:
            after = ir.InsertionPoint.after(_last_user(alloc))
            OpBuilder(root.context, after, alloc.location).create("memref.dealloc", [alloc.result])


def _last_user(alloc: IrOperation) -> IrOperation:
    """The last op of the allocation's block that uses it, or holds an op that does."""
    last = alloc
    for use in alloc.result.uses:
        user = _holder_in(alloc.block, use.owner.operation)
        if last.is_before_in_block(user):
            last = user
    return last


def _holder_in(block: IrBlock, op: IrOperation) -> IrOperation:
    while op.block != block:
        op = op.parent
    return op
