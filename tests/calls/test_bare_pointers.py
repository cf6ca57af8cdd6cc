"""Identity layouts that are asked for by name hold for private functions too."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

from tests.support import CONTEXT, ROOT, Compiled, bufferized

NAMED = {"function_boundary_type_conversion": "identity-layout-map"}
LOWERING = """builtin.module(
    convert-linalg-to-loops, expand-strided-metadata, lower-affine, convert-scf-to-cf,
    finalize-memref-to-llvm{use-aligned-alloc}, convert-func-to-llvm{use-bare-ptr-memref-call-conv},
    convert-to-llvm, reconcile-unrealized-casts)"""
MAIN = """
func.func @main(%a: tensor<8xi32>, %i: index) -> i32 {
  %w = tensor.extract_slice %a[%i] [4] [1] : tensor<8xi32> to !T
  %r = call @callee(%w, %a, %i) : (!T, tensor<8xi32>, index) -> !T
  %x = tensor.extract %r[%i] : !T
  return %x : i32
}
func.func private @callee(%t: !T, %a: tensor<8xi32>, %i: index) -> !T {
  BODY
  return %r : !T
}"""
CALLEES = {
    "its argument": ("%r = tensor.cast %t : !T to !T", 12),
    "a window": ("%r = tensor.extract_slice %a[4] [4] [1] : tensor<8xi32> to !T", 15),
    "a first window": ("%r = tensor.extract_slice %a[0] [4] [1] : tensor<8xi32> to !T", 11),
    "a constant": ("%r = arith.constant dense<[5, 6, 7, 8]> : !T", 6),
    "a new buffer": ("%r = arith.addi %t, %t : !T", 24),
    "either": (
        """%c = index.bool.constant true
        %s = arith.addi %t, %t : !T
        %r = arith.select %c, %t, %s : !T""",
        12,
    ),
    "itself": (
        """%c1 = arith.constant 1 : index
        %more = arith.cmpi eq, %i, %c1 : index
        %r = scf.if %more -> !T {
          %w = tensor.extract_slice %a[3] [4] [1] : tensor<8xi32> to !T
          %j = arith.addi %i, %i : index
          %s = func.call @callee(%w, %a, %j) : (!T, tensor<8xi32>, index) -> !T
          scf.yield %s : !T
        } else {
          scf.yield %t : !T
        }""",
        14,
    ),
}


def signatures(module):
    return str([line for line in str(module).splitlines() if "func.func" in line])


@pytest.mark.parametrize("returned", CALLEES)
def test_bare_pointers_lower_and_run(returned):
    body, expected = CALLEES[returned]
    text, numbers = MAIN.replace("BODY", body), np.arange(10, 18, dtype=np.int32)
    assert "strided" in signatures(bufferized(text))
    assert Compiled(text, **NAMED)(numbers, 1) == expected
    module = bufferized(text, copy_op="linalg.copy", **NAMED)
    assert "strided" not in signatures(module)
    PassManager.parse(LOWERING, CONTEXT).run(module.operation)
    engine, result = ExecutionEngine(module, opt_level=0), ctypes.c_int32()
    arguments = ctypes.c_void_p(numbers.ctypes.data), ctypes.c_int64(1), result
    packed = (ctypes.c_void_p * 3)(*map(ctypes.addressof, arguments))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.raw_lookup("main"))(packed)
    assert result.value == expected


@pytest.mark.parametrize("start", ["insitu-opt --insitu-bufferize=", "insitu bufferize --"])
def test_both_commands_take_the_name(start):
    name, *flags = f"{start}function-boundary-type-conversion=identity-layout-map".split()
    case = ROOT / "tests/cases/pipelines/identity-layouts-for-bare-pointers.mlir"
    printed = subprocess.check_output(
        [Path(sys.executable).with_name(name), *flags, case], text=True
    )
    assert "@first(%arg0: memref<4xf32>)" in printed
