"""The work and the output stay linear. Work is a count of calls, so no clock can upset it."""

import cProfile
import pstats

import numpy as np
import pytest

import insitu
from benchmarks.shapes import ALL_SHAPES
from tests.support import Compiled, bufferized, ops_in, parse

BORROWING = ["sort-network", "swaps-or-allocates", "tournament", "many-results"]
INDICES = ["ring", "ring-of-tiles", "index-chain"]


def cost(name, ops, step=insitu.bufferize):
    module, profile = parse(ALL_SHAPES[name].text(ops)), cProfile.Profile()
    profile.runcall(step, module)
    return pstats.Stats(profile).total_calls, ops_in(module).total()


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


@pytest.mark.parametrize(
    ("offset", "is_early"),
    [
        ("arith.divui %i, %c2 : index", True),
        ("affine.apply affine_map<(i) -> (i mod 2)>(%i)", True),
        ("arith.divui %c2, %i : index", False),
        ("arith.remsi %i, %minus : index", False),
        ("index.ceildivs %c2, %i", False),
        ("affine.apply affine_map<(i)[n] -> (i floordiv n)>(%c2)[%i]", False),
    ],
)
def test_an_offset_is_computed_early_only_if_that_cannot_trap(offset, is_early):
    text = f"""func.func private @f(%t: !T, %w: tensor<2xi32>, %i: index) -> !T {{
        %c2 = arith.constant 2 : index
        %minus = arith.constant -1 : index
        %new = arith.addi %w, %w : tensor<2xi32>
        %at = {offset}
        %r = tensor.insert_slice %new into %t[%at] [2] [1] : tensor<2xi32> into !T
        return %r : !T }}"""
    counts = ops_in(bufferized(text))
    assert counts[offset.split()[0]] == 1 + is_early
    assert counts["memref.copy"] == 1 - is_early
