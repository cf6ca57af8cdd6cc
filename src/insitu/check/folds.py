"""Checks that a folded constant holds what the ops that it stands for would have computed.

Invariant: the planner's reading of those ops is not used. Elements of the result are traced back to
the constant twice, by the recipe and by each op's own offsets, maps or tiles, and must arrive at
one place. All are traced if they are few, and otherwise some that are spread over the tensor.
"""

from collections.abc import Iterable, Sequence
from math import prod

from insitu.check.addresses import Indices, in_row_major_order, of_maps, of_slice
from insitu.check.faults import fault_of
from insitu.check.replay import Replay
from insitu.plan.edits import Fold
from insitu.program.nodes import Op, Value
from insitu.program.rearrangements import Rearrangement
from insitu.program.views import Cast, Reshape, Slice
from insitu.rewriting.pack_loops import tiling_of

TRACED = 64
SCATTER = 1_000_000_007  # a prime, so that its multiples fall all over any shape


def check_folds(replay: Replay) -> None:
    for op, fold in replay.edits.folds.items():
        shape = _shape(op.results[0])
        count = prod(shape)
        positions = {n * SCATTER % count for n in range(TRACED)} | {count - 1} if count else ()
        if not positions or not all(_agree(fold, shape, position) for position in positions):
            raise fault_of(op, "is folded to a constant that has other elements")


def only_moves_elements(op: Op, replay: Replay) -> bool:
    """Whether it does nothing but give a result, which no memref of the input need hold."""
    is_move = op.permutes is not None or op.model.traits.rearranges is not None
    return is_move and bool(op.results) and not any(map(replay.is_demanded, op.operands))


def _shape(value: Value) -> list[int]:
    """With 0 for a size that is not static."""
    return [0] if value.type.shape is None else [size or 0 for size in value.type.shape]


def _reshaped(element: Indices, shape: Indices, other: Indices) -> Indices | None:
    """The element of `other` that is as far along in row-major order."""
    return in_row_major_order(other, shape)(element) if prod(shape) == prod(other) else None


def _agree(fold: Fold, shape: Indices, position: int) -> bool:
    element = in_row_major_order(shape, [prod(shape)])([position])
    constant, steps = fold.recipe
    said = _by_steps(steps, element, shape, _shape(constant.results[0]))
    op, real = fold.at, list(element)
    while not op.model.traits.constant:
        earlier = _by_op(op, real)
        if earlier is None or (maker := op.operands[0].value.op) is None:
            return False
        op, real = maker, list(earlier)
    return op is constant and said is not None and list(said) == real


def _by_steps(
    steps: Sequence[Rearrangement], element: Indices, shape: Indices, first: Indices
) -> Indices | None:
    for before, window, order in reversed(steps):
        turned = _reshaped(element, shape, [len(window[dim]) for dim in order])
        if turned is None or sorted(order) != list(range(len(before))):
            return None
        element, shape = [span[turned[order.index(d)]] for d, span in enumerate(window)], before
    return _reshaped(element, shape, first)


def _by_op(op: Op, element: Indices) -> Indices | None:
    """The element of the op's first operand that becomes this one of its result."""
    if len(op.results) != 1 or not op.operands:
        return None
    source, result = op.operands[0], op.results[0]
    before, after = _shape(source.value), _shape(result)
    view = result.view if result.source is source and not source.writes else None
    if isinstance(view, Slice):
        return None if None in (*view.offsets, *view.strides) else of_slice(view)(element)
    if prod(before) != prod(after):
        return None
    if isinstance(view, Reshape | Cast):
        return _reshaped(element, after, before)
    if op.permutes is not None:
        origins = of_maps(op, op.permutes, tuple(before), tuple(after))
        return origins(element) if origins else None
    if op.name == "linalg.pack":
        return _from_tiles(element, after[len(before) :], *tiling_of(op.anchor, len(before)))
    if op.name == "linalg.unpack":
        return _to_tiles(element, before[len(after) :], *tiling_of(op.anchor, len(after)))
    return None


def _from_tiles(element: Indices, tiles: Indices, outer: Indices, inner: Iterable[int]) -> Indices:
    plain = [element[outer.index(dim)] for dim in range(len(outer))]
    for dim, size, within in zip(inner, tiles, element[len(outer) :], strict=True):
        plain[dim] = plain[dim] * size + within
    return plain


def _to_tiles(element: Indices, tiles: Indices, outer: Indices, inner: Indices) -> Indices:
    sizes = dict(zip(inner, tiles, strict=True))
    return [element[d] // sizes.get(d, 1) for d in outer] + [element[d] % sizes[d] for d in inner]
