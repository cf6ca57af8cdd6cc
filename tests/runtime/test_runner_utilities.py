"""The clocks and checks of MLIR's runner libraries, and results that were memrefs all along."""

import re
import time

import numpy as np
import pytest

import insitu
from tests.support import parse

CLOCKS = """
func.func private @rtclock() -> f64
func.func private @nanoTime() -> i64 attributes {llvm.emit_c_interface}
func.func private @printFlops(f64)
func.func @main(%rate: f64) -> (f64, i64) {
  %seconds = call @rtclock() : () -> f64
  %nanos = call @nanoTime() : () -> i64
  call @printFlops(%rate) : (f64) -> ()
  return %seconds, %nanos : f64, i64
}"""
MEMREFS = """
func.func private @verifyMemRefF32(memref<*xf32>, memref<*xf32>) -> i64
func.func private @printMemrefShapeF32(memref<*xf32>)
func.func private @printMemref1dF32(memref<?xf32>)
func.func @main(%a: memref<?xf32>, %b: memref<?xf32>) -> i64 {
  %x = memref.cast %a : memref<?xf32> to memref<*xf32>
  %y = memref.cast %b : memref<?xf32> to memref<*xf32>
  call @printMemrefShapeF32(%x) : (memref<*xf32>) -> ()
  call @printMemref1dF32(%a) : (memref<?xf32>) -> ()
  %n = call @verifyMemRefF32(%x, %y) : (memref<*xf32>, memref<*xf32>) -> i64
  return %n : i64
}"""
RETURNED = """
func.func @main(%m: memref<2xf32>) -> (memref<2xf32>, memref<2xf32>, memref<2xf32>) {
  %r = memref.alloc() : memref<2xf32>
  memref.copy %m, %r : memref<2xf32> to memref<2xf32>
  return %r, %r, %m : memref<2xf32>, memref<2xf32>, memref<2xf32>
}"""
VALUES = np.array([1, 2], np.float32)


def test_clocks(capsys):
    main = insitu.compile(parse(CLOCKS)).main
    before = time.time()
    (seconds, first), (_, second) = main(2.5e9), main(0.0)
    assert before <= seconds <= time.time() and first < second
    assert capsys.readouterr() == ("", "2.500000 GFLOPS\n0.000000 GFLOPS\n")


def test_a_wrong_declaration_is_told_the_right_one():
    with pytest.raises(insitu.InsituError, match=r"as the runtime has it: \(\) -> i64"):
        insitu.compile(parse(CLOCKS.replace("i64", "i32")))


def test_memrefs_are_printed_and_compared(capsys):
    main = insitu.compile(parse(MEMREFS)).main
    assert main(VALUES, np.nextafter(VALUES, np.float32(9))) == 0
    layout = "Memref rank = 1 offset = 0 sizes = [2] strides = [1]"
    printed = re.sub(r"base@ = \S+ ", "", capsys.readouterr().out)
    assert printed == f"Unranked {layout}\n{layout} data = \n[1,  2]\n"
    assert [main(VALUES, other) for other in (VALUES * VALUES, VALUES[:1])] == [1, -1]


def test_a_returned_memref_is_no_leak():
    program = insitu.compile(parse(RETURNED), heap=True)
    assert [result.tolist() for result in program.main(VALUES)] == [[1, 2]] * 3
    report = program.heap.report()
    assert report.is_clean and (report.allocations, report.leaked_bytes) == (1, 0)
