"""Which transposes and broadcasts become views: those whose readers lose no time by it."""

import pytest
from mlir.passmanager import PassManager

import insitu
from tests.support import CONTEXT, ROOT, bufferized, ops_in

TURN = """%e = tensor.empty() : !M
  %t = linalg.transpose ins(%a : !M) outs(%e : !M) permutation = [1, 0]"""
SPREAD = """%e = tensor.empty() : !M
  %t = linalg.broadcast ins(%v : !V) outs(%e : !M) dimensions = [{}]"""
ROWS_APART = """%cube = tensor.expand_shape %a [[0, 1], [2]] output_shape [2, 4, 8] : !M into tensor<2x4x8xf32>
  %e = tensor.empty() : tensor<4x2x8xf32>
  %t = linalg.transpose ins(%cube : tensor<2x4x8xf32>) outs(%e : tensor<4x2x8xf32>) permutation = [1, 0, 2]"""
COPY = """%e = tensor.empty() : !M
  %t = linalg.copy ins({} : !M) outs(%e : !M) -> !M"""
WINDOW = "%w = tensor.extract_slice %big[0, 8] [8, 8] [1, 1] : tensor<8x64xf32> to !M"
LOAD = "vector.transfer_read %t[%i, %c0], %x {in_bounds = [true]} : !M, vector<8xf32>"
ROW = "%row = tensor.extract_slice %t[{}, 0] [1, 8] [1, 1] : !M to !V  arith.negf %row : !V"
EXTERNAL = """linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"], library_call = "negate"} ins(%t : !M) outs(%a : !M) {
  ^bb0(%in: f32, %out: f32):
    %minus = arith.negf %in : f32
    linalg.yield %minus : f32
  } -> !M"""


def product(rows):
    left = f"tensor<{rows}x8xf32>"
    return f"""%l = tensor.empty({"%i" * (rows == "?")}) : {left}
      linalg.matmul ins(%l, %t : {left}, !M) outs(%l : {left}) -> {left}"""


def loop(body, counter="%k"):
    return f"scf.for {counter} = %c0 to %c8 step %c1 {{ {body} }}"


def is_view(*body, **options):
    text = f"""!M = tensor<8x8xf32> !V = tensor<8xf32>
    func.func private @callee(!M {{bufferization.access = "read"}})
    func.func @f(%a: !M, %v: !V, %big: tensor<8x64xf32>, %i: index, %x: f32) {{
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c8 = arith.constant 8 : index
      {" ".join(body)}
      return
    }}"""
    ops = ops_in(bufferized(text, **options))
    return not (ops["linalg.transpose"] or ops["linalg.broadcast"] or ops["linalg.copy"])


HARMLESS = {
    "elementwise": (TURN, "arith.negf %t : !M"),
    "one element": (TURN, "tensor.extract %t[%i, %i] : !M"),
    "a decode step": (TURN, product(1)),
    "two heads that share a cache": (TURN, product(2)),
    "a row a trip": (TURN, loop(ROW.format("%k"))),
    "a row a thread": (TURN, f"scf.forall (%k) in (8) {{ {ROW.format('%k')} }}"),
    "made anew on each trip": (loop(f"{TURN} arith.negf %t : !M"),),
    "three rows": (TURN, *(ROW.format(n).replace("%row", f"%row{n}") for n in range(3))),
    "a broadcast with three readers": (SPREAD.format(1), *["arith.negf %t : !M"] * 3),
    "vectors along a repeated row": (SPREAD.format(0), LOAD),
    "rows apart, read once": (ROWS_APART, "arith.negf %t : tensor<4x2x8xf32>"),
    "a copy of contiguous memory": (COPY.format("%a"), product(8)),
}
HARMFUL = {
    "a matmul": (TURN, product(8)),
    "a matmul of unknown size": (TURN, product("?")),
    "three readers": (TURN, *["arith.negf %t : !M"] * 3),
    "vectors": (TURN, LOAD),
    "vectors of one repeated element": (SPREAD.format(1), LOAD),
    "vectors behind a view": (
        TURN,
        "%row = tensor.extract_slice %t[%i, 0] [1, 8] [1, 1] : !M to !V",
        "vector.transfer_read %row[%c0], %x : !V, vector<8xf32>",
    ),
    "a library call": (TURN, EXTERNAL),
    "all of it on each trip": (TURN, loop("arith.negf %t : !M")),
    "one row on each trip": (TURN, loop(ROW.format("%i"))),
    "each row on each outer trip": (TURN, loop(loop(ROW.format("%k")), "%outer")),
    "packed rows": (ROWS_APART, loop("arith.negf %t : tensor<4x2x8xf32>")),
    "a window that is copied to pack it": (WINDOW, COPY.format("%w"), product(8)),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_view_that_slows_no_reader_is_taken(name):
    assert is_view(*HARMLESS[name])
    assert not is_view(*HARMLESS[name], strided_views=False)


@pytest.mark.parametrize("name", HARMFUL)
def test_any_other_is_taken_only_on_request(name):
    assert not is_view(*HARMFUL[name])
    assert is_view(*HARMFUL[name], all_strided_views=True)


def test_a_callee_gets_contiguous_memory():
    assert not is_view(TURN, "func.call @callee(%t) : (!M) -> ()")


def test_all_views_and_none_exclude_each_other():
    with pytest.raises(insitu.InsituError, match="all-strided-views needs strided-views"):
        is_view(TURN, all_strided_views=True, strided_views=False)


def test_a_row_of_a_transpose_lowers_to_one_vector_load():
    module = bufferized((ROOT / "tests/cases/vector-read-of-transpose.mlir").read_text())
    PassManager.parse("builtin.module(convert-vector-to-llvm)", CONTEXT).run(module.operation)
    assert not ops_in(module)["vector.transfer_read"]
