"""Moves a few ops of a pattern out of sight: into a callee, or into a region that runs once."""

from dataclasses import replace

from .builder import Scope
from .program import Block, Function
from .scalars import condition
from .values import Memref, Tensor, listed, types_of


def is_mutable(b, memref):
    """A store from inside a parallel region to a memref from outside would be a race."""
    return memref.type.mutable and memref.parallel == b.scope.parallel


def type_here(b, value):
    if isinstance(value.type, Memref):
        return replace(value.type, mutable=is_mutable(b, value))
    return value.type


def _crossing(type):
    return type.opened() if isinstance(type, Tensor) else type


def call_op(b, callee, operands):
    text = f"func.call @{callee.name}({listed(operands)}) : {callee.type}"
    return b.ops(text, callee.result_types, lambda f: callee(f, *f.all(operands)))


def outlined(b, build, *operands):
    """Calls a new private function, whose results are the list `build(*parameters)`."""
    types = [_crossing(type_here(b, operand)) for operand in operands]
    callee = Function(b.name("f"), types, [], body=Block([b.value(type) for type in types]))
    b.functions.insert(b.below(len(b.functions) + 1), callee)
    caller = b.scope
    with b.enter(Scope(callee.body, callee, caller.depth, parallel=caller.parallel)):
        results = build(*callee.body.arguments) or []
        callee.result_types = [_crossing(type_here(b, result)) for result in results]
        b.terminate("return", results)
    caller.function.has_effects |= callee.has_effects
    caller.function.depth = max(caller.function.depth, callee.depth)
    return call_op(b, callee, operands)


def perhaps_outlined(b, build, *operands, probability=0.25):
    if b.maybe("memref_calls", probability):
        return outlined(b, lambda *inner: perhaps_outlined(b, build, *inner), *operands)
    return build(*operands) or []


def in_both_branches(b, build):
    """An `scf.if` whose branches both are `build()`."""
    which, blocks = condition(b), []
    for _ in range(2):
        with b.region() as block:
            b.terminate("scf.yield", build() or [])
        blocks.append(block)
    then, otherwise = blocks
    text = f"scf.if {which} -> ({types_of(then.results)}) {then} else {otherwise}"
    types = [type_here(b, result) for result in then.results]
    return b.ops(text, types, lambda f: (then if f[which] else otherwise)(f))


def somewhere(b, build, *operands):
    """Runs `build(*operands)`, which has no result, exactly once."""
    if b.chance(0.15):
        in_both_branches(b, lambda: build(*operands))
    else:
        perhaps_outlined(b, build, *operands)
