"""Decode steps as torch-mlir exports them: they match PyTorch, and copy no cache that is donated."""

import sys

import pytest

from tests.stacks import in_stack, needs_pytorch, needs_torch_mlir, printed, run
from tests.support import ROOT

pytestmark = pytest.mark.stacks
SAVED = ROOT / "examples/decode_step.mlir"


@needs_torch_mlir
def test_the_saved_step_updates_its_caches_where_they_lie():
    code = f"""import numpy as np
data = np.load({str(SAVED.with_suffix(".npz"))!r})
arguments = [data[f"in{{n}}"] for n in range(6)]
program = insitu.compile(module, donate=True, heap=True, verify=True, opt_level=0)
results = program.main(*arguments)
for n, result in enumerate(results):
    np.testing.assert_allclose(result, data[f"out{{n}}"], atol=1e-5)
assert all(map(np.shares_memory, results[1:], arguments[2:])) and program.heap.report().is_clean
insitu.bufferize(module, donate=True)
print(module)"""
    text = printed(in_stack("torch_mlir", SAVED.read_text(), code))
    assert text.count("tm_tensor.scatter") == 4 and "memref.copy" not in text
    assert not [line for line in text.splitlines() if "alloc(" in line and "32x8x" in line]


@needs_torch_mlir
def test_without_donation_each_cache_is_copied_once():
    text = printed(
        in_stack("torch_mlir", SAVED.read_text(), "insitu.bufferize(module); print(module)")
    )
    assert text.count("memref.copy") == 4


@needs_pytorch
def test_each_way_to_write_a_cache_in_pytorch():
    script = ROOT / "tests/integration/cache_updates.py"
    lines = printed(run([sys.executable, script])).splitlines()
    assert len(lines) > 5 and [line for line in lines if not line.endswith(": in place")] == []
