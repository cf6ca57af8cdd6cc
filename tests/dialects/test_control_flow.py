"""Loops and branches: the values, the copies, and who frees what."""

import pytest

from insitu import InsituError
from insitu.support.limits import MAX_NESTING
from tests.support import DROP_IN, Compiled, allocations, bufferized, copies, ops_in, parse

LOOP = """
func.func @main(%a: !T, %b: !T, %n: index) -> (!T, !T) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = {}, %y = {}) -> (!T, !T) {{
    {}
  }}
  return %r#0, %r#1 : !T, !T
}}"""
SWAP = """
    %sum = linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%y : !T) outs(%x : !T) {
    ^bb0(%in: i32, %out: i32):
      %s = arith.addi %in, %out : i32
      linalg.yield %s : i32
    } -> !T
    scf.yield %y, %sum : !T, !T"""
A, B = [1, 2, 3, 4], [10, 20, 30, 40]


def test_a_loop_swaps_buffers_without_copying():
    text = LOOP.format("%a", "%b", SWAP)
    assert Compiled(text)(A, B, 2) == ([41, 32, 23, 14], [24, 43, 62, 81])
    assert copies(text, **DROP_IN) == 0


def test_a_swap_that_starts_from_one_tensor_copies_once_before_the_loop():
    text = LOOP.format("%a", "%a", SWAP)
    assert Compiled(text)(A, B, 1) == (A, [5, 5, 5, 5])
    module = bufferized(text, **DROP_IN)
    assert ops_in(module)["memref.copy"] == 1
    assert str(module).index("memref.copy") < str(module).index("scf.for")


def test_a_loop_that_only_reads_copies_nothing():
    text = LOOP.format("%a", "%b", "scf.yield %y, %x : !T, !T")
    assert copies(text, **{**DROP_IN, "donate": False}) == 0
    assert Compiled(text)(A, B, 3) == (B, A)


def test_a_loops_memory_does_not_grow_with_its_trips():
    body = """%k = arith.index_cast %i : index to i32
    %new = tensor.from_elements %k, %k, %k, %k : !T
    %odd = arith.trunci %k : i32 to i1
    %best = arith.select %odd, %new, %y : !T
    scf.yield %new, %best : !T, !T"""
    peaks = []
    for trips in (5, 51):
        main = Compiled(LOOP.format("%a", "%b", body))
        assert main(A, B, trips) == ([trips - 1] * 4, [trips - 2] * 4)
        peaks.append(main.heap.report().peak_bytes)
    assert peaks[0] == peaks[1]


def test_a_temporary_is_hoisted_out_of_nested_loops():
    text = """func.func @main(%n: index) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i32
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %zero) -> i32 {
        %s = scf.for %j = %c0 to %n step %c1 iter_args(%sum = %outer) -> i32 {
          %k = arith.index_cast %j : index to i32
          %t = tensor.from_elements %k, %sum, %k, %k : !T
          %x = tensor.extract %t[%c0] : !T
          %next = arith.addi %x, %sum : i32
          scf.yield %next : i32
        }
        scf.yield %s : i32
      }
      return %r : i32
    }"""
    main = Compiled(text, stack_limit=0)
    assert main(4) == 24
    assert main.heap.report().allocations == 1


def test_a_select_of_a_window_and_a_whole_buffer_keeps_each_layout():
    text = """func.func @main(%m: tensor<4x3xi32>, %t: !T, %c: i1) -> !T {
      %column = tensor.extract_slice %m[0, 1] [4, 1] [1, 1] : tensor<4x3xi32> to !T
      %r = arith.select %c, %t, %column : !T
      return %r : !T
    }"""
    main, matrix = Compiled(text), [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
    assert (main(matrix, A, True), main(matrix, A, False)) == (A, [1, 4, 7, 10])


def test_a_branch_may_yield_a_constant_or_an_update_without_a_copy():
    text = """func.func @main(%x: i32, %c: i1, %i: index) -> i32 {
      %constant = arith.constant dense<[1, 2, 3, 4]> : !T
      %t = tensor.from_elements %x, %x, %x, %x : !T
      %u = tensor.insert %x into %t[%i] : !T
      %r = scf.if %c -> !T { scf.yield %constant : !T } else { scf.yield %u : !T }
      %e = tensor.extract %r[%i] : !T
      return %e : i32
    }"""
    assert copies(text) == 0
    assert (Compiled(text)(7, True, 1), Compiled(text)(7, False, 1)) == (2, 7)


def test_a_result_that_is_only_sometimes_new_is_copied_only_when_it_is_not():
    text = """func.func @main(%t: !T, %c: i1, %x: i32) -> !T {
      %r = scf.if %c -> !T { scf.yield %t : !T } else {
        %new = tensor.splat %x : !T
        scf.yield %new : !T
      }
      return %r : !T
    }"""
    main = Compiled(text)
    assert (main(A, True, 7), main(A, False, 7)) == (A, [7] * 4)
    assert main.heap.report().allocations == 2


def test_a_loop_with_two_entries():
    text = """func.func @main(%t: !T, %first: i1, %n: i32) -> (!T, !T) {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %own = arith.addi %t, %t : !T
      cf.cond_br %first, ^even(%own, %one : !T, i32), ^odd(%t, %one : !T, i32)
    ^even(%a: !T, %i: i32):
      %a2 = tensor.insert %i into %a[%c0] : !T
      cf.br ^odd(%a2, %i : !T, i32)
    ^odd(%b: !T, %j: i32):
      %b2 = arith.addi %b, %own : !T
      %next = arith.addi %j, %one : i32
      %more = arith.cmpi slt, %j, %n : i32
      cf.cond_br %more, ^even(%b2, %next : !T, i32), ^done
    ^done:
      return %b2, %own : !T, !T
    }"""
    main = Compiled(text)
    assert main(A, True, 2) == ([4, 12, 18, 24], [2, 4, 6, 8])
    assert main(A, False, 2) == ([4, 10, 15, 20], [2, 4, 6, 8])


def test_a_buffer_made_in_a_cf_loop_and_used_after_it_is_freed_each_trip():
    text = """func.func @main(%t: !T, %n: index) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %early = arith.muli %t, %t : !T
      cf.br ^loop(%c0 : index)
    ^loop(%i: index):
      %new = arith.addi %t, %t : !T
      %j = arith.addi %i, %c1 : index
      %more = arith.cmpi ult, %j, %n : index
      cf.cond_br %more, ^loop(%j : index), ^after
    ^after:
      cf.br ^end
    ^end:
      %x = tensor.extract %new[%c1] : !T
      %y = tensor.extract %early[%c1] : !T
      %sum = arith.addi %x, %y : i32
      return %sum : i32
    }"""
    assert Compiled(text)([1, 3, 5, 7], 3) == 15


def test_unreachable_blocks_are_dropped():
    text = """func.func @main(%t: !T) -> !T {
      %u = arith.addi %t, %t : !T
      cf.br ^end(%u : !T)
    ^never(%x: !T):
      %y = arith.muli %x, %u : !T
      cf.br ^end(%y : !T)
    ^end(%r: !T):
      return %r : !T
    }"""
    assert Compiled(text)(A) == [2, 4, 6, 8]


def nest(depth):
    opening = "".join(f"%r{n} = scf.if %c -> !T {{\n" for n in range(depth))
    closing = "".join(
        f"scf.yield %r{n + 1} : !T }} else {{ scf.yield %t : !T }}\n"
        for n in reversed(range(depth))
    )
    update = f"%r{depth} = tensor.insert %x into %t[%i] : !T\n"
    return f"func.func @main(%t: !T, %c: i1, %x: i32, %i: index) -> !T {{\n{opening}{update}{closing} return %r0 : !T }}"


def test_nesting_works_up_to_the_limit_and_is_refused_past_it():
    assert allocations(nest(MAX_NESTING), donate=True) == 0
    with pytest.raises(InsituError, match=f"nested more than {MAX_NESTING} deep"):
        bufferized(nest(MAX_NESTING + 1))


def test_a_switch_that_passes_an_ownership_flag_can_be_parsed_again():
    text = """func.func @main(%t: !T, %c: i1, %n: i32) -> !T {
      %r = scf.if %c -> !T { scf.yield %t : !T } else {
        %u = arith.addi %t, %t : !T
        scf.yield %u : !T
      }
      cf.switch %n : i32, [default: ^end(%r : !T), 1: ^end(%t : !T)]
    ^end(%last: !T):
      return %last : !T
    }"""
    assert Compiled(text)(A, False, 0) == [2, 4, 6, 8]
    assert ops_in(parse(str(bufferized(text))))["cf.switch"] == 1
