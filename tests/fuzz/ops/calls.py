"""Helper functions, and direct, indirect and recursive calls of them."""

from contextlib import contextmanager

from ..builder import Scope
from ..edges import (
    choose_slots,
    fill_block,
    operands_for,
    receive,
    results_for,
    shuffle_blocks,
    yielding_region,
)
from ..outlining import call_op
from ..program import Block, Function
from ..rules import MAX_DEPTH, add_statements, statement
from ..scalars import MAX_TRIPS, compare, condition, linear
from ..values import I1, Index, Tensor, listed
from .cf import exit_if
from .scf import if_op


def _signature(b):
    def slots():
        return [s.opened() if isinstance(s, Tensor) else s for s in choose_slots(b)]

    parameters = slots()
    results = slots() if b.chance(0.3) else parameters
    if b.chance(0.2):
        results = [results[0], *results]
    return parameters + [I1] * b.chance(0.4) + [Index(0, MAX_TRIPS)] * b.chance(0.4), results


def _declare(b, parameters, results):
    is_ranked = all(type.ranked for type in parameters + results if isinstance(type, Tensor))
    public = is_ranked and b.maybe("public_callees", 0.2)
    function = Function(b.name("f"), parameters, results, public)
    if public and b.chance(0.5):
        function.writable.add(0)
    b.functions.insert(b.below(len(b.functions) + 1), function)
    return function


@contextmanager
def _defining(b, function):
    """Opens the function's body, and gives its parameters."""
    body = function.body = Block([b.value(type) for type in function.parameter_types])
    scope = Scope(
        body,
        function,
        b.scope.depth + 1,
        affine_indices=[value for value in body.arguments if isinstance(value.type, Index)],
        allows_branches=True,
        exit=(body, "return", function.result_types),
        parallel=b.scope.parallel,
    )
    with b.enter(scope):
        parameters = receive(b, body.arguments)
        b.publish(*parameters)
        yield parameters
        shuffle_blocks(b)
    function.depth -= b.scope.depth


def new_function(b, parameter_types, result_types):
    function = _declare(b, parameter_types, result_types)
    with _defining(b, function) as parameters:
        add_statements(b, most=4)
        mirrors = parameter_types[: len(result_types)] == result_types
        b.terminate("return", results_for(b, result_types, parameters if mirrors else ()))
    b.callees.append(function)
    return function


def _note_call(b, callee):
    caller = b.scope.function
    caller.has_effects |= callee.has_effects
    caller.depth = max(caller.depth, b.scope.depth + callee.depth)


def call(b, callee):
    _note_call(b, callee)
    return receive(b, call_op(b, callee, operands_for(b, callee.parameter_types)))


@statement("calls", weight=5, nests=True)
def call_new_function(b):
    callee = new_function(b, *_signature(b))
    return call(b, callee)


@statement("calls", weight=4)
def call_again(b):
    callees = [
        callee
        for callee in b.callees
        if b.scope.depth + callee.depth <= MAX_DEPTH + 1
        and not (b.scope.parallel and callee.has_effects)
    ]
    if not callees:
        return None
    callee = b.pick(callees)
    return call(b, callee)


@statement("indirect_calls", weight=1, nests=True)
def call_indirectly(b):
    def address(callee):
        _note_call(b, callee)
        return b.op(f"func.constant @{callee.name} : {callee.type}", callee.type, lambda f: callee)

    parameters, results = _signature(b)
    target = first = address(new_function(b, parameters, results))
    if b.chance(0.5):
        second, which = address(new_function(b, parameters, results)), condition(b)
        text = f"arith.select {which}, {first}, {second} : {first.type}"
        target = b.op(text, first.type, lambda f: f[first if f[which] else second])
    operands = operands_for(b, parameters)
    text = f"func.call_indirect {target}({listed(operands)}) : {target.type}"
    return receive(b, b.ops(text, results, lambda f: f[target](f, *f.all(operands))))


@statement("recursion", nests=True)
def call_recursive_functions(b):
    """One function or two call each other in a ring, until their last parameter is 0."""
    parameters, results = _signature(b)
    ring = [
        _declare(b, [*parameters, Index(0, MAX_TRIPS)], results) for _ in range(b.between(1, 2))
    ]
    for function, callee in zip(ring, ring[1:] + ring[:1], strict=True):
        with _defining(b, function) as (*_, fuel):
            is_done = compare(b, "eq", fuel, b.constant(0))
            if b.maybe("early_exits", 0.5):
                exit_if(b, is_done)
                b.terminate("return", _recurse(b, callee, fuel))
            else:
                base = yielding_region(b, results)
                with b.region() as deeper:
                    b.terminate("scf.yield", _recurse(b, callee, fuel))
                b.terminate("return", if_op(b, is_done, results, base, deeper))
    for function in ring:
        function.has_effects = any(other.has_effects for other in ring)
    b.callees.extend(ring)
    return call(b, ring[0])


def _recurse(b, callee, fuel):
    add_statements(b, most=2)
    operands = [*operands_for(b, callee.parameter_types[:-1]), linear(b, fuel, 1, -1)]
    return fill_block(b, callee.result_types, call_op(b, callee, operands), loops=True)
