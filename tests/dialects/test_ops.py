"""Ops and types that the random programs do not reach, and faults that they once found."""

import numpy as np
import pytest

import insitu
from insitu import InsituError
from tests.support import DROP_IN, Compiled, bufferized, copies, ops_in, parse

A = [1, 2, 3, 4]
MATRIX = [[1, 2, 3], [4, 5, 6]]


def main(arguments, result, body):
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


PROGRAMS = {
    "an unranked argument is copied to be returned": (
        main(
            "%t: tensor<*xi32>",
            "tensor<*xi32>",
            "%r = tensor.cast %t : tensor<*xi32> to tensor<*xi32>",
        ),
        [MATRIX],
        MATRIX,
    ),
    "elementwise on unranked tensors": (
        main("%t: tensor<*xi32>", "tensor<*xi32>", "%r = arith.addi %t, %t : tensor<*xi32>"),
        [MATRIX],
        [[2, 4, 6], [8, 10, 12]],
    ),
    "a fill is returned unranked, twice over": (
        main(
            "%x: i32, %c: i1",
            "tensor<*xi32>",
            """%t = tensor.splat %x : !T
        %u = tensor.cast %t : !T to tensor<*xi32>
        %f = func.constant @same : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
        %r = func.call_indirect %f(%u, %u) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>""",
        )
        + "func.func private @same(%a: tensor<*xi32>, %b: tensor<*xi32>) -> tensor<*xi32> { return %b : tensor<*xi32> }",
        [7, True],
        [7] * 4,
    ),
    "a slice drops one of two unit dimensions under a dynamic stride": (
        main(
            "%t: tensor<2x3xi32>, %s: index",
            "tensor<1xi32>",
            "%r = tensor.extract_slice %t[1, 2] [1, 1] [%s, 1] : tensor<2x3xi32> to tensor<1xi32>",
        ),
        [MATRIX, 1],
        [6],
    ),
    "a leading slice is reshaped": (
        main(
            "%t: tensor<6xi32>",
            "tensor<2x2xi32>",
            """%s = tensor.extract_slice %t[0] [4] [1] : tensor<6xi32> to !T
        %r = tensor.expand_shape %s [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>""",
        ),
        [[1, 2, 3, 4, 5, 6]],
        [[1, 2], [3, 4]],
    ),
    "columns that cannot be collapsed are copied": (
        main(
            "%t: tensor<2x3xi32>",
            "!T",
            """%s = tensor.extract_slice %t[0, 1] [2, 2] [1, 1] : tensor<2x3xi32> to tensor<2x2xi32>
        %r = tensor.collapse_shape %s [[0, 1]] : tensor<2x2xi32> into !T""",
        ),
        [MATRIX],
        [2, 3, 5, 6],
    ),
    "empty parts are concatenated": (
        main(
            "%t: tensor<0xi32>",
            "tensor<0xi32>",
            """%u = arith.addi %t, %t : tensor<0xi32>
        %r = tensor.concat dim(0) %t, %u : (tensor<0xi32>, tensor<0xi32>) -> tensor<0xi32>""",
        ),
        [[]],
        [],
    ),
    "an empty tensor is padded": (
        main(
            "%t: tensor<0xi32>, %x: i32",
            "tensor<2xi32>",
            "%r = tensor.pad %t low[2] high[0] { ^bb0(%i: index): tensor.yield %x : i32 } : tensor<0xi32> to tensor<2xi32>",
        ),
        [[], 7],
        [7, 7],
    ),
    "a gather with dynamic sizes": (
        main(
            "%t: tensor<?x?xi32>, %at: tensor<?x1xi32>",
            "tensor<?x?xi32>",
            "%r = tensor.gather %t[%at] gather_dims([0]) : (tensor<?x?xi32>, tensor<?x1xi32>) -> tensor<?x?xi32>",
        ),
        [MATRIX, [[1], [1], [0]]],
        [MATRIX[1], MATRIX[1], MATRIX[0]],
    ),
    "a pack with dynamic tiles": (
        main(
            "%t: tensor<?xi32>, %n: index, %x: i32",
            "tensor<?x?xi32>",
            """%e = tensor.empty(%n, %n) : tensor<?x?xi32>
        %r = linalg.pack %t padding_value(%x : i32) inner_dims_pos = [0] inner_tiles = [%n] into %e : tensor<?xi32> -> tensor<?x?xi32>""",
        ),
        [[1, 2, 3], 2, 9],
        [[1, 2], [3, 9]],
    ),
    "a transposed vector write": (
        main(
            "%t: tensor<2x3xi32>",
            "tensor<2x3xi32>",
            """%c0 = arith.constant 0 : index
        %v = arith.constant dense<[[7, 8], [9, 0]]> : vector<2x2xi32>
        %r = vector.transfer_write %v, %t[%c0, %c0] {permutation_map = affine_map<(i, j) -> (j, i)>} : vector<2x2xi32>, tensor<2x3xi32>""",
        ),
        [MATRIX],
        [[7, 9, 3], [8, 0, 6]],
    ),
    "an op with two tensor results": (
        main("%t: !T", "!T", "%r, %high = arith.mulsi_extended %t, %t : !T"),
        [A],
        [1, 4, 9, 16],
    ),
    "a reduction over no elements keeps its init": (
        main(
            "%t: tensor<4x?xi32>, %init: !T",
            "!T",
            """%r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
          ins(%t : tensor<4x?xi32>) outs(%init : !T) { ^bb0(%x: i32, %old: i32): linalg.yield %x : i32 } -> !T""",
        ),
        [[[], [], [], []], A],
        A,
    ),
    "dealloc_tensor does not free twice": (
        main(
            "%t: !T",
            "!T",
            """%u = bufferization.alloc_tensor() copy(%t) : !T
        %r = arith.addi %u, %u : !T
        bufferization.dealloc_tensor %u : !T""",
        ),
        [A],
        [2, 4, 6, 8],
    ),
    "buffers in two memory spaces meet": (
        main(
            "%t: !T, %c: i1",
            "!T",
            """%far = bufferization.alloc_tensor() copy(%t) {memory_space = 3} : !T
        %sum = linalg.add ins(%t, %t : !T, !T) outs(%far : !T) -> !T
        %r = arith.select %c, %sum, %t : !T""",
        ),
        [A, True],
        [2, 4, 6, 8],
    ),
    "a slice does not see a later store to its memref": (
        main(
            "%x: i32, %y: i32",
            "tensor<2xi32>",
            """%c1 = arith.constant 1 : index
        %m = memref.alloc() : memref<4xi32>
        linalg.fill ins(%x : i32) outs(%m : memref<4xi32>)
        %t = bufferization.to_tensor %m restrict : memref<4xi32> to !T
        %r = tensor.extract_slice %t[0] [2] [1] : !T to tensor<2xi32>
        memref.store %y, %m[%c1] : memref<4xi32>
        memref.dealloc %m : memref<4xi32>""",
        ),
        [5, 6],
        [5, 5],
    ),
    "a store through to_buffer does not reach the tensor": (
        main(
            "%t: !T, %y: i32",
            "!T",
            """%c1 = arith.constant 1 : index
        %r = arith.addi %t, %t : !T
        %m = bufferization.to_buffer %r : !T to memref<4xi32>
        memref.store %y, %m[%c1] : memref<4xi32>""",
        ),
        [A, 0],
        [2, 4, 6, 8],
    ),
    "a memref from to_buffer is freed by the input": (
        main(
            "%t: !T",
            "!T",
            """%r = arith.addi %t, %t : !T
        %m = bufferization.to_buffer %r : !T to memref<4xi32>
        memref.dealloc %m : memref<4xi32>""",
        ),
        [A],
        [2, 4, 6, 8],
    ),
    "to_buffer asks for a layout that no allocation has": (
        main(
            "%t: !T, %i: index",
            "i32",
            """%m = bufferization.to_buffer %t read_only : !T to memref<4xi32, strided<[3], offset: 2>>
        %r = memref.load %m[%i] : memref<4xi32, strided<[3], offset: 2>>""",
        ),
        [A, 3],
        4,
    ),
    "a memref from to_buffer goes round a loop": (
        main(
            "%t: !T, %x: i32, %n: index",
            "i32",
            """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %m = bufferization.to_buffer %t : !T to memref<4xi32>
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%p = %m) -> memref<4xi32> {
          memref.store %x, %p[%i] : memref<4xi32>
          scf.yield %p : memref<4xi32>
        }
        %r = memref.load %last[%c1] : memref<4xi32>""",
        ),
        [A, 9, 2],
        9,
    ),
    "memrefs from two tensors and from the input meet in a branch": (
        main(
            "%t: !T, %c: i1, %i: index",
            "i32",
            """%own = memref.alloc() : memref<4xi32>
        %nine = arith.constant 9 : i32
        memref.store %nine, %own[%i] : memref<4xi32>
        %x = scf.if %c -> i32 {
          %u = arith.addi %t, %t : !T
          %m = bufferization.to_buffer %t read_only : !T to memref<4xi32>
          %n = bufferization.to_buffer %u read_only : !T to memref<4xi32>
          %either = arith.select %c, %n, %m : memref<4xi32>
          %any = arith.select %c, %either, %own : memref<4xi32>
          %e = memref.load %any[%i] : memref<4xi32>
          scf.yield %e : i32
        } else { scf.yield %nine : i32 }
        %y = memref.load %own[%i] : memref<4xi32>
        memref.dealloc %own : memref<4xi32>
        %r = arith.addi %x, %y : i32""",
        ),
        [A, True, 2],
        15,
    ),
    "a masked read of a memref from to_buffer": (
        main(
            "%t: !T, %i: index",
            "i32",
            """%u = arith.addi %t, %t : !T
        %m = bufferization.to_buffer %u read_only : !T to memref<4xi32>
        %mask = vector.constant_mask [2] : vector<4xi1>
        %zero = arith.constant 0 : i32
        %v = vector.mask %mask { vector.transfer_read %m[%i], %zero : memref<4xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
        %r = vector.reduction <add>, %v : vector<4xi32> into i32""",
        ),
        [A, 0],
        6,
    ),
    "a narrow loop bound wraps": (
        main(
            "%t: !T, %x: i32",
            "!T",
            """%zero = arith.constant 0 : i8
        %one = arith.constant 1 : i8
        %half = arith.constant 100 : i8
        %n = arith.addi %half, %half : i8
        %r = scf.for %i = %zero to %n step %one iter_args(%p = %t) -> !T : i8 {
          %f = linalg.fill ins(%x : i32) outs(%p : !T) -> !T
          scf.yield %f : !T
        }""",
        ),
        [A, 9],
        A,
    ),
    "to_buffer asks for a negative stride": (
        main(
            "%t: !T, %i: index",
            "i32",
            """%m = bufferization.to_buffer %t read_only : !T to memref<4xi32, strided<[-1], offset: 3>>
        %r = memref.load %m[%i] : memref<4xi32, strided<[-1], offset: 3>>""",
        ),
        [A, 3],
        4,
    ),
    "a slice of stride zero is written": (
        main(
            "%t: !T, %x: i32, %i: index",
            "!T",
            """%s = tensor.extract_slice %t[0] [4] [0] : !T to !T
        %r = tensor.insert %x into %s[%i] : !T""",
        ),
        [A, 9, 0],
        [9, 1, 1, 1],
    ),
    "what is materialized in a memref stays there": (
        main(
            "%t: !T, %x: i32, %i: index",
            "tensor<2xi32>",
            """%m = memref.alloca() : memref<4xi32>
        %s = arith.addi %t, %t : !T
        bufferization.materialize_in_destination %s in restrict writable %m : (!T, memref<4xi32>) -> ()
        %u = tensor.insert %x into %s[%i] : !T
        %new = tensor.extract %u[%i] : !T
        %old = memref.load %m[%i] : memref<4xi32>
        %r = tensor.from_elements %new, %old : tensor<2xi32>""",
        ),
        [A, 9, 0],
        [9, 2],
    ),
    "what is materialized in a memref's tensor stays there, and comes no earlier": (
        main(
            "%t: !T, %x: i32, %i: index",
            "tensor<3xi32>",
            """%m = memref.alloca() : memref<4xi32>
        memref.store %x, %m[%i] : memref<4xi32>
        %d = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
        %s = arith.addi %t, %t : !T
        %before = memref.load %m[%i] : memref<4xi32>
        %there = bufferization.materialize_in_destination %s in %d : (!T, !T) -> !T
        %u = arith.addi %there, %there : !T
        %new = tensor.extract %u[%i] : !T
        %after = memref.load %m[%i] : memref<4xi32>
        %r = tensor.from_elements %before, %after, %new : tensor<3xi32>""",
        ),
        [A, 9, 0],
        [9, 2, 4],
    ),
    "a static tensor is materialized in a dynamic one and reshaped": (
        main(
            "%t: !T, %d: tensor<?xi32> {bufferization.writable = true}",
            "tensor<2x2xi32>",
            """%s = arith.addi %t, %t : !T
        %square = tensor.expand_shape %s [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>
        %r = arith.addi %square, %square : tensor<2x2xi32>
        %there = bufferization.materialize_in_destination %s in %d : (!T, tensor<?xi32>) -> tensor<?xi32>""",
        ),
        [A, A],
        [[4, 8], [12, 16]],
    ),
    "a tensor from either of two memrefs is returned": (
        main(
            "%t: !T, %other: memref<4xi32>, %c: i1",
            "!T",
            """%m = bufferization.to_buffer %t : !T to memref<4xi32>
        %either = arith.select %c, %m, %other : memref<4xi32>
        %r = bufferization.to_tensor %either restrict : memref<4xi32> to !T
        memref.dealloc %m : memref<4xi32>""",
        ),
        [A, [5, 6, 7, 8], False],
        [5, 6, 7, 8],
    ),
    "a complex constant": (
        main(
            "",
            "tensor<2xcomplex<f32>>",
            "%r = arith.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>",
        ),
        [],
        [1 + 2j, 3 + 4j],
    ),
    "poison is filled": (
        main(
            "%x: i32",
            "!T",
            "%e = ub.poison : !T\n%r = linalg.fill ins(%x : i32) outs(%e : !T) -> !T",
        ),
        [9],
        [9] * 4,
    ),
    "a parallel loop of the input's reads a tensor": (
        main(
            "%t: !T",
            "i32",
            """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        %zero = arith.constant 0 : i32
        %r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%zero) -> i32 {
          %u = tensor.insert %zero into %t[%i] : !T
          %x = tensor.extract %u[%c1] : !T
          scf.reduce(%x : i32) { ^bb0(%a: i32, %b: i32): %s = arith.addi %a, %b : i32 scf.reduce.return %s : i32 }
        }""",
        ),
        [A],
        6,
    ),
}


@pytest.mark.parametrize("donate", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_computes(name, donate):
    text, arguments, expected = PROGRAMS[name]
    assert Compiled(text, donate=donate)(*arguments) == expected


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_drop_in_leaves_no_tensor(name):
    assert "tensor<" not in str(bufferized(PROGRAMS[name][0], **DROP_IN))


def test_softmax():
    text = main(
        "%t: tensor<2x2xf32>",
        "tensor<2x2xf32>",
        "%r = linalg.softmax dimension(1) ins(%t : tensor<2x2xf32>) outs(%t : tensor<2x2xf32>) -> tensor<2x2xf32>",
    )
    result = Compiled(text, donate=True)(np.log(np.array([[1, 3], [1, 1]], np.float32)))
    np.testing.assert_allclose(result, [[0.25, 0.75], [0.5, 0.5]], atol=1e-6)


def test_a_bitcast_to_an_unsigned_type():
    text = main(
        "%t: tensor<1xf32>",
        "tensor<1xui32>",
        "%r = tensor.bitcast %t : tensor<1xf32> to tensor<1xui32>",
    )
    assert Compiled(text)(np.ones(1, np.float32)) == [0x3F800000]


def test_the_encoding_can_name_the_memory_space():
    text = main("%x: i32", "tensor<4xi32, 2>", "%r = tensor.splat %x : tensor<4xi32, 2>")
    assert "memref<4xi32, 2>" in str(bufferized(text, use_encoding_for_memory_space=True))
    assert "memref<4xi32>" in str(bufferized(text))


def test_a_constant_with_an_encoding():
    text = main(
        "", "tensor<4xi32, 2>", "%r = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32, 2>"
    )
    assert Compiled(text)() == A


def test_locations_and_discardable_attributes_survive():
    text = main(
        "%t: !T, %x: i32, %i: index",
        "!T",
        """%u = tensor.insert %x into %t[%i] {mine.a} : !T loc("net.py":7:3)
    %s = tensor.extract_slice %u[1] [2] [1] {mine.b} : !T to tensor<2xi32>
    %f = linalg.fill {mine.c} ins(%x : i32) outs(%s : tensor<2xi32>) -> tensor<2xi32>
    %r = tensor.insert_slice %f into %u[1] [2] [1] : tensor<2xi32> into !T""",
    )
    printed = bufferized(text, **DROP_IN).operation.get_asm(enable_debug_info=True)
    assert all(mark in printed for mark in ("mine.a", "mine.b", "mine.c", '"net.py":7:3'))


UNKNOWN = main(
    "%t: !T, %x: i32, %i: index",
    "!T",
    """%u = tensor.insert %x into %t[%i] : !T
%r = "mine.scan"(%u) : (!T) -> !T
%later = tensor.insert %x into %u[%i] : !T
"mine.use"(%later) : (!T) -> ()""",
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            UNKNOWN,
            r"-:3:\d+: error: no bufferization model for 'mine.scan'\nnote: .*--allow-unknown-ops",
        ),
        (
            main(
                "%r: tensor<4xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>",
                "tensor<4xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>",
                "",
            ),
            r"-:1:\d+: error: sparse",
        ),
        ('func.func @"\\FF"() { return }', r"-:1:1: error: this name is not UTF-8"),
        ("ml_program.global private mutable @g : tensor<?xi32>", r"-:1:1: error: .*dynamic shape"),
    ],
)
def test_a_refusal_is_located_and_changes_nothing(text, message):
    module = parse(text)
    before = str(module)
    with pytest.raises(InsituError, match=message):
        insitu.bufferize(module)
    assert str(module) == before


def test_an_unknown_ops_result_may_alias_its_operand():
    assert copies(UNKNOWN, allow_unknown_ops=True, donate=True) == 2
    assert ops_in(bufferized(UNKNOWN, allow_unknown_ops=True))["bufferization.to_tensor"] == 2


def test_an_operand_that_must_be_in_place_cannot_lose_a_value():
    text = main(
        "%t: !T, %u: !T",
        "!T",
        """%new = bufferization.materialize_in_destination %t in %u : (!T, !T) -> !T
    %r = arith.addi %new, %u : !T""",
    )
    with pytest.raises(InsituError, match=r"must work in its operand's buffer.*\n.*read here"):
        bufferized(text, **DROP_IN)
    assert Compiled(text, donate=True)(A, [10] * 4) == [11, 12, 13, 14]


def test_a_place_keeps_any_file_name():
    text = 'func.func @f(%t: !T) { "mine.op"(%t) : (!T) -> () loc("é\\\\ \\22\\FF.py":1:2) return }'
    with pytest.raises(InsituError) as refusal:
        bufferized(text)
    assert refusal.value.place == ('é\\ "\ufffd.py', 1, 2)


def test_a_tensor_does_not_see_a_callees_store_to_a_global_memref():
    text = """memref.global "private" @g : memref<4xi32> = dense<1>
    func.func private @clear() {
      %zero = arith.constant 0 : i32
      %g = memref.get_global @g : memref<4xi32>
      linalg.fill ins(%zero : i32) outs(%g : memref<4xi32>)
      return
    }""" + main(
        "",
        "!T",
        """%g = memref.get_global @g : memref<4xi32>
    %r = bufferization.to_tensor %g restrict : memref<4xi32> to !T
    func.call @clear() : () -> ()""",
    )
    assert Compiled(text)() == [1] * 4


def test_a_generic_with_two_results_is_not_taken_for_a_copy():
    maps = 'indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]'
    text = main(
        "%t: !T, %u: !T",
        "!T",
        f"""%e = tensor.empty() : !T
    %c = linalg.generic {{{maps}}} ins(%t : !T) outs(%e : !T) {{ ^bb0(%x: i32, %y: i32): linalg.yield %x : i32 }} -> !T
    %s, %r = linalg.generic {{{maps}}} outs(%c, %u : !T, !T) {{ ^bb0(%x: i32, %y: i32): linalg.yield %x, %x : i32, i32 }} -> (!T, !T)""",
    )
    assert Compiled(text)(A, [0] * 4) == A
    assert not any(
        op.permutes and op.results[1:]
        for f in insitu.analyze(parse(text)).functions
        for op in f.ops
    )


ASYNC = """%u = tensor.insert %x into %t[%i] : !T
%token, %value = async.execute -> !async.value<i32> {{
  %e = tensor.extract %u[%i] : !T
  async.yield %e : i32
}}
%r = tensor.insert %x into %u[%i] : !T
{}"""


def test_a_tensor_outlives_the_asynchronous_region_that_reads_it():
    text = main(
        "%t: !T, %x: i32, %i: index", "!T", ASYNC.format("async.await %token : !async.token")
    )
    printed = str(bufferized(text))
    assert printed.count("memref.copy") == 2
    assert printed.index("async.await") < printed.index("memref.dealloc")
    with pytest.raises(InsituError, match="may still be running"):
        bufferized(main("%t: !T, %x: i32, %i: index", "!T", ASYNC.format("")))


def test_returns_in_two_memory_spaces_meet_in_the_first():
    text = """func.func private @f(%t: !T, %c: i1) -> !T {
      %far = bufferization.alloc_tensor() copy(%t) {memory_space = 1} : !T
      cf.cond_br %c, ^far, ^near
    ^far: return %far : !T
    ^near: return %t : !T
    }"""
    assert copies(text, **DROP_IN) == copies(text) == 2


def test_a_terminator_that_would_leak_a_tensor_is_refused():
    text = PROGRAMS["a parallel loop of the input's reads a tensor"][0]
    text = text.replace("%s = arith.addi %a, %b : i32", "%s = tensor.extract %u[%c0] : !T")
    with pytest.raises(InsituError, match=r"'scf\.reduce' ends its block"):
        bufferized(text)


def test_a_buffer_that_becomes_a_pointer_is_not_freed():
    text = main(
        "%t: !T",
        "!llvm.ptr",
        """%u = arith.addi %t, %t : !T
    %m = bufferization.to_buffer %u read_only : !T to memref<4xi32>
    %r = builtin.unrealized_conversion_cast %m : memref<4xi32> to !llvm.ptr""",
    )
    ops = ops_in(bufferized(text))
    assert ops["memref.alloc"] == ops["memref.dealloc"] + 1


def test_a_call_that_stays_on_tensors_may_store_to_a_global():
    text = """ml_program.global private mutable @g(dense<1> : !T) : !T
    func.func private @anything()""" + main(
        "%i: index",
        "i32",
        """%t = ml_program.global_load @g : !T
    func.call @anything() : () -> ()
    %r = tensor.extract %t[%i] : !T""",
    )
    assert copies(text, **{**DROP_IN, "bufferize_function_boundaries": False}) == 1


def test_a_dialect_filter_puts_nothing_inside_a_mask():
    text = main(
        "%t: !T, %m: vector<4xi1>, %v: vector<4xi32>, %x: i32, %i: index",
        "!T",
        """%u = tensor.insert %x into %t[%i] : !T
    %w = vector.mask %m { vector.transfer_write %v, %u[%i] : vector<4xi32>, !T } : vector<4xi1> -> !T
    %y = tensor.insert %x into %u[%i] : !T
    %r = arith.addi %w, %y : !T""",
    )
    assert ops_in(bufferized(text, **DROP_IN, dialect_filter=("tensor",)))["memref.store"] == 2
    with pytest.raises(InsituError, match="dialect filter"):
        bufferized(text, dialect_filter=("tensor",))


def test_the_drop_in_returns_a_cast_to_unranked_under_its_ranked_type():
    text = "func.func private @f(%t: tensor<*xi32>) -> tensor<*xi32> { %s = tensor.cast %t : tensor<*xi32> to !T %r = tensor.cast %s : !T to tensor<*xi32> return %r : tensor<*xi32> }"
    assert "-> memref<4xi32, strided<[?], offset: ?>>" in str(bufferized(text, **DROP_IN))


def test_an_empty_part_of_a_concat_gets_no_private_copy():
    text = """func.func @main(%t: !T, %none: tensor<0xi32>) -> !T {
        %empty = tensor.empty() : tensor<0xi32>
        %r = tensor.concat dim(0) %empty, %t, %none : (tensor<0xi32>, !T, tensor<0xi32>) -> !T
        return %r : !T }"""
    assert Compiled(text, private_copies=True)([1, 2, 3, 4], []) == [1, 2, 3, 4]


@pytest.mark.parametrize("widths", ["low[-1] high[1]", "low[1] high[-1]"])
def test_a_pad_with_a_negative_width_is_refused(widths):
    body = f"""%r = tensor.pad %t {widths} {{ ^bb0(%i: index): tensor.yield %x : i32 }}
      : tensor<?xi32> to tensor<?xi32>"""
    with pytest.raises(InsituError, match="negative width"):
        bufferized(main("%t: tensor<?xi32>, %x: i32", "tensor<?xi32>", body))
