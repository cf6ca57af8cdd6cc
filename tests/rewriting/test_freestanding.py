"""What keeps a module with out params and a workspace from calling a library."""

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import memref
from mlir.passmanager import PassManager

import insitu
from tests.support import NO_HEAP, Compiled, bufferized, ops_in

ASSERTS = """func.func @main(%t: tensor<4xi32>, %ok: i1) -> tensor<4xi32> {
  cf.assert %ok, "not ok"
  return %t : tensor<4xi32>
}"""
COPIES = """func.func @main(%from: memref<4xi32>, %to: memref<2xi32>) {
  %odd = memref.subview %from[1] [2] [2] : memref<4xi32> to memref<2xi32, strided<[2], offset: 1>>
  memref.copy %odd, %to : memref<2xi32, strided<[2], offset: 1>> to memref<2xi32>
  return
}"""


@pytest.mark.parametrize(
    ("text", "options", "traps"),
    [
        (ASSERTS, NO_HEAP, 1),
        (
            f"module @a {{ {ASSERTS} }} module @b {{ {ASSERTS} }} module @c {{ {COPIES} }}",
            NO_HEAP,
            2,
        ),
        (ASSERTS, {"workspace": True}, 0),
        (ASSERTS, {"out_params": True}, 0),
        (f"func.func private @abort()\n{ASSERTS}", NO_HEAP, 0),
    ],
    ids=["both", "nested", "workspace", "out-params", "declared"],
)
def test_each_module_that_asserts_gets_one_trap(text, options, traps):
    assert ops_in(bufferized(text, **options))["llvm.intr.trap"] == traps


def test_a_run_keeps_the_message_also_of_a_saved_output():
    with pytest.raises(insitu.InsituError, match="not ok"):
        Compiled(ASSERTS, **NO_HEAP)([1, 2, 3, 4], False)
    saved = Compiled(str(bufferized(ASSERTS, **NO_HEAP)))
    assert list(saved.program.functions) == ["main"]
    assert saved([1, 2, 3, 4], True) == [1, 2, 3, 4]
    with pytest.raises(insitu.InsituError, match="not ok"):
        saved([1, 2, 3, 4], False)


def test_it_traps_as_a_pass_too():
    context = ir.Context()
    context.load_all_available_dialects()
    module, manager = ir.Module.parse(ASSERTS, context), PassManager(context=context)
    insitu.add_to(manager, **NO_HEAP)
    manager.run(module.operation)
    assert ops_in(module)["llvm.intr.trap"] == 1


def test_the_inputs_own_strided_copy_becomes_loops():
    assert ops_in(bufferized(COPIES, **NO_HEAP))["memref.copy"] == 0
    target = np.zeros(2, np.int32)
    Compiled(COPIES, **NO_HEAP)([1, 2, 3, 4], target)
    assert target.tolist() == [2, 4]


def test_what_a_copy_hook_builds_stays():
    text = """func.func @main(%t: !T) -> tensor<2xi32> {
      %r = tensor.extract_slice %t[1] [2] [2] : !T to tensor<2xi32>
      return %r : tensor<2xi32>
    }"""
    hooks = insitu.Hooks(copy=memref.copy)
    assert ops_in(bufferized(text, **NO_HEAP, hooks=hooks))["memref.copy"] == 1
