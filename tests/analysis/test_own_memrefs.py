"""An iteration of a parallel loop may overwrite a memref that it allocates, or stores to anyway."""

import pytest

import insitu
from insitu.analysis.own_memrefs import OwnMemrefs
from tests.support import Compiled, allocations, bufferized, copies

ROW = "%row = memref.subview %a[%i, 0] [1, 4] [1, 1] : memref<2x4xi32> to !R"
TAKE = "%t = bufferization.to_tensor %row restrict writable : !R to !T"
UPDATE = "%u = tensor.insert %x into %t[%c0] : !T"
STORE = "bufferization.materialize_in_destination %u in writable %row : (!T, !R) -> ()"
SHOW = "%y = tensor.extract %u[%c1] : !T vector.print %y : i32"
HEADS = ["scf.forall (%i) in (2)", "scf.parallel (%i) = (%c0) to (%c2) step (%c1)"]


def program(*lines, head=HEADS[0], before=""):
    return f"""!R = memref<4xi32, strided<[1], offset: ?>>
    func.func @main(%x: i32, %c: i1) -> (i32, i32) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %one = arith.constant 1 : i32
      %a = memref.alloca() : memref<2x4xi32>
      linalg.fill ins(%one : i32) outs(%a : memref<2x4xi32>)
      {before}
      {head} {{ {" ".join(lines)} }}
      %first = memref.load %a[%c1, %c0] : memref<2x4xi32>
      %second = memref.load %a[%c1, %c1] : memref<2x4xi32>
      return %first, %second : i32, i32
    }}"""


IN_PLACE = {
    "an element": ([UPDATE, STORE], (9, 1)),
    "elementwise": (["%u = arith.addi %t, %t : !T", STORE], (2, 2)),
    "in a loop": (
        [
            "%u = scf.for %j = %c0 to %c2 step %c1 iter_args(%v = %t) -> !T {",
            "%w = tensor.insert %x into %v[%j] : !T scf.yield %w : !T }",
            STORE,
        ],
        (9, 9),
    ),
    "in a branch": (["scf.if %c {", UPDATE, STORE, "}"], (9, 1)),
    "through the tensor": (
        [UPDATE, "%r = bufferization.materialize_in_destination %u in %t : (!T, !T) -> !T"],
        (9, 1),
    ),
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("name", IN_PLACE)
def test_an_iteration_updates_its_own_row_in_place(name, head):
    lines, expected = IN_PLACE[name]
    text = program(ROW, TAKE, *lines, head=head)
    assert (copies(text), allocations(text)) == (0, 0)
    assert Compiled(text)(9, True) == expected


def test_an_iteration_updates_what_it_allocates_in_place():
    own = """%m = memref.alloca() : memref<4xi32> %row = memref.cast %m : memref<4xi32> to !R
      linalg.fill ins(%one : i32) outs(%row : !R)"""
    assert copies(program(own, TAKE, UPDATE, SHOW)) == 0


ONE_ROW = ROW.replace("%i", "%c1")
SHARED = {
    "no store": program(ONE_ROW, TAKE, UPDATE, SHOW),
    "a store by some": program(ONE_ROW, TAKE, UPDATE, SHOW, "scf.if %c {", STORE, "}"),
    "a tensor from outside": program(UPDATE, SHOW, before=f"{ONE_ROW} {TAKE}"),
}


@pytest.mark.parametrize("name", SHARED)
def test_a_row_that_iterations_may_share_is_copied(name, monkeypatch):
    assert Compiled(SHARED[name])(9, False) == (1, 1)
    monkeypatch.setattr(OwnMemrefs, "holds", lambda *_: True)
    if name != "a tensor from outside":  # The conflict test protects that by itself.
        with pytest.raises(insitu.InsituError, match="parallel iterations share"):
            bufferized(SHARED[name])


def test_a_kernel_updates_its_memref_in_place():
    text = f"""!R = memref<4xi32> gpu.module @m {{
      gpu.func @kernel(%row: !R, %x: i32, %c0: index) kernel {{ {TAKE} {UPDATE} {STORE} gpu.return }}
    }}"""
    assert (copies(text), allocations(text)) == (0, 0)
