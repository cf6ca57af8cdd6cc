"""What torch-mlir's and IREE's ops compute once bufferized, by those projects' own lowerings."""

import pickle

import numpy as np
import pytest

from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from tests.dialects.foreign_ops import EXAMPLES, IREE, TM, floats
from tests.stacks import each_stack, in_stack, needs_iree, needs_torch_mlir, printed
from tests.support import parse

pytestmark = pytest.mark.stacks


def trials(dialect):
    """By function name: its text, its arguments and its results."""
    found = {}
    for name, example in EXAMPLES[dialect].items():
        for form, options in {"plain": {}, "kept": {"keeps": True}, "strided": {"strided": True}}.items():  # fmt: skip
            expected = example.results + example.outs * (form == "kept")
            text = example.function(f"{name}_{form}", **options)
            found[f"{name}_{form}"] = text, example.arguments, expected
    for name, operands, expected in [
        ("exclusive_scan", [0, 0, 2], EXAMPLES[dialect]["exclusive_scan"].results),
        ("scatter", [0, 1, 0], [floats(4, 3, 11, 2)]),
    ]:
        example = EXAMPLES[dialect][name]
        text = example.function(f"{name}_into_input", operands=operands)
        found[f"{name}_into_input"] = text, example.arguments, expected
    return found


def module_of(dialect):
    return "\n".join(text for text, _, _ in trials(dialect).values())


def assert_results(name, returned, expected):
    results = returned if isinstance(returned, tuple) else [returned]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5, err_msg=name)


def called_in_torch_mlir(text, calls, folder, **how):
    """The results of each call, by function name. Nothing may leak."""
    path = folder / "arrays"
    path.write_bytes(pickle.dumps(calls))
    code = f"""import pathlib, pickle
path = pathlib.Path({str(path)!r})
program = insitu.compile(module, donate=True, heap=True, verify=True, opt_level=0)
calls = pickle.loads(path.read_bytes()).items()
results = {{name: program[name](*(x.copy() if hasattr(x, "copy") else x for x in xs)) for name, xs in calls}}
assert program.heap.report().is_clean, program.heap.report()
path.write_bytes(pickle.dumps(results))"""
    printed(in_stack("torch_mlir", text, code, **how))
    return pickle.loads(path.read_bytes())


@needs_torch_mlir
@pytest.mark.parametrize("is_registered", [True, False], ids=["registered", "unregistered"])
def test_the_ops_of_torch_mlir_compile(is_registered, tmp_path):
    calls = {name: arguments for name, (_, arguments, _) in trials(TM).items()}
    results = called_in_torch_mlir(module_of(TM), calls, tmp_path, with_tm_tensor=is_registered)
    for name, (_, _, expected) in trials(TM).items():
        assert_results(name, results[name], expected)


@needs_iree
def test_the_ops_of_iree_compute_the_same_on_memrefs():
    code = """insitu.bufferize(module, donate=True, verify=True)
module.operation.verify()
passmanager.PassManager.parse("any(func.func(iree-linalg-ext-to-loops))", context).run(module.operation)
print(module.operation.get_asm(print_generic_op_form=True))"""
    loops = printed(in_stack("iree.compiler", module_of(IREE), code))
    heap = CheckingHeap()
    written = {name: range(len(arguments)) for name, (_, arguments, _) in trials(IREE).items()}
    program = Program(parse(loops), heap=heap, opt_level=0, written=written)
    for name, (_, arguments, expected) in trials(IREE).items():
        assert_results(name, program[name](*(array.copy() for array in arguments)), expected)
    assert heap.report().is_clean


@needs_iree
def test_the_attention_of_iree_moves_to_memrefs():
    maps = [f"affine_map<(m, k, j, n) -> ({d})>" for d in ("m, k", "j, k", "j, n", "", "m, n")]
    text = f"""!M = tensor<4x4xf32>
    func.func @main(%q: !M, %s: f32, %o: !M) -> !M {{
      %r = "{IREE}.attention"(%q, %q, %q, %s, %o) <{{indexing_maps = [{", ".join(maps)}]}}> ({{
      ^bb0(%score: f32):
        {IREE}.yield %score : f32
      }}) : (!M, !M, !M, f32, !M) -> !M
      return %r : !M
    }}"""
    code = "insitu.bufferize(module, donate=True, verify=True); module.operation.verify(); print(module)"
    text = printed(in_stack("iree.compiler", text, code))
    assert "outs(%arg2 : memref<4x4xf32>)" in text and "memref.alloc" not in text


PACKS = """func.func @main(%t: tensor<?x6xf32>, %n: index) -> (tensor<3x?x?x2xf32>, tensor<?x6xf32>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1.0 : f32
  %rows = tensor.dim %t, %c0 : tensor<?x6xf32>
  %tiles = arith.ceildivui %rows, %n : index
  %e = tensor.empty(%tiles, %n) : tensor<3x?x?x2xf32>
  %p = linalg.pack %t padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
    inner_tiles = [%n, 2] into %e {my.mark} : tensor<?x6xf32> -> tensor<3x?x?x2xf32>
  %f = tensor.empty(%rows) : tensor<?x6xf32>
  %u = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [%n, 2]
    into %f {my.mark} : tensor<3x?x?x2xf32> -> tensor<?x6xf32>
  return %p, %u : tensor<3x?x?x2xf32>, tensor<?x6xf32>
}"""


@each_stack
def test_packs_stay_ops_where_memrefs_have_them(package):
    code = "insitu.bufferize(module, verify=True); module.operation.verify(); print(module)"
    text = printed(in_stack(package, PACKS, code))
    kept = [line for line in text.splitlines() if "linalg.pack" in line or "linalg.unpack" in line]
    assert len(kept) == 2 and "scf.for" not in text and "tensor" not in text
    assert all("my.mark" in line and "outer_dims_perm = [1, 0]" in line for line in kept)


@needs_torch_mlir
def test_packs_on_memrefs_compile(tmp_path):
    plain = np.arange(30, dtype=np.float32).reshape(5, 6)
    padded = np.pad(plain, [(0, 1), (0, 0)], constant_values=-1)
    results = called_in_torch_mlir(PACKS, {"main": [plain, 3]}, tmp_path)
    assert_results(
        "main", results["main"], [padded.reshape(2, 3, 3, 2).transpose(2, 0, 1, 3), plain]
    )
