"""Memref operands: a pooled one or a view of it wherever that fits, else a new one.

A pooled memref is initialised, and stays allocated for as long as it is in the pool.
"""

from dataclasses import replace
from math import prod

import numpy as np

from .memory import MemrefGlobal, allocate, read, write
from .outlining import is_mutable, type_here
from .scalars import scalar
from .tensors import dynamic_sizes, tensor_of
from .values import Extent, Memref, Tensor, high, known, most_elements
from .windows import embedding, window_of_shape

WRITABLE = "restrict writable"  # the keywords of a `to_tensor` that may be updated in place


def pooled(b, accepts=None, mutable=False):
    return [
        value
        for value in reversed(b.scope.pool)
        if isinstance(value.type, Memref)
        and (not mutable or is_mutable(b, value))
        and (accepts is None or accepts(value.type))
    ]


def any_sizes(b):
    if (memrefs := pooled(b)) and b.chance(0.6):
        return b.pick(memrefs).type.sizes
    tensors = b.tensors(lambda t: most_elements(t.shape) <= 32)
    shape = b.pick(tensors).shape if tensors and b.chance(0.5) else b.pick(b.palette)
    return tuple(max(1, high(dim)) for dim in shape)


def plain_type(b, sizes):
    """The type of a new allocation."""
    if sizes and b.maybe("dynamic_shapes", 0.1):
        sizes = (Extent(sizes[0], sizes[0]), *sizes[1:])
    return Memref(
        sizes, space=b.pick((1, 3)) if b.maybe("memory_spaces", 0.3) else 0, root=b.name("r")
    )


def any_slot(b):
    type = replace(plain_type(b, any_sizes(b)), mutable=not b.chance(0.25), root=None)
    return type.with_any_layout() if b.chance(0.5) else type


def any_memref(b, mutable=False):
    if (candidates := pooled(b, mutable=mutable)) and not b.chance(0.1):
        return b.take(candidates)
    return memref_of(b, any_sizes(b), mutable)


def memref_of(b, sizes, mutable=False, accepts=lambda type: True, may_be_view=True):
    same = pooled(b, lambda type: type.sizes == sizes and accepts(type), mutable)
    larger = pooled(b, lambda t: t.shape and embedding(sizes, t.sizes) and accepts(t), mutable)
    if may_be_view and larger and b.chance(0.3 if same else 0.8):
        return view_of_sizes(b, b.take(larger), sizes)
    if same and not b.chance(0.15):
        return b.take(same)
    return _new_memref(b, sizes, mutable, may_be_view)


def memref_for(b, slot, earlier=()):
    """A memref to send over an edge, often one that aliases the values sent with it."""
    twins = [value for value in earlier if str(value.type) == str(slot)]
    twins = [value for value in twins if not slot.mutable or is_mutable(b, value)]
    if twins and b.chance(0.3):
        return b.pick(twins)
    any_layout = slot.strides is not None

    def accepts(type):
        return type.travels and (any_layout or type.strides is None)

    return spelled_as(b, memref_of(b, slot.sizes, slot.mutable, accepts, any_layout), slot)


def spelled_as(b, memref, wanted):
    def cast(name, source, **changes):
        type = replace(type_here(b, source), **changes)
        if str(type) == str(source.type):
            return source
        return b.op(f"memref.{name} {source.typed} to {type}", type, lambda f: f[source])

    moved = cast("memory_space_cast", memref, space=wanted.space)
    return cast("cast", moved, shape=wanted.shape, strides=wanted.strides, offset=wanted.offset)


def _new_memref(b, sizes, mutable, any_layout):
    kind = b.pick(("alloc", "argument", "argument", "global", "global", "to_buffer"))
    may_share = not (mutable and b.scope.parallel)
    if kind == "argument" and may_share and b.may_add_argument(limit=6):
        type = Memref(sizes, addressable=True, root=b.name("r"))
        return b.shared_argument(type.with_any_layout() if any_layout and b.chance(0.3) else type)
    if kind in ("global", "argument") and may_share and "memref_globals" in b.features:
        memref = get_global(b, some_global(b, sizes, mutable))
    elif kind == "to_buffer" and "exposed_tensors" in b.features:
        memref = exposed(b, plain_type(b, sizes), mutable or b.chance(0.4), any_layout)
    else:
        memref = allocated(b, plain_type(b, sizes))
    return b.maybe_publish(memref, 0.8)


def some_global(b, sizes, mutable):
    variables = [
        variable
        for variable in b.memref_globals
        if variable.type.sizes == sizes
        and variable.type.mutable >= mutable
        and variable.type.root not in b.lent
    ]
    if not variables or b.chance(0.1):
        type = Memref(
            sizes, mutable=mutable or not b.chance(0.2), addressable=True, root=b.name("r")
        )
        variables = [MemrefGlobal(b.name("g"), type, b.numbers(sizes))]
        b.memref_globals += variables
    return b.pick(variables)


def get_global(b, variable):
    type = replace(variable.type, mutable=variable.type.mutable and not b.scope.parallel)
    b.scope.function.has_effects |= type.mutable
    return b.op(f"memref.get_global @{variable.name} : {type}", type, lambda f: f.globals[variable])


def allocated(b, type, name="alloc"):
    """A new memref with defined contents."""
    text = f"memref.{name}({dynamic_sizes(b, type.shape)}) : {type}"
    memref = b.op(text, type, lambda f: allocate(np.full(type.sizes, f.garbage)))
    if b.chance(0.3):
        fill(b, memref)
    else:
        materialize(b, tensor_of(b, type.shape, exact=True), memref)
    return memref


def fill(b, memref):
    number = scalar(b)
    text = f"linalg.fill ins({number.typed}) outs({memref.typed})"
    b.effect(text, lambda f: write(f[memref], f[number]))


def materialize(b, tensor, memref):
    restrict = "restrict " * b.chance(0.4)
    text = f"bufferization.materialize_in_destination {tensor} in {restrict}writable {memref} : ({tensor.type}, {memref.type}) -> ()"
    b.effect(text, lambda f: write(f[memref], f[tensor]))


def exposed(b, type, mutable, any_layout=True):
    """The `to_buffer` of some tensor."""
    tensor = tensor_of(b, type.shape, exact=True)
    type = replace(type, mutable=mutable)
    if any_layout and b.chance(0.4):
        type = type.with_any_layout()
        if len(type.shape) == 2 and b.chance(0.3):
            type = replace(type, strides=b.pick(((1, None), (None, 1))))
    return to_buffer(b, tensor, type)


def to_buffer(b, tensor, type):
    text = f"bufferization.to_buffer {tensor}{' read_only' * (not type.mutable)} : {tensor.type} to {type}"
    return b.op(text, type, lambda f: allocate(f[tensor]))


def to_tensor(b, memref, keywords):
    type = Tensor(memref.shape)
    text = f"bufferization.to_tensor {memref} {keywords} : {memref.type} to {type}"
    return b.op(text, type, lambda f: read(f[memref]))


def snapshot(b, memref):
    """A tensor through which the memref is never written."""
    return to_tensor(b, memref, "restrict" * (not b.chance(0.2)))


def view_of_sizes(b, memref, sizes):
    return b.maybe_publish(subview(b, memref, window_of_shape(b, memref.type.sizes, sizes)), 0.4)


def subview(b, memref, window):
    """The window may drop leading dimensions only."""
    if 1 in window.shape and len(window.shape) < memref.rank:
        # MLIR tells which unit dimension is dropped by its stride, and aborts on an unknown one.
        steps = (step if isinstance(step, int) else step.constant for step in window.strides)
        window = replace(window, strides=tuple(steps))
    strides = memref.type.strides
    if strides is None:
        inner = (memref.shape[axis + 1 :] for axis in range(memref.rank))
        strides = [_static_product(*dims) for dims in inner]
    terms = [memref.type.offset, *map(_static_product, window.offsets, strides)]
    steps = tuple(map(_static_product, window.strides, strides))
    type = replace(
        type_here(b, memref),
        shape=window.shape,
        strides=steps[len(steps) - len(window.shape) :],
        offset=None if None in terms else sum(terms),
    )
    text = f"memref.subview {memref}{window} : {memref.type} to {type}"
    return b.op(text, type, lambda f: window.read(f, f[memref]))


def _static_product(*factors):
    if 0 in factors:
        return 0
    return prod(factors) if all(isinstance(factor, int) for factor in factors) else None


def part_sizes(b, sizes):
    return tuple(size if b.chance(0.4) else b.between(1, size) for size in map(known, sizes))


def hide_aliases(b, memref):
    """Takes what may alias the memref out of the open scope's pool."""
    root = memref.type.root
    hidden = pooled(b, lambda type: None in (root, type.root) or type.root == root)
    b.scope.pool = [value for value in b.scope.pool if value not in hidden]
