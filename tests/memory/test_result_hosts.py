"""Beside an arena, a result's memory holds earlier buffers of its size, whatever their shape."""

import insitu
import insitu.passes
from tests.check.corruptions import changed, complaint
from tests.support import Compiled, bufferized, ops_in, parse

# %long makes the result too small a part of the peak to take the whole arena in.
TEXT = """func.func @main(%t: tensor<2x3xi32>, %u: tensor<3x2xi32>, %v: tensor<90xi32>, %i: index)
    -> (tensor<3x2xi32>, i32, i32) {
  %long = arith.muli %v, %v : tensor<90xi32>
  %x = tensor.extract %long[%i] : tensor<90xi32>
  %wide = arith.muli %t, %t : tensor<2x3xi32>
  %y = tensor.extract %wide[%i, %i] : tensor<2x3xi32>
  %tall = arith.addi %u, %u : tensor<3x2xi32>
  return %tall, %x, %y : tensor<3x2xi32>, i32, i32
}"""


def test_a_result_holds_an_earlier_buffer_of_another_shape():
    module = bufferized(TEXT, arena=True)
    assert (ops_in(module)["memref.view"], ops_in(module)["memref.alloc"]) == (1, 2)
    inputs = ([[1, 2, 3], [4, 5, 6]], [[1, 2], [3, 4], [5, 6]], list(range(90)), 1)
    assert Compiled(TEXT, arena=True)(*inputs) == ([[2, 4], [6, 8], [10, 12]], 1, 25)
    insitu.passes.buffer_results_to_out_params(module.operation, modify_public_functions=True)
    assert module.operation.verify()


def test_the_checker_rejects_memory_of_another_size():
    module = parse(TEXT)
    plan = insitu.analyze(module, arena=True)
    ((function, right),) = ((f, planned) for f, planned in plan.functions.items() if f.name)
    _, wide, _ = right.edits.allocs.values()
    plan.functions[function] = changed(right, wide, tensor=function.parameters[2].type)
    assert "does not fit the buffer that it reuses" in str(complaint(plan))
