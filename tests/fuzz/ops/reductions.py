"""Parallel loops that reduce tensors. The operation commutes, so any order gives one result."""

from itertools import product

from ..checksums import digest, leftovers
from ..rules import add_statements, statement, updated
from ..scalars import MAX_TRIPS, binary, scalar, trip_count
from ..tensors import any_shape, spelled_as, tensor_of
from ..values import I32, Index, Tensor, declared, listed, types_of
from .linalg import added


def _reduction(b, slot):
    with b.region([slot, slot], parallel=True) as block:
        b.write(f"^bb0({declared(block.arguments)}):")
        pair = b.shuffled(list(block.arguments))
        if slot is I32 or b.chance(0.4):
            total = binary(b, "addi", *pair)
        else:
            total = added(b, *pair, b.pick([*pair, tensor_of(b, slot.shape, exact=True)]))
        b.write(f"scf.reduce.return {total.typed}")
        block.results = [total]
    return block


def _tensor(b, slot):
    return spelled_as(b, tensor_of(b, slot.shape, exact=True), slot)


@statement("reductions", weight=2, nests=True)
def reduce_in_parallel(b):
    slots = [Tensor(any_shape(b))] * b.pick((1, 1, 2))
    slots = b.shuffled(slots + [I32] * b.chance(0.6))
    trips = [trip_count(b) for _ in range(b.pick((1, 1, 2)))]
    inits = [scalar(b) if slot is I32 else _tensor(b, slot) for slot in slots]
    with b.region([Index(0, MAX_TRIPS - 1)] * len(trips), parallel=True) as body:
        b.publish(*body.arguments)
        add_statements(b, most=2, probability=0.5)
        parts = [digest(b, *leftovers(b)) if slot is I32 else _tensor(b, slot) for slot in slots]
        parts = [updated(b, part) if part.type != I32 and b.chance(0.4) else part for part in parts]
        reductions = [_reduction(b, slot) for slot in slots]
        b.write(f"scf.reduce({listed(parts)} : {types_of(parts)}) {listed(reductions)}")
        body.results = parts

    def evaluate(f):
        totals = f.all(inits)
        for counters in product(*map(range, f.all(trips))):
            triples = zip(reductions, totals, body(f, *counters), strict=True)
            totals = [reduction(f, total, part)[0] for reduction, total, part in triples]
        return totals

    zeros, ones = (listed([b.constant(number)] * len(trips)) for number in (0, 1))
    head = f"scf.parallel ({listed(body.arguments)}) = ({zeros}) to ({listed(trips)}) step ({ones})"
    return b.ops(f"{head} init ({listed(inits)}) -> ({listed(slots)}) {body}", slots, evaluate)
