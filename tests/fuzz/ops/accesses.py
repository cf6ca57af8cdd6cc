"""Loads and stores of the input's memrefs, in each dialect, and the views that they go through."""

import numpy as np

from ..checksums import checksum
from ..memory import UnspecifiedRead, element, read, write
from ..memrefs import (
    any_memref,
    any_slot,
    fill,
    memref_for,
    memref_of,
    part_sizes,
    pooled,
    snapshot,
    spelled_as,
    view_of_sizes,
)
from ..outlining import is_mutable, perhaps_outlined, somewhere
from ..program import unused
from ..rules import add_statements, statement
from ..scalars import condition, indices_into, scalar
from ..values import I32, listed


def _place(b, memref):
    """A dialect, and indices in its spelling."""
    if b.maybe("affine", 0.3):
        return "affine", [b.below(size) for size in memref.type.sizes]
    return "memref", indices_into(b, memref.type.sizes)


def load(b, memref):
    dialect, at = _place(b, memref)
    text = f"{dialect}.load {memref}[{listed(at)}] : {memref.type}"
    return b.op(text, I32, lambda f: read(element(f[memref], f.all(at))))


def store(b, memref):
    number, (dialect, at) = scalar(b), _place(b, memref)
    text = f"{dialect}.store {number}, {memref}[{listed(at)}] : {memref.type}"
    b.effect(text, lambda f: write(element(f[memref], f.all(at)), f[number]))


def _add_atomically(b, memref):
    number, at = scalar(b), indices_into(b, memref.type.sizes)

    def evaluate(f):
        cell = element(f[memref], f.all(at))
        old = read(cell)
        write(cell, np.add(old, f[number]))
        return old

    text = f"memref.atomic_rmw addi {number}, {memref}[{listed(at)}] : (i32, {memref.type}) -> i32"
    b.op(text, I32, evaluate)


def _row(b, memref):
    """The start of one innermost row, its vector type, and how to find its cells."""
    *outer, length = memref.type.sizes
    at = indices_into(b, tuple(outer))
    start = f"{memref}[{listed([*at, b.constant(0)])}]"
    return start, f"vector<{length}xi32>", lambda f: element(f[memref], f.all(at))


def _is_contiguous(memref):
    return memref.type.strides is None or memref.type.strides[-1] == 1


def _store_vector(b, memref):
    number, (start, type, cells) = scalar(b), _row(b, memref)
    vector = b.op(f"vector.broadcast {number} : i32 to {type}", type, lambda f: f[number])
    if _is_contiguous(memref) and b.chance(0.5):
        text = f"vector.store {vector}, {start} : {memref.type}, {type}"
    else:
        text = f"vector.transfer_write {vector}, {start} {{in_bounds = [true]}} : {type}, {memref.type}"
    b.effect(text, lambda f: write(cells(f), f[vector]))


def _load_vector(b, memref):
    start, type, cells = _row(b, memref)
    if _is_contiguous(memref) and b.chance(0.5):
        text = f"vector.load {start} : {memref.type}, {type}"
    else:
        text = f"vector.transfer_read {start}, {b.constant(0, I32)} {{in_bounds = [true]}} : {memref.type}, {type}"
    vector = b.op(text, type, lambda f: read(cells(f)))
    text = f"vector.reduction <add>, {vector} : {type} into i32"
    return b.op(text, I32, lambda f: f[vector].sum())


def any_store(b, memref):
    ways = [store, store, fill, fill, _add_atomically]
    if memref.rank and "vector" in b.features:
        ways.append(_store_vector)
    somewhere(b, lambda inner: b.pick(ways)(b, inner), memref)


def any_load(b, memref):
    ways = [load, checksum, checksum]
    if memref.rank and "vector" in b.features:
        ways.append(_load_vector)
    return perhaps_outlined(b, lambda inner: [b.pick(ways)(b, inner)], memref)[0]


@statement("accesses", weight=8)
def store_to_memref(b):
    any_store(b, any_memref(b, mutable=True))
    return ()


@statement("accesses", weight=6)
def load_from_memref(b):
    return any_load(b, any_memref(b))


@statement("accesses", weight=3)
def combine_memrefs(b):
    target = any_memref(b, mutable=True)
    sizes = target.type.sizes
    others = pooled(b, lambda t: t.sizes == sizes and t.root not in (None, target.type.root))
    source = b.pick(others) if others else memref_of(b, sizes)
    if source.type.root is not None and source.type.root == target.type.root:
        return None
    adds = b.chance(0.4)

    def act(f):
        if np.shares_memory(f[source], f[target]):
            raise UnspecifiedRead
        write(f[target], np.add(read(f[source]), read(f[target]) if adds else 0))

    if adds:
        text = f"linalg.add ins({source}, {target} : {source.type}, {target.type}) outs({target.typed})"
    elif b.chance(0.3):
        text = f"linalg.copy ins({source.typed}) outs({target.typed})"
    else:
        text = f"memref.copy {source}, {target} : {source.type} to {target.type}"
    b.effect(text, act)
    return ()


@statement("memref_views", weight=4)
def take_view(b):
    memref = any_memref(b)
    if memref.rank and not b.chance(0.3):
        return view_of_sizes(b, memref, part_sizes(b, memref.shape))
    return spelled_as(b, memref, memref.type.with_any_layout())


@statement("carried_memrefs", weight=3)
def select_memref(b):
    slot, which = any_slot(b), condition(b)
    return select(b, which, memref_for(b, slot), memref_for(b, slot), slot)


def select(b, which, first, second, slot):
    text = f"arith.select {which}, {first}, {second} : {slot}"
    return b.op(text, slot, lambda f: f[first if f[which] else second])


def _pointer_into(b, memref):
    """It evaluates to the cell that it points at."""
    at = b.below(int(np.prod(memref.type.sizes)))
    address = b.op(
        f"memref.extract_aligned_pointer_as_index {memref.typed} -> index", "index", unused
    )
    word = b.op(f"arith.index_cast {address} : index to i64", "i64", unused)
    base = b.op(f"llvm.inttoptr {word} : i64 to !llvm.ptr", "!llvm.ptr", unused)
    text = f"llvm.getelementptr {base}[{at}] : (!llvm.ptr) -> !llvm.ptr, i32"
    return b.op(
        text, "!llvm.ptr", lambda f: element(f[memref], np.unravel_index(at, f[memref].shape))
    )


def use_pointer(b, memref):
    def store_through(pointer):
        number = scalar(b)
        text = f"llvm.store {number}, {pointer} : i32, !llvm.ptr"
        b.effect(text, lambda f: write(f[pointer], f[number]))

    pointer = _pointer_into(b, memref)
    made = tensor_near(b, memref)
    if is_mutable(b, memref) and not b.chance(0.25):
        somewhere(b, store_through, pointer)
    return [*made, b.op(f"llvm.load {pointer} : !llvm.ptr -> i32", I32, lambda f: read(f[pointer]))]


def tensor_near(b, memref):
    """Other statements, and often a tensor that a hidden store to the memref must not change."""
    made = [snapshot(b, memref)] if b.chance(0.6) else []
    add_statements(b, most=2, probability=0.4)
    return made


def has_plain_address(type):
    return type.addressable and type.strides is None


@statement("pointers", weight=4)
def access_through_pointer(b):
    any_memref(b)
    candidates = pooled(b, has_plain_address)
    return use_pointer(b, b.pick(candidates)) if candidates else None
