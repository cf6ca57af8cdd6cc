"""The work and the output stay linear. The large programs also compute the right values."""

import numpy as np
import pytest

import insitu
from benchmarks.shapes import ALL_SHAPES
from tests.support import Compiled, bufferized, ops_in, parse, work_of

BORROWING = ["sort-network", "swaps-or-allocates", "tournament", "many-results"]
INDICES = ["ring", "ring-of-tiles", "index-chain"]


def cost(name, ops, step=insitu.bufferize):
    """The work, and the ops that are left."""
    module = parse(ALL_SHAPES[name].text(ops))
    return work_of(step, module), ops_in(module).total()


@pytest.mark.parametrize("name", ALL_SHAPES)
def test_ten_times_the_ops_take_the_planner_ten_times_the_work(name):
    cost(name, 10, insitu.analyze)  # Imports and caches would flatter the ratio.
    (small, _), (large, _) = (cost(name, ops, insitu.analyze) for ops in (200, 2_000))
    assert large < 12 * small


@pytest.mark.parametrize("name", BORROWING + INDICES)
def test_work_and_output_grow_linearly(name):
    small, large = cost(name, 200), cost(name, 800)
    assert large[0] < 5 * small[0]
    assert large[1] < 5 * small[1]


@pytest.mark.parametrize("swaps", [False, True])
@pytest.mark.parametrize("name", BORROWING)
def test_every_lender_is_freed_once_and_late_enough(name, swaps):
    text = ALL_SHAPES[name].text(24)
    arguments = (np.ones(64, np.float32), 0, 3.0, swaps)
    expected = Compiled(text, private_copies=True)(*arguments)
    assert Compiled(text)(*arguments) == expected


@pytest.mark.parametrize("name", INDICES)
def test_a_long_chain_of_indices_needs_no_deep_stack(name):
    assert "tensor." not in str(bufferized(ALL_SHAPES[name].text(6_000)))


def lines(count, line):
    return "\n".join(line.format(k=k, next=k + 1) for k in range(count))


def wide_branch(count):
    types, sums = ", ".join(["!T"] * count), ", ".join(f"%b{k}" for k in range(count))
    arm = lines(count, "%b{k} = arith.addi %s, %s : !T") + f" scf.yield {sums} : {types}"
    insert = "%r{next} = tensor.insert_slice %q#{k} into %r{k}[%i] [4] [1] : !T into tensor<8xi32>"
    return f"""func.func @main(%r0: tensor<8xi32>, %s: !T, %i: index, %p: i1) -> tensor<8xi32> {{
        %q:{count} = scf.if %p -> ({types}) {{ {arm} }} else {{ {arm} }}
        {lines(count, insert)}
        return %r{count} : tensor<8xi32> }}"""


def unrolled_loop(count, source="%a0"):
    step = f"""%j{{k}} = affine.apply affine_map<(i) -> (i + {{k}})>(%i)
        %e{{k}} = tensor.extract {source}[%j{{k}}] : tensor<?xi32>
        %f{{k}} = arith.addi %e{{k}}, %e{{k}} : i32
        %a{{next}} = tensor.insert %f{{k}} into %a{{k}}[%j{{k}}] : tensor<?xi32>"""
    return f"""func.func @main(%t: tensor<?xi32>, %n: index) -> tensor<?xi32> {{
        %r = affine.for %i = 0 to %n iter_args(%a0 = %t) -> tensor<?xi32> {{
          {lines(count, step)}
          affine.yield %a{count} : tensor<?xi32> }}
        return %r : tensor<?xi32> }}"""


@pytest.mark.parametrize("program", [wide_branch, unrolled_loop])
def test_many_results_and_many_windows_of_one_trip_take_linear_work(program):
    def calls(count):
        return work_of(insitu.analyze, parse(program(count)), verify=program is unrolled_loop)

    calls(2)
    assert calls(400) < 4.5 * calls(100)


@pytest.mark.parametrize(("source", "middle"), [("%a0", 4), ("%t", 2)])
def test_windows_that_are_apart_in_one_trip_still_meet_across_trips(source, middle):
    text = unrolled_loop(40, source)
    assert Compiled(text, donate=True)([1] * 41, 2) == [2, *[middle] * 39, 2]
