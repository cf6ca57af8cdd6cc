"""Other projects' bindings, and xDSL. Each runs in its own process: two builds of MLIR may clash."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.stacks
BIN = Path(sys.executable).parent
MODELS = sorted((ROOT / "examples/models").glob("*.mlir"))

needs_torch = pytest.mark.skipif(not find_spec("torch_mlir"), reason="needs the extra 'torch'")
needs_iree = pytest.mark.skipif(not find_spec("iree"), reason="needs the extra 'iree'")
needs_xdsl = pytest.mark.skipif(not find_spec("xdsl"), reason="needs the extra 'xdsl'")
each_stack = pytest.mark.parametrize(
    "package",
    [
        pytest.param("torch_mlir", marks=needs_torch),
        pytest.param("iree.compiler", marks=needs_iree),
    ],
)

UPDATE = """func.func @main(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %r = tensor.insert %x into %t[%i] : tensor<4xf32>
  func.return %r : tensor<4xf32>
}"""
UNMODELLED = """func.func @main(%t: tensor<4xf32>) -> tensor<4xf32> {
  %r = "my.op"(%t) : (tensor<4xf32>) -> tensor<4xf32> loc(callsite("name"("net.py":3:4) at "main.py":1:1))
  return %r : tensor<4xf32>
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


def run(command, text=""):
    return subprocess.run(command, input=text, capture_output=True, text=True)


def in_stack(package, text, code):
    """Runs `code` with `module` parsed from `text`."""
    start = f"""import sys, insitu
from {package} import ir, passmanager
context = ir.Context()
context.allow_unregistered_dialects = True
module = ir.Module.parse(sys.stdin.read(), context)
"""
    return run([sys.executable, "-c", f"{start}{code}\nassert 'mlir' not in sys.modules"], text)


def printed(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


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


@needs_torch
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
def test_an_op_of_iree_takes_one_line():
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
