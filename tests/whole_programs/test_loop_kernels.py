"""JAX's loops, with no allocator. The checking heap poisons their out params and workspace."""

import numpy as np
import pytest

from tests.support import NO_HEAP, ROOT, Compiled


def heat(grid):
    grid = grid.copy()
    for _ in range(50):
        grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    return [grid]


def power(weights, x):
    for _ in range(30):
        x = np.tanh(weights @ x / 10)
    return [x]


def scan(state, weights, steps):
    states = [state := np.tanh(state @ weights + step) for step in steps]
    return [state, np.stack(states)]


# Ranges of inputs, for which the results neither die away nor turn chaotic.
KERNELS = {heat: (0, 1), power: (0, 0.35), scan: (-0.15, 0.15)}


@pytest.mark.parametrize(
    "options",
    [{}, {"stack_limit": 0}, {"workspace": "global", "stack_limit": 0}, {"donate": True}],
    ids=str,
)
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
def test_matches_numpy_with_no_allocation(kernel, options):
    text = (ROOT / f"benchmarks/race/inputs/loops/{kernel.__name__}.mlir").read_text()
    compiled = Compiled(text, **NO_HEAP | options)
    random = np.random.default_rng(0)
    inputs = [
        random.uniform(*KERNELS[kernel], argument.shape).astype(np.float32)
        for argument in compiled.program.main.arguments
    ]
    expected, results = kernel(*inputs), compiled(*inputs)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert np.abs(wanted).max() > 0.1
        np.testing.assert_allclose(result, wanted, atol=2e-5)
    assert compiled.heap.report().allocations == 0
