"""Tells which layouts the readers of a tensor take at no cost in time.

A transpose that runs reads its source through strides once, and leaves its readers contiguous
memory. As a view it leaves the strides to each reader, on each visit:

    %w = linalg.transpose ins(%weight) ... permutation = [1, 0]
    linalg.matmul ins(%row, %w : tensor<1x512xf32>, ...)       // one visit: a view saves a pass
    linalg.matmul ins(%rows, %w : tensor<128x512xf32>, ...)    // 128 visits, and none by vectors

Rows that only lie apart cost too: they undo a packing, and the affine vectorizer passes over any
memref that has a layout.

Invariant: a reader that has not said how often it visits an element takes only the identity layout.
"""

from collections.abc import Sequence
from typing import NamedTuple

from insitu.analysis.problem import Problem
from insitu.program.memory_regions import enclosing, misses_later_trips
from insitu.program.nodes import Operand, Value
from insitu.program.types import BufferType, element_count

# A transpose that runs visits each element twice by itself: it reads it, and it writes it.
FEW_VISITS = 2


class Readers(NamedTuple):
    """What all readers of a tensor do together."""

    are_brief: bool  # each visits an element only a few times
    visits: float  # to an average element, by all of them
    by_vectors: bool  # one of them loads vectors

    def take(self, layout: BufferType) -> bool:
        if layout.strides is None:
            return True
        if not self.are_brief or (self.by_vectors and layout.strides[-1:] not in ((), (1,))):
            return False
        pairs = zip(layout.shape or (), layout.strides, strict=True)
        steps = [stride for size, stride in pairs if size != 1]
        return self.visits <= FEW_VISITS or not steps or steps[-1] in (0, 1)


def readers_of(tensor: Value, uses: Sequence[Operand], problem: Problem) -> Readers:
    """`uses` are those of the tensor and of its views."""
    visits, by_vectors = 0.0, False
    for use in filter(problem.flow.reads.__getitem__, uses):
        if use.visits is None or use.visits > FEW_VISITS or _is_repeated(use, tensor, problem):
            return Readers(are_brief=False, visits=0, by_vectors=False)
        visits += use.visits * _share(use, tensor)
        by_vectors |= use.op.model.traits.by_vectors
    return Readers(True, visits, by_vectors)


def _is_repeated(use: Operand, tensor: Value, problem: Problem) -> bool:
    """Whether a loop that begins after `tensor` is made may come back to the same elements."""
    loop = use.op.block.loop
    while loop is not None and loop.start > tensor.point:
        windows = enclosing(problem.regions[use])
        if not any(misses_later_trips(window, window, loop.trips) for window in windows):
            return True
        loop = loop.parent
    return False


def _share(use: Operand, tensor: Value) -> float:
    """How much of the tensor the use shows. The tiles of a loop may add up to all of it."""
    part, whole = (element_count(each.type.shape or (None,)) for each in (use.value, tensor))
    is_tiled = use.op.block.loop is not tensor.block.loop
    return 1 if is_tiled or part is None or not whole else part / whole
