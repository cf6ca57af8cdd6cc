"""Counts the heap allocations and copies that stand in a bufferized module's loops."""

from typing import NamedTuple

from mlir import ir

from benchmarks.footprint import COPIES

_LOOPS = {"scf.for", "scf.forall", "scf.parallel", "scf.while", "affine.for"}
_MALLOCS = {"memref.alloc", "bufferization.clone"}


class Counts(NamedTuple):
    """Of ops in the text, however often each runs."""

    mallocs_in_loops: int
    copies_in_loops: int
    copies: int


def count(text: str) -> Counts:
    mallocs_in_loops = copies_in_loops = copies = 0
    module = ir.Module.parse(text, ir.Context())
    pending = [(module.operation, False)]
    while pending:
        op, in_loop = pending.pop()
        mallocs_in_loops += in_loop and op.name in _MALLOCS
        copies_in_loops += in_loop and op.name in COPIES
        copies += op.name in COPIES
        nested = (inner for region in op.regions for block in region for inner in block)
        pending += [(inner.operation, in_loop or op.name in _LOOPS) for inner in nested]
    return Counts(mallocs_in_loops, copies_in_loops, copies)
