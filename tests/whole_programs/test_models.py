"""Real models: the tiny ones run, and the full-size ones bufferize where they are at hand."""

import numpy as np
import pytest

from benchmarks.arrays import recorded_arrays
from benchmarks.inputs import real_models
from tests.support import NO_HEAP, ROOT, Compiled, bufferized, ops_in

TINY = sorted((ROOT / "examples/models").glob("*.mlir"))
FULL_SIZE = list(real_models().values())


@pytest.mark.parametrize(
    "options", [{}, {"donate": True, "arena": True}, {"strided_views": False}, NO_HEAP], ids=str
)
@pytest.mark.parametrize("path", TINY, ids=lambda path: path.stem)
def test_matches_pytorch(path, options):
    assert_matches_pytorch(path, path.read_text(), options)


def assert_matches_pytorch(path, text, options):
    """The checking heap poisons any out params and workspace, and guards their ends."""
    inputs, outputs = recorded_arrays(path), recorded_arrays(path, "out")
    compiled, passed = Compiled(text, **options), [x.copy() for x in inputs]
    returned = compiled.program.forward(*passed)
    for result, expected in zip(returned if len(outputs) > 1 else [returned], outputs, strict=True):
        np.testing.assert_allclose(result, expected, atol=2e-5)
    assert compiled.heap.report().is_clean
    if options == NO_HEAP:
        assert compiled.heap.report().allocations == 0
    if not options.get("donate"):
        assert all(map(np.array_equal, passed, inputs))


@pytest.mark.parametrize("path", FULL_SIZE, ids=lambda path: path.stem)
def test_frees_all_that_it_does_not_return(path):
    module = bufferized(path.read_text())
    function = next(op for op in module.body.operations if op.operation.name == "func.func")
    results, ops = function.attributes["function_type"].value.results, ops_in(module)
    assert ops["memref.alloc"] == ops["memref.dealloc"] + len(results)
    assert not any(name.startswith("tensor.") for name in ops)
