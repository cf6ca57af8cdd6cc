"""Programs for which the checker once rejected a plan that really was wrong."""

import numpy as np
from mlir import ir

from insitu.api.compiling import compile_module
from insitu.support.options import Options

COUNTS_DOWN = """\
func.func @main(%t: tensor<8xi32>, %u: tensor<1xi32>) -> {result} {{
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  cf.br ^head(%c3 : index)
^head(%i: index):
  %tile = tensor.extract_slice %t[%i] [1] [1] : tensor<8xi32> to tensor<1xi32>
  %new = linalg.copy ins(%u : tensor<1xi32>) outs(%tile : tensor<1xi32>) -> tensor<1xi32>
  %next = arith.subi %i, %c1 : index
  %more = arith.cmpi sgt, %i, %c1 : index
  cf.cond_br %more, ^head(%next : index), ^exit
^exit:
  %j = arith.addi %i, %c1 : index
  %r = {last}
  return %r : {result}
}}
"""


def result_of(text, *more, **options):
    module = ir.Module.parse(text, ir.Context())
    program = compile_module(module, Options(verify=True, donate=True, **options), opt_level=0)
    arrays = [np.array(values, np.int32) for values in (range(8), *more)]
    return np.asarray(program.main(*arrays)).tolist()


def test_a_window_read_after_a_cf_loop_was_written_by_an_earlier_trip():
    last = "tensor.extract_slice %t[%j] [1] [1] : tensor<8xi32> to tensor<1xi32>"
    assert result_of(COUNTS_DOWN.format(result="tensor<1xi32>", last=last), [77]) == [2]


def test_an_insert_after_a_cf_loop_covers_only_the_last_trips_window():
    last = "tensor.insert_slice %new into %t[%i] [1] [1] : tensor<1xi32> into tensor<8xi32>"
    text = COUNTS_DOWN.format(result="tensor<8xi32>", last=last)
    assert result_of(text, [77]) == [0, 77, 2, 3, 4, 5, 6, 7]


def test_a_body_reads_the_tile_that_its_op_writes_in_the_same_trip():
    text = """
    func.func @main(%t: tensor<8xi32>) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c8 = arith.constant 8 : index
      %zero = arith.constant 0 : i32
      %x = arith.constant 100 : i32
      %total = scf.for %i = %c0 to %c8 step %c2 iter_args(%sum = %zero) -> i32 {
        %tile = tensor.extract_slice %t[%i] [2] [1] : tensor<8xi32> to tensor<2xi32>
        %new = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
            outs(%tile : tensor<2xi32>) {
        ^bb0(%unused: i32):
          %same = tensor.extract_slice %t[%i] [2] [1] : tensor<8xi32> to tensor<2xi32>
          %first = tensor.extract %same[%c0] : tensor<2xi32>
          %raised = arith.addi %first, %x : i32
          linalg.yield %raised : i32
        } -> tensor<2xi32>
        %second = tensor.extract %new[%c1] : tensor<2xi32>
        %more = arith.addi %sum, %second : i32
        scf.yield %more : i32
      }
      return %total : i32
    }"""
    assert result_of(text) == 100 + 102 + 104 + 106


def test_a_recomputed_fill_covers_more_than_the_window_that_is_inserted():
    text = """
    func.func @main(%t: tensor<8xi32>, %u: tensor<2xi32>) -> tensor<8xi32> {
      %c0 = arith.constant 0 : index
      %x = arith.constant 77 : i32
      %kept = tensor.extract_slice %t[2] [2] [1] : tensor<8xi32> to tensor<2xi32>
      %fill = tensor.splat %x : tensor<4xi32>
      %half = tensor.insert_slice %u into %fill[0] [2] [1] : tensor<2xi32> into tensor<4xi32>
      %old = tensor.extract %kept[%c0] : tensor<2xi32>
      %all = tensor.insert_slice %half into %t[0] [4] [1] : tensor<4xi32> into tensor<8xi32>
      %r = tensor.insert %old into %all[%c0] : tensor<8xi32>
      return %r : tensor<8xi32>
    }"""
    assert result_of(text, [8, 9]) == [2, 9, 77, 77, 4, 5, 6, 7]


def test_two_results_that_were_one_tensor_in_their_region_are_two_locations():
    text = """
    func.func @main(%t: tensor<8xi32>) -> tensor<8xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a, %b = scf.execute_region -> (tensor<8xi32>, tensor<8xi32>) {
        %twice = arith.addi %t, %t : tensor<8xi32>
        scf.yield %twice, %twice : tensor<8xi32>, tensor<8xi32>
      }
      %r = scf.for %i = %c0 to %c1 step %c1 iter_args(%carried = %a) -> tensor<8xi32> {
        %e = tensor.extract %carried[%c1] : tensor<8xi32>
        %u = tensor.insert %e into %b[%i] : tensor<8xi32>
        scf.yield %u : tensor<8xi32>
      }
      return %r : tensor<8xi32>
    }"""
    assert result_of(text) == [2, 2, 4, 6, 8, 10, 12, 14]


def test_a_loops_result_keeps_a_location_only_if_its_argument_does():
    text = """
    func.func @main(%t: tensor<8xi32>) -> tensor<8xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a, %b = scf.for %i = %c0 to %c1 step %c1 iter_args(%p = %t, %q = %t) -> (tensor<8xi32>, tensor<8xi32>) {
        scf.yield %q, %q : tensor<8xi32>, tensor<8xi32>
      }
      %r = scf.for %i = %c0 to %c1 step %c1 iter_args(%carried = %a) -> tensor<8xi32> {
        scf.yield %t : tensor<8xi32>
      }
      return %r : tensor<8xi32>
    }"""
    assert result_of(text) == list(range(8))


def test_a_private_copy_of_a_fill_still_needs_that_fill():
    text = """
    func.func @main(%t: tensor<8xi32>) -> tensor<16xi32> {
      %x = arith.constant 77 : i32
      %fill = tensor.splat %x : tensor<8xi32>
      %sum = arith.addi %fill, %t : tensor<8xi32>
      %own = tensor.concat dim(0) %fill, %sum : (tensor<8xi32>, tensor<8xi32>) -> tensor<16xi32>
      return %own : tensor<16xi32>
    }"""
    assert result_of(text, private_copies=True) == [77] * 8 + list(range(77, 85))
