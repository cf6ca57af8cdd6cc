"""Finds by how much a loop moves the slices that it takes on every trip.

    scf.for %i = %c0 to %count step %c1 {
      tensor.extract_slice %t[%i * %n] [%size] [1]    // moves by %n

Such a slice is in bounds on every trip, so the product in its offset does not wrap. That lets the
analysis compare the windows of different trips.

Invariant: only slices that are taken on every trip count, so none in a branch does.
"""

from collections.abc import Iterator

from insitu.program.indices import Index, add, known_from, split
from insitu.program.nodes import Function, Loop, Op
from insitu.program.products import slope
from insitu.program.views import Slice
from insitu.program.windows import Span
from insitu.read.index_reader import IndexReader
from insitu.support.limits import SEARCH


def note_moves(function: Function, indices: IndexReader) -> None:
    if not indices.has_products:
        return
    moves: dict[Loop, dict[Index, set[range]]] = {}  # each with the blocks that show it
    for op in function.ops:
        offsets = [span.offset for span in _spans_of(op) if _shows_a_move(span)]
        if not offsets:
            continue
        for loop in _loops_that_repeat(op, indices):
            start, counter, step, *_ = loop.trips
            if counter and isinstance(step, int):
                for per_count in filter(None, (slope(each, counter, start) for each in offsets)):
                    blocks = moves.setdefault(loop, {}).setdefault(add(0, per_count, step), set())
                    if len(blocks) < SEARCH.view_depth:
                        blocks.add(range(op.block.start, op.block.end))
    for loop, found in moves.items():
        loop.trips = loop.trips._replace(moves=found)


def _spans_of(op: Op) -> Iterator[Span]:
    views = [*(result.view for result in op.results), *(each.inserted_at for each in op.operands)]
    return (span for view in views if isinstance(view, Slice) for span in view.box)


def _shows_a_move(span: Span) -> bool:
    """Whether its offset has a product in it, and is sure to be in bounds.

    Where an offset may be out of bounds, tiling clamps the size at 0.
    """
    is_clamped = any(symbol.clamps is not None for symbol, _ in split(span.size)[0])
    return not is_clamped and any(symbol.expansion for symbol, _ in split(span.offset)[0])


def _loops_that_repeat(op: Op, indices: IndexReader) -> Iterator[Loop]:
    """The loops in which the op runs on every trip, or else on none."""
    bounds_from = 0  # when the bounds of the loops in between are known
    for _ in range(SEARCH.view_depth):
        parent, loop = op.block.parent, op.block.loop
        if parent is None or loop is None or loop.start < parent.start or op.block.region[1:]:
            return
        if bounds_from >= loop.start:
            return
        yield loop
        if not (countings := indices.countings(parent.anchor)):
            return
        bounds_from = max(bounds_from, *(known_from(*counting) for counting in countings))
        op = parent
