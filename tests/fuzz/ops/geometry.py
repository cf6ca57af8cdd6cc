"""Windows that overlap where they seem not to, and tensors that are unusual in other ways."""

from dataclasses import replace

import numpy as np

from ..checksums import checksum
from ..producers import collapse, expand
from ..program import unused
from ..rules import statement, update, updated
from ..scalars import binary, compare, index, wrapped
from ..tensors import any_shape, any_tensor, cast, dynamic_sizes, splat, tensor_of
from ..values import Extent, Index, Tensor, has_rows, is_static, spliced
from ..windows import extract_slice, insert_slice, window_at
from .scf import if_op


def rows(b, tensor, offset, count, stride=1):
    shape = spliced(tensor.shape, 0, count)
    offsets, strides = spliced([0] * tensor.rank, 0, offset), spliced([1] * tensor.rank, 0, stride)
    return window_at(b, offsets, shape, strides, shape)


def _rows_that_may_repeat(b, tensor):
    """A window whose stride is 0 on some runs or all, and the rows that it names."""
    room = tensor.shape[0]
    count = room if b.chance(0.4) else b.between(1, room)
    offset = b.between(0, room - count)
    stride = b.pick((0, b.constant(0), index(b, 1, varying=1), index(b, 1, varying=1)))
    return rows(b, tensor, offset, count, stride), lambda f: offset + f[stride] * np.arange(count)


@statement("zero_strides", weight=4)
def repeat_row(b):
    source = any_tensor(b, has_rows)
    if source is None:
        return None
    window, numbers = _rows_that_may_repeat(b, source)
    type = Tensor(window.shape)
    text = f"tensor.extract_slice {source}{window} : {source.type} to {type}"
    part = b.op(text, type, lambda f: f[source][numbers(f)])
    return updated(b, part) if b.chance(0.7) else part


@update("zero_strides", weight=3)
def insert_equal_rows(b, dest):
    """The rows are equal, so it does not matter which one is written last."""
    if not has_rows(dest):
        return None
    window, numbers = _rows_that_may_repeat(b, dest)
    part = splat(b, window.shape)
    if b.chance(0.5):
        part = binary(b, "addi", part, part)

    def evaluate(f):
        array = f[dest].copy()
        array[numbers(f)] = f[part]
        return array

    text = f"tensor.insert_slice {part} into {dest}{window} : {part.type} into {dest.type}"
    return b.op(text, dest.type, evaluate)


def update_twin_window(b, disguised):
    """Updates a row at `disguised(offset)`, while the row at `offset` is still needed."""
    source = any_tensor(b, has_rows)
    if source is None:
        return None
    offset = index(b, source.shape[0] - 1, varying=0.9)
    kept = extract_slice(b, source, rows(b, source, offset, 1))
    window = rows(b, source, disguised(offset), 1)
    changed = updated(b, extract_slice(b, source, window))
    return insert_slice(b, changed, source, window) if b.chance(0.4) else changed, checksum(b, kept)


@statement("wrapping", weight=3)
def update_at_wrapped_offset(b):
    return update_twin_window(b, lambda offset: wrapped(b, offset))


def _through_units(b, tensor):
    """The same tensor, by way of another shape."""
    kind = b.below(3)
    if kind == 0 and tensor.rank:
        axis = b.below(tensor.rank)
        return collapse(b, expand(b, tensor, axis, *b.shuffled([1, tensor.shape[axis]])), axis)
    if kind == 1 and is_static(tensor):
        hidden = Tensor(tuple(Extent(size, size) for size in tensor.shape))
        return cast(b, cast(b, tensor, hidden), tensor.type)
    return tensor


@update("tiles", weight=3, nests=True)
def update_by_other_route(b, dest):
    """A tile is cut out in one step or two, and goes back in one or two, perhaps a row further."""
    if not has_rows(dest):
        return None
    room = dest.shape[0]
    height = b.between(1, room)
    count = b.between(1, height)
    first, second = index(b, room - height), index(b, height - count)
    offset = binary(b, "addi", first, second, Index(0, room - count))
    outer = rows(b, dest, first, height)
    band = b.maybe_publish(extract_slice(b, dest, outer))
    inner, direct = rows(b, band, second, count), rows(b, dest, offset, count)
    if b.chance(0.2):
        direct = rows(b, dest, index(b, room - count), count)
    cut, put = (b.pick((inner, direct)) for _ in range(2))
    source = _through_units(b, band if cut is inner else dest)
    is_thin = count == 1 and dest.rank > 1
    if is_thin and b.chance(0.5):
        tile = updated(
            b, b.maybe_publish(extract_slice(b, source, replace(cut, shape=cut.shape[1:])))
        )
        tile = expand(b, tile, 0, *cut.shape[:2])
    else:
        tile = updated(b, _through_units(b, b.maybe_publish(extract_slice(b, source, cut))))
    if is_thin and b.chance(0.5):
        tile, put = collapse(b, tile, 0), replace(put, shape=put.shape[1:])
    if put.offsets is direct.offsets:
        return insert_slice(b, tile, dest, put)
    return insert_slice(b, insert_slice(b, tile, band, put), dest, outer)


@update("shared_windows", weight=4, nests=True)
def forall_with_twins(b, dest):
    """Two iterations insert each row. Both compute it from the init, so they agree."""
    if not has_rows(dest):
        return None
    count = b.between(1, min(3, dest.shape[0]))
    with b.region([Index(0, count - 1), Index(0, 1), dest.type], parallel=True) as body:
        position, twin, out = body.arguments
        b.scope.depth += 1
        window = rows(b, dest, position, 1)
        tile = extract_slice(b, dest, window)
        tile = binary(b, "addi", tile, tile) if b.chance(0.4) else updated(b, tile)
        body.results = [tile]
        insert = (
            f"tensor.parallel_insert_slice {tile} into {out}{window} : {tile.type} into {out.type}"
        )
        b.write(f"scf.forall.in_parallel {{\n  {insert}\n}}")

    def evaluate(f):
        array = f[dest]
        for row in range(count):
            array = window.written(f, array, *body(f, row, 0, f[dest]))
        return array

    text = f"scf.forall ({position}, {twin}) in ({count}, 2) shared_outs({out} = {dest}) -> ({dest.type}) {body}"
    return b.op(text, dest.type, evaluate)


@statement("poison", weight=1)
def poison_on_untaken_branch(b):
    tensor = any_tensor(b)
    if has_rows(tensor) and b.chance(0.5):
        size = Extent(tensor.shape[0], tensor.shape[0])
        tensor = cast(b, tensor, Tensor(spliced(tensor.shape, 0, size)))
    poison = b.op(f"ub.poison : {tensor.type}", str(tensor.type), unused)
    always, blocks = compare(b, "slt", index(b, 2), b.constant(3)), []
    for value in (tensor, poison):
        with b.region() as block:
            b.terminate("scf.yield", [value])
        blocks.append(block)
    return if_op(b, always, [tensor.type], *blocks)


@statement("memory_spaces", weight=3)
def copy_to_other_space(b):
    source = tensor_of(b, any_shape(b))
    type = Tensor(source.shape)
    text = f"bufferization.alloc_tensor({dynamic_sizes(b, source.shape)}) {{memory_space = {b.pick((1, 3))} : i64}} : {type}"
    dest = b.op(text, str(type), unused)
    text = f"linalg.copy ins({source.typed}) outs({dest.typed}) -> {type}"
    return b.op(text, type, lambda f: f[source])
