"""Keeps a loop from growing the stack: LLVM frees an alloca only when its function returns.

    scf.for ... {
      %mark = llvm.intr.stacksave       // added
      %sized = memref.alloca(%n)
      ...
      llvm.intr.stackrestore %mark      // added
    }

Memory that may be used after its block is neither moved nor popped.
"""

from typing import Any

from insitu.support.bindings import IrBlock, IrOperation, IrValue
from insitu.support.editing import OpsByName, entry_of, is_memref, producer_of
from insitu.support.op_builder import before

# The descriptor of an unranked memref lies on the stack too.
_UNRANKED_SOURCES = ("memref.cast", "memref.reshape", "func.call", "func.call_indirect")


def bound_stack(ops: OpsByName, ir: Any) -> None:
    """Moves fixed-size allocas to the function's entry, and pops the rest after their block."""
    on_stack = [op.result for op in ops["memref.alloca"]]
    for name in _UNRANKED_SOURCES:
        results = (result for op in ops[name] for result in op.results)
        on_stack += [each for each in results if isinstance(each.type, ir.UnrankedMemRefType)]

    restores = ops["llvm.intr.stackrestore"]
    frames = {op.block: (producer_of(op.operands[0]), op) for op in restores}
    to_pop: dict[IrBlock, None] = {}
    pinned = set()  # blocks after which some of their stack may still be in use
    for value in on_stack:
        op = value.owner.operation
        *holders, function = _ancestors(op)
        if _may_outlive_block(value):
            pinned.update([op.block, *(holder.block for holder in holders)])
        elif op.name == "memref.alloca" and _is_popped(op, frames):
            continue  # At the entry, the frames of all loops would add up.
        elif op.name == "memref.alloca" and not op.operands:
            first = entry_of(function).operations[0].operation
            if first != op:
                op.move_before(first)
        elif holders and len(op.block.region.blocks) == 1:
            to_pop[op.block] = None
    for block in to_pop:
        if block not in pinned:
            first, *_, terminator = block.operations
            mark = before(first).value("llvm.intr.stacksave", ir.Type.parse("!llvm.ptr"))
            before(terminator).create("llvm.intr.stackrestore", [mark])


def _is_popped(op: IrOperation, frames: dict[IrBlock, tuple[IrOperation, IrOperation]]) -> bool:
    """Whether the op stands between a stacksave and its stackrestore, in one block."""
    save, restore = frames.get(op.block, (None, None))
    if save is None or save.block != op.block:
        return False
    return bool(save.is_before_in_block(op) and op.is_before_in_block(restore))


def _ancestors(op: IrOperation) -> list[IrOperation]:
    """From the op's parent up to its function."""
    ancestors = [op.parent]
    while ancestors[-1].parent.name != "builtin.module":
        ancestors.append(ancestors[-1].parent)
    return ancestors


def _may_outlive_block(value: IrValue) -> bool:
    """Whether the memref, or a view of it, is passed along an edge or stored."""
    pending, seen = [value], set()
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            if user in seen:
                continue
            seen.add(user)
            if user.name.endswith((".yield", ".condition")) or len(user.successors):
                return True
            if user.name == "memref.store" and use.operand_number == 0:
                return True
            # A loop's init comes back as the loop's result, which is followed here too.
            pending += [result for result in user.results if is_memref(result.type)]
    return False
