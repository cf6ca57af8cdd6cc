"""Formulas compute what they stand for, and all that is proved of them is true."""

import gc
import operator
import random
import subprocess
import sys
import weakref
from math import prod

import pytest

from insitu.program import integers as i
from insitu.program import ranges
from insitu.program.formula_nodes import LONGEST, MIN_INDEX, low_of, signed
from insitu.program.formulas import (
    HUGE,
    Input,
    aligned,
    evaluate,
    find_overlap,
    formula_of,
    high_of,
    inputs_of,
    is_at_most,
    is_multiple,
    largest,
    product,
    spell,
    total,
)
from insitu.program.indices import MAX_INDEX, MODULUS, wrap

INPUTS = [Input(0, 0), Input(0, 1), Input(1, None), Input(2, None)]
B, S, N, M = LEAVES = [*map(formula_of, INPUTS)]
EDGES = [0, 1, -1, 2, -2, 3, 7, -7, 12, 63, 64, 255, 2**31, -(2**31), 2**62, MAX_INDEX, MIN_INDEX]


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def unsigned(function):
    return lambda a, b: function(a % MODULUS, b % MODULUS)


def shift(function):
    return lambda a, b: function(a, b) if 0 <= b < 64 else None


MEANINGS = {
    i.add: operator.add,
    i.subtract: operator.sub,
    i.multiply: operator.mul,
    i.minimum: min,
    i.maximum: max,
    i.unsigned_minimum: unsigned(min),
    i.unsigned_maximum: unsigned(max),
    i.bit_and: operator.and_,
    i.bit_or: operator.or_,
    i.bit_xor: operator.xor,
    i.less: lambda a, b: -(a < b),
    i.equal: lambda a, b: -(a == b),
    i.unsigned_less: unsigned(lambda a, b: -(a < b)),
    i.shift_left: shift(operator.lshift),
    i.shift_right: shift(operator.rshift),
    i.unsigned_shift_right: shift(unsigned(operator.rshift)),
    i.divide: truncated,
    i.floor_divide: operator.floordiv,
    i.ceil_divide: lambda a, b: -(-a // b),
    i.remainder: lambda a, b: a - truncated(a, b) * b,
    i.modulo: operator.mod,
    i.unsigned_divide: unsigned(operator.floordiv),
    i.unsigned_ceil_divide: unsigned(lambda a, b: -(-a // b)),
    i.unsigned_remainder: unsigned(operator.mod),
    i.select: lambda condition, a, b: a if condition else b,
}


def meaning(function, values):
    """None where the program's op is undefined."""
    if None in values or (values == [MIN_INDEX, -1] and function is not i.select):
        return None
    try:
        found = MEANINGS[function](*values)
    except ZeroDivisionError:
        return None
    return found and wrap(found)


def random_inputs(rng):
    dims = [rng.choice([0, 1, 2, 5, 12, 100, LONGEST]) for _ in range(2)]
    scalars = [rng.choice([rng.choice(EDGES), rng.randint(-20, 20)]) for _ in range(2)]
    return dict(zip(INPUTS, dims + scalars, strict=True))


def random_integers(rng, given, count):
    """Formulas, each with its value or None."""
    made = [*zip(LEAVES, given.values(), strict=True), *((n, n) for n in rng.sample(EDGES, 4))]
    for _ in range(count):
        function = rng.choice(list(MEANINGS))
        sizes, values = zip(*rng.choices(made, k=2 + (function is i.select)), strict=True)
        size, value = function(*sizes), meaning(function, list(values))
        if rng.random() < 0.1:
            width = rng.choice([1, 8, 32])
            size, value = i.narrowed(size, width), value and signed(value, width)
        made.append((size, value))
    return made


def random_counts(rng, given, count):
    """Likewise. The values do not saturate."""
    made = [(size, max(n, 0)) for size, n in random_integers(rng, given, 4) if n is not None]
    made += [(B, given[B.input]), (S, given[S.input]), (4, 4), (48, 48), (64, 64)]
    for _ in range(count):
        sizes, values = zip(*rng.choices(made, k=rng.randint(2, 3)), strict=True)
        step = rng.choice([1, 8, 24, 64])
        function, value = rng.choice([(total, sum), (total, sum), (largest, max), (product, prod)])
        made.append((function(*sizes), min(value(values), HUGE)))
        made.append((aligned(sizes[0], step), min(values[0] + -values[0] % step, HUGE)))
    return made


@pytest.mark.parametrize("seed", range(10))
def test_integers_give_what_the_ops_give_and_never_trap(seed):
    rng = random.Random(seed)
    for _ in range(100):
        made = random_integers(rng, given := random_inputs(rng), 25)
        for (size, wanted), found in zip(made, evaluate([n for n, _ in made], given), strict=True):
            assert wanted in (None, found), spell(size)
            assert low_of(size) <= found <= high_of(size), spell(size)


@pytest.mark.parametrize("seed", range(10))
def test_a_range_holds_the_value(seed):
    rng = random.Random(seed)
    for _ in range(100):
        given = random_inputs(rng)
        made = [(ranges.exactly(n), v) for n, v in random_integers(rng, given, 2) if v is not None]
        for (one, value), (other, _) in [rng.sample(made, 2) for _ in range(6)]:
            made.append((ranges.either(one, other), value))
        made += [(ranges.ANY, rng.choice(EDGES)), (ranges.Range(0, MAX_INDEX), rng.randrange(9))]
        truth = i.less(N, M)
        made += [
            (ranges.anything(1), rng.choice([0, -1])),
            (ranges.exactly(truth), *evaluate([truth], given)),
        ]
        for _ in range(12):
            function = rng.choice([*MEANINGS, i.add, i.subtract, i.multiply])
            operands, values = zip(*rng.choices(made, k=2 + (function is i.select)), strict=True)
            found, value = ranges.applied(function, *operands), meaning(function, list(values))
            if value is not None:
                low, high = evaluate(found, given)
                assert low <= value <= high, (function, values, [*map(spell, found)])
                made.append((found, value))


@pytest.mark.parametrize("seed", range(10))
def test_counts_saturate_and_proofs_are_true(seed):
    rng = random.Random(seed)
    for _ in range(30):
        made = random_counts(rng, given := random_inputs(rng), 20)[-40:]
        found = evaluate([size for size, _ in made], given)
        assert [min(n, HUGE) for n in found] == [value for _, value in made]
        for size, value in made:
            assert value == HUGE or not any(value % n for n in (3, 8, 64) if is_multiple(size, n))
            for other, limit in rng.sample(made, 8):
                assert value <= limit or not is_at_most(size, other)
                assert is_at_most(size, total(other, size)) or high_of(size) >= HUGE


def test_constants_fold():
    assert (total(1, 2), largest(1, 2), product(3, 4), aligned(65, 64)) == (3, 2, 12, 128)
    assert (total(), largest(), product(), product(B, 0)) == (0, 0, 1, 0)


def test_a_count_has_one_spelling():
    assert total(product(4, B, S), product(S, 8, B)) is product(12, i.multiply(S, B))
    assert largest(total(B, S), B, total(S, B)) is total(B, S)
    assert aligned(product(128, B), 64) is product(B, 128)


def test_an_exporters_size_is_the_dimension_again():
    chosen = i.select(i.less(B, 0), 1, B)
    assert i.unsigned_maximum(i.divide(i.multiply(chosen, 12), 12), B) is B


def test_spelling():
    assert spell(total(product(S, 3072, B), 64)) == "3072 * %arg0[0] * %arg0[1] + 64"
    assert spell(product(4, i.add(N, 1))) == "4 * max(%arg1 + 1, 0)"


def test_a_deep_formula_needs_no_stack_and_is_forgotten_with_its_last_user():
    deep = start = i.add(N, 987)
    for _ in range(50_000):
        deep = i.subtract(deep, M)
    assert evaluate([deep], {N.input: 0, M.input: -1}) == [50_987]
    assert inputs_of([deep, B]) == [B.input, N.input, M.input]
    assert spell(deep).endswith("...")
    alive = weakref.ref(start)
    gc.disable()
    del deep, start
    gc.enable()
    assert alive() is None


def test_the_order_of_operands_is_the_same_in_every_process():
    code = (
        "from insitu.program.formulas import *; from insitu.program.integers import add\n"
        "n = formula_of(Input(0, None)); terms = [add(n, k) for k in (-1, -2, 5)[::%d]]\n"
        "print(spell(total(*terms)), spell(largest(*terms)))"
    )
    printed = {subprocess.check_output([sys.executable, "-c", code % step]) for step in (1, -1)}
    assert len(printed) == 1


@pytest.mark.parametrize(
    ("offsets", "size", "fault"),
    [
        ([0, B, 0], total(B, S), None),
        ([0, S, 0], total(B, S, S), (0, 1)),
        ([0, 0, 0], total(B, S), (0, 1)),
        ([0, B, 0], largest(B, S), (1, None)),
        ([0, i.add(B, -1), 0], total(B, B, S), (1, None)),
    ],
)
def test_a_wrong_packing_is_found(offsets, size, fault):
    assert find_overlap([(0, 2), (1, 3), (2, 4)], [B, S, B], offsets, size) == fault


def test_a_count_with_a_saturated_factor_stays_aligned():
    for size in (product(HUGE, B), total(product(4 * HUGE + 1, B), S), product(2**40, B, 2**30, S)):
        assert is_multiple(aligned(size, 64), 64)
