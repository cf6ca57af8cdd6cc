"""`affine.for` and `affine.if` with tensor results."""

from ..edges import choose_slots, fill_block, operands_for, receive, yielding_region
from ..rules import statement
from ..scalars import MAX_TRIPS
from ..values import Index, listed
from .scf import assignments, iterate


def _symbol(b):
    """An index that is fixed for the whole function."""
    arguments = [i for i in b.scope.affine_indices if i in b.scope.function.body.arguments]
    if arguments and b.chance(0.7):
        return b.pick(arguments)
    if b.may_add_argument() and b.chance(0.5):
        return b.shared_argument(Index(0, MAX_TRIPS))
    return b.constant(b.pick((2, 3, 1, 0)))


@statement("affine", nests=True)
def affine_for(b):
    trips, slots = _symbol(b), choose_slots(b)
    inits = operands_for(b, slots)
    with b.region([Index(0, MAX_TRIPS - 1), *slots]) as body:
        position, *carried = body.arguments
        b.publish(position)
        b.scope.affine_indices.append(position)
        b.terminate("affine.yield", fill_block(b, slots, carried, loops=True))
    text = f"affine.for {position} = 0 to {trips} iter_args({assignments(carried, inits)}) -> ({listed(slots)}) {body}"
    return receive(b, b.ops(text, slots, lambda f: iterate(f, body, range(f[trips]), inits)))


@statement("affine", weight=1, nests=True)
def affine_if(b):
    position = b.scope.affine_indices[-1] if b.scope.affine_indices else _symbol(b)
    least, slots = b.between(1, 2), choose_slots(b)
    then, otherwise = (yielding_region(b, slots, "affine.yield") for _ in range(2))
    text = f"affine.if affine_set<(d0) : (d0 - {least} >= 0)>({position}) -> ({listed(slots)}) {then} else {otherwise}"
    return receive(
        b, b.ops(text, slots, lambda f: (then if f[position] >= least else otherwise)(f))
    )
