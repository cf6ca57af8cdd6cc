"""Runs MLIR's passes on allocations after the frees are placed, though they expect none yet.

A *scoped* allocation is freed by name in its own block, so its free can go wherever it goes. Any
other passes from owner to owner, and must stay as it is.
"""

from collections.abc import Callable
from typing import NamedTuple

from insitu.cli.opt.own_passes import Step
from insitu.cli.opt.scripts import uses_in_scripts
from insitu.cli.opt.syntax import Pass, passes_in_options
from insitu.support.bindings import IrBlock, IrOperation
from insitu.support.editing import all_ops, insert_before
from insitu.support.errors import InsituError, Note, place_of

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
# The regions of these run one at a time, and are done when the op is.
_SEQUENTIAL = {
    *("scf.for", "scf.while", "scf.if", "scf.index_switch", "scf.execute_region"),
    *("affine.for", "affine.if", "shape.assuming"),
}
_DEALLOCATION = ("buffer-deallocation-pipeline", "ownership-based-buffer-deallocation")
_HOISTING_TRANSFORM = "transform.bufferization.buffer_loop_hoisting"


class _Allocation(NamedTuple):
    op: IrOperation
    block: IrBlock
    free: IrOperation | None  # if it is scoped


def minds_frees(written: Pass) -> bool:
    """Whether the pass needs `keeping_frees`."""
    names = {written.name, *passes_in_options(written)}
    return written.name == "transform-interpreter" or not names.isdisjoint(_BREAKING)


def keeping_frees(written: Pass, step: Step) -> Step:
    """The pass's step, made to keep each free right or to refuse."""

    def run(root: IrOperation) -> None:
        if written.name in _ADAPTERS:
            _ADAPTERS[written.name](root, step)
            return
        if written.name in _DEALLOCATION:
            raise InsituError(
                f"{written.name} would free buffers again: bufferization has placed every free",
                place_of(root.location),
                [Note("leave it out, or give the bufferize pass deallocate=false")],
            )
        hidden = [(name, root) for name in passes_in_options(written) if name in _BREAKING]
        if written.name == "transform-interpreter":
            hidden = uses_in_scripts(root, _BREAKING, [_HOISTING_TRANSFORM])
        for name, op in hidden:
            raise InsituError(
                f"inside {written.name}, {name} would break the frees that bufferization placed",
                place_of(op.location),
                [Note("make it a step of the pipeline, or bufferize with deallocate=false")],
            )
        step(root)

    return run


def _hoist(root: IrOperation, step: Step) -> None:
    """Each free follows its allocation out. An allocation whose free cannot is put back."""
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
    """MLIR promotes only what no op frees by name. So we show it frees that say what may go.

    The stack is released on return alone, so only a function's entry block may allocate there.
    """
    decoys, disguised = [], []
    for op, block, free in _allocations(root):
        if free is not None and op.parent.name == "func.func" and _is_entry(block):
            cast = insert_before(free, "memref.cast", [op.result], [op.result.type])
            free.operands[0] = cast.result
            disguised.append((cast, free))
        else:
            decoys.append(insert_before(op, "memref.dealloc", [op.result]))
            decoys[-1].move_after(op)
    step(root)
    for decoy in decoys:
        decoy.erase()
    for cast, free in disguised:
        buffer = free.operands[0] = cast.operands[0]
        cast.erase()
        if buffer.owner.name == "memref.alloca":
            free.erase()


def _skip(root: IrOperation, step: Step) -> None:
    """Each free follows its buffer's last use already, and MLIR does not see every alias."""


_ADAPTERS: dict[str, Callable[[IrOperation, Step], None]] = {
    "buffer-hoisting": _hoist,
    "buffer-loop-hoisting": _hoist,
    "promote-buffers-to-stack": _promote,
    "optimize-allocation-liveness": _skip,
}
_BREAKING = (*_ADAPTERS, *_DEALLOCATION)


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
    """The op of the block that holds `op`, if only sequential ops lie between them."""
    while op.block != block:
        op = op.parent
        if op.name not in _SEQUENTIAL:
            return None
    return op


def _is_entry(block: IrBlock) -> bool:
    return bool(block == block.region.blocks[0])
