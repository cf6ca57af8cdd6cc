"""The ops of a formula compute what `evaluate` does."""

import random

import pytest

from insitu.program.formulas import HUGE, evaluate, product
from insitu.rewriting.formula_ops import Formulas
from insitu.runtime.program import Program
from insitu.support.op_builder import before
from tests.program.test_formulas import INPUTS, B, S, random_counts, random_inputs, random_integers
from tests.support import ops_in, parse


def module_for(sizes):
    module = parse(f"""
    func.func @main(%b: index, %s: index, %n: i64, %m: index) -> memref<{len(sizes)}xindex> {{
      %r = memref.alloc() : memref<{len(sizes)}xindex>
      return %r : memref<{len(sizes)}xindex>
    }}""")
    body = module.body.operations[0].regions[0].blocks[0]
    b, memref = before(body.operations[1].operation), body.operations[0].result
    b.load_dialects("arith")
    formulas = Formulas(b, lambda leaf: body.arguments[INPUTS.index(leaf)])
    for number, size in enumerate(sizes):
        b.store(b.index(formulas.build(size)), memref, [number])
    module.operation.verify()
    return module


@pytest.mark.parametrize("seed", range(6))
def test_random_formulas(seed):
    rng = random.Random(seed)
    given = random_inputs(rng)
    made = [*random_integers(rng, given, 120), *random_counts(rng, given, 40)]
    sizes = [size for size, _ in made]
    program = Program(module_for(sizes), opt_level=0)
    for _ in range(40):
        given = random_inputs(rng)
        assert program.main(*given.values()).tolist() == evaluate(sizes, given)


def test_an_absurd_size_is_huge_and_does_not_wrap():
    program = Program(module_for([product(B, S), product(B, 2**24)]), opt_level=0)
    assert program.main(2**40, 2**24, 0, 0).tolist() == [HUGE, HUGE]


def test_a_part_is_built_once():
    counts = ops_in(module_for([product(B, S, 4), product(B, S, 8), product(B, S, 4)]))
    assert (counts["arith.mului_extended"], counts["arith.muli"]) == (1, 2)
