"""insitu-opt lowers memrefs of narrow integers as mlir-opt does, though its MLIR is patched."""

import subprocess
import sys

import numpy as np
import pytest

from tests.native import LOWER, llvm_directory, needs_upstream, pipe, run_natively
from tests.support import ROOT

# A process of its own, since the patched lowering aborts.
OPT = [sys.executable, "-c", "from insitu.cli.opt import main; main()"]

PROGRAM = """
memref.global "private" constant @table : memref<2x2xNARROW> = dense<[[1, 0], [0, -1]]>
func.func @show(%m: memref<2x2xNARROW, 1>) {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 2 {
      %x = affine.load %m[%i, %j] : memref<2x2xNARROW, 1>
      %wide = arith.extui %x : NARROW to i32
      vector.print %wide : i32
    }
  }
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %table = memref.get_global @table : memref<2x2xNARROW>
  %own = memref.alloca() : memref<2x2xNARROW>
  memref.copy %table, %own : memref<2x2xNARROW> to memref<2x2xNARROW>
  %far = memref.memory_space_cast %own : memref<2x2xNARROW> to memref<2x2xNARROW, 1>
  %last = memref.load %table[%c1, %c1] : memref<2x2xNARROW>
  memref.store %last, %far[%c0, %c1] : memref<2x2xNARROW, 1>
  call @show(%far) : (memref<2x2xNARROW, 1>) -> ()
  %v = vector.load %own[%c0, %c0] : memref<2x2xNARROW>, vector<1xNARROW>
  vector.store %v, %own[%c1, %c0] : memref<2x2xNARROW>, vector<1xNARROW>
  call @show(%far) : (memref<2x2xNARROW, 1>) -> ()
  return
}"""
LOOPS = ["--lower-affine", "--convert-scf-to-cf", "--convert-vector-to-llvm"]
REST = ["--convert-func-to-llvm", "--convert-cf-to-llvm", "--reconcile-unrealized-casts"]
PIPELINES = {
    "usual": LOWER,
    "arith first": [*LOOPS, "--convert-arith-to-llvm", "--finalize-memref-to-llvm", *REST],
    "no reconciling": [*LOOPS, "--convert-to-llvm", "--canonicalize"],
    "openmp": [*LOOPS, "--convert-openmp-to-llvm", *REST],
    "gpu host": [*LOOPS, "--gpu-to-llvm", *REST],
    "gpu pipeline": [*LOOPS, "--gpu-lower-to-nvvm-pipeline"],
    "pipeline": ["-p", "builtin.module(lower-affine,convert-scf-to-cf,convert-vector-to-llvm,convert-to-llvm,reconcile-unrealized-casts)"],
}  # fmt: skip


def printed(lowered):
    library = next((llvm_directory() / "lib").glob("libmlir_c_runner_utils.so.*"))
    runner = ["mlir-runner-22", "--entry-point-result=void", f"--shared-libs={library}"]
    return [int(word) for word in pipe(runner, lowered).stdout.split()]


@needs_upstream
@pytest.mark.parametrize(
    ("bits", "pipeline"),
    [(4, name) for name in PIPELINES] + [(bits, "usual") for bits in (1, 2, 3, 7, 8)],
)
def test_computes_what_mlir_opt_computes(bits, pipeline):
    text, ones = PROGRAM.replace("NARROW", f"i{bits}"), 2**bits - 1
    ours, theirs = (
        printed(pipe([*opt, *PIPELINES[pipeline]], text).stdout) for opt in (OPT, ["mlir-opt-22"])
    )
    assert ours == theirs == [1, ones, 0, ones, 1, ones, 1, ones]


KERNEL = """gpu.module @kernels {
  gpu.func @move(%m: memref<4xui2, #gpu.address_space<global>>, %i: index, %j: index, %b: i1) kernel {
    %x = memref.load %m[%i] : memref<4xui2, #gpu.address_space<global>>
    memref.store %x, %m[%j] : memref<4xui2, #gpu.address_space<global>>
    // MORE
    gpu.return
  }
}"""


@pytest.mark.parametrize(
    "flag", ["--convert-gpu-to-nvvm", "-p=builtin.module(gpu.module(cse,convert-gpu-to-rocdl))"]
)
def test_a_kernel_moves_whole_bytes_and_keeps_no_cast(flag):
    lowered = pipe([*OPT, flag], KERNEL).stdout
    assert "!llvm.ptr<1> -> i8" in lowered and ": i8, !llvm.ptr<1>" in lowered
    assert "memref" not in lowered and "unrealized" not in lowered


def test_a_load_that_a_pipeline_makes_itself_is_widened():
    text = """func.func @f(%m: memref<4xi1>) -> i1 {
      %x = affine.load %m[1] : memref<4xi1>
      return %x : i1
    }"""
    assert "!llvm.ptr -> i8" in pipe([*OPT, "--gpu-lower-to-nvvm-pipeline"], text).stdout


@needs_upstream
def test_the_training_example_computes_pytorchs_gradients_once_lowered():
    text = (ROOT / "examples/models/mlp_train.mlir").read_text()
    arrays = np.load(ROOT / "examples/models/mlp_train.npz")
    inputs, outputs = (
        [f"tensor<{''.join(f'{n}x' for n in arrays[f'{kind}{i}'].shape)}f32>" for i in range(count)]
        for kind, count in (("in", 8), ("out", 7))
    )
    lines = [
        f'%a{i} = arith.constant dense<"0x{arrays[f"in{i}"].tobytes().hex()}"> : {type_}'
        for i, type_ in enumerate(inputs)
    ]
    passed = ", ".join(f"%a{i}" for i in range(8))
    lines.append(
        f"%r:7 = call @forward({passed}) : ({', '.join(inputs)}) -> ({', '.join(outputs)})"
    )
    for i in range(16):  # The first layer's bias, behind both masks of i1.
        lines.append(f"%c{i} = arith.constant {i} : index")
        lines.append(f"%e{i} = tensor.extract %r#2[%c{i}] : {outputs[2]}\nvector.print %e{i} : f32")
    main = "func.func @main() {\n" + "\n".join(lines) + "\nreturn\n}\n"
    text = text.replace("  func.func @forward", main + "func.func @forward")
    run = run_natively(pipe([*OPT, "--insitu-bufferize", *LOWER], text).stdout)
    np.testing.assert_allclose([*map(float, run.printed)], arrays["out2"], atol=1e-5)


SCRIPT = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    transform.apply_conversion_patterns to %root {
      transform.apply_conversion_patterns.dialect_to_llvm "memref"
    } with type_converter {
      transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter
    } {legal_dialects = ["llvm"], partial_conversion} : !transform.any_op
    transform.yield
  }
}"""


@pytest.mark.parametrize(
    ("flag", "text", "way_out"),
    [
        ("--transform-interpreter", KERNEL + SCRIPT, "a step of the pipeline"),
        ("--composite-fixed-point-pass=pipeline=convert-to-llvm", KERNEL, "a step of the pipeline"),
        ("--convert-gpu-to-nvvm", KERNEL.replace("// MORE", "%all = gpu.all_reduce and %b {} : (i1) -> i1"), "a wider integer"),
    ],
)  # fmt: skip
def test_a_lowering_out_of_reach_is_refused(flag, text, way_out):
    done = subprocess.run([*OPT, flag], input=text, capture_output=True, text=True)
    assert done.returncode == 1 and way_out in done.stderr
