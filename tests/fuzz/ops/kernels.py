"""Callees and parallel loops that work on memrefs, with tensors inside."""

from dataclasses import replace

from ..checksums import checksum, digest, leftovers
from ..edges import choose_slots
from ..memory import element, lend, read, write
from ..memrefs import (
    WRITABLE,
    allocated,
    any_memref,
    any_slot,
    hide_aliases,
    materialize,
    subview,
    to_tensor,
)
from ..outlining import in_both_branches
from ..rules import add_effect, add_statements, statement, updated
from ..scalars import binary
from ..values import I1, I32, Index, Memref, Tensor, listed
from ..windows import window_at
from .bridges import land_through_tensor, materialize_result, update_in_memref
from .calls import call, new_function


@statement("memref_calls", weight=6, nests=True)
def call_with_memrefs(b):
    slot = any_slot(b)
    tensors = [each.opened() for each in choose_slots(b) if isinstance(each, Tensor)][:1]
    parameters = [*tensors, *[slot] * b.between(0, 2), *[I1] * b.chance(0.5)]
    results = tensors + [slot] * b.maybe("carried_memrefs", 0.6) + [I32]
    callee = new_function(b, parameters, results)
    return [value for _ in range(b.between(1, 2)) for value in call(b, callee)]


def _add_to_first_element(b, number, memref):
    at = [0] * memref.rank
    place = f"{memref}[{listed([b.constant(0)] * memref.rank)}] : {memref.type}"
    old = b.op(f"memref.load {place}", I32, lambda f: read(element(f[memref], at)))
    new = binary(b, "addi", old, number)
    b.effect(f"memref.store {new}, {place}", lambda f: write(element(f[memref], at), f[new]))


@statement("parallel_memrefs", weight=5, nests=True)
def parallel_rows(b):
    """Each iteration owns one row of the memref."""
    memref = any_memref(b, mutable=True)
    if not memref.rank:
        return None
    count, *rest = memref.type.sizes
    count, is_forall = min(count, 3), b.chance(0.6)
    b.lent.append(memref.type.root)
    with b.region([Index(0, count - 1)], parallel=True) as body:
        (position,) = body.arguments
        b.publish(position)
        hide_aliases(b, memref)
        shape = tuple(rest) if b.chance(0.6) else (1, *rest)
        row = subview(
            b, memref, window_at(b, [position, *[0] * len(rest)], [1, *rest], shape=shape)
        )
        row.type = replace(row.type, mutable=True, addressable=False)
        b.effect(None, lambda f: lend(f[row], -1))
        b.publish(row)
        patterns = [materialize_result, update_in_memref]
        patterns += [land_through_tensor] * ("tensor_landings" in b.features)
        b.publish(*b.pick(patterns)(b, row))
        add_effect(b, 0.3)
        add_statements(b, most=2, probability=0.4)
        _add_to_first_element(b, digest(b, *leftovers(b)), row)
        b.effect(None, lambda f: lend(f[row]))
    b.lent.pop()

    def act(f):
        lend(f[memref][:count])
        for row_number in range(count):
            body(f, row_number)
        lend(f[memref][:count], -1)

    if is_forall:
        head = f"scf.forall ({position}) in ({count})"
    else:
        head = f"scf.parallel ({position}) = ({b.constant(0)}) to ({b.constant(count)}) step ({b.constant(1)})"
    b.effect(f"{head} {body}", act)
    return ()


@statement("parallel_memrefs", weight=3, nests=True)
def update_own_rows(b):
    """Each iteration updates its row through a tensor, and stores it back, perhaps in branches."""
    count, width = b.between(2, 3), b.between(1, 3)
    memref = allocated(b, Memref((count, width), root=b.name("r")))
    is_stored_in_branch = b.chance(0.2)
    with b.region([Index(0, count - 1)], parallel=True) as body:
        (position,) = body.arguments
        row = subview(b, memref, window_at(b, [position, 0], [1, width], shape=(width,)))
        tensor = to_tensor(b, row, "restrict" if b.chance(0.15) else WRITABLE)
        with b.enclosure():
            new = updated(b, tensor) if b.chance(0.7) else binary(b, "addi", tensor, tensor)
            new = updated(b, new) if b.chance(0.3) else new
            if b.chance(0.15):
                new = binary(b, "subi", new, tensor)
            if is_stored_in_branch:
                in_both_branches(b, lambda: materialize(b, new, row) or [])
            else:
                materialize(b, new, row)

    def act(f):
        for row_number in range(count):
            body(f, row_number)

    b.effect(f"scf.forall ({position}) in ({count}) {body}", act)
    return checksum(b, memref)
