"""Which ops run in strips, and that their results keep every bit."""

import pytest

from tests.fitting.programs import TYPES, feed_forward, stripped
from tests.support import ops_in


def of_x(body, result="!X", arguments=""):
    return f"""{TYPES}
    func.func @main(%x: !X{arguments}) -> {result} {{
      %zero = arith.constant 0.0 : f32
      %a = arith.mulf %x, %x : !X
      {body}
      return %r : {result}
    }}"""


def convolution(stride, dilation, low, high):
    rows = (11 + low + high - 2 * dilation - 1) // stride + 1
    image, padded = "tensor<1x2x11x5xf32>", f"tensor<1x2x{11 + low + high}x5xf32>"
    out = f"tensor<1x3x{rows}x3xf32>"
    return f"""
    func.func @main(%x: {image}, %w: tensor<3x2x3x3xf32>) -> {out} {{
      %half = arith.constant 0.5 : f32
      %a = arith.mulf %x, %x : {image}
      %p = tensor.pad %a low[0, 0, {low}, 0] high[0, 0, {high}, 0] {{
      ^bb0(%n: index, %c: index, %i: index, %j: index):
        tensor.yield %half : f32
      }} : {image} to {padded}
      %z = tensor.splat %half : {out}
      %r = linalg.conv_2d_nchw_fchw {{strides = dense<[{stride}, 1]> : tensor<2xi64>,
                                     dilations = dense<[{dilation}, 1]> : tensor<2xi64>}}
        ins(%p, %w : {padded}, tensor<3x2x3x3xf32>) outs(%z : {out}) -> {out}
      return %r : {out}
    }}"""


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize(
    "window", [(1, 1, 1, 1), (2, 1, 0, 1), (1, 3, 7, 0), (4, 1, 2, 9)], ids=str
)
def test_a_convolution_takes_its_halo_and_its_padding(window, count):
    assert stripped(convolution(*window), 2, count)[1] == ["mulf", "pad", "conv_2d_nchw_fchw"]


@pytest.mark.parametrize(("count", "loops", "matmuls"), [(5, 1, 2), (30, 1, 2), (4, 0, 8)])
def test_strips_of_one_length_share_a_loop(count, loops, matmuls):
    ops = ops_in(stripped(feed_forward(), 0, count)[0])
    assert (ops["scf.for"], ops["linalg.matmul"]) == (loops, matmuls)


def test_a_reduction_is_never_split():
    assert stripped(feed_forward(), 1, 2)[1] == ["matmul"]


@pytest.mark.parametrize(("dim", "members"), [(0, ["mulf", "softmax"]), (1, [])])
def test_a_softmax_is_cut_only_across_its_sum(dim, members):
    body = """%e = tensor.empty() : !X
      %s = linalg.softmax dimension(1) ins(%a : !X) outs(%e : !X) -> !X
      %r = arith.addf %s, %x : !X"""
    assert stripped(of_x(body), dim, 4)[1] == [*members, "addf"]


@pytest.mark.parametrize("count", [4, 5])
def test_an_index_counts_from_the_start_of_the_whole(count):
    body = """%r = linalg.generic {indexing_maps = [#rows], iterator_types = ["parallel", "parallel"]}
        outs(%a : !X) {
      ^bb0(%old: f32):
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        %new = arith.addf %old, %f : f32
        linalg.yield %new : f32
      } -> !X"""
    assert stripped(of_x(body), 0, count)[1] == ["mulf", "generic"]


def test_the_index_of_an_op_in_a_body_is_left_alone():
    body = """%r = linalg.map ins(%a : !X) outs(%a : !X) (%old: f32, %_: f32) {
        %e = tensor.empty() : tensor<2xindex>
        %iota = linalg.map outs(%e : tensor<2xindex>) (%o: index) {
          %i = linalg.index 0 : index
          linalg.yield %i : index
        }
        %one = arith.constant 1 : index
        %k = tensor.extract %iota[%one] : tensor<2xindex>
        %n = arith.index_cast %k : index to i32
        %f = arith.sitofp %n : i32 to f32
        %new = arith.addf %old, %f : f32
        linalg.yield %new : f32
      }"""
    assert stripped(of_x(body), 0, 3)[1] == ["mulf", "map"]


def test_a_named_op_that_counts_its_indices_stays_whole():
    body = """%low = arith.constant 0.0 : f64
      %high = arith.constant 1.0 : f64
      %seed = arith.constant 7 : i32
      %e = tensor.empty() : !X
      %noise = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32) outs(%e : !X) -> !X
      %r = arith.addf %a, %noise : !X"""
    assert stripped(of_x(body), 0, 3)[1] == ["mulf", "addf"]


def test_a_pad_that_counts_its_indices_stays_whole():
    body = """%p = tensor.pad %a low[2, 0] high[0, 0] {
      ^bb0(%i: index, %j: index):
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        tensor.yield %f : f32
      } : !X to tensor<32x8xf32>
      %r = arith.negf %p : tensor<32x8xf32>"""
    assert stripped(of_x(body, "tensor<32x8xf32>"), 0, 4)[1] == ["negf"]


@pytest.mark.parametrize(
    ("name", "rest", "shape"),
    [
        ("collapse_shape", "%a [[0, 1]] : !X into", "240"),
        ("expand_shape", "%a [[0, 1], [2]] output_shape [10, 3, 8] : !X into", "10x3x8"),
        ("extract_slice", "%a[1, 2] [10, 1] [3, 1] : !X to", "10"),
        ("concat", "dim(0) %a, %x, %a : (!X, !X, !X) ->", "90x8"),
        ("concat", "dim(1) %x, %a : (!X, !X) ->", "30x16"),
    ],
)
@pytest.mark.parametrize("count", [5, 7])
def test_strips_pass_through(name, rest, shape, count):
    type_ = f"tensor<{shape}xf32>"
    body = f"%v = tensor.{name} {rest} {type_}\n %r = arith.negf %v : {type_}"
    assert stripped(of_x(body, type_), 0, count)[1] == ["mulf", name, "negf"]


def test_a_body_with_an_effect_stays_whole():
    body = """%c0 = arith.constant 0 : index
      %m = linalg.map ins(%a : !X) outs(%a : !X) (%new: f32, %_: f32) {
        %old = memref.load %last[%c0] : memref<1xf32>
        memref.store %new, %last[%c0] : memref<1xf32>
        linalg.yield %old : f32
      }
      %r = arith.negf %m : !X"""
    assert stripped(of_x(body, arguments=", %last: memref<1xf32>"), 1, 2)[1] == ["negf"]


def test_each_strip_has_the_users_attributes():
    module, _ = stripped(feed_forward(down="{my.tag}"), 0, 4)
    assert str(module).count("my.tag") == 4


def test_a_fill_with_an_attribute_is_not_replaced():
    module, members = stripped(feed_forward(fill="{my.tag}"), 0, 4)
    assert members == ["mulf", "matmul"] and "my.tag" in str(module)


def test_a_result_keeps_its_memory_space():
    empty = "bufferization.alloc_tensor() {memory_space = 3}"
    text = feed_forward(empty=empty).replace("return %out", "%r = arith.negf %out : !X\n return %r")
    assert stripped(text, 0, 3)[1] == []


def test_strips_do_not_overwrite_what_was_materialized():
    text = f"""{TYPES}
    func.func @main(%x: !X, %m: memref<30x8xf32>) -> !X {{
      %t = bufferization.to_tensor %m restrict writable : memref<30x8xf32> to !X
      %kept = bufferization.materialize_in_destination %x in %t : (!X, !X) -> !X
      %a = arith.mulf %kept, %kept : !X
      %r = arith.negf %a : !X
      return %r : !X
    }}"""
    assert stripped(text, 0, 3)[1] == ["mulf", "negf"]


def test_no_read_sinks_below_a_materialization_that_overwrites_it():
    text = f"""{TYPES}
    func.func @main(%x: !X, %y: !X) -> !X {{
      %a = arith.mulf %x, %x : !X
      %kept = bufferization.materialize_in_destination %y in %x : (!X, !X) -> !X
      %r = arith.negf %a : !X
      return %r : !X
    }}"""
    assert stripped(text, 0, 3, donate=True)[1] == ["negf"]
