"""The race of generated code, and what the manual says of later passes."""

import numpy as np
import pytest
from mlir.passmanager import PassManager

from benchmarks.race.hot_loops import count
from benchmarks.race.kernels import arguments_of, kernels
from benchmarks.race.lowerings import LOWERINGS
from benchmarks.race.timing import race
from insitu.runtime.program import Program
from tests.native import needs_mlir_opt
from tests.support import CONTEXT, bufferized, ops_in

PRODUCT = """!M = tensor<20x20xf32>
func.func @main(%a: !M, %b: !M, %c: !M) -> !M {
  %r = linalg.matmul ins(%a, %b : !M, !M) outs(%c : !M) -> !M
  return %r : !M
}"""
TURNED = """!M = tensor<4x4xi32>
func.func @main(%a: !M) -> !M {
  %e = tensor.empty() : !M
  %sum = linalg.add ins(%a, %a : !M, !M) outs(%e : !M) -> !M
  %turned = linalg.transpose ins(%sum : !M) outs(%e : !M) permutation = [1, 0]
  %result = linalg.add ins(%turned, %a : !M, !M) outs(%e : !M) -> !M
  return %result : !M
}"""


@needs_mlir_opt
def test_all_lowerings_agree_and_a_wrong_program_is_noticed():
    text, arguments = str(bufferized(PRODUCT)), arguments_of(PRODUCT)
    assert race([lower(text) for lower in LOWERINGS.values()], arguments, 0)
    assert not race([text, text.replace("ins(%arg0, %arg1", "ins(%arg1, %arg0")], arguments, 0)


@pytest.mark.parametrize("kernel", kernels(), ids=lambda path: path.stem)
def test_no_kernel_calls_malloc_in_a_loop(kernel):
    assert count(str(bufferized(kernel.read_text(), donate=True))).mallocs_in_loops == 0


@pytest.mark.parametrize(
    ("name", "transposes"), [("packed_panels", 3), ("bert_layer", 10), ("llama_two_layers", 0)]
)
def test_transposes_run_where_they_pay(name, transposes):
    (kernel,) = kernels([name])
    assert ops_in(bufferized(kernel.read_text(), donate=True))["linalg.transpose"] == transposes


@pytest.mark.parametrize(("later", "is_safe"), [("affine-loop-fusion", False), ("cse", True)])
def test_affine_fusion_does_not_see_that_views_alias(later, is_safe):
    module, matrix = bufferized(TURNED), np.arange(1000, 1016, dtype=np.int32).reshape(4, 4)
    pipeline = f"builtin.module(func.func(convert-linalg-to-affine-loops,{later}))"
    PassManager.parse(pipeline, CONTEXT).run(module.operation)
    result = Program(module, opt_level=0).main(matrix)
    assert np.array_equal(result, 2 * matrix.T + matrix) == is_safe
