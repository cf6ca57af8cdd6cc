"""The memory benchmark's method: folding weights, counting, and choosing upstream's recipe."""

import pytest
from mlir import ir

from benchmarks import memory
from benchmarks.footprint import Footprint, measure
from benchmarks.inputs import real_models
from benchmarks.weights import fold_weights
from tests.native import needs_mlir_opt

MIB = 2**20
WEIGHT = "%w = arith.constant dense_resource<w> : tensor<2x3xf32>"
TRANSPOSE = """
  %e = tensor.empty() : tensor<3x2xf32>
  %t = linalg.transpose ins(%w : tensor<2x3xf32>) outs(%e : tensor<3x2xf32>) permutation = [1, 0]
"""


def ops_after_folding(body, result, arguments=""):
    text = f"func.func @f({arguments}) -> {result} {{ {body} \n return %t : {result} }}"
    with ir.Context():
        module = ir.Module.parse(fold_weights(text))
        (function,) = module.body
        return [op.operation.name for op in function.regions[0].blocks[0]][:-1]


def test_a_chain_of_layout_ops_on_a_weight_becomes_one_weight():
    body = f"""{WEIGHT} {TRANSPOSE.replace("%t", "%a")}
      %b = tensor.collapse_shape %a [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>
      %c = tensor.extract_slice %b[1] [4] [1] : tensor<6xf32> to tensor<4xf32>
      %t = tensor.expand_shape %c [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>"""
    assert ops_after_folding(body, "tensor<2x2xf32>") == ["arith.constant"]


def test_a_transpose_of_an_argument_stays():
    ops = ops_after_folding(TRANSPOSE, "tensor<3x2xf32>", "%w: tensor<2x3xf32>")
    assert ops == ["tensor.empty", "linalg.transpose"]


def test_a_slice_at_a_run_time_offset_stays():
    body = f"{WEIGHT} %t = tensor.extract_slice %w[%i, 0] [1, 3] [1, 1] : tensor<2x3xf32> to tensor<3xf32>"
    ops = ops_after_folding(body, "tensor<3xf32>", "%i: index")
    assert ops == ["arith.constant", "tensor.extract_slice"]


def test_a_broadcast_of_a_weight_stays():
    body = f"""{WEIGHT} %e = tensor.empty() : tensor<8x2x3xf32>
      %t = linalg.broadcast ins(%w : tensor<2x3xf32>) outs(%e : tensor<8x2x3xf32>) dimensions = [0]"""
    assert ops_after_folding(body, "tensor<8x2x3xf32>")[-1] == "linalg.broadcast"


FILL = "linalg.fill ins(%x : f32) outs(%a : memref<4xf32>)"
FILL_HALF = """%half = memref.subview %a[0] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1]>>
  linalg.fill ins(%x : f32) outs(%half : memref<2xf32, strided<[1]>>)"""
STORE = "memref.store %x, %a[%i] : memref<4xf32>"


@pytest.mark.parametrize(
    ("writes", "data_bytes"),
    [(FILL, 0), (FILL_HALF, 16), (f"{FILL} {STORE}", 16), (f"{FILL} {FILL_HALF}", 16)],
    ids=["filled", "half filled", "stored to", "filled twice"],
)
def test_only_a_copy_of_one_whole_fill_is_set_aside(writes, data_bytes):
    found = measure(f"""func.func @f(%a: memref<4xf32>, %b: memref<4xf32>, %x: f32, %i: index) {{
      {writes}
      memref.copy %a, %b : memref<4xf32> to memref<4xf32>
      return
    }}""")
    assert (found.bytes_copied, found.data_bytes_copied) == (16, data_bytes)


def comparison(model, ours, **recipes):
    """From pairs of the peak and the bytes copied, in MiB."""

    def footprint(peak, copied):
        return Footprint(peak_bytes=peak * MIB, bytes_copied=copied * MIB)

    upstream = {name: footprint(*pair) for name, pair in recipes.items()}
    return memory.Comparison(model, footprint(*ours), Footprint(), upstream)


ROWS = [
    comparison("unet", (1, 1), fused=(4, 9), tuned=(5, 6)),
    comparison("gpt_adam", (11, 1), fused=(12, 2), tuned=(11, 3)),
]


def test_the_peak_is_compared_with_the_lowest_recipe_of_each_model(capsys):
    memory.print_peaks(ROWS)
    table = capsys.readouterr().out
    assert "| unet | 1.00 | 4.00 | fused | 0.25x |" in table
    assert "| gpt_adam | 11.00 | 11.00 | tuned | 1.00x |" in table
    assert "| geometric mean |  |  |  | **0.50x** |" in table


def test_copies_are_compared_with_the_recipe_that_copies_least(capsys):
    memory.print_copies(ROWS)
    assert "| total |  |  | 2.00 / 8.00 (**0.25x**) |" in capsys.readouterr().out


def test_other_compilers_are_compared_by_the_lower_of_iree_and_xla(capsys):
    memory.print_other_compilers([*ROWS, comparison("unrecorded", (1, 1), tuned=(1, 1))])
    table = capsys.readouterr().out
    assert "| unet | 1.00 | 16.31 | 9.13 | 11.63 | 12.00 | 0.11x |" in table
    assert "| gpt_adam | 11.00 | 11.00 | 15.88 | - | - | 1.00x |" in table
    assert "unrecorded" not in table


@needs_mlir_opt
@pytest.mark.skipif(not real_models(["llama_step"]), reason="needs the full-size models")
def test_upstream_is_charged_for_neither_weights_nor_donated_caches():
    row = memory.compare(real_models()["llama_step"])
    assert row.upstream["tuned"].peak_bytes > 32 * MIB  # clones the caches
    assert row.upstream["dropped"].peak_bytes < 2 * MIB  # 16 MiB with the weights transposed
    assert row.lowest("peak_bytes")[0] / MIB == pytest.approx(0.104, abs=0.001)
    assert row.lowest("bytes_copied")[0] / MIB == pytest.approx(0.353, abs=0.001)
