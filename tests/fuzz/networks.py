"""Random programs like whole networks, for fitting: long chains of wide tensors, with skips.

Each layer takes a tensor of static shape, mostly the newest, and makes another. A sum is often
`sum * 31 + x`, so that any change of its order shows. Ordinary statements of every kind lie between.
"""

from dataclasses import replace
from math import prod

import numpy as np

from .builder import Builder, Scope
from .generator import finished
from .layers import repeated
from .loop_nests import CONVOLUTIONS, Access, generic, identity, windowed
from .memrefs import allocated, fill, to_tensor
from .ops.linalg import added, named, sum_along, transposed
from .ops.scf import if_op
from .ops.slices import concat, pad
from .outlining import call_op
from .producers import collapse, expand
from .program import Block, Function
from .rules import add_statement
from .scalars import condition, scalar
from .tensors import choose_palette, constant, empty
from .values import I32, Memref, Tensor, has_rows, spliced

_MOST_ELEMENTS = 2000
_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12)


def network_from_draws(draw_below, size, features):
    b = Builder(draw_below, size, features)
    input_seed = b.below(2**16)
    choose_palette(b)
    image = (b.pick((1, 1, 2)), b.between(1, 4), b.between(5, 13), b.between(3, 9))
    b.publish(b.argument(Tensor(b.pick((image, image, image[2:], image[1:]))), b.chance(0.5)))
    while b.budget > 0:
        _add_layer(b)
    return finished(b, input_seed)


def _is_plain(tensor):
    is_shaped = tensor.type.ranked and has_rows(tensor)
    return is_shaped and tensor.type.element == I32 and prod(tensor.shape) <= _MOST_ELEMENTS


def _add_layer(b):
    if b.chance(0.15):
        add_statement(b)
        return
    with b.statement():
        pooled = b.tensors(_is_plain) or [_weights(b, (8, 6))]
        x = pooled[0] if b.chance(0.85) else b.pick(pooled)
        x.used = True
        if b.chance(0.75):
            b.scope.pool = [other for other in b.scope.pool if other is not x]
        b.publish(_layer(b, x, _LAYERS))


def _layer(b, x, layers):
    """One that does not apply gives None."""
    return b.pick(layers)(b, x) or _activation(b, x)


def _weights(b, shape):
    if b.may_add_argument(limit=12) and b.chance(0.7):
        return b.argument(Tensor(shape), b.chance(0.3))
    return constant(b, shape)


def _other(b, shape):
    """An older tensor, which then has to last until here."""
    older = b.tensors(lambda t: _is_plain(t) and t.shape == shape)
    return b.take(older) if older and b.chance(0.8) else _weights(b, shape)


def _output(b, shape):
    """For an op that overwrites it."""
    shared = b.tensors(lambda t: _is_plain(t) and t.shape == shape, defined=False)
    return b.pick(shared) if shared and b.chance(0.3) else b.maybe_publish(empty(b, shape), 0.5)


def _accumulator(b, shape):
    if b.chance(0.15):
        return _other(b, shape)
    number, dest = scalar(b), _output(b, shape)
    return named(b, "fill", [number], dest, lambda f: np.full(shape, f[number]))


def _activation(b, x):
    """It may also read a skip, a bias, its indices, or an element of some tensor."""
    inputs = [Access(x, identity(x.rank))]
    if b.chance(0.5):
        loops = range(x.rank)
        if b.chance(0.4):
            loops = b.shuffled(loops)[: b.between(0, x.rank)]
        other = _other(b, tuple(x.shape[loop] for loop in loops))
        inputs.append(Access(other, [({loop: 1}, 0) for loop in loops]))
    dest = x if b.chance(0.15) else _output(b, x.shape)
    captured = _other(b, x.shape) if b.chance(0.1) else None
    outputs = [Access(dest, identity(x.rank))]
    is_update = dest.defined and b.chance(0.3)
    return generic(b, x.shape, inputs, outputs, is_update, b.chance(0.25), captured)[0]


def _arith(b, x):
    name, apply = b.pick((("addi", np.add), ("muli", np.multiply), ("subi", np.subtract)))
    y = x if b.chance(0.2) else _other(b, x.shape)
    if b.chance(0.5):
        return b.op(f"arith.{name} {x}, {y.typed}", x.type, lambda f: apply(f[x], f[y]))
    return named(b, name[:-1], [x, y], _output(b, x.shape), lambda f: apply(f[x], f[y]))


def _widened(b, x):
    """Through tensors of other element types."""
    wide, bits = (replace(x.type, element=name) for name in ("i64", "i1"))
    y = _other(b, x.shape)
    less = b.op(f"arith.cmpi slt, {x}, {y.typed}", bits, lambda f: f[x] < f[y])
    text = f"arith.select {less}, {x}, {y} : {bits}, {x.type}"
    least = b.op(text, x.type, lambda f: np.where(f[less], f[x], f[y]))
    long = b.op(f"arith.extsi {least.typed} to {wide}", wide, lambda f: f[least])
    return b.op(f"arith.trunci {long.typed} to {x.type}", x.type, lambda f: f[long])


def _two_results(b, x):
    """The second is turned round, or is a sum."""
    loops = b.shuffled(range(x.rank))[: x.rank - b.below(2)]
    shape = tuple(x.shape[loop] for loop in loops)
    outputs = [
        Access(_accumulator(b, x.shape), identity(x.rank)),
        Access(_accumulator(b, shape), [({loop: 1}, 0) for loop in loops]),
    ]
    results = b.shuffled(generic(b, x.shape, [Access(x, identity(x.rank))], outputs, True))
    if results[0].shape == results[1].shape and b.chance(0.6):
        return named(b, "sub", results, _output(b, x.shape), lambda f: np.subtract(*f.all(results)))
    b.maybe_publish(results[1], 0.6)
    return results[0] if results[0].rank else results[1]


def _dense(b, x, width=None):
    width, last = width or b.pick((*_SIZES, 16, 24)), x.rank - 1
    shape = (*x.shape[:-1], width)
    if prod(shape) > _MOST_ELEMENTS:
        return None
    weights, dest = _other(b, (x.shape[-1], width)), _accumulator(b, shape)
    if x.rank == 2 and b.chance(0.6):
        return named(b, "matmul", [x, weights], dest, lambda f: f[dest] + f[x] @ f[weights])
    rows, columns, inner = identity(last), ({last: 1}, 0), ({x.rank: 1}, 0)
    inputs = [Access(x, [*rows, inner]), Access(weights, [inner, columns])]
    return generic(b, (*shape, x.shape[-1]), inputs, [Access(dest, identity(x.rank))], True)[0]


def _bottleneck(b, x):
    wide = _dense(b, x, 3 * x.shape[-1])
    return wide and _dense(b, _activation(b, wide), x.shape[-1])


def _stencil(b, x):
    """A window along one axis, with a stride, a dilation and an offset. Some rows may go unread."""
    axis, taps = b.below(x.rank), b.between(1, 3)
    stride, dilation, offset = b.between(1, 3), b.between(1, 2), b.below(2)
    size = (x.shape[axis] - offset - dilation * (taps - 1) - 1) // stride + 1
    if size < 1:
        return None
    shape, rows = spliced(x.shape, axis, size), identity(x.rank)
    inputs = [
        Access(x, spliced(rows, axis, ({axis: stride, x.rank: dilation}, offset))),
        Access(_weights(b, (taps,)), [({x.rank: 1}, 0)]),
    ]
    outputs = [Access(_accumulator(b, shape), rows)]
    return generic(b, (*shape, taps), inputs, outputs, True, b.chance(0.2))[0]


def _gathered(b, x):
    """With no sum: every second row, the rows in reverse, or one row again and again."""
    axis = b.below(x.rank)
    size = x.shape[axis]
    ways = [(({axis: 2}, 0), (size + 1) // 2), (({axis: -1}, size - 1), size), (({}, size - 1), 3)]
    subscript, length = b.pick(ways)
    shape, rows = spliced(x.shape, axis, length), identity(x.rank)
    inputs = [Access(x, spliced(rows, axis, subscript))]
    return generic(b, shape, inputs, [Access(_output(b, shape), rows)], False)[0]


def _convolution(b, x):
    if x.rank != 4:
        return None
    if b.chance(0.6):
        x = pad(b, x, *([0, 0, b.below(3), b.below(3)] for _ in range(2)))
    name = b.pick(list(CONVOLUTIONS))
    if "ngchw" not in name:
        return windowed(b, name, x, _weights, _accumulator)
    groups = 2 - x.shape[1] % 2
    made = windowed(b, name, _expanded(b, x, 1, groups), _weights, _accumulator)
    return made and collapse(b, made, 1)


def _pad(b, x):
    widths = ([b.pick((0, 0, 1, 2, 5)) for _ in x.shape] for _ in range(2))
    is_small = prod(size + 4 for size in x.shape) <= _MOST_ELEMENTS
    return pad(b, x, *widths, computed=b.chance(0.1)) if is_small else None


def _expanded(b, x, axis, outer):
    return expand(b, x, axis, outer, x.shape[axis] // outer)


def _reshape(b, x):
    if x.rank > 1 and (x.rank > 3 or b.chance(0.5)):
        return collapse(b, x, b.below(x.rank - 1))
    axis = b.below(x.rank)
    return _expanded(b, x, axis, b.pick([n for n in _SIZES if x.shape[axis] % n == 0]))


def _slice(b, x):
    """It may drop a dimension of size 1."""
    offsets = [b.below(min(size, 3)) * b.chance(0.5) for size in x.shape]
    strides = [b.pick((1, 1, 1, 2, 3)) for _ in x.shape]
    most = [len(range(*each)) for each in zip(offsets, x.shape, strides, strict=True)]
    sizes = [b.between(1, size) if b.chance(0.3) else size for size in most]
    is_dropped = 1 in sizes and x.rank > 1 and b.chance(0.5)
    type = Tensor(spliced(sizes, sizes.index(1)) if is_dropped else tuple(sizes))
    window = tuple(
        slice(first, first + step * size, step)
        for first, size, step in zip(offsets, sizes, strides, strict=True)
    )
    text = f"tensor.extract_slice {x}{offsets} {sizes} {strides} : {x.type} to {type}"
    return b.op(text, type, lambda f: f[x][window].reshape(type.shape))


def _transpose(b, x):
    return transposed(b, x, _output) if x.rank > 1 else None


def _concat(b, x):
    axis = b.below(x.rank)
    parts = [_layer(b, x, _SAME_SHAPE), x if b.chance(0.4) else _layer(b, x, _SAME_SHAPE)]
    if b.chance(0.3):
        parts.append(_weights(b, spliced(x.shape, axis, b.between(1, 3))))
    return concat(b, b.shuffled(parts), axis)


def _normalization(b, x):
    axis = b.below(x.rank)
    rows = identity(x.rank)
    sums = _accumulator(b, spliced(x.shape, axis))
    if b.chance(0.5):
        sums = sum_along(b, x, axis, sums)
    else:
        (sums,) = generic(b, x.shape, [Access(x, rows)], [Access(sums, spliced(rows, axis))], True)
    inputs = [Access(x, rows), Access(sums, spliced(rows, axis))]
    return generic(b, x.shape, inputs, [Access(_output(b, x.shape), rows)], False)[0]


def _chain(b, x):
    """Some layers that keep the shape. Often the last also needs the first again."""
    first = y = _layer(b, x, _SAME_SHAPE)
    for _ in range(b.between(1, 2)):
        y = _layer(b, y, _SAME_SHAPE)
    if b.chance(0.4):
        return y
    return added(b, first, y, _output(b, x.shape))


def _loop(b, x):
    return repeated(b, x, b.between(0, 3), _chain)


def _branch(b, x):
    test, arms = condition(b), []
    for is_idle in (False, b.chance(0.5)):
        with b.region() as arm:
            b.terminate("scf.yield", [x if is_idle else _chain(b, x)])
        arms.append(arm)
    return if_op(b, test, [x.type], *arms)[0]


def _call(b, x):
    callee = Function(b.name("layer"), [x.type], [x.type], body=Block([b.value(x.type)]))
    with b.enter(Scope(callee.body, callee, depth=0)):
        b.terminate("return", [_chain(b, callee.body.arguments[0])])
    b.functions.append(callee)
    return call_op(b, callee, [x])[0]


def _from_memory(b, x):
    """A layer reads a memref, which changes before the next layer runs."""
    memref = allocated(b, Memref(x.shape))
    tensor = to_tensor(b, memref, "restrict")
    y = added(b, x, tensor, empty(b, x.shape))
    fill(b, memref)
    return _chain(b, y)


_SAME_SHAPE = (_activation, _activation, _arith, _widened, _normalization, _bottleneck)
_LAYERS = (
    *_SAME_SHAPE,
    *(_convolution,) * 5,
    *(_stencil, _reshape, _chain) * 2,
    *(_dense, _two_results, _gathered, _pad, _slice, _transpose, _concat),
    *(_loop, _branch, _call, _from_memory),
)
