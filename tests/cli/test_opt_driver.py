"""insitu-opt's command line, run in this process."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from insitu.cli.opt import run
from insitu.cli.opt.help import HELP
from insitu.cli.process import exit_status
from insitu.support.options import UPSTREAM_CONVENTIONS, Options
from tests.fitting.programs import feed_forward
from tests.fuzz.fitted import peak_of
from tests.support import parse

EMPTY = """\
func.func @f() -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  return %e : tensor<4xf32>
}
"""
BAD_RETURN = "func.func @bad() -> i32 {{\n{above}\n  return {beside}\n{below}\n}}\n"
BAD = BAD_RETURN.format(above="", beside="", below="")
UPDATE = """\
func.func @f(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %u = tensor.insert %x into %t[%i] : tensor<4xf32>
  return %u : tensor<4xf32>
}
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def opt(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def opt(text, *arguments):
        Path("in.mlir").write_text(text)
        return Result(exit_status(run, ["in.mlir", *arguments]), *capfd.readouterr())

    return opt


@pytest.fixture
def bufferize_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "insitu.api.steps.bufferize",
        lambda op, **keywords: calls.append((op.name, Options(**keywords))),
    )
    return calls


def test_options_are_read_on_top_of_upstreams_conventions(opt, bufferize_calls):
    written = """allow-unknown-ops  check-parallel-regions=false buffer-alignment=16 verify=1
      dialect-filter={scf, tensor} no-analysis-func-filter='a b',"c" analysis-heuristic="top-down"
      allow-return-allocs-from-loops=0"""
    assert opt(EMPTY, f"-one-shot-bufferize={written}").status == 0
    expected = Options(
        **UPSTREAM_CONVENTIONS,
        allow_unknown_ops=True,
        check_parallel_regions=False,
        buffer_alignment=16,
        verify=True,
        dialect_filter=("scf", "tensor"),
        no_analysis_func_filter=("a b", "c"),
        analysis_heuristic="top-down",
    )
    assert bufferize_calls == [("builtin.module", expected)]


def test_insitu_bufferize_has_the_defaults_of_the_main_command_and_runs_on_each_anchor(
    opt, bufferize_calls
):
    opt(EMPTY + EMPTY.replace("@f", "@g"), "-p", "builtin.module(func.func(cse, insitu-bufferize))")
    assert bufferize_calls == [("func.func", Options())] * 2


def test_one_shot_bufferize_overwrites_an_argument_and_insitu_bufferize_does_not(opt):
    assert (
        "memref.alloc" not in opt(UPDATE, "--one-shot-bufferize=bufferize-function-boundaries").out
    )
    assert "memref.alloc" in opt(UPDATE, "--insitu-bufferize").out


def test_upstreams_deallocation_runs_after_our_bufferization(opt):
    result = opt(
        UPDATE,
        "--one-shot-bufferize=bufferize-function-boundaries",
        "--buffer-deallocation-pipeline",
    )
    assert result.status == 0
    assert "memref.store" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--one-shot-bufferise"], "did you mean one-shot-bufferize?"),
        (["--frobnicate"], "unknown option or pass 'frobnicate'"),
        (["--one-shot-bufferize=fast"], "has no option 'fast'"),
        (["--one-shot-bufferize=arena=maybe"], "true or false"),
        (["--one-shot-bufferize=buffer-alignment=-1"], "whole number"),
        (["--one-shot-bufferize=analysis-heuristic=best"], "choose from bottom-up"),
        (["--eliminate-empty-tensors=x"], "takes no options"),
        (["--cse=x"], "MLIR does not accept cse{x}"),
        (["--emit-bytecode-version=99"], "from 0 to 6"),
        (["-o"], "needs a value"),
        (["second.mlir"], "more than one input"),
        (["-p", "cse"], "wrapped in builtin.module"),
        (["-p", "builtin.module(cse{)"], "is missing"),
        (["-p", "builtin.module(buffer-loop-hoisting)"], "wrap it in func.func"),
        (["-p", "builtin.module(func.func(buffer-results-to-out-params))"], "runs on a module"),
        (["-p", "builtin.module(cse)", "--cse"], "beside --pass-pipeline"),
        (["--transform-preload-library=transform-library-paths=my lib.mlir"], "quote a value"),
        (["--sparsifier"], "run this step with mlir-opt"),
        (["--composite-fixed-point-pass=pipeline=cse,sparsifier"], "run this step with mlir-opt"),
        (["--inline=default-pipeline=sparsification-and-bufferization"], "bufferizes sparse"),
        (["--composite-fixed-point-pass=pipeline=one-shot-bufferize"], "cannot run inside"),
    ],
)
def test_a_wrong_command_line_exits_with_2_and_the_way_out(opt, arguments, message):
    result = opt(EMPTY, *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_passes_run_in_order_and_function_passes_nest_by_themselves(opt):
    passes = ["cse", "empty-tensor-to-alloc-tensor", "buffer-loop-hoisting"]
    result = opt(
        EMPTY,
        *(f"-{name}" for name in passes),
        "--mlir-print-ir-after-all",
        "--mlir-disable-threading",
    )
    assert re.findall(r"IR Dump After (\S+)", result.err) == passes
    assert result.err.count("tensor.empty") == 1
    assert "alloc_tensor" in result.out


def test_a_nested_anchor_limits_our_pass(opt):
    result = opt(
        f"{EMPTY} module {{ {EMPTY} }}",
        "--pass-pipeline=builtin.module(builtin.module(any(empty-tensor-to-alloc-tensor)))",
    )
    assert re.findall(r"tensor\.empty|alloc_tensor", result.out) == ["tensor.empty", "alloc_tensor"]


def test_a_failure_in_one_of_mlirs_passes_is_located(opt):
    text = "func.func @f(%m: memref<f32>) {\n  memref.dealloc %m : memref<f32>\n  return\n}"
    result = opt(text, "--ownership-based-buffer-deallocation")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("in.mlir:2:3: error: ")


def test_chunks_go_on_after_a_failure_and_keep_their_lines(opt):
    result = opt(
        f"{EMPTY}// -----\n{BAD}// -----\n{EMPTY}", "--split-input-file", "--mlir-print-debuginfo"
    )
    assert result.status == 1
    assert result.err.startswith("in.mlir:8:3: error: ")
    assert ["@f" in chunk for chunk in result.out.split("// -----\n")] == [True, False, True]
    assert '"in.mlir":13:8' in result.out


@pytest.mark.parametrize("arguments", [[], ["--split-input-file"]])
def test_a_failure_leaves_the_output_file_alone(opt, arguments):
    Path("out.mlir").write_text("old")
    assert opt(f"{EMPTY}// -----\n{BAD}", "-o", "out.mlir", *arguments).status == 1
    assert Path("out.mlir").read_text() == "old"


@pytest.mark.parametrize(
    ("where", "comment"),
    [
        ("beside", "// expected-error {{has 0 operands}}"),
        ("above", "// expected-error @+1 {{has 0 operands}}"),
        ("above", "// expected-error@below {{has 0}}\n// expected-error @below {{operands}}"),
        ("below", "// expected-error @above {{has 0 operands}}"),
        (
            "below",
            "// expected-error-re @-1 {{has {{[0-9]+}} operands, but enclosing function (@bad)}}",
        ),
    ],
)
def test_an_expected_error_is_a_success(opt, where, comment):
    chunk = BAD_RETURN.format(**{"above": "", "beside": "", "below": "", where: comment})
    result = opt(f"{EMPTY}// -----\n{chunk}", "-split-input-file", "-verify-diagnostics")
    assert (result.status, result.err) == (0, "")


def test_unexpected_and_missing_diagnostics_are_both_reported(opt):
    text = BAD_RETURN.format(above="// expected-warning @+1 {{operands}}", beside="", below="")
    result = opt(text, "--verify-diagnostics")
    assert result.status == 1
    assert "in.mlir:3:3: error: unexpected error: 'func.return'" in result.err
    assert 'in.mlir:2:4: error: expected warning "operands" was not produced' in result.err
    assert "unexpected" not in opt(text, "--verify-diagnostics=only-expected").err


def test_remarks_and_notes_can_be_expected(opt):
    text = """module attributes {transform.with_named_sequence} { // expected-remark {{hello}}
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
        transform.debug.emit_remark_at %root, "hello" : !transform.any_op
        transform.yield
      }
    }
    // -----
    func.func private @twice() // expected-note {{existing symbol}}
    func.func private @twice() // expected-error {{redefinition}}
    """
    result = opt(text, "--transform-interpreter", "--split-input-file", "--verify-diagnostics")
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize(
    ("flags", "printed"),
    [
        (["--mlir-print-op-generic"], '"arith.constant"()'),
        (["--mlir-print-debuginfo", "--mlir-print-local-scope"], 'xi8> loc("in.mlir":1:6)'),
        (["--mlir-elide-elementsattrs-if-larger", "2"], "__elided__"),
    ],
)
def test_printing_flags(opt, flags, printed):
    assert printed in opt("%c = arith.constant dense<[1, 2, 3]> : tensor<3xi8>", *flags).out


def test_bytecode_makes_the_round_trip(opt, capfd):
    text = opt(EMPTY).out
    opt(EMPTY, "--emit-bytecode", "-o=out.mlirbc")
    assert exit_status(run, ["out.mlirbc"]) == 0
    assert capfd.readouterr().out == text


def test_unregistered_ops_need_their_flag(opt):
    assert opt('"my.op"() : () -> ()').status == 1
    assert "my.op" in opt('"my.op"() : () -> ()', "-allow-unregistered-dialect").out


def test_a_flag_without_effect_says_so(opt):
    result = opt(EMPTY, "--mlir-timing")
    assert (result.status, result.err) == (
        0,
        "warning: --mlir-timing has no effect in insitu-opt\n",
    )


def test_version_names_the_mlir_build(opt):
    assert re.match(r"insitu-opt \S+ \(MLIR 22\.", opt("", "--version").out)


def test_help_lists_every_bufferize_option(opt):
    known = opt("", "--one-shot-bufferize=?").err.partition("its options are ")[2]
    assert "arena" in known
    assert [name for name in known.strip().split(", ") if name not in HELP] == []
    assert opt("", "--help").out == HELP + "\n"


def test_the_fit_pass_leaves_tensors_for_the_passes_after_it(opt):
    status, out, err = opt(feed_forward(), "--insitu-fit=size=4KiB arena", "--cse")
    assert (status, err) == (0, "") and "tensor.insert_slice" in out and "memref" not in out
    assert peak_of(parse(out), arena=True) <= 4096


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--insitu-fit=size=100", 1, "cannot fit in 100 B"),
        ("--insitu-fit=size=2MB", 2, "'2MB' is not a value of size"),
        ("--insitu-fit=arena deallocate=false", 2, "arena needs deallocate"),
        ("--pass-pipeline=builtin.module(func.func(insitu-fit))", 2, "runs on a module"),
    ],
)
def test_the_fit_pass_refuses(opt, flag, status, message):
    result = opt(feed_forward(), flag)
    assert (result.status, result.out) == (status, "") and message in result.err


def test_a_value_after_its_flag_may_be_empty(opt):
    result = opt(f"{EMPTY}// -----\n{EMPTY}", "--split-input-file", "--output-split-marker", "")
    assert result.status == 0 and result.out.count("@f") == 2 and "-----" not in result.out
