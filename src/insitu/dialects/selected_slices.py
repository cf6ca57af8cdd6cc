"""Sees the `insert_slice` in PyTorch's export of `cache[layer] = new`, which is a select.

    %mask = linalg.generic ...            // arange(layers) == layer
    %wide = linalg.generic ins(%new)      // a broadcast along the layers
    linalg.generic ins(%mask, %wide, %cache) outs(%empty)    // arith.select

Taken as written, that reads the old layer, so an update of the layer could not be in place.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from insitu.dialects.declare import Op, Reader, Rewriter
from insitu.program.marks import marks_of
from insitu.program.models import PATCH, Model
from insitu.program.nodes import Operand, Value
from insitu.program.types import Shape
from insitu.program.views import Reshape, Slice
from insitu.read.index_reader import dense_slice, kept_dims
from insitu.rewriting.view_ops import subview
from insitu.support.bindings import IrOperation
from insitu.support.editing import children_of, entry_of, producer_of
from insitu.support.op_builder import EQUAL


class Selection(NamedTuple):
    """A select that only puts `part` into one window of a tensor."""

    part: Value
    window: Slice
    helpers: Sequence[Op]  # make the mask and the broadcast, which an insertion does not need


def find_selection(op: Op, ir: Any) -> Selection | None:
    """The insertion that a linalg op amounts to, if any. Its operands' `indexing` must be set."""
    if not _is_plain_select(op):
        return None
    mask, wide, whole, _ = (operand.value for operand in op.operands)
    maps, shape = op.anchor.attributes["indexing_maps"], whole.type.shape or ()
    long = _long_dims(mask)
    if len(long) != 1 or maps[3].value != ir.AffineMap.get_identity(len(shape)):
        return None
    index = maps[0].value.results[long[0]]
    if not isinstance(index, ir.AffineDimExpr) or (chosen := _one_hot(mask, ir)) is None:
        return None
    (position, helpers), axis, broadcast = chosen, index.position, wide.op
    if not (0 <= position < (shape[axis] or 0) and broadcast and broadcast.permutes):
        return None
    part, sources = broadcast.operands[0].value, broadcast.permutes.dims
    others = [sources[dim] for dim in _long_dims(whole) if dim != axis]
    window = _window(shape, axis, position, part)
    if window is None or others != _long_dims(part):
        return None
    return Selection(part, window, [*helpers, broadcast])


def describe_selection(op: Op, reader: Reader, selection: Selection) -> None:
    """Gives the op the two operands of an insertion, in place of its own four."""
    whole = op.operands[2].value
    for operand in reversed(op.operands):
        operand.value.uses.pop()  # This op is the latest user.
    source, destination = op.operands = [Operand(op, 1, selection.part), Operand(op, 2, whole)]
    for operand in op.operands:
        operand.value.uses.append(operand)
    reader.apply_effect(destination, PATCH)
    op.destination = destination
    op.detail = source.inserted_at = destination.window = selection.window
    destination.skips = (selection.window,)
    for helper in selection.helpers:
        helper.model = _as_pure(helper.model)


def lower_selection(op: Op, b: Rewriter) -> None:
    (source, whole), window = op.operands, op.detail
    columns = window.offsets, window.sizes, window.strides
    b.insert(source, lambda: subview(b, b.buffer(whole), b.type_of(whole), window.dims, *columns))


@cache
def _as_pure(model: Model) -> Model:
    """With this model, an op is left out if nothing uses its result."""
    return model if model.traits.pure else replace(model, traits=replace(model.traits, pure=True))


def _is_plain_select(op: Op) -> bool:
    """Whether it selects between two tensors of its result's type, element by element."""
    if not (len(op.operands) == op.arity == 4 and len(op.results) == 1):
        return False
    mask, wide, whole, output = op.operands
    broadcast, empty, type_ = wide.value.op, output.value.op, op.results[0].type
    if not (broadcast and broadcast.permutes and empty and empty.name == "tensor.empty"):
        return False
    if not wide.indexing == whole.indexing == output.indexing is not None:
        return False
    if not (wide.value.type == whole.value.type == type_ and mask.value.type.is_static):
        return False
    if not type_.is_static or 0 in (type_.shape or ()):
        return False
    steps = _chain(op, "arith.select")
    return bool(steps) and list(steps[0].operands) == list(entry_of(op.anchor).arguments)[:3]


def _one_hot(mask: Value, ir: Any) -> tuple[int, list[Op]] | None:
    """The one position at which the mask is set, and the ops that compute the mask."""
    test = mask.op
    if test is None or not len(test.operands) == test.arity == 2:
        return None
    (counted, output), steps = test.operands, _chain(test, "arith.cmpi")
    if not (steps and counted.indexing == output.indexing is not None):
        return None
    element, wanted = steps[0].operands
    constant = producer_of(wanted)
    is_equality = steps[0].attributes["predicate"].value == EQUAL
    if not (is_equality and element == entry_of(test.anchor).arguments[0]):
        return None
    numbers = counted.value
    if isinstance(numbers.view, Reshape) and numbers.source is not None:
        numbers = numbers.source.value
    if constant is None or constant.name != "arith.constant":
        return None
    if not (numbers.op and _is_iota(numbers.op, ir)):
        return None
    return constant.attributes["value"].value, [numbers.op, test]


def _is_iota(op: Op, ir: Any) -> bool:
    """Whether its result is 0, 1, 2 and so on, in a type that is too wide to wrap."""
    if op.arity != 1 or not (steps := _chain(op, "linalg.index", "arith.index_cast")):
        return False
    is_in_order = op.anchor.attributes["indexing_maps"][0].value == ir.AffineMap.get_identity(1)
    return bool(is_in_order and steps[1].result.type == ir.IntegerType.get_signless(64))


def _chain(op: Op, *names: str) -> list[IrOperation]:
    """The body of an unmarked generic, if it is just these ops, each feeding the next."""
    if op.name != "linalg.generic" or marks_of(op):
        return []
    body = children_of(op.anchor)
    if [step.name for step in body] != [*names, "linalg.yield"]:
        return []
    is_chained = all(list(after.operands) == [step.result] for step, after in pairwise(body))
    return body if is_chained else []


def _long_dims(value: Value) -> list[int]:
    """The dimensions whose size is not 1."""
    return [dim for dim, size in enumerate(value.type.shape or ()) if size != 1]


def _window(shape: Shape, axis: int, position: int, part: Value) -> Slice | None:
    """The window at that position, if the part has its shape but for dimensions of size 1."""
    sizes = tuple(1 if dim == axis else size or 0 for dim, size in enumerate(shape))
    offsets = [position if dim == axis else 0 for dim in range(len(shape))]
    wanted = part.type.shape or ()
    dims = kept_dims(sizes, wanted)
    if tuple(sizes[dim] for dim in dims) != wanted:
        return None
    return replace(dense_slice(offsets, sizes, sizes), dims=dims, shape=wanted)
