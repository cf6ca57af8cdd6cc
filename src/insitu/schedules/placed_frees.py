"""Runs MLIR's passes on allocations after the frees are placed, though they expect none yet.

A *scoped* allocation is freed by name in its own block, so its free can go wherever it goes. Any
other passes from owner to owner, and must stay as it is.
"""

from collections.abc import Callable
from typing import NamedTuple

from insitu.program.models import traits_of
from insitu.program.side_effects import Role
from insitu.schedules.own_passes import Step
from insitu.schedules.scripts import named_in_options
from insitu.schedules.syntax import Pass
from insitu.support.bindings import IrBlock, IrOperation
from insitu.support.editing import all_ops, entry_of, replace_op
from insitu.support.errors import refusal
from insitu.support.op_builder import before

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_DEALLOCATION = ("buffer-deallocation-pipeline", "ownership-based-buffer-deallocation")


class _Allocation(NamedTuple):
    op: IrOperation
    block: IrBlock
    free: IrOperation | None  # if it is scoped


def keeping_frees(written: Pass, step: Step, root: IrOperation) -> None:
    """Runs the step of a pass that may break frees, and keeps each one right or refuses."""
    if written.name in _ADAPTERS:
        _ADAPTERS[written.name](root, step)
        return
    if written.name in _DEALLOCATION:
        message = f"{written.name} would free buffers again: bufferization has placed every free"
        raise refusal(root, message, "leave it out, or give the bufferize pass deallocate=false")
    for name in named_in_options(written, BREAKING_FREES):
        raise refusal(
            root,
            f"inside {written.name}, {name} would break the frees that bufferization placed",
            "make it a step of the pipeline, or bufferize with deallocate=false",
        )
    step(root)


def _hoist(root: IrOperation, step: Step) -> None:
    """Where MLIR hoists an allocation, its free follows. If it cannot, the allocation moves back.

    scf.for ... {                    %a = memref.alloc()
      %a = memref.alloc()      =>    scf.for ... {
      memref.dealloc %a              }
    }                                memref.dealloc %a
    """
    allocations = _allocations(root)
    successors = _successors({allocation.block for allocation in allocations})
    step(root)
    following = []
    for op, block, free in allocations:
        if op.block == block:
            continue
        if free is not None and (holder := _holder_in(op.block, free)) is not None:
            following.append((free, holder))
        else:
            op.move_before(successors[op])
    for free, holder in following:  # Last, since a free may be a successor.
        free.move_after(holder)


def _promote(root: IrOperation, step: Step) -> None:
    """MLIR promotes only what no op frees by name. So while it runs, a buffer that may go to the
    stack is freed through a cast, and any other gets a decoy free:

        %a = memref.alloc()              %b = memref.alloc()
        %hidden = memref.cast %a         memref.dealloc %b    // the decoy
        memref.dealloc %hidden           return %b

    The stack is released on return alone, so only a function's entry block may allocate there.
    """
    decoys, disguised = [], []
    for op, block, free in _allocations(root):
        if free is not None and op.parent.name == "func.func" and block == entry_of(op.parent):
            free.operands[0] = before(free).value("memref.cast", op.result.type, op.result)
            disguised.append(free)
        else:
            decoys.append(before(op).create("memref.dealloc", [op.result]))
            decoys[-1].move_after(op)
    step(root)
    for decoy in decoys:
        decoy.erase()
    for free in disguised:
        cast = free.operands[0].owner
        replace_op(cast, cast.operands)
        if free.operands[0].owner.name == "memref.alloca":
            free.erase()


def _skip(root: IrOperation, step: Step) -> None:
    """Each free follows its buffer's last use already, and MLIR does not see every alias."""


_ADAPTERS: dict[str, Callable[[IrOperation, Step], None]] = {
    "buffer-hoisting": _hoist,
    "buffer-loop-hoisting": _hoist,
    "promote-buffers-to-stack": _promote,
    "optimize-allocation-liveness": _skip,
}
BREAKING_FREES = (*_ADAPTERS, *_DEALLOCATION)


def _allocations(root: IrOperation) -> list[_Allocation]:
    found = []
    for op in all_ops(root, ["memref.alloc"]):
        users = [use.owner.operation for use in op.result.uses]
        frees = [user for user in users if user.name == "memref.dealloc"]
        is_scoped = len(frees) == 1 and frees[0].block == op.block
        found.append(_Allocation(op, op.block, frees[0] if is_scoped else None))
    return found


def _successors(blocks: set[IrBlock]) -> dict[IrOperation, IrOperation]:
    """For each allocation in the blocks, the next op that MLIR will not move."""
    successors = {}
    for block in blocks:
        waiting = []
        for view in block.operations:
            op = view.operation
            if op.name in _ALLOCATIONS:
                waiting.append(op)
            else:
                successors.update(dict.fromkeys(waiting, op))
                waiting = []
    return successors


def _holder_in(block: IrBlock, op: IrOperation) -> IrOperation | None:
    """The op of the block that holds `op`, if only control flow lies between them.

    Its regions run one at a time and are done when the op is, unlike those of a parallel loop.
    """
    while op.block != block:
        op = op.parent
        if traits_of(op.name).side_effects.role is not Role.CONTROL:
            return None
    return op
