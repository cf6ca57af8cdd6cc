"""The deployment benchmark's method: the sizes that it reads, and the calls that it times."""

import numpy as np
import pytest

from benchmarks.deployment import dynamic_peaks, static_figures
from benchmarks.native_calls import NativeCall
from tests.native import needs_mlir_opt
from tests.support import bufferized

TEXT = """
func.func @f(%t: tensor<16xf32>) -> tensor<16xf32> {
  %wide = tensor.concat dim(0) %t, %t : (tensor<16xf32>, tensor<16xf32>) -> tensor<32xf32>
  %middle = tensor.extract_slice %wide[8] [16] [1] : tensor<32xf32> to tensor<16xf32>
  %e = tensor.empty() : tensor<16xf32>
  %r = linalg.add ins(%middle, %t : tensor<16xf32>, tensor<16xf32>) outs(%e : tensor<16xf32>)
    -> tensor<16xf32>
  return %r : tensor<16xf32>
}"""
DYNAMIC = """
func.func @f(%t: tensor<?xf32>, %i: index) -> f32 {
  %wide = tensor.concat dim(0) %t, %t : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %x = tensor.extract %wide[%i] : tensor<?xf32>
  return %x : f32
}"""


def test_the_workspace_and_out_params_are_read_from_the_signature():
    assert static_figures(TEXT, donate=False) == (128, 64, 192)


@pytest.mark.parametrize("arena", [False, True])
def test_a_dynamic_peak_is_evaluated_for_each_shape(arena):
    assert dynamic_peaks(DYNAMIC, [[8], [800]], arena=arena) == [64, 6400]


@needs_mlir_opt
@pytest.mark.parametrize("options", [{}, {"out_params": True, "workspace": True}], ids=str)
def test_a_timed_call_computes_the_result(options):
    t = np.arange(16, dtype=np.float32)
    (result,) = NativeCall(str(bufferized(TEXT, **options)), [t]).results()
    np.testing.assert_array_equal(result, np.roll(t, 8) + t)
