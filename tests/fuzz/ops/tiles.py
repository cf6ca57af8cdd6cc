"""Tiled updates: extract_slice, compute, insert_slice, in a row, a loop or an `scf.forall`."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..checksums import with_leftovers
from ..producers import source_of
from ..rules import add_statements, update, updated
from ..scalars import binary, index, linear
from ..tensors import tensor_of
from ..values import (
    Extent,
    Index,
    Tensor,
    has_elements,
    known,
    listed,
    low,
    spliced,
    types_of,
)
from ..windows import any_window, extract_slice, insert_slice, is_sliceable, window_at
from .scf import assignments, for_op


def _band(b, tensor, axis, offset, size, stride=1):
    """A window that is whole along every other axis."""
    offsets, strides = (
        spliced([0] * tensor.rank, axis, offset),
        spliced([1] * tensor.rank, axis, stride),
    )
    return window_at(b, offsets, spliced(tensor.shape, axis, size), strides)


def _new_tile(b, source, window):
    """A defined tile, most often computed into the window of `source`."""
    if b.chance(0.25):
        return source_of(b, window.shape)
    tile = b.maybe_publish(extract_slice(b, source, window))
    add_statements(b, most=2, probability=0.2)
    return tile if tile.defined and b.chance(0.07) else b.maybe_publish(updated(b, tile))


@update("tiles", weight=5, nests=True)
def update_tile(b, dest):
    if not is_sliceable(dest):
        return None
    window = any_window(b, dest.shape)
    return insert_slice(b, _new_tile(b, dest, window), dest, window)


@update("tiles", weight=3, nests=True, overwrites=True)
def update_disjoint_tiles(b, dest):
    """The tiles cover the tensor. Each is cut from the original or from the latest version."""
    axis = b.below(dest.rank)
    if not has_elements(dest) or not isinstance(size := known(dest.shape[axis]), int) or size < 2:
        return None
    if b.chance(0.25):
        windows = [_band(b, dest, axis, start, (size + 1 - start) // 2, 2) for start in (0, 1)]
    else:
        cuts = sorted({0, size, b.between(1, size - 1), b.between(1, size - 1)})
        windows = [_band(b, dest, axis, start, stop - start) for start, stop in pairwise(cuts)]
    windows = b.shuffled(windows)
    early = {window: _new_tile(b, dest, window) for window in windows if b.chance(0.4)}
    result = dest
    for window in windows:
        tile = early.get(window) or _new_tile(b, dest if b.chance(0.4) else result, window)
        result = insert_slice(b, tile, result, window, completes=window is windows[-1])
    return result


def _tile_source(b, own, init):
    """Where a loop cuts its tiles from: its own argument, its init, or another tensor."""
    if not b.chance(0.4):
        return own
    return init if b.chance(0.6) else tensor_of(b, init.shape, exact=True)


@update("tile_loops", weight=5, nests=True, overwrites=True)
def tile_loop(b, dest):
    if not has_elements(dest):
        return None
    axis = b.below(dest.rank)
    room = low(dest.shape[axis])
    size = b.between(1, min(room, 2))
    if dest.defined:
        step, shift = b.between(1, 2), b.below(min(2, room - size + 1))
        count = min(4, (room - size - shift) // step + 1)
    elif known(dest.shape[axis]) == room and room % size == 0 and room // size <= 4:
        step, shift, count = size, 0, room // size
    else:
        return None
    # Either the induction variable is the offset, or the offset is computed from it.
    is_direct = b.chance(0.5)
    start, stride = (shift, step) if is_direct else (0, 1)
    end = start + count * stride
    stop = index(b, end, varying=1) if dest.defined and b.chance(0.25) else b.constant(end)
    with b.region([Index(start, end - stride), dest.type]) as body:
        position, own = body.arguments
        b.publish(position)
        b.maybe_publish(own, 0.3)
        offset = position if is_direct else linear(b, position, step, shift)
        window = read = _band(b, dest, axis, offset, size)
        if b.chance(0.25):
            read = replace(
                window, offsets=spliced(window.offsets, axis, _neighbour(b, offset, room - size))
            )
        tile = _new_tile(b, _tile_source(b, own, dest), read)
        b.terminate("scf.yield", [insert_slice(b, with_leftovers(b, tile), own, window)])
    return for_op(b, stop, [dest], body, [Tensor(dest.shape)], start, stride)[0]


def _neighbour(b, offset, most):
    """An offset at which another trip writes."""
    shifts = [-1] * (offset.type.low > 0) + [1] * (offset.type.high < most)
    return linear(b, offset, 1, b.pick(shifts)) if shifts else b.between(0, most)


@update("forall", weight=5, nests=True, overwrites=True)
def forall(b, dest):
    """Iterations write disjoint windows, and read no other part of a shared output."""
    if not has_elements(dest):
        return None
    axes = b.shuffled(range(dest.rank))[: 1 + b.chance(0.25)]
    sizes = {axis: b.between(1, min(2, low(dest.shape[axis]))) for axis in axes}
    counts = [min(4, low(dest.shape[axis]) // sizes[axis]) for axis in axes]
    covers = all(known(dest.shape[a]) == sizes[a] * n for a, n in zip(axes, counts, strict=True))
    if not (dest.defined or covers):
        return None
    stops = [index(b, n, varying=1) if dest.defined and b.chance(0.15) else n for n in counts]
    inits = [dest]
    if b.chance(0.2):
        inits.append(tensor_of(b, dest.shape, exact=True))
    types = [*(Index(0, n - 1) for n in counts), *(init.type for init in inits)]
    with b.region(types, parallel=True) as body:
        positions, outs = body.arguments[: len(axes)], body.arguments[len(axes) :]
        b.scope.depth += len(axes) - 1
        b.publish(*positions)
        starts = {a: linear(b, i, sizes[a], 0) for a, i in zip(axes, positions, strict=True)}
        offsets = [starts.get(axis, 0) for axis in range(dest.rank)]
        window = window_at(b, offsets, [sizes.get(a, dim) for a, dim in enumerate(dest.shape)])
        add_statements(b, most=2, probability=0.4)
        tiles = [
            _new_tile(b, _tile_source(b, *pair), window) for pair in zip(outs, inits, strict=True)
        ]
        body.results = [with_leftovers(b, tiles[0]), *tiles[1:]]
        inserts = "".join(
            f"\n  tensor.parallel_insert_slice {tile} into {out}{window} : {tile.type} into {out.type}"
            for tile, out in zip(body.results, outs, strict=True)
        )
        b.write(f"scf.forall.in_parallel {{{inserts}\n}}")

    def evaluate(f):
        arrays = f.all(inits)
        for point in np.ndindex(f.all(stops)):
            tiles = body(f, *point, *f.all(inits))
            arrays = [window.written(f, *pair) for pair in zip(arrays, tiles, strict=True)]
        return arrays

    text = f"scf.forall ({listed(positions)}) in ({listed(stops)}) shared_outs({assignments(outs, inits)}) -> ({types_of(inits)}) {body}"
    first, *others = b.ops(text, [Tensor(dest.shape)] * len(inits), evaluate)
    b.publish(*others)
    return first


def _multiple(b, position, size, shift=0):
    """`(position + shift) * size`, in one of its spellings."""
    type = Index(
        (position.type.low + shift) * size.type.low, (position.type.high + shift) * size.type.high
    )
    if "affine" not in b.features and b.chance(0.4):  # An affine loop's counter is no symbol.
        text = f"affine.apply affine_map<(d0)[s0] -> (d0 * s0 + {shift} * s0)>({position})[{size}]"
        return b.op(text, type, lambda f: (f[position] + shift) * f[size])
    return binary(b, "muli", *b.shuffled([linear(b, position, 1, shift), size]), type)


@update("tile_loops", weight=4, nests=True)
def tiles_of_run_time_size(b, dest):
    """Each is cut from the original. It may be too long, or be cut where its neighbour goes."""
    if not has_elements(dest) or (room := low(dest.shape[0])) < 2:
        return None
    excess, shift = (int(room > 2 and b.chance(0.15)) for _ in range(2))
    most = 2 if room - excess >= 4 + 2 * shift else 1
    count = min(3, (room - excess) // most - shift)
    step = index(b, most, varying=1)
    size = linear(b, step, 1, excess)
    if b.chance(0.3):
        pair = b.shuffled([size, index(b, most, varying=1)])
        text = f"arith.minsi {listed(pair)} : index"
        size = b.op(text, Index(0, size.type.high), lambda f: min(f.all(pair)))
    extent, shifts = Extent(size.type.low, size.type.high, size), b.shuffled([0, shift])

    def with_tile(position, into):
        cut, put = (_band(b, dest, 0, _multiple(b, position, step, n), extent) for n in shifts)
        tile = _new_tile(b, dest, replace(cut, shape=put.shape))
        return insert_slice(b, tile, into, put)

    if count < 1 or b.chance(0.4):
        result = dest
        for number in b.shuffled(range(count)):
            result = with_tile(b.constant(number), result)
        return result
    with b.region([Index(0, count - 1), dest.type]) as body:
        b.terminate("scf.yield", [with_tile(*body.arguments)])
    return for_op(b, b.constant(count), [dest], body, [Tensor(dest.shape)])[0]
