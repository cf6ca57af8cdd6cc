"""insitu-opt's listings, dumps and reproducers, and the options that are spelled anew or idle."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_opt_driver import EMPTY, UPDATE, bufferize_calls, opt  # noqa: F401

# ruff: noqa: F811 (the fixtures are imported)

TWO = EMPTY + UPDATE.replace("@f", "@g")
REFUSED = """\
func.func @f(%t: tensor<4xf32>) -> tensor<4xf32> {
  %unused = arith.constant 7 : i32
  %r = tosa.abs %t : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
"""
SAME = "func.func @f(%m: memref<4xf32>) -> memref<4xf32> {\n  return %m : memref<4xf32>\n}"
CRASH = "--mlir-pass-pipeline-crash-reproducer"


def stored_pipeline(path):
    return re.search(r'pipeline: "(.*)"', Path(path).read_text())[1]


def test_dialects_and_passes_are_listed(opt):
    assert re.fullmatch(r"Available Dialects: \S+,linalg,\S+\n", opt("", "--show-dialects").out)
    listed = opt("", "--list-passes").out
    assert all(
        f"  --{name} " in listed for name in ("cse", "insitu-bufferize", "wrap-emitc-func-in-class")
    )


def test_dumps_go_to_a_tree_that_is_named_as_mlir_opts(opt):
    pipeline = "builtin.module(cse,func.func(cse,insitu-bufferize),cse)"
    flags = "--mlir-print-ir-after-all", "--mlir-print-ir-tree-dir", "tree"
    assert opt(TWO, "-p", pipeline, *flags).err == ""
    root = Path("tree/builtin_module_no-symbol-name")
    inner = [f"func_func_{f}/0_{name}" for f in "fg" for name in ("0_cse", "1_insitu-bufferize")]
    found = sorted(str(path.relative_to(root).with_suffix("")) for path in root.rglob("*.mlir"))
    assert found == ["0_cse", "1_cse", *inner]
    assert "memref.store" in (root / "1_cse.mlir").read_text()


def test_a_failure_leaves_a_reproducer_that_fails_alike(opt):
    failed = opt(REFUSED, "--cse", "--buffer-loop-hoisting", "--insitu-bufferize", CRASH, "r.mlir")
    assert failed.status == 1 and "reproducer generated at `r.mlir`" in failed.err
    wanted = "builtin.module(cse,func.func(buffer-loop-hoisting),insitu-bufferize)"
    assert stored_pipeline("r.mlir") == wanted
    saved = Path("r.mlir").read_text()
    assert "constant 7" in saved
    assert "no bufferization model for 'tosa.abs'" in opt(saved, "--run-reproducer").err
    assert opt(saved).status == 0


def test_a_local_reproducer_starts_at_the_failing_pass(opt):
    pipeline = 'builtin.module(cse,func.func(insitu-bufferize{analysis-heuristic="top-down"}),cse)'
    opt(REFUSED, "-p", pipeline, f"{CRASH}=r.mlir", "--mlir-pass-pipeline-local-reproducer")
    saved = Path("r.mlir").read_text()
    assert "constant 7" not in saved and "cse" not in saved
    assert "'tosa.abs'" in opt(saved, "--run-reproducer").err


def test_success_leaves_no_crash_reproducer_and_keeps_an_old_file(opt):
    Path("old.mlir").write_text("precious")
    assert (
        opt(EMPTY, "--cse", CRASH, "old.mlir").status == opt(EMPTY, CRASH, "new.mlir").status == 0
    )
    assert Path("old.mlir").read_text() == "precious" and not Path("new.mlir").exists()


def test_a_generated_reproducer_runs_before_the_flags(opt):
    opt(EMPTY, "--cse", "--mlir-generate-reproducer", "r.mlir")
    flags = "--run-reproducer", "--insitu-bufferize", "--dump-pass-pipeline"
    result = opt(Path("r.mlir").read_text(), *flags)
    assert result.err == "builtin.module(cse,insitu-bufferize)\n" and "memref.alloc" in result.out


@pytest.mark.parametrize("flag", [CRASH, "--mlir-generate-reproducer", "--mlir-print-ir-tree-dir"])
def test_a_path_that_cannot_be_written_is_named(opt, flag):
    result = opt(EMPTY, "--cse", "--mlir-print-ir-after-all", flag, "in.mlir/r")
    assert result.status == 1 and re.search(r"in.mlir/r\S*: error: cannot write it", result.err)


def test_an_ignored_flag_takes_its_value_along(opt):
    result = opt(EMPTY, "--mlir-print-elementsattrs-with-hex-if-larger", "-1", "--mlir-timing-display", "list")  # fmt: skip
    assert result.status == 0 and result.err.count("has no effect") == 2


def test_parallel_regions_have_two_names(opt, bufferize_calls):
    opt(EMPTY, "--one-shot-bufferize=may-have-parallel-regions=false", "--one-shot-bufferize")
    assert [options.check_parallel_regions for _, options in bufferize_calls] == [False, True]


def test_a_public_result_is_dropped_only_on_request(opt):
    assert "->" in opt(SAME, "--drop-equivalent-buffer-results").out
    result = opt(SAME, "--drop-equivalent-buffer-results=modify-public-functions")
    assert "@f(%arg0: memref<4xf32>) {" in result.out


@pytest.mark.parametrize(
    "flag", ["--one-shot-bufferize=arena", "--insitu-bufferize=arena deallocate=0"]
)
def test_an_arena_needs_frees(opt, flag):
    result = opt(EMPTY, flag)
    assert result.status == 2 and "arena needs deallocate" in result.err


def test_an_idle_option_gets_a_warning_unless_it_is_a_default(opt):
    result = opt(EMPTY, "--one-shot-bufferize=reuse-buffers")
    assert result.err == "warning: reuse-buffers has no effect without deallocate\n"
    assert opt(EMPTY, "--insitu-bufferize=deallocate=false").err == ""


def test_the_passes_are_an_attribute_of_the_package():
    code = "import insitu; insitu.passes.eliminate_empty_tensors; assert not hasattr(insitu, 'x')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
