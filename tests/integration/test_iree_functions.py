"""IREE's functions and calls, on IREE's own bindings."""

import pytest

from tests.stacks import in_stack, needs_iree, printed

pytestmark = [pytest.mark.stacks, needs_iree]

PROGRAM = """
util.func private @patch(%t: tensor<4xf32>, %x: f32, %p: i1) -> (%t, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %r = tensor.insert %x into %t[%c0] : tensor<4xf32>
  %new = tensor.splat %x : tensor<4xf32>
  %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %either = arith.select %p, %new, %w : tensor<4xf32>
  util.return %r, %either : tensor<4xf32>, tensor<4xf32>
}
util.func public @main(%t: tensor<4xf32>, %x: f32, %p: i1, %i: index) -> (tensor<4xf32>, f32) {
  %r:2 = util.call @patch(%t, %x, %p) : (tensor<4xf32>, f32, i1) -> (%t, tensor<4xf32>)
  %y = tensor.extract %r#1[%i] : tensor<4xf32>
  util.return %r#0, %y : tensor<4xf32>, f32
}
util.initializer {
  %e = tensor.empty() : tensor<4xf32>
  %x = arith.constant 1.0 : f32
  %p = arith.constant true
  %r:2 = util.call @patch(%e, %x, %p) : (tensor<4xf32>, f32, i1) -> (%e, tensor<4xf32>)
  util.return
}
"""


@pytest.mark.parametrize("donate", [False, True])
def test_util_functions_get_summaries_and_frees(donate):
    code = f"""plan = insitu.bufferize(module, donate={donate}, verify=True)
assert plan.summary("patch").results[0].equivalent == 0
print(ir.Module.parse(str(module), context))"""
    text = printed(in_stack("iree.compiler", PROGRAM, code))
    assert "tensor<" not in text and "memref.dealloc" in text
    assert text.count("memref.copy") == (0 if donate else 1)
    assert "(%arg0: memref<4xf32>, %arg1: f32, %arg2: i1) -> (%arg0, memref<4xf32>" in text
