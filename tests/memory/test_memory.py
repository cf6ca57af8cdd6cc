"""Memory planning: each step saves what it should, and is off for the drop-in."""

import pytest

from benchmarks.shapes import SHAPES
from tests.support import DROP_IN, Compiled, allocations, bufferized, copies, ops_in

A, B = [1, 2, 3, 4], [10, 20, 30, 40]
MATRIX = [[1, 2, 3], [4, 5, 6]]


def test_elementwise_ops_overwrite_an_input_that_dies():
    text = """func.func @main(%a: !T, %b: !T) -> !T {
      %e = tensor.empty() : !T
      %x = linalg.add ins(%a, %b : !T, !T) outs(%e : !T) -> !T
      %y = linalg.mul ins(%x, %a : !T, !T) outs(%e : !T) -> !T
      %z = arith.subi %y, %b : !T
      return %z : !T
    }"""
    assert Compiled(text)(A, B) == [1, 24, 69, 136]
    assert allocations(text) == 1
    assert allocations(text, overwrite_inputs=False, reuse_buffers=False) == 3


def test_a_donated_parameter_takes_its_own_update():
    text = """func.func @main(%p: !T, %g: !T) -> !T {
      %step = arith.muli %g, %g : !T
      %new = arith.subi %p, %step : !T
      return %new : !T
    }"""
    assert Compiled(text, donate=True)(B, A) == [9, 16, 21, 24]
    assert allocations(text, donate=True) == 0


def test_a_producer_writes_into_the_padded_buffer():
    text = """func.func @main(%m: tensor<2x3xi32>, %x: i32) -> tensor<3x5xi32> {
      %d = arith.addi %m, %m : tensor<2x3xi32>
      %s = arith.addi %d, %m : tensor<2x3xi32>
      %r = tensor.pad %s low[1, 1] high[0, 1] { ^bb0(%i: index, %j: index): tensor.yield %x : i32 }
          : tensor<2x3xi32> to tensor<3x5xi32>
      return %r : tensor<3x5xi32>
    }"""
    assert Compiled(text)(MATRIX, 0) == [[0, 0, 0, 0, 0], [0, 3, 6, 9, 0], [0, 12, 15, 18, 0]]
    assert (copies(text), allocations(text)) == (0, 1)


def test_a_filled_destination_moves_up_above_its_producers():
    text = """func.func @main(%a: !T, %b: !T, %x: i32) -> tensor<9xi32> {
      %low = arith.addi %a, %a : !T
      %high = arith.addi %b, %b : !T
      %all = tensor.splat %x : tensor<9xi32>
      %half = tensor.insert_slice %low into %all[0] [4] [1] : !T into tensor<9xi32>
      %r = tensor.insert_slice %high into %half[5] [4] [1] : !T into tensor<9xi32>
      return %r : tensor<9xi32>
    }"""
    assert Compiled(text)(A, B, 7) == [2, 4, 6, 8, 7, 20, 40, 60, 80]
    assert (copies(text), allocations(text)) == (0, 1)


def test_a_producer_writes_into_the_memref_that_it_is_materialized_in():
    text = """func.func @main(%a: !T, %out: memref<4xi32>) {
      %r = arith.addi %a, %a : !T
      bufferization.materialize_in_destination %r in restrict writable %out : (!T, memref<4xi32>) -> ()
      return
    }"""
    assert (copies(text), allocations(text)) == (0, 0)


def test_a_shared_fill_is_done_again_wherever_it_goes():
    text = """func.func @main(%x: i32, %y: i32, %i: index) -> (!T, !T, tensor<8xi32>) {
      %fill = tensor.splat %x : !T
      %patched = tensor.insert %y into %fill[%i] : !T
      %twice = tensor.concat dim(0) %fill, %fill : (!T, !T) -> tensor<8xi32>
      return %fill, %patched, %twice : !T, !T, tensor<8xi32>
    }"""
    assert Compiled(text)(1, 2, 0) == ([1] * 4, [2, 1, 1, 1], [1] * 8)
    assert copies(text) == 0


def test_a_copy_that_nobody_reads_is_not_made():
    text = """func.func @main(%t: !T, %x: i32, %i: index) {
      %unused = tensor.insert %x into %t[%i] : !T
      return
    }"""
    assert (copies(text), copies(text, **{**DROP_IN, "donate": False})) == (0, 1)


TURNED = """func.func @main(%m: tensor<2x3xi32>, %v: tensor<3xi32>) -> tensor<3x2xi32> {
  %e = tensor.empty() : tensor<3x2xi32>
  %turned = linalg.transpose ins(%m : tensor<2x3xi32>) outs(%e : tensor<3x2xi32>) permutation = [1, 0]
  %spread = linalg.broadcast ins(%v : tensor<3xi32>) outs(%e : tensor<3x2xi32>) dimensions = [1]
  %r = arith.addi %turned, %spread : tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}"""


@pytest.mark.parametrize("views", [True, False])
def test_a_transpose_and_a_broadcast_are_views_unless_that_is_off(views):
    assert Compiled(TURNED, strided_views=views)(MATRIX, [10, 20, 30]) == [
        [11, 14],
        [22, 25],
        [33, 36],
    ]
    module = bufferized(TURNED, strided_views=views)
    assert ops_in(module)["linalg.transpose"] == ops_in(module)["linalg.broadcast"] == (not views)
    assert ("strided" in str(module)) == views


def test_a_transpose_that_is_then_flattened_runs_rather_than_being_copied():
    text = """func.func @main(%m: tensor<2x3xi32>, %i: index) -> i32 {
      %e = tensor.empty() : tensor<3x2xi32>
      %turned = linalg.transpose ins(%m : tensor<2x3xi32>) outs(%e : tensor<3x2xi32>) permutation = [1, 0]
      %flat = tensor.collapse_shape %turned [[0, 1]] : tensor<3x2xi32> into tensor<6xi32>
      %x = tensor.extract %flat[%i] : tensor<6xi32>
      return %x : i32
    }"""
    assert (Compiled(text)(MATRIX, 1), copies(text)) == (4, 0)


@pytest.mark.parametrize("shape", ["disjoint-tiles", "wide-concat", "tile-chain", "deep-nesting"])
def test_thousands_of_windows_or_branches_need_no_copy(shape):
    assert copies(SHAPES[shape].text(4000), donate=True) == 0


def test_tiles_that_are_all_computed_before_any_is_put_back():
    tile = "[{0}, {1}] [1, 2] [1, 1]"
    spots = [tile.format(row, column) for row in range(20) for column in (0, 2)]
    lines = [
        f"%s{n} = tensor.extract_slice %t0{spot} : !M to tensor<2xi32>"
        for n, spot in enumerate(spots)
    ]
    lines += [
        f"%u{n} = linalg.add ins(%s{n}, %s{n} : !V, !V) outs(%s{n} : !V) -> !V" for n in range(40)
    ]
    lines += [
        f"%t{n + 1} = tensor.insert_slice %u{n} into %t{n}{spot} : !V into !M"
        for n, spot in enumerate(spots)
    ]
    text = (
        "!M = tensor<20x4xi32> !V = tensor<2xi32> func.func @main(%t0: !M) -> !M {\n"
        + "\n".join(lines)
        + "\nreturn %t40 : !M }"
    )
    assert Compiled(text, donate=True)([A] * 20) == [[2, 4, 6, 8]] * 20
    assert allocations(text, donate=True) == 0


def test_a_large_destination_is_not_held_across_a_larger_peak():
    small, large, whole = "tensor<65536xi32>", "tensor<1048576xi32>", "tensor<1114112xi32>"
    text = f"""func.func @main(%a: {small}, %b: {large}, %i: index) -> {whole} {{
      %skip = arith.addi %a, %a : {small}
      %one = arith.addi %b, %b : {large}
      %two = arith.muli %b, %b : {large}
      %x = tensor.extract %one[%i] : {large}
      %y = tensor.extract %two[%i] : {large}
      %z = arith.addi %x, %y : i32
      %rest = tensor.splat %z : {large}
      %r = tensor.concat dim(0) %skip, %rest : ({small}, {large}) -> {whole}
      return %r : {whole}
    }}"""
    main = Compiled(text, reorder=False)
    assert main([1] * 65536, [3] * 1048576, 0)[65535:65537] == [2, 15]
    assert main.heap.report().peak_bytes == 4 * (65536 + 2 * 1048576)


def test_the_arena_holds_every_temporary_at_an_aligned_offset():
    text = """func.func @main(%a: !T, %d: tensor<?xi32>, %i: index) -> i32 {
      %one = arith.addi %a, %a : !T
      %two = arith.extsi %a : !T to tensor<4xi64>
      %dynamic = arith.addi %d, %d : tensor<?xi32>
      %x = tensor.extract %one[%i] : !T
      %wide = tensor.extract %two[%i] : tensor<4xi64>
      %y = arith.trunci %wide : i64 to i32
      %z = tensor.extract %dynamic[%i] : tensor<?xi32>
      %xy = arith.addi %x, %y : i32
      %r = arith.addi %xy, %z : i32
      return %r : i32
    }"""
    assert Compiled(text, arena=True)(A, B, 1) == 46
    module = bufferized(text, arena=True)
    assert (ops_in(module)["memref.alloc"], ops_in(module)["memref.view"]) == (1, 3)


def test_a_result_that_dwarfs_the_temporaries_takes_them_in():
    text = """func.func @main(%a: tensor<64xi32>, %i: index) -> tensor<256xi32> {
      %t = arith.addi %a, %a : tensor<64xi32>
      %x = tensor.extract %t[%i] : tensor<64xi32>
      %r = tensor.splat %x : tensor<256xi32>
      return %r : tensor<256xi32>
    }"""
    main = Compiled(text, arena=True)
    assert main([3] * 64, 5) == [6] * 256
    assert (main.heap.report().allocations, main.heap.report().peak_bytes) == (1, 1024)


TILED = """func.func @main(%t: tensor<?xi32>) -> tensor<?xi32> {{
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %t, %c0 : tensor<?xi32>
  %r = {} {{
    %size = affine.min affine_map<(i)[n] -> (2, n - i)>(%i)[%n]
    %again = affine.min affine_map<(i)[n] -> (2, n - i)>(%i)[%n]
    %in = tensor.extract_slice %t[%i] [%size] [1] : tensor<?xi32> to tensor<?xi32>
    %out = tensor.extract_slice %p[%i] [%again] [1] : tensor<?xi32> to tensor<?xi32>
    %y = linalg.add ins(%in, %in : tensor<?xi32>, tensor<?xi32>) outs(%out : tensor<?xi32>) -> tensor<?xi32>
    %m = tensor.dim %y, %c0 : tensor<?xi32>
    {}
  }}
  return %r : tensor<?xi32>
}}"""
PUT_BACK = "%y into %p[%i] [%m] [1] : tensor<?xi32> into tensor<?xi32>"


@pytest.mark.parametrize(
    ("loop", "ending"),
    [
        (
            "scf.for %i = %c0 to %n step %c2 iter_args(%p = %t) -> tensor<?xi32>",
            f"%q = tensor.insert_slice {PUT_BACK} scf.yield %q : tensor<?xi32>",
        ),
        (
            "scf.forall (%i) = (0) to (%n) step (2) shared_outs(%p = %t) -> tensor<?xi32>",
            f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {PUT_BACK} }}",
        ),
    ],
    ids=["for", "forall"],
)
def test_tiles_are_in_place_however_their_sizes_are_spelled(loop, ending):
    text = TILED.format(loop, ending)
    assert Compiled(text, donate=True)([1, 2, 3, 4, 5]) == [2, 4, 6, 8, 10]
    assert allocations(text, donate=True) == copies(text, donate=True) == 0


def test_a_row_goes_straight_into_a_cache_at_a_position_computed_later():
    text = """func.func @main(%cache: tensor<2x4xi32>, %a: !T, %position: i64) -> tensor<2x4xi32> {
      %row = linalg.add ins(%a, %a : !T, !T) outs(%a : !T) -> !T
      %e = tensor.empty() : !T
      %new = linalg.mul ins(%row, %row : !T, !T) outs(%e : !T) -> !T
      %one = arith.constant 1 : i64
      %clamped = arith.minsi %position, %one : i64
      %i = arith.index_cast %clamped : i64 to index
      %r = tensor.insert_slice %new into %cache[%i, 0] [1, 4] [1, 1] : !T into tensor<2x4xi32>
      return %r : tensor<2x4xi32>
    }"""
    assert Compiled(text, donate=True)([B, B], A, 5) == [B, [4, 16, 36, 64]]
    assert allocations(text, donate=True) == copies(text, donate=True) == 0


def test_parts_with_a_dynamic_batch_are_built_in_place():
    text = """!B = tensor<?x3xi32>
    func.func @main(%a: !B, %x: i32) -> tensor<?x8xi32> {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %a, %c0 : !B
      %e = tensor.empty(%n) : !B
      %sum = linalg.add ins(%a, %a : !B, !B) outs(%e : !B) -> !B
      %square = linalg.mul ins(%a, %a : !B, !B) outs(%e : !B) -> !B
      %both = tensor.concat dim(1) %sum, %square : (!B, !B) -> tensor<?x6xi32>
      %r = tensor.pad %both low[1, 1] high[0, 1] { ^bb0(%i: index, %j: index): tensor.yield %x : i32 } : tensor<?x6xi32> to tensor<?x8xi32>
      return %r : tensor<?x8xi32>
    }"""
    assert Compiled(text)([[1, 2, 3]], 0) == [[0] * 8, [0, 2, 4, 6, 1, 4, 9, 0]]
    assert (allocations(text), copies(text)) == (1, 0)


def test_asking_a_fills_size_does_not_keep_its_buffer():
    text = """func.func @main(%n: index, %x: i32) -> (tensor<?xi32>, index) {
      %c0 = arith.constant 0 : index
      %e = tensor.empty(%n) : tensor<?xi32>
      %f = linalg.fill ins(%x : i32) outs(%e : tensor<?xi32>) -> tensor<?xi32>
      %size = tensor.dim %f, %c0 : tensor<?xi32>
      %r = tensor.insert %x into %f[%c0] : tensor<?xi32>
      return %r, %size : tensor<?xi32>, index
    }"""
    assert (Compiled(text)(2, 7), allocations(text)) == (([7, 7], 2), 1)


def test_a_private_function_overwrites_an_argument_that_every_caller_gives_up():
    text = """func.func private @step(%a: !T) -> !T {
      %y = arith.addi %a, %a : !T
      return %y : !T
    }
    func.func @main(%a: !T, %n: index) -> !T {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a) -> !T {
        %q = func.call @step(%p) : (!T) -> !T
        scf.yield %q : !T
      }
      return %r : !T
    }"""
    assert Compiled(text, donate=True)(A, 2) == Compiled(text)(A, 2) == [4, 8, 12, 16]
    assert allocations(text, donate=True) == 0
