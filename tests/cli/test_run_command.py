"""`insitu run` and `insitu check`, as a user meets them."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from insitu.analysis.classes import Classes
from insitu.cli.main import run
from insitu.cli.process import exit_status
from tests.cli.conftest import Result

SCALE = """\
func.func @scale(%t: tensor<?xf32>, %k: i32) -> (tensor<?xf32>, i32) {
  %u = arith.addf %t, %t : tensor<?xf32>
  vector.print %k : i32
  return %u, %k : tensor<?xf32>, i32
}
"""
MAIN = "func.func @main() -> i32 {\n  %c = arith.constant 7 : i32\n  return %c : i32\n}\n"
OTHER = MAIN.replace("@main", "@other").replace("7", "8")
# A buffer that the input frees on some path is the input's to free.
LEAK = """\
func.func @main(%x: i32, %i: index) -> i32 {
  %m = memref.alloc() : memref<4xi32>
  memref.store %x, %m[%i] : memref<4xi32>
  %e = memref.load %m[%i] : memref<4xi32>
  %never = arith.cmpi ne, %e, %x : i32
  scf.if %never {
    memref.dealloc %m : memref<4xi32>
  }
  return %e : i32
}
"""
VALUES, COUNT = np.array([1, 2, 3], np.float32), np.int32(5)

# The lowering clears element 0 of the operand, whatever the model says.
PLUGIN = """\
from insitu import model, overwrite, read, update

@model("my.clear", effects={{0: {effect}}})
def lower(op, b):
    b.store(op.inputs[1], b.buffer(op.operands[0]), [0])
"""
CLEAR_ONLY = """\
func.func @main(%t: tensor<4xf32>, %x: f32) -> {result} {{
  %a = arith.addf %t, %t : tensor<4xf32>
  %c0 = arith.constant 0 : index
  "my.clear"({cleared}, %x) : (tensor<4xf32>, f32) -> ()
  %e = tensor.extract %a[%c0] : tensor<4xf32>
  {ending}
}}
"""
CLEAR = """\
func.func @main(%t: tensor<4xf32>, %x: f32) -> tensor<4xf32> {
  %r = "my.clear"(%t, %x) : (tensor<4xf32>, f32) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
"""


@pytest.mark.parametrize("keys", [("in0", "in1"), ("arr_0", "arr_1")])
def test_results_are_saved_with_their_types(insitu, keys):
    np.savez("in.npz", **dict(zip(keys, (VALUES, COUNT), strict=True)), out0=np.zeros(9))
    assert insitu("run", SCALE, "--inputs", "in.npz", "-o", "out") == (0, "5\n", "")
    saved = np.load("out")
    assert saved.files == ["out0", "out1"]
    np.testing.assert_array_equal(saved["out0"], 2 * VALUES, strict=True)
    np.testing.assert_array_equal(saved["out1"], COUNT, strict=True)


def test_results_are_printed_when_there_is_no_output_file(insitu):
    np.savez("in.npz", VALUES, COUNT)
    assert insitu("run", SCALE, "--inputs", "in.npz").out == "5\nout0 = [2. 4. 6.]\nout1 = 5\n"


def test_missing_inputs_are_seeded_and_it_says_so(insitu):
    first = insitu("run", SCALE)
    assert "random ones (--seed 0)" in first.err
    assert insitu("run", SCALE, "--seed", "0") == first
    assert insitu("run", SCALE, "--seed", "1").out != first.out


def test_the_entry_is_main_unless_another_is_named(insitu):
    assert insitu("run", OTHER + MAIN) == (0, "out0 = 7\n", "")
    assert insitu("run", OTHER + MAIN, "--entry", "other").out == "out0 = 8\n"


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (OTHER + SCALE, (), "name one with --entry: @other, @scale"),
        (MAIN, ("--entry", "absent"), "in.mlir: error: the module has no public function @absent"),
        ("", (), "no public function to call"),
    ],
)
def test_an_unclear_entry_is_refused(insitu, text, arguments, message):
    result = insitu("run", text, *arguments)
    assert result.status == 1
    assert message in result.err


def save_cut_off():
    np.savez("in.npz", VALUES, COUNT)
    Path("in.npz").write_bytes(Path("in.npz").read_bytes()[:100])


def save_bare_array():
    with open("in.npz", "wb") as file:
        np.save(file, VALUES)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda: None, "in.npz: error: cannot read it: No such file"),
        (lambda: None, "note: write it with numpy.savez"),
        (lambda: Path("in.npz").write_text("text"), "in.npz: error: it is not an .npz file"),
        (lambda: Path("in.npz").write_text(""), "in.npz: error: it is not an .npz file"),
        (save_cut_off, "in.npz: error: it is not an .npz file"),
        (save_bare_array, "one array with no name"),
        (lambda: np.savez("in.npz", np.array([None]), COUNT), "of numeric arrays"),
        (lambda: np.savez("in.npz", in0=VALUES), "no array in1, for argument 1 of @scale"),
        (lambda: np.savez("in.npz", VALUES.astype(float), COUNT), "argument 0 of @scale"),
    ],
)
def test_bad_inputs_are_refused_and_the_output_is_kept(insitu, prepare, message):
    prepare()
    Path("out.npz").write_text("old")
    result = insitu("run", SCALE, "--inputs", "in.npz", "-o", "out.npz")
    assert result.status == 1
    assert message in result.err
    assert Path("out.npz").read_text() == "old"


def test_the_heap_is_reported(insitu):
    clean, leaky = insitu("run", SCALE, "--heap"), insitu("run", LEAK, "--heap")
    assert clean.status == 0
    assert "allocations: 1\n" in clean.err
    assert leaky.status == 1
    assert "leaks: 1\nleaked bytes: 16\n" in leaky.err


@pytest.mark.parametrize("arguments", [("--seed", "1"), ("--run", "--seed", "1", "--inputs", "x")])
def test_options_that_would_be_ignored_are_refused(insitu, arguments):
    assert insitu("check", MAIN, *arguments).status == 2


def test_check_confirms_in_one_line(insitu):
    verdict = "in.mlir: ok: every read finds its value, and every buffer is freed once\n"
    assert insitu("check", SCALE, "--donate", "--arena") == (0, verdict, "")


def test_check_names_the_fault_of_a_wrong_plan(insitu):
    text = """\
func.func @main(%t: tensor<4xi32>, %x: i32, %i: index) -> (tensor<4xi32>, i32) {
  %u = tensor.insert %x into %t[%i] : tensor<4xi32>
  %old = tensor.extract %t[%i] : tensor<4xi32>
  return %u, %old : tensor<4xi32>, i32
}"""
    with patch.object(Classes, "try_in_place", lambda *_: None):  # All stays in place.
        result = insitu("check", text, "--donate")
    assert (result.status, result.out) == (1, "")
    assert result.err.splitlines()[:2] == [
        "in.mlir:3:10: error: 'tensor.extract' reads a tensor that 'tensor.insert' has overwritten",
        "in.mlir:2:8: note: it is overwritten here",
    ]


def test_check_runs_every_function_that_can_be_called(insitu):
    vector = "func.func @lanes(%v: vector<2xi32>) {\n  return\n}\n"
    result = insitu("check", vector + SCALE + MAIN, "--run", "--donate")
    assert result.out.endswith("; 2 functions run as with private copies\n")
    assert "warning: @lanes is not compared" in result.err
    assert insitu("check", vector + MAIN, "--run", "--entry", "lanes").status == 1


def test_check_finds_a_leak_by_running(insitu):
    result = insitu("check", LEAK, "--run")
    assert result.status == 1
    assert "@main misuses the heap (leaks: 1)" in result.err


def test_nans_are_equal(insitu):
    np.savez("in.npz", np.array([np.nan, 1], np.float32), COUNT)
    assert insitu("check", SCALE, "--run", "--inputs", "in.npz").status == 0


def test_undefined_elements_may_hold_anything(insitu):
    text = """\
func.func @main(%t: tensor<4xi32>, %x: i32) -> (tensor<4xi32>, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %dead = arith.addi %t, %t : tensor<4xi32>
  %e = tensor.extract %dead[%c0] : tensor<4xi32>
  %empty = tensor.empty() : tensor<4xi32>
  %partly = tensor.insert %x into %empty[%c0] : tensor<4xi32>
  %garbage = tensor.extract %partly[%c1] : tensor<4xi32>
  vector.print %garbage : i32
  return %partly, %e : tensor<4xi32>, i32
}"""
    np.savez("in.npz", np.arange(4, dtype=np.int32), COUNT)
    reused = insitu("run", text, "--inputs", "in.npz", "--heap")
    assert reused.out.startswith("2\n"), (
        "the result no longer reuses a buffer, so this tests nothing"
    )
    assert insitu("check", text, "--run", "--inputs", "in.npz").status == 0


def with_plugin(directory, effect, text, *arguments):
    """A model stays declared, so it needs a process of its own."""
    (directory / "ops.py").write_text(PLUGIN.format(effect=effect))
    (directory / "in.mlir").write_text(text)
    command = [sys.executable, "-c", "from insitu.cli.main import main; main()"]
    command += ["check", "in.mlir", "--plugin", "ops.py", *arguments]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize(
    ("effect", "text", "message"),
    [
        ("overwrite()", CLEAR, "result 0 of @main is not as with private copies: element [1]"),
        ("read()", CLEAR_ONLY.format(cleared="%a", result="f32", ending="return %e : f32"), "result 0 of @main is not as"),
        ("read()", CLEAR_ONLY.format(cleared="%a", result="()", ending="vector.print %e : f32\n  return"), "the printed output of @main is not as"),
        ("read()", CLEAR_ONLY.format(cleared="%t", result="()", ending="return"), "@main overwrites argument 0"),
    ],
    ids=["hidden-read", "hidden-write", "printed", "argument"],
)  # fmt: skip
def test_running_catches_a_wrong_model(tmp_path, effect, text, message):
    result = with_plugin(tmp_path, effect, text, "--run")
    assert result.status == 1
    assert message in result.err


def test_the_right_model_passes(tmp_path):
    assert with_plugin(tmp_path, "update()", CLEAR, "--run").status == 0


def test_functions_of_unnamed_modules_keep_their_own_conventions(tmp_path, capfd):
    """The first public @f has the name. It borrows its result, and writes its argument."""
    path = tmp_path / "modules.mlir"
    path.write_text("""
    module { func.func private @f() { return } }
    module {
      func.func @f(%m: memref<2xi32>, %t: tensor<2xi32> {bufferization.writable = true}) -> (memref<2xi32>, tensor<2xi32>) {
        %d = arith.addi %t, %t : tensor<2xi32>
        return %m, %d : memref<2xi32>, tensor<2xi32>
      }
      module @inner { func.func @f(%t: tensor<2xi32>) -> tensor<2xi32> { return %t : tensor<2xi32> } }
    }
    module { func.func @f(%t: tensor<3xf32>) -> tensor<3xf32> { return %t : tensor<3xf32> } }
    """)
    assert exit_status(run, ["check", str(path), "--run"]) == 0
    assert "2 functions run" in capfd.readouterr().out


def test_an_overrun_in_both_runs_points_at_the_inputs(insitu):
    text = """func.func @main(%t: tensor<2xi32>, %x: i32, %i: index) -> tensor<2xi32> {
        %r = tensor.insert %x into %t[%i] : tensor<2xi32>
        return %r : tensor<2xi32> }"""
    np.savez("in.npz", in0=np.zeros(2, np.int32), in1=np.int32(1), in2=np.int64(2))
    assert "may be out of bounds" in insitu("check", text, "--run", "--inputs", "in.npz").err
