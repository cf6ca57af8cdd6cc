"""The fitting benchmark's method: both programs get the same weights, and a difference shows."""

from benchmarks.fitting import have_same_results, random_call, versions_of
from tests.fitting.programs import feed_forward
from tests.native import needs_mlir_opt

WEIGHT = "%up = arith.constant dense_resource<up> : tensor<8x64xf32>\n  %zero ="
TEXT = feed_forward().replace(" %up: tensor<8x64xf32>,", "").replace("%zero =", WEIGHT)


@needs_mlir_opt
def test_results_are_compared_on_random_weights():
    plain, fitted, figures, _ = versions_of(TEXT)
    assert figures.peak < figures.peak_before
    assert have_same_results(random_call(plain), random_call(fitted))
    other = fitted.replace("dense_resource<up>", "dense_resource<other>")
    assert not have_same_results(random_call(plain), random_call(other))
