"""The bufferization dialect, and the memrefs that a program manages by itself."""

import numpy as np

from ..checksums import digest, leftovers
from ..producers import source_of
from ..rules import add_statements, statement, updated
from ..scalars import indices_into, scalar
from ..tensors import any_shape, any_tensor, dynamic_sizes, empty, uninitialised
from ..values import I32, Tensor, is_nonempty, is_static_shape, listed, low


def _memref_type(shape, strided=False):
    layout = f", strided<[{listed('?' * len(shape))}], offset: ?>" * strided
    return f"memref{str(Tensor(shape)).removeprefix('tensor')[:-1]}{layout}>"


def _private_copy(b, source):
    text = f"bufferization.alloc_tensor() copy({source}) : {source.type}"
    return b.op(text, source.type, lambda f: f[source])


@statement("alloc_tensor")
def alloc_tensor(b):
    if b.chance(0.5):
        return _private_copy(b, any_tensor(b))
    return updated(
        b, b.maybe_publish(uninitialised(b, "bufferization.alloc_tensor", any_shape(b)), 0.4)
    )


@statement("materialize")
def materialize_in_tensor(b):
    """The op promises to work in place, so its destination is writable and has no later use."""
    shape = any_shape(b)
    if is_static_shape(shape) and len(b.scopes) == 1 and b.may_add_argument() and b.chance(0.5):
        dest = b.argument(Tensor(shape), writable=True)
    elif b.maybe("alloc_tensor", 0.5):
        dest = _private_copy(b, any_tensor(b))
    else:
        dest = empty(b, shape)
    source = source_of(b, dest.shape, dest)
    text = f"bufferization.materialize_in_destination {source} in {dest} : ({source.type}, {dest.type}) -> {dest.type}"
    return b.op(text, Tensor(dest.shape), lambda f: f[source])


def _load(b, buffer, shape):
    indices = indices_into(b, shape)
    text = f"memref.load {buffer}[{listed(indices)}] : {buffer.type}"
    return b.op(text, I32, lambda f: f[buffer][f.all(indices)])


@statement("to_buffer")
def load_through_buffer(b):
    tensor = any_tensor(b, is_nonempty)
    if tensor is None:
        return None
    type = _memref_type(tensor.shape, strided=b.chance(0.5))
    text = f"bufferization.to_buffer {tensor} read_only : {tensor.type} to {type}"
    buffer = b.op(text, type, lambda f: f[tensor])
    if b.chance(0.5):
        b.publish(updated(b, tensor))
    add_statements(b)
    return [_load(b, buffer, tensor.shape) for _ in range(b.between(1, 2))]


def _store(b, text, buffer, contents):
    """An op that changes a memref. In the frame, the memref is bound to new contents."""
    b.write(text)
    b.step([buffer], lambda f: [contents(f)])


def _filled_buffer(b, shape):
    number, type = scalar(b), _memref_type(shape)
    text = f"memref.alloc({dynamic_sizes(b, shape)}) : {type}"
    buffer = b.op(text, type, lambda f: np.full(f.shape(shape), f.garbage, np.int32))
    text = f"linalg.fill ins({number.typed}) outs({buffer.typed})"
    _store(b, text, buffer, lambda f: np.full_like(f[buffer], f[number]))
    if all(map(low, shape)):
        other, indices = scalar(b), indices_into(b, shape)

        def stored(f):
            array = f[buffer].copy()
            array[f.all(indices)] = f[other]
            return array

        _store(b, f"memref.store {other}, {buffer}[{listed(indices)}] : {type}", buffer, stored)
    return buffer


def _with_own_buffer(b, use):
    """Allocates and frees a memref. Nothing made in between outlives it, but for the results."""
    shape = any_shape(b)
    with b.enclosure():
        buffer = _filled_buffer(b, shape)
        results = use(buffer, shape)
        results.append(digest(b, *leftovers(b)))
        b.write(f"memref.dealloc {buffer.typed}")
    return results


@statement("to_tensor", nests=True)
def tensor_from_buffer(b):
    def use(buffer, shape):
        writable = b.chance(0.5)
        text = f"bufferization.to_tensor {buffer} restrict{' writable' * writable} : {buffer.type} to {Tensor(shape)}"
        tensor = b.op(text, Tensor(shape), lambda f: f[buffer])
        b.publish(tensor)
        changed = updated(b, tensor)
        b.publish(changed)
        add_statements(b)
        if not writable and is_nonempty(tensor):
            b.publish(_load(b, buffer, shape))
        return [_private_copy(b, changed)] if b.maybe("alloc_tensor", 0.4) else []

    return _with_own_buffer(b, use)


@statement("materialize", weight=1, nests=True)
def materialize_in_buffer(b):
    def use(buffer, shape):
        source = source_of(b, shape)
        loads = [_load(b, buffer, shape)] if is_nonempty(source) and b.chance(0.5) else []
        restrict = "restrict " * b.chance(0.6)
        text = f"bufferization.materialize_in_destination {source} in {restrict}writable {buffer} : ({source.type}, {buffer.type}) -> ()"
        _store(b, text, buffer, lambda f: f[source])
        add_statements(b, most=1)
        return loads + [_load(b, buffer, shape) for _ in range(2 * is_nonempty(source))]

    return _with_own_buffer(b, use)
