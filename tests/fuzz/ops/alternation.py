"""Loops that make a new tensor from an old one, which must be in other memory for that."""

import numpy as np

from ..rules import add_statements, update, updated
from ..scalars import MAX_TRIPS, condition, dim_of, trip_count
from ..values import Extent, Index, Tensor, is_open, listed
from .scf import for_op, if_op


def reversed_like(b, source, model):
    """`source` with its first dimension reversed. Its sizes are those of `model`."""
    type = Tensor(source.shape)
    sizes = [
        dim_of(b, model, axis) for axis, dim in enumerate(type.shape) if isinstance(dim, Extent)
    ]
    length, one = dim_of(b, model, 0), b.constant(1)
    first, *rest = counters = [f"%turn_{axis}" for axis in range(source.rank)]
    text = f"""tensor.generate {listed(sizes)} {{
      ^bb0({listed(f"{counter}: index" for counter in counters)}):
      %turn_last = arith.subi {length}, {one} : index
      %turn_at = arith.subi %turn_last, {first} : index
      %turn_x = tensor.extract {source}[{listed(["%turn_at", *rest])}] : {source.type}
      tensor.yield %turn_x : i32
    }} : {type}"""
    return b.op(text, type, lambda f: np.flip(f[source], 0).copy())


def _next(b, old, init, depth):
    """What a trip yields in the place of `old`."""
    kind = b.pick(("new", "new", "twice", "updated", "branch", "loop")[: 6 if depth < 2 else 4])
    if kind == "loop":
        return _loop(b, old, depth + 1)
    if kind == "branch":
        which, arms = condition(b), []
        for keeps in (False, b.chance(0.6)):
            with b.region() as arm:
                b.terminate("scf.yield", [b.pick((old, init)) if keeps else _next(b, old, init, 2)])
            arms.append(arm)
        return if_op(b, which, [old.type], *b.shuffled(arms))[0]
    new = reversed_like(b, old, b.pick((old, init)))
    if kind == "twice":
        return reversed_like(b, b.maybe_publish(new), new)
    return updated(b, new) if kind == "updated" else b.maybe_publish(new)


def _loop(b, init, depth):
    slots = [Tensor(init.shape)] * b.pick((1, 1, 2))
    trips = trip_count(b)
    inits = [init, *(reversed_like(b, init, init) for _ in slots[1:])]
    with b.region([Index(0, MAX_TRIPS - 1), *slots]) as body:
        _, *carried = body.arguments
        b.publish(*carried)
        passed = [_next(b, old, init, depth) for old in carried]
        if carried[1:] and b.chance(0.5):  # The last but one tensor goes round once more.
            passed[1] = carried[0]
        add_statements(b, most=1, probability=0.3)
        b.terminate("scf.yield", b.shuffled(passed))
    first, *others = for_op(b, trips, inits, body, slots)
    b.publish(*others)
    return first


@update("alternation", weight=3, nests=True)
def alternate(b, dest):
    if dest.rank and not any(map(is_open, dest.shape)):
        return _loop(b, dest, 0)
    return None
