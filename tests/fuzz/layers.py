"""Random programs like a model's layers, with enough linalg ops and elements for a schedule.

Each layer takes a matrix, mostly the newest, and makes another. Fills and empty tensors are shared
between layers, as they are after `cse`. Some ordinary statements, all on tensors, lie between.
"""

from .builder import Builder
from .checksums import with_leftovers
from .generator import finished
from .ops.generic import elementwise
from .ops.linalg import added, named, named_elementwise, sum_along
from .ops.scf import iterate
from .ops.slices import concat, pad
from .rules import add_statement
from .scalars import scalar
from .tensors import empty, spelled_as, tensor_of
from .values import I32, Extent, Index, Tensor, fits, high, is_static_shape, spliced
from .windows import extract_slice, insert_slice, is_sliceable, window_of_shape

_BETWEEN = frozenset({"calls", "elements", "generic", "linalg", "scf_if", "slices"})
_LARGEST = 12


def layers_from_draws(draw_below, size):
    b = Builder(draw_below, size, _BETWEEN)
    input_seed = b.below(2**16)
    m, n, k = (b.pick((4, 6, 8, 5, 7)) for _ in range(3))
    b.palette = [(m, n), (n, k), (m, m)]
    b.shared_argument(Tensor((Extent(1, m) if b.chance(0.3) else m, n)))
    while b.budget > 0:
        _add_layer(b)
    return finished(b, input_seed)


def _add_layer(b):
    if b.chance(0.1):
        add_statement(b)
        return
    with b.statement():
        matrices = b.tensors(lambda t: t.rank == 2 and max(map(high, t.shape)) <= _LARGEST)
        x = b.take(matrices) if matrices else _weights(b, b.palette[0])
        b.publish(b.pick(_LAYERS)(b, x))


def _weights(b, shape):
    if is_static_shape(shape) and b.may_add_argument() and b.chance(0.7):
        return b.shared_argument(Tensor(shape))
    return tensor_of(b, shape, exact=True)


def _empty(b, shape):
    shared = b.tensors(lambda t: not t.defined and t.shape == shape, defined=False)
    return shared[0] if shared and b.chance(0.8) else b.maybe_publish(empty(b, shape), 1)


def _accumulator(b, shape):
    """Mostly a fill, which later layers may pick again."""
    if b.chance(0.15):
        return tensor_of(b, shape, exact=True)
    if shared := b.tensors(lambda t: t in b.fills and t.shape == shape):
        return shared[0]
    number, dest = scalar(b) if b.chance(0.4) else b.constant(0, I32), _empty(b, shape)
    fill = named(b, "fill", [number], dest, lambda f: 0 * f[dest] + f[number])
    b.fills.append(fill)
    b.scope.pool.insert(0, fill)
    return fill


def _product(b, x, columns):
    weights, dest = _weights(b, (x.shape[1], columns)), _accumulator(b, (x.shape[0], columns))
    return named(b, "matmul", [x, weights], dest, lambda f: f[dest] + f[x] @ f[weights])


def _matmul(b, x):
    return _product(b, x, b.pick(b.palette)[1])


def _activation(b, x):
    """An op whose inputs are pooled tensors, and so often `x`."""
    b.publish(x)
    dest = x if b.chance(0.25) else _empty(b, x.shape)
    return b.pick((named_elementwise, elementwise))(b, dest)


def _sum(b, x, y):
    dest = b.pick((x, y)) if b.chance(0.25) else _empty(b, x.shape)
    return added(b, x, y, dest)


def _residual(b, x):
    return _sum(b, x, _product(b, x, x.shape[1]))


def _normalization(b, x):
    """Sums each row or column, and adds that back to it."""
    axis = b.below(2)
    sums = sum_along(b, x, axis, _accumulator(b, spliced(x.shape, axis)))
    dest = _empty(b, x.shape)

    def evaluate(f):
        return 0 * f[dest] + (f[sums][:, None] if axis else f[sums])

    return _sum(b, x, named(b, "broadcast", [sums], dest, evaluate, f"dimensions = [{axis}]"))


def _transpose(b, x):
    dest = _empty(b, x.shape[::-1])
    return named(b, "transpose", [x], dest, lambda f: f[x].T, "permutation = [1, 0]")


def _pad(b, x):
    return pad(b, x, [b.below(2), b.below(2)], [b.below(3), b.below(3)])


def _concat(b, x):
    return concat(b, [_same_shape(b, x), _same_shape(b, x) if b.chance(0.6) else x], b.below(2))


def _cache_update(b, x):
    """Computes on a window, and puts the result back."""
    shape = tuple(b.between(2, dim) if isinstance(dim, int) and dim > 2 else 1 for dim in x.shape)
    if not is_sliceable(x):
        return _same_shape(b, x)
    window = window_of_shape(b, x.shape, shape)
    part = extract_slice(b, x, window) if b.chance(0.5) else _weights(b, shape)
    return insert_slice(b, _same_shape(b, part), x, window)


def _same_shape(b, x):
    made = b.pick((_residual, _activation, _normalization, lambda b, x: _product(b, x, x.shape[1])))
    y = made(b, x)
    assert fits(y.shape, x.shape)
    return spelled_as(b, y, x.type)


def _recurrence(b, x):
    return repeated(b, x, b.between(2, 3), _same_shape)


def repeated(b, x, trips, layer):
    """An scf.for that applies a layer, which keeps its input's type, so many times."""
    with b.region([Index(0, max(trips - 1, 0)), x.type]) as body:
        position, state = body.arguments
        b.terminate("scf.yield", [with_leftovers(b, layer(b, state))])
    bounds = f"{b.constant(0)} to {b.constant(trips)} step {b.constant(1)}"
    text = f"scf.for {position} = {bounds} iter_args({state} = {x}) -> ({x.type}) {body}"
    return b.op(text, x.type, lambda f: iterate(f, body, range(trips), [x])[0])


_LAYERS = (
    *(_matmul, _activation) * 3,
    *(_residual, _normalization) * 2,
    *(_transpose, _pad, _concat, _cache_update, _recurrence),
)
