"""Unstructured control flow: diamonds, switches, loops and early exits.

Blocks use dominating values directly as well as through their arguments.
"""

from functools import wraps

from ..edges import choose_slots, fill_block, operands_for, receive
from ..program import EarlyExit
from ..rules import statement
from ..scalars import compare, condition, index, to_i32, trip_count
from ..values import declared, typed_list
from .scf import COUNTER, execute_region_op, next_count


def _jump(label, values):
    return f"{label}({typed_list(values)})" if values else label


def _label(label, arguments):
    return f"{label}({declared(arguments)}):" if arguments else f"{label}:"


def _in_multi_block_region(build):
    """Wraps the blocks in an `scf.execute_region` where the region must stay one block."""

    @wraps(build)
    def rule(b):
        if b.scope.allows_branches:
            return build(b)
        if "execute_region" not in b.features:
            return None
        slots = choose_slots(b)
        return execute_region_op(b, slots, lambda: fill_block(b, slots, build(b)))

    return rule


def _arms(b, count, slots, join):
    """Successors that all reach `join`: their jumps, their evaluators, and their lines."""
    jumps, evaluators, lines = [], [], []
    for _ in range(count):
        if b.chance(0.25):
            passed = operands_for(b, slots)
            jumps.append(_jump(join, passed))
            evaluators.append(lambda f, passed=passed: f.all(passed))
            continue
        label, own_slots = b.name("^arm"), choose_slots(b) if b.chance(0.4) else []
        passed = operands_for(b, own_slots)
        with b.inline_region(own_slots) as arm:
            arm.results = fill_block(b, slots, arm.arguments)
        jumps.append(_jump(label, passed))
        evaluators.append(lambda f, arm=arm, passed=passed: arm(f, *f.all(passed)))
        lines += [_label(label, arm.arguments), *arm.lines, f"cf.br {_jump(join, arm.results)}"]
    return jumps, evaluators, lines


def _join(b, label, slots, evaluate):
    arguments = [b.value(slot) for slot in slots]
    b.write(_label(label, arguments))
    b.step(arguments, evaluate)
    return receive(b, arguments)


@statement("cf", weight=3, nests=True)
@_in_multi_block_region
def diamond(b):
    which, slots, join = condition(b), choose_slots(b), b.name("^join")
    jumps, (then, otherwise), lines = _arms(b, 2, slots, join)
    b.write(f"cf.cond_br {which}, {jumps[0]}, {jumps[1]}", *lines)
    return _join(b, join, slots, lambda f: (then if f[which] else otherwise)(f))


@statement("cf", weight=1, nests=True)
@_in_multi_block_region
def switch(b):
    which, slots, join = to_i32(b, index(b, 2, varying=0.9)), choose_slots(b), b.name("^join")
    jumps, arms, lines = _arms(b, 3, slots, join)
    b.write(f"cf.switch {which.typed}, [default: {jumps[2]}, 0: {jumps[0]}, 1: {jumps[1]}]", *lines)
    return _join(b, join, slots, lambda f: arms[f[which]](f))


@statement("cf_loops", weight=3, nests=True)
@_in_multi_block_region
def loop(b):
    """The code after the loop sees the header's arguments, directly or as its own."""
    trips, slots = trip_count(b), choose_slots(b)
    inits = [b.constant(0), *operands_for(b, slots)]
    header, label, after = b.name("^header"), b.name("^body"), b.name("^after")
    with b.inline_region([COUNTER, *slots]) as body:
        counter, *carried = body.arguments
        b.publish(counter)
        results = fill_block(b, slots, carried, loops=True)
        body.results = [next_count(b, counter), *results]

    def evaluate(f):
        values = f.all(inits)
        while values[0] < f[trips]:
            values = body(f, *values)
        return values

    b.write(f"cf.br {_jump(header, inits)}", _label(header, body.arguments))
    b.step(body.arguments, evaluate)
    goes_on = compare(b, "slt", counter, trips)
    passed = carried if b.chance(0.5) else []
    b.write(f"cf.cond_br {goes_on}, {label}, {_jump(after, passed)}", _label(label, []))
    b.write(*body.lines, f"cf.br {_jump(header, body.results)}")
    if passed:
        return _join(b, after, slots, lambda f: f.all(passed))
    b.write(_label(after, []))
    for value in carried:
        value.used = False
    return receive(b, carried)


def exit_if(b, which):
    """Leaves the function or `scf.execute_region` through a terminator of its own."""
    target, terminator, slots = b.scope.exit
    leave, stay = b.name("^leave"), b.name("^stay")
    with b.inline_region() as arm:
        b.terminate(terminator, fill_block(b, slots))

    def evaluate(f):
        if f[which]:
            raise EarlyExit(target, arm(f))
        return ()

    b.write(f"cf.cond_br {which}, {leave}, {stay}", f"{leave}:", *arm.lines, f"{stay}:")
    b.step([], evaluate)


@statement("early_exits", weight=5, nests=True)
def early_exit(b):
    if b.scope.exit is None:
        return None
    exit_if(b, condition(b))
    return ()
