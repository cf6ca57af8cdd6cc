"""Structured branches and loops that yield anything."""

from ..checksums import with_leftovers
from ..edges import (
    choose_slots,
    fill_block,
    operands_for,
    receive,
    shuffle_blocks,
    yielding_region,
)
from ..rules import statement, update, updated
from ..scalars import MAX_TRIPS, binary, compare, condition, index, trip_count
from ..tensors import any_tensor, spelled_as, tensor_of
from ..values import (
    Extent,
    Index,
    Tensor,
    declared,
    high,
    listed,
    low,
    most_elements,
    typed_list,
    types_of,
)
from .slices import concat

COUNTER = Index(0, MAX_TRIPS)


def if_op(b, which, slots, then, otherwise):
    text = f"scf.if {which} -> ({listed(slots)}) {then} else {otherwise}"
    return b.ops(text, slots, lambda f: (then if f[which] else otherwise)(f))


@statement("scf_if", weight=5, nests=True)
def branch(b):
    which, slots = condition(b), choose_slots(b)
    return receive(b, if_op(b, which, slots, yielding_region(b, slots), yielding_region(b, slots)))


@update("scf_if", nests=True)
def update_on_one_side(b, dest):
    which = condition(b)
    with b.region() as changed:
        b.terminate("scf.yield", [with_leftovers(b, updated(b, dest))])
    with b.region() as unchanged:
        b.terminate("scf.yield", [dest])
    return if_op(b, which, [dest.type], *b.shuffled([changed, unchanged]))[0]


@statement("index_switch", nests=True)
def index_switch(b):
    which, slots = index(b, 2, varying=0.9), choose_slots(b)
    cases = {case: yielding_region(b, slots) for case in range(b.between(1, 2))}
    default = yielding_region(b, slots)
    arms = "".join(f"\ncase {case} {block}" for case, block in cases.items())
    text = f"scf.index_switch {which} -> {listed(slots)}{arms}\ndefault {default}"
    return receive(b, b.ops(text, slots, lambda f: cases.get(f[which], default)(f)))


def assignments(arguments, inits):
    return listed(f"{argument} = {init}" for argument, init in zip(arguments, inits, strict=True))


def iterate(frame, body, positions, inits):
    carried = frame.all(inits)
    for position in positions:
        carried = body(frame, position, *carried)
    return carried


def for_op(b, stop, inits, body, types, start=0, step=1):
    position, *carried = body.arguments
    text = f"scf.for {position} = {b.constant(start)} to {stop} step {b.constant(step)} iter_args({assignments(carried, inits)}) -> ({listed(types)}) {body}"
    return b.ops(text, types, lambda f: iterate(f, body, range(start, f[stop], step), inits))


@statement("scf_for", weight=6, nests=True)
def for_loop(b):
    trips, slots = trip_count(b), choose_slots(b)
    inits = operands_for(b, slots)
    with b.region([Index(0, MAX_TRIPS - 1), *slots]) as body:
        position, *carried = body.arguments
        b.publish(position)
        b.terminate("scf.yield", fill_block(b, slots, carried, loops=True))
    return receive(b, for_op(b, trips, inits, body, slots))


@statement("growing_loops", weight=1, nests=True)
def growing_loop(b):
    seed = any_tensor(b, lambda t: t.rank and most_elements(t.shape) <= 9)
    if seed is None:
        return None
    first, *rest = seed.shape
    slot = Tensor((Extent(low(first), high(first) + MAX_TRIPS), *rest))
    trips, init = trip_count(b), spelled_as(b, seed, slot)
    with b.region([Index(0, MAX_TRIPS - 1), slot]) as body:
        position, grown = body.arguments
        b.publish(position)
        parts = [
            updated(b, grown) if b.chance(0.5) else grown,
            tensor_of(b, (1, *rest), exact=True),
        ]
        b.terminate("scf.yield", [concat(b, b.shuffled(parts), 0)])
    return for_op(b, trips, [init], body, [slot])


def next_count(b, counter):
    return binary(b, "addi", counter, b.constant(1), COUNTER)


@statement("scf_while", weight=3, nests=True)
def while_loop(b):
    """The two regions may carry different slots."""
    trips, slots = trip_count(b), choose_slots(b)
    later_slots = choose_slots(b) if b.chance(0.3) else slots
    alike = later_slots is slots
    inits = [b.constant(0), *operands_for(b, slots)]
    with b.region([COUNTER, *slots]) as before:
        counter, *passed = before.arguments
        if not alike or b.chance(0.5):
            passed = fill_block(b, later_slots, passed, loops=alike)
        goes_on = compare(b, "slt", counter, trips)
        b.write(f"scf.condition({goes_on}) {typed_list([counter, *passed])}")
        before.results = [goes_on, counter, *passed]
    with b.region([COUNTER, *later_slots]) as after:
        counter, *passed = after.arguments
        b.write(f"^bb0({declared(after.arguments)}):")
        b.publish(counter)
        results = fill_block(b, slots, passed, loops=alike)
        b.terminate("scf.yield", [next_count(b, counter), *results])

    def evaluate(f):
        goes_on, *passed = before(f, *f.all(inits))
        while goes_on:
            goes_on, *passed = before(f, *after(f, *passed))
        return passed

    types = [COUNTER, *later_slots]
    text = f"scf.while ({assignments(before.arguments, inits)}) : ({types_of(inits)}) -> ({listed(types)}) {before} do {after}"
    return receive(b, b.ops(text, types, evaluate))


def execute_region_op(b, slots, build_results):
    with b.region() as body:
        b.scope.allows_branches = True
        b.scope.exit = (body, "scf.yield", slots)
        b.terminate("scf.yield", build_results())
        shuffle_blocks(b)
    return receive(b, b.ops(f"scf.execute_region -> ({listed(slots)}) {body}", slots, body))


@statement("execute_region", nests=True)
def execute_region(b):
    slots = choose_slots(b)
    return execute_region_op(b, slots, lambda: fill_block(b, slots))
