"""Neural networks as an exporter leaves them after CSE: all layers share one fill and one empty."""

from collections.abc import Callable

from benchmarks.shapes.text import Lines, function

_WIDTH = 512
_ACTIVATIONS = f"tensor<8x{_WIDTH}xf32>"
_WEIGHTS = f"tensor<{_WIDTH}x{_WIDTH}xf32>"
_IDENTITY = "#identity = affine_map<(i, j) -> (i, j)>"


def _layers(count: int, weights_of: Callable[[int], str]) -> Lines:
    yield "%zero = arith.constant 0.0 : f32"
    yield f"%empty = tensor.empty() : {_ACTIVATIONS}"
    yield f"%zeros = linalg.fill ins(%zero : f32) outs(%empty : {_ACTIVATIONS}) -> {_ACTIVATIONS}"
    for n in range(count):
        yield f"%product{n} = linalg.matmul ins(%t{n}, {weights_of(n)} : {_ACTIVATIONS}, {_WEIGHTS}) outs(%zeros : {_ACTIVATIONS}) -> {_ACTIVATIONS}"
        yield f'%t{n + 1} = linalg.generic {{indexing_maps = [#identity, #identity], iterator_types = ["parallel", "parallel"]}} ins(%product{n} : {_ACTIVATIONS}) outs(%empty : {_ACTIVATIONS}) {{'
        yield "^bb0(%in: f32, %out: f32):"
        yield "%relu = arith.maximumf %in, %zero : f32"
        yield "linalg.yield %relu : f32"
        yield f"}} -> {_ACTIVATIONS}"
    yield f"return %t{count} : {_ACTIVATIONS}"


def deep_network(steps: int) -> Lines:
    """A matmul and a ReLU a layer."""
    yield _IDENTITY
    parameters = f"%t0: {_ACTIVATIONS}, %w: {_WEIGHTS}"
    yield from function(_layers(steps, lambda _: "%w"), parameters, _ACTIVATIONS)


def network_with_weights(mebibytes: int) -> Lines:
    """One layer for each MiB of `dense_resource` weights. In hexadecimal they take twice that."""

    def body() -> Lines:
        for n in range(mebibytes):
            yield f"%w{n} = arith.constant dense_resource<weights{n}> : {_WEIGHTS}"
        yield from _layers(mebibytes, "%w{}".format)

    yield _IDENTITY
    yield from function(body(), f"%t0: {_ACTIVATIONS}", _ACTIVATIONS)
    yield "{-# dialect_resources: { builtin: {"
    alignment = (64).to_bytes(4, "little").hex()
    for n in range(mebibytes):
        # A small float that differs from layer to layer, so that no two blobs can be shared.
        element = (0x3B000000 + n).to_bytes(4, "little").hex()
        yield f'{"," if n else ""}weights{n}: "0x{alignment}{element * _WIDTH**2}"'
    yield "} } #-}"
