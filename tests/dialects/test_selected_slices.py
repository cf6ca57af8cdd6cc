"""PyTorch's export of `cache[layer] = new` is an insertion, and nothing that differs from it is."""

import numpy as np
import pytest

import insitu
from tests.support import DROP_IN, Compiled, bufferized, ops_in, parse

CACHE = np.arange(27, dtype=np.int32).reshape(3, 3, 3)
NEW = -np.arange(9, dtype=np.int32).reshape(3, 3)
LAYERS = np.arange(3).reshape(3, 1, 1)

STEP = """!C = tensor<3x3x3xi32> !L = tensor<3x3xi32> !M = tensor<3x1x1xi1> !N = tensor<3x1x1xi64>
#all = affine_map<(i, j, k) -> (i, j, k)>
#rest = affine_map<(i, j, k) -> (j, k)>
#first = affine_map<(i, j, k) -> (i, 0, 0)>
func.func @main(%cache: !C, %given: !L) -> (!C) {
  %layer = arith.constant 1 : i64
  %seven = arith.constant 7 : i32
  %e0 = tensor.empty() : tensor<3xi64>
  %count = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e0 : tensor<3xi64>) {
  ^bb0(%out: i64):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i64
    linalg.yield %n : i64
  } -> tensor<3xi64>
  %numbers = tensor.expand_shape %count [[0, 1, 2]] output_shape [3, 1, 1] : tensor<3xi64> into !N
  %e1 = tensor.empty() : !M
  %mask = linalg.generic {indexing_maps = [#all, #all], LOOPS} ins(%numbers : !N) outs(%e1 : !M) {
  ^bb0(%in: i64, %out: i1):
    %is = arith.cmpi eq, %in, %layer : i64
    linalg.yield %is : i1
  } -> !M
  %new = tensor.cast %given : !L to !L
  %e2 = tensor.empty() : !C
  %wide = linalg.generic {indexing_maps = [#rest, #all], LOOPS} ins(%new : !L) outs(%e2 : !C) {
  ^bb0(%in: i32, %out: i32):
    linalg.yield %in : i32
  } -> !C
  %r = linalg.generic {indexing_maps = [#first, #all, #all, #all], LOOPS} ins(%mask, %wide, %cache : !M, !C, !C) outs(%e2 : !C) {
  ^bb0(%on: i1, %a: i32, %b: i32, %out: i32):
    %x = arith.select %on, %a, %b : i32
    linalg.yield %x : i32
  } -> !C
  return %r : !C
}""".replace("LOOPS", 'iterator_types = ["parallel", "parallel", "parallel"]')

GIVEN, RETURN = "tensor.cast %given : !L to !L", "return %r : !C"
LAYER = "tensor.extract_slice %cache[{}, 0, 0] [1, 3, 3] [1, 1, 1] : !C to !L"
UPDATED = f"""{GIVEN} %zero = arith.constant 0 : index
  %old = {LAYER.format(1)}
  %patched = tensor.insert %seven into %old[%zero, %zero] : !L"""
PATCHED = {GIVEN: UPDATED, "ins(%new :": "ins(%patched :"}


def changed(edits):
    text = STEP
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return text


def put(new, mask=LAYERS == 1):
    return np.where(mask, new, CACHE)


def plus(name):
    return {RETURN: f"%sum = arith.addi %r, {name} : !C return %sum : !C"}


MASK_AGAIN = """%z = arith.constant 0 : index %o = arith.constant 1 : index
  %bit = tensor.extract %mask[%o, %z, %z] : !M %s = arith.select %bit, %r, %cache : !C return %s : !C"""
IN_LOOP = {
    "%r = linalg": """%z = arith.constant 0 : index %o = arith.constant 1 : index %t = arith.constant 2 : index
      %last = scf.for %trip = %z to %t step %o iter_args(%now = %cache) -> !C { %r = linalg""",
    "%wide, %cache": "%wide, %now",
    RETURN: "%twice = arith.addi %r, %r : !C scf.yield %twice : !C } return %last : !C",
}
INSERTIONS = {
    "plain": ({}, put(NEW)),
    "last axis": ({"(i, 0, 0)": "(k, 0, 0)", "-> (j, k)": "-> (i, j)"}, put(NEW[..., None], LAYERS.T == 1)),
    "own layer": (PATCHED, np.where(CACHE == 9, 7, CACHE)),
    "other layer": ({GIVEN: LAYER.format(2)}, put(CACHE[2])),
    "filled": ({GIVEN: "linalg.fill ins(%seven : i32) outs(%given : !L) -> !L"}, put(7)),
    "constant": ({GIVEN: f"arith.constant dense<{NEW.tolist()}> : !L"}, put(NEW)),
    "old cache is read": (plus("%cache"), put(NEW) + CACHE),
    "broadcast is read": (plus("%wide"), put(NEW) + NEW),
    "broadcast of own layer is read": (PATCHED | plus("%wide"), np.where(CACHE == 9, 7, CACHE) + np.where(CACHE == 9, 7, CACHE)[1]),
    "mask is read": ({RETURN: MASK_AGAIN}, put(NEW)),
    "in a loop": (IN_LOOP, np.where(LAYERS == 1, 2 * NEW, 4 * CACHE)),
}  # fmt: skip
OTHERS = {
    "no such layer": ({"constant 1 : i64": "constant 3 : i64"}, CACHE),
    "negative layer": ({"constant 1 : i64": "constant -1 : i64"}, CACHE),
    "unequal": ({"cmpi eq": "cmpi ne"}, put(NEW, LAYERS != 1)),
    "compares constants": ({"eq, %in,": "eq, %layer,"}, put(NEW, True)),
    "does not count": ({"yield %n": "yield %layer"}, put(NEW, True)),
    "arms swapped": ({"%on, %a, %b": "%on, %b, %a"}, put(NEW, LAYERS != 1)),
    "transposed part": ({"-> (j, k)": "-> (k, j)"}, put(NEW.T)),
    "other broadcast": ({"-> (j, k)": "-> (i, k)"}, put(NEW[:, None])),
    "transposed cache": ({"#all, #all, #all]": "#all, affine_map<(i, j, k) -> (i, k, j)>, #all]"}, np.where(LAYERS == 1, NEW, CACHE.swapaxes(1, 2))),
    "marked": ({"[#first, #all, #all, #all],": "[#first, #all, #all, #all], my.mark,"}, put(NEW)),
}  # fmt: skip


@pytest.mark.parametrize(
    "options",
    [{}, {"donate": True}, {"donate": True, "strided_views": False, "recompute_fills": False}],
    ids=["defaults", "donated", "no views"],
)
@pytest.mark.parametrize("name", INSERTIONS | OTHERS)
def test_it_computes_what_the_select_says(name, options):
    edits, expected = (INSERTIONS | OTHERS)[name]
    assert Compiled(changed(edits), **options)(CACHE.copy(), NEW.copy()) == expected.tolist()
    assert ("arith.select %in" in str(bufferized(changed(edits), **options))) == (name in OTHERS)


def test_a_layer_is_updated_where_it_lies():
    ops = ops_in(bufferized(changed(PATCHED), donate=True))
    assert not (ops["memref.alloc"] or ops["memref.copy"] or ops["linalg.generic"])


def test_the_drop_in_keeps_the_select():
    assert ops_in(bufferized(STEP, **DROP_IN))["linalg.generic"] == 4


def test_the_analysis_alone_leaves_a_valid_module():
    module = parse(STEP)
    insitu.bufferize(module, test_analysis_only=True)
    assert module.operation.verify() and "__inplace_operands_attr__" in str(module)
