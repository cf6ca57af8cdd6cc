"""A window is one region however it was sliced, and lies only within what it is sure to."""

from itertools import product

import numpy as np
import pytest

import insitu
from insitu.analysis import enclosures
from insitu.program import views
from tests.support import Compiled, allocations, bufferized, copies

TYPES = """!M = tensor<4x8xi32> !Row = tensor<4xi32> !Band = tensor<1x4xi32>
!Tile = tensor<2xi32> !Wide = tensor<1x2xi32> !Any = tensor<?xi32> !Any2 = tensor<1x?xi32>"""
MATRIX = np.arange(32, dtype=np.int32).reshape(4, 8)
ROW = "%row = tensor.extract_slice %m[%i, %j] [1, 4] [1, 1] : !M to !Row"
BAND = "%band = tensor.extract_slice %m[%i, %j] [1, 4] [1, 1] : !M to !Band"
DIRECT = "tensor.extract_slice %m[%i, %jk] [1, 2] [1, 1] : !M to"
# Each gives %tile, which is at [%i, %j + %k].
CUTS = {
    "directly": f"%tile = {DIRECT} !Tile",
    "from the row": "%tile = tensor.extract_slice %row[%k] [2] [1] : !Row to !Tile",
    "from the band": "%tile = tensor.extract_slice %band[0, %k] [1, 2] [3, 1] : !Band to !Tile",
    "collapsed": f"""%w = {DIRECT} !Wide
      %tile = tensor.collapse_shape %w [[0, 1]] : !Wide into !Tile""",
    "from the expanded row": """
      %x = tensor.expand_shape %row [[0, 1]] output_shape [4, 1] : !Row into tensor<4x1xi32>
      %tile = tensor.extract_slice %x[%k, 0] [2, 1] [1, 1] : tensor<4x1xi32> to !Tile""",
    "through casts": """%x = tensor.cast %row : !Row to !Any
      %y = tensor.extract_slice %x[%k] [%c2] [1] : !Any to !Any
      %tile = tensor.cast %y : !Any to !Tile""",
}
WIDEN = "%wide = tensor.expand_shape %new [[0, 1]] output_shape [1, 2] : !Tile into !Wide"
PUTS = {
    "directly": "%r = tensor.insert_slice %new into %m[%i, %jk] [1, 2] [1, 1] : !Tile into !M",
    "expanded": f"""{WIDEN}
      %r = tensor.insert_slice %wide into %m[%i, %jk] [1, 2] [1, 1] : !Wide into !M""",
    "by the row": """%p = tensor.insert_slice %new into %row[%k] [2] [1] : !Tile into !Row
      %r = tensor.insert_slice %p into %m[%i, %j] [1, 4] [1, 1] : !Row into !M""",
    "by the band": f"""{WIDEN}
      %p = tensor.insert_slice %wide into %band[0, %k] [1, 2] [1, 1] : !Wide into !Band
      %q = tensor.collapse_shape %p [[0, 1]] : !Band into !Row
      %r = tensor.insert_slice %q into %m[%i, %j] [1, 4] [1, 1] : !Row into !M""",
}
UPDATE = "%new = tensor.insert %nine into %tile[%c0] : !Tile"


def program(*lines):
    body = "\n".join(lines)
    return f"""{TYPES}
    func.func @main(%m: !M {{bufferization.writable = true}}, %i: index, %j: index, %k: index) -> !M {{
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %nine = arith.constant 99 : i32
      %jk = arith.addi %j, %k : index
      {body}
      return %r : !M
    }}"""


def assert_in_place(text):
    assert (copies(text), allocations(text)) == (0, 0)
    expected = MATRIX.copy()
    expected[1, 3] = 99
    assert Compiled(text)(MATRIX.copy(), 1, 2, 1) == expected.tolist()


@pytest.mark.parametrize(("cut", "put"), list(product(CUTS, PUTS)))
def test_a_tile_goes_back_by_any_route(cut, put):
    assert_in_place(program(ROW, BAND, CUTS[cut], UPDATE, PUTS[put]))


@pytest.mark.parametrize("put", PUTS)
def test_the_order_of_the_slices_does_not_matter(put):
    assert_in_place(program(CUTS["collapsed"], BAND, ROW, UPDATE, PUTS[put]))


def test_sizes_may_be_dynamic():
    assert_in_place(
        program(
            """%n = arith.addi %k, %c2 : index
            %w = tensor.extract_slice %m[%i, %jk] [1, %k] [1, 1] : !M to !Any2
            %tile = tensor.collapse_shape %w [[0, 1]] : !Any2 into !Any
            %row = tensor.extract_slice %m[%i, %j] [1, %n] [1, 1] : !M to !Any
            %new = tensor.insert %nine into %tile[%c0] : !Any
            %p = tensor.insert_slice %new into %row[%k] [%k] [1] : !Any into !Any
            %q = tensor.expand_shape %p [[0, 1]] output_shape [1, %n] : !Any into !Any2
            %r = tensor.insert_slice %q into %m[%i, %j] [1, %n] [1, 1] : !Any2 into !M"""
        )
    )


# With %k = 4 the branch does not run, and the tile lies outside the row that is overwritten.
OUTSIDE = program(
    ROW,
    "%fits = arith.cmpi sle, %k, %c2 : index",
    "scf.if %fits {",
    CUTS["from the row"],
    "%x = tensor.extract %tile[%c0] : !Tile vector.print %x : i32 }",
    CUTS["directly"],
    UPDATE,
    "%y = tensor.extract %new[%c0] : !Tile %all = tensor.splat %y : !Row",
    "%r = tensor.insert_slice %all into %m[%i, %j] [1, 4] [1, 1] : !Row into !M",
)


def test_a_slice_in_a_branch_says_nothing_of_a_window_outside_it(monkeypatch):
    expected = MATRIX.copy()
    expected[1, :4] = 99
    assert Compiled(OUTSIDE)(MATRIX.copy(), 1, 0, 4) == expected.tolist()
    monkeypatch.setattr(enclosures, "_is_sure", lambda *_: True)
    assert Compiled(OUTSIDE, verify=False)(MATRIX.copy(), 1, 0, 4) != expected.tolist()


def test_the_checker_rejects_windows_that_are_wrongly_taken_for_one(monkeypatch):
    put = PUTS["directly"].replace("%jk", "%j")
    text = program(CUTS["directly"], UPDATE, put)
    bufferized(text)
    monkeypatch.setattr(views, "plain_box", lambda box: box[:1] * len(box))
    with pytest.raises(insitu.InsituError, match="region"):
        bufferized(text)


def test_a_branch_that_never_runs_may_cast_to_another_rank():
    text = program(
        """%u = tensor.cast %m : !M to tensor<*xi32>
        %rank = tensor.rank %u : tensor<*xi32>
        %is_flat = arith.cmpi ne, %rank, %c2 : index
        scf.if %is_flat {
          %flat = tensor.cast %u : tensor<*xi32> to !Row
          %x = tensor.expand_shape %flat [[0, 1]] output_shape [1, 4] : !Row into !Band
          %y = tensor.extract %x[%c0, %c0] : !Band
          vector.print %y : i32
        }""",
        CUTS["directly"],
        UPDATE,
        PUTS["directly"],
    )
    assert copies(text) == 0


def test_all_of_a_window_whose_run_time_size_is_at_most_one():
    text = """!Band = tensor<1x4xi32> !Part = tensor<?x4xi32>
    func.func @main(%t: !Band, %x: i32, %i: index, %n: index) -> !Band {
      %s = tensor.extract_slice %t[%i, 0] [%n, 4] [1, 1] : !Band to !Part
      %all = tensor.extract_slice %s[0, 0] [%n, 4] [1, 1] : !Part to !Part
      %new = linalg.fill ins(%x : i32) outs(%all : !Part) -> !Part
      %r = tensor.insert_slice %new into %t[%i, 0] [%n, 4] [1, 1] : !Part into !Band
      return %r : !Band
    }"""
    run = Compiled(text)
    assert run([[1, 2, 3, 4]], 7, 0, 1) == [[7, 7, 7, 7]]
    assert run([[1, 2, 3, 4]], 7, 0, 0) == [[1, 2, 3, 4]]
