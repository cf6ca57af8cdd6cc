"""Other projects' bindings, and xDSL."""

import sys
from functools import cache
from pathlib import Path

import pytest

from tests.stacks import (
    each_stack,
    in_stack,
    needs_iree,
    needs_torch_mlir,
    needs_xdsl,
    printed,
    run,
)
from tests.support import ROOT

pytestmark = pytest.mark.stacks
BIN = Path(sys.executable).parent
MODELS = sorted((ROOT / "examples/models").glob("*.mlir"))

UPDATE = """func.func @main(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %r = tensor.insert %x into %t[%i] : tensor<4xf32>
  func.return %r : tensor<4xf32>
}"""
UNMODELLED = """func.func @main(%t: tensor<4xf32>) -> tensor<4xf32> {
  %r = "my.op"(%t) : (tensor<4xf32>) -> tensor<4xf32> loc(callsite("name"("net.py":3:4) at "main.py":1:1))
  return %r : tensor<4xf32>
}"""
# A transposed weight, a small and a large transposed operand, a buffer in a loop, and a copy.
MIXED = """!B = tensor<256x256xf32>
func.func @main(%t: tensor<2x2xf32>, %big: !B, %n: index) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %e = tensor.empty() : tensor<2x2xf32>
  %room = tensor.empty() : !B
  %wt = linalg.transpose ins(%w : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) permutation = [1, 0]
  %tt = linalg.transpose ins(%t : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) permutation = [1, 0]
  %bt = linalg.transpose ins(%big : !B) outs(%room : !B) permutation = [1, 0]
  %q = linalg.matmul ins(%big, %bt : !B, !B) outs(%big : !B) -> !B
  %corner = tensor.extract %q[%n, %n] : !B
  %filled = linalg.fill ins(%corner : f32) outs(%e : tensor<2x2xf32>) -> tensor<2x2xf32>
  %p = linalg.matmul ins(%wt, %tt : tensor<2x2xf32>, tensor<2x2xf32>) outs(%filled : tensor<2x2xf32>) -> tensor<2x2xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> (tensor<2x2xf32>) {
    %s = arith.addf %a, %a : tensor<2x2xf32>
    %b = linalg.matmul ins(%s, %wt : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
    scf.yield %b : tensor<2x2xf32>
  }
  func.return %p, %r : tensor<2x2xf32>, tensor<2x2xf32>
}"""
SORT = """func.func @main(%t: tensor<4xi32>) -> tensor<4xi32> {
  %e = tensor.empty() : tensor<4xi32>
  %r = iree_linalg_ext.sort dimension(0) ins(%t : tensor<4xi32>) outs(%e : tensor<4xi32>) {
  ^bb0(%a: i32, %b: i32):
    %less = arith.cmpi slt, %a, %b : i32
    iree_linalg_ext.yield %less : i1
  } -> tensor<4xi32>
  return %r : tensor<4xi32>
}"""


@each_stack
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_model_is_analysed_and_rewritten(package, path):
    code = "insitu.rewrite(module, insitu.analyze(module, verify=True)); module.operation.verify()"
    text = printed(in_stack(package, path.read_text(), f"{code}; print(module)"))
    assert "memref.dealloc" in text and "tensor." not in text


@each_stack
def test_it_is_a_pass_in_their_pass_manager(package):
    code = """manager = passmanager.PassManager.parse("builtin.module(cse)", context)
insitu.add_to(manager, donate=True, verify=True)
manager.run(module.operation)
print(module)"""
    text = printed(in_stack(package, UPDATE, code))
    assert "memref.store" in text and "memref.alloc" not in text


@each_stack
def test_an_error_has_a_place(package):
    done = in_stack(package, UNMODELLED, "insitu.bufferize(module)")
    assert "net.py:3:4: error: no bufferization model for 'my.op'" in done.stderr


@needs_torch_mlir
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_model_runs_on_the_engine_of_torch_mlir(path):
    code = f"""import numpy as np
data = np.load({str(path.with_suffix(".npz"))!r})
program = insitu.compile(module, heap=True, verify=True, opt_level=0)
results = program.forward(*(data[f"in{{n}}"] for n in range(len(program.forward.arguments))))
for n, result in enumerate(results if isinstance(results, tuple) else [results]):
    np.testing.assert_allclose(result, data[f"out{{n}}"], atol=1e-4)
print(program.heap.report().is_clean)"""
    assert printed(in_stack("torch_mlir", path.read_text(), code)) == "True\n"


@needs_iree
def test_a_users_model_of_an_op_of_iree_replaces_ours():
    code = """insitu.model("iree_linalg_ext.sort", outs=insitu.update())(insitu.retype)
insitu.bufferize(module, verify=True)
print(module)"""
    text = printed(in_stack("iree.compiler", SORT, code))
    assert "memref.alloc" in text and "iree_linalg_ext.sort" in text and "tensor" not in text


@needs_iree
def test_iree_has_nothing_to_compile_with():
    done = in_stack("iree.compiler", UPDATE, "insitu.compile(module)")
    assert "error: iree.compiler has no execution engine" in done.stderr


@needs_xdsl
@pytest.mark.parametrize(("options", "copies"), [("", 1), ("{donate=true verify=true}", 0)])
def test_xdsl_finds_the_pass(options, copies):
    text = printed(run([BIN / "xdsl-opt", "-p", f"insitu-bufferize{options}"], UPDATE))
    assert text.count("memref.copy") == copies and "tensor" not in text


@cache
def mixed_with(options):
    return printed(run([BIN / "xdsl-opt", "-p", f"insitu-bufferize{{{options}}}"], MIXED))


@needs_xdsl
@pytest.mark.parametrize(
    "option",
    [
        "deallocate=false",
        "arena=true",
        "stack_limit=0",
        "strided_views=false",
        "all_strided_views=true",
        "fold_constants=false",
        'copy_op="linalg.copy"',
    ],
)
def test_each_option_of_the_xdsl_pass_reaches_insitu(option):
    assert mixed_with(option) != mixed_with("verify=true")


@needs_xdsl
def test_xdsl_can_leave_an_op_on_tensors():
    flags = ["--allow-unregistered-dialect", "-p", "insitu-bufferize{allow_unknown_ops=true}"]
    text = printed(run([BIN / "xdsl-opt", *flags], UNMODELLED.replace("return", "func.return")))
    assert "bufferization.to_tensor" in text


@needs_xdsl
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_model_passes_through_xdsl(path):
    generic = printed(run([BIN / "insitu-opt", path, "--mlir-print-op-generic"]))
    flags = ["--allow-unregistered-dialect", "-p", "insitu-bufferize"]  # xDSL lacks batch_matmul.
    text = printed(run([BIN / "xdsl-opt", *flags], generic))
    assert "memref.dealloc" in text and "tensor." not in text


@needs_xdsl
def test_xdsl_reports_a_refusal():
    flags = ["--allow-unregistered-dialect", "--verify-diagnostics", "-p", "insitu-bufferize"]
    text = UNMODELLED.replace("return", "func.return")
    assert "no bufferization model for 'my.op'" in printed(run([BIN / "xdsl-opt", *flags], text))
