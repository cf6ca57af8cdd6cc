"""What --stats, explain, report and --max-peak say of out params, workspaces and memory spaces."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from mlir import ir

from benchmarks import footprint
from insitu.api.compiling import compile_module
from insitu.api.steps import make_plan
from insitu.cli.main import run
from insitu.cli.process import exit_status
from insitu.explain.holders import Labels
from insitu.explain.listing import Listing
from insitu.explain.peaks import Peak
from insitu.explain.stats import measure
from insitu.explain.tenancy import tenants_of
from insitu.memory.storage import Homeless
from insitu.source import load
from insitu.support.options import Options
from tests.explain.test_report import ATTACK, Page
from tests.explain.test_stats import MODELS, figures_and_output
from tests.fuzz.generator import sample_from_seed
from tests.support import NO_HEAP, ROOT

NO_HEAP_FLAGS = ["--out-params", "--workspace"]
# In this order, space 1 holds %near and %u together, and the default space %wide and then %r.
SPACES = """\
!T = tensor<256xf32>
func.func private @stage(%t: !T, %i: index, %x: f32) -> f32 {
  %tile = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : !T
  %u = tensor.insert %x into %tile[%i] : !T
  %y = tensor.extract %u[%i] : !T
  return %y : f32
}
func.func @main(%t: !T, %i: index, %x: f32) -> (!T, f32) {
  %near = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : !T
  %wide = tensor.concat dim(0) %t, %t : (!T, !T) -> tensor<512xf32>
  %y = call @stage(%t, %i, %x) : (!T, index, f32) -> f32
  %rounded = arith.fptosi %y : f32 to i32
  %j = arith.index_cast %rounded : i32 to index
  %a = tensor.extract %near[%j] : !T
  %b = tensor.extract %wide[%j] : tensor<512xf32>
  %c = arith.addf %a, %b : f32
  %r = tensor.insert %c into %t[%i] : !T
  return %r, %y : !T, f32
}"""
DYNAMIC = """\
!T = tensor<?xf32>
func.func @main(%t: !T, %i: index) -> !T {
  %wide = tensor.concat dim(0) %t, %t : (!T, !T) -> !T
  %x = tensor.extract %wide[%i] : !T
  %r = tensor.insert %x into %t[%i] : !T
  return %r : !T
}"""
SIZED_BY_DATA = """\
func.func @main(%t: tensor<4xindex>, %i: index, %x: f32) -> f32 {
  %n = tensor.extract %t[%i] : tensor<4xindex>
  %s = tensor.splat %x[%n] : tensor<?xf32>
  %u = tensor.insert %x into %s[%i] : tensor<?xf32>
  %y = tensor.extract %u[%i] : tensor<?xf32>
  return %y : f32
}"""


@pytest.fixture
def insitu(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(command, text, *flags):
        Path("in.mlir").write_text(text)
        status = exit_status(run, [command, "in.mlir", "--no-reorder", *flags])
        return status, *capsys.readouterr()

    return call


def figures_of(text, **options):
    return figures_and_output(text, reorder=False, **options)[0]


def function_in(figures, name="main"):
    return next(each for each in figures["functions"] if each["name"] == name)


def peaks_by_space(figures):
    return {each["space"]: each["peak_bytes"] for each in figures["spaces"]}


@pytest.mark.parametrize("name", ["bert", "llama_step", "mlp_train", "resnet"])
def test_a_deployed_model_peaks_at_the_parameters_in_its_signature(name):
    figures, output = figures_and_output((MODELS / f"{name}.mlir").read_text(), **NO_HEAP)
    forward = function_in(figures, "forward")
    (workspace,) = forward["workspaces"]
    outs = footprint.parameter_bytes(output, "bufferize.result")
    assert workspace["bytes"] == footprint.parameter_bytes(output, "insitu.workspace")
    assert f"insitu.workspace = {workspace['alignment']} " in output
    assert sum(each["bytes"] for each in forward["out_params"]) == outs
    assert (figures["allocations"], figures["peak_bytes"]) == (0, workspace["bytes"] + outs)


def test_each_space_has_its_workspace_in_the_order_of_the_parameters(insitu):
    main = function_in(figures_of(SPACES, **NO_HEAP))
    assert [(w["space"], w["bytes"]) for w in main["workspaces"]] == [
        ("1", 2048),
        ("default", 2048),
    ]
    assert main["out_params"] == [{"result": 0, "bytes": 1024, "formula": None}]
    _, _, text = insitu("bufferize", SPACES, *NO_HEAP_FLAGS, "--stats")
    assert "@main\n  workspace in space 1: 2.0 KiB (2,048 bytes), aligned to 64\n" in text
    assert "1 out param: 1.0 KiB" in text and "peak in space 1: 2.0 KiB" in text
    assert "@stage\n" not in text


@pytest.mark.parametrize(
    ("options", "default"),
    [({}, 2048), ({"arena": True}, 3072), (NO_HEAP, 3072), ({"workspace": "global"}, 3072)],
    ids=str,
)
def test_what_a_callee_is_lent_counts_once(options, default):
    figures = figures_of(SPACES, **options)
    assert peaks_by_space(figures) == {"default": default, "1": 2048}
    assert figures["peak_bytes"] == default + 2048


def test_the_global_workspaces_of_all_functions_add_up_in_their_space():
    second = SPACES[SPACES.index("func.func @main") :].replace("@main", "@other")
    text = f"{SPACES}\n{second}"
    assert peaks_by_space(figures_of(text, workspace=True))["1"] == 2048
    assert peaks_by_space(figures_of(text, workspace="global"))["1"] == 4096


def test_the_stack_counts_in_its_space():
    text = """
    func.func @main(%a: tensor<256xf32>, %n: index, %x: f32) -> f32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> f32 {
        %b = tensor.insert %s into %a[%i] : tensor<256xf32>
        %y = tensor.extract %b[%c0] : tensor<256xf32>
        scf.yield %y : f32
      }
      return %sum : f32
    }"""
    figures = figures_of(text)
    assert (figures["peak_bytes"], peaks_by_space(figures)) == (0, {"default": 1024})


def test_a_dynamic_size_is_a_formula_that_gives_what_the_companion_gives(insitu):
    main = function_in(figures_of(DYNAMIC, **NO_HEAP))
    assert main["out_params"] == [{"result": 0, "bytes": None, "formula": "4 * %arg0[0]"}]
    assert main["workspaces"][0]["bytes"] is None and "%arg0[0]" in main["workspaces"][0]["formula"]
    _, _, text = insitu("bufferize", DYNAMIC, *NO_HEAP_FLAGS, "--stats")
    assert "1 out param: 4 * %arg0[0] bytes" in text and "give --arg-size for %arg0" in text
    _, _, err = insitu("bufferize", DYNAMIC, *NO_HEAP_FLAGS, "--stats=json", "--arg-size", "0=100")
    with ir.Context():
        program = compile_module(ir.Module.parse(DYNAMIC), Options(**NO_HEAP), opt_level=0)
        needed = program["main"].workspace_size(np.ones(100, np.float32), 0)
    assert function_in(json.loads(err))["workspaces"][0]["bytes"] == needed >= 800


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--stats", "--arg-size", "0=2x3"], "--arg-size 0=2x3 fits no function's argument"),
        (["--stats", "--arg-size", "9=2"], "--arg-size 9=2 fits no function's argument"),
        (["--stats", "--arg-size", "0=-1"], "expected an argument and its sizes"),
        (["--arg-size", "0=2"], "add --stats"),
        (["--max-peak", "1="], "expected a size"),
        (["--max-peak", "=1KiB"], "expected a size"),
        (["--max-peak", "1=-4"], "expected a size"),
        (["--max-peak", "1=4KB"], "expected a size"),
        (["--max-peak", "sram=4KiB"], "the module's memory spaces are: default"),
    ],
    ids=str,
)
def test_a_bad_value_is_a_usage_error(insitu, flags, words):
    status, out, err = insitu("bufferize", DYNAMIC, *flags)
    assert (status, out) == (2, "") and words in err


@pytest.mark.parametrize("command", ["bufferize", "explain"])
@pytest.mark.parametrize(
    ("limits", "errors"),
    [
        (["1=2KiB", "default=3KiB", "5KiB"], 0),
        (["1=2047"], 1),
        (["1 : i32=2047"], 1),
        (["1=2047", "1=1MiB"], 1),
        (["1=2KiB", "0=3071"], 1),
        (["1=1KiB", "default=1KiB", "1KiB"], 3),
    ],
    ids=str,
)
def test_every_limit_on_a_peak_is_held(insitu, command, limits, errors):
    flags = [f"--max-peak={limit}" for limit in limits]
    status, _, err = insitu(command, SPACES, *NO_HEAP_FLAGS, *flags)
    assert (status, err.count("error:")) == (bool(errors), errors)


def test_an_overflow_names_what_holds_the_peak_and_leaves_no_output(insitu):
    status, _, err = insitu("bufferize", SPACES, "--workspace", "--max-peak=1=1KiB", "-o", "o.mlir")
    assert status == 1 and not Path("o.mlir").exists()
    assert err.splitlines()[:3] == [
        "in.mlir: error: @main peaks at 2.0 KiB (2,048 bytes) in space 1, "
        "but --max-peak is 1.0 KiB (1,024 bytes)",
        "in.mlir:9:11: note: 1.0 KiB: %near, tensor<256xf32>, in the workspace",
        "in.mlir:11:8: note: 1.0 KiB: the workspace of @stage, in the workspace",
    ]


def test_an_arena_that_is_empty_at_the_peak_is_named_by_its_largest_buffer(insitu):
    _, _, err = insitu("explain", SPACES, "--arena", "--max-peak", "default=0")
    assert "in.mlir:10:11: note: 2.0 KiB: room kept for %wide, in the arena" in err


def test_a_space_may_be_any_attribute(insitu):
    text = SPACES.replace("1 : i64", "#gpu.address_space<workgroup>")
    status, _, err = insitu("explain", text, "--max-peak", "#gpu.address_space< workgroup >=1KiB")
    assert status == 1 and "in space #gpu.address_space<workgroup>" in err


def test_a_space_that_is_not_used_gets_a_warning(insitu):
    status, out, err = insitu("bufferize", SPACES, "--max-peak", "7=0")
    assert status == 0 and "func.func" in out
    assert "warning: --max-peak names the space 7" in err and "are: default, 1" in err


def test_a_dynamic_size_leaves_only_its_own_space_unknown(insitu):
    assert insitu("explain", DYNAMIC, "--workspace", "--max-peak", "default=1GiB")[0] == 1
    text = f"{SPACES}\n{DYNAMIC.replace('!T', '!D').replace('@main', '@other')}"
    assert peaks_by_space(figures_of(text)) == {"default": None, "1": 2048}


DYNAMIC_SPACES = SPACES.replace("256x", "?x").replace("512x", "?x")


@pytest.mark.parametrize("command", ["bufferize", "explain"])
@pytest.mark.parametrize(
    ("limit", "size", "words"),
    [
        ("1=2KiB", 256, ""),
        ("1=2KiB", 512, "@main peaks at 4.0 KiB (4,096 bytes) in space 1"),
        ("5KiB", 256, ""),
        ("5KiB", 512, "@main peaks at 10.0 KiB (10,240 bytes), but"),
    ],
)
def test_a_limit_is_held_for_the_sizes_that_are_given(insitu, command, limit, size, words):
    flags = [*NO_HEAP_FLAGS, "--max-peak", limit, "--arg-size", f"0={size}"]
    status, _, err = insitu(command, DYNAMIC_SPACES, *flags)
    assert status == bool(words) and words in err


@pytest.mark.parametrize(
    "flags", [["--workspace", "--arg-size=0=4"], [*NO_HEAP_FLAGS, "--arg-size=1=4"]], ids=str
)
def test_a_peak_stays_unknown_for_a_buffer_on_the_heap_or_a_size_that_is_not_given(insitu, flags):
    status, _, err = insitu("explain", DYNAMIC, "--max-peak=1GiB", *flags)
    assert status == 1 and "is unknown" in err and "with --arg-size, under --out-params" in err


def test_sizes_may_be_given_for_a_module_with_tensors_outside_its_functions(insitu):
    text = f"{DYNAMIC}\n%loose = arith.constant dense<1> : tensor<4xi32>"
    assert insitu("explain", text, *NO_HEAP_FLAGS, "--json", "--arg-size=0=4")[0] == 0


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        ("memref.alloc(%n) : !M", "size"),
        ("memref.alloc(%i) {my.mark} : !M", "marked"),
        ("memref.realloc %given(%i) : !M to !M", "reallocated"),
    ],
)
def test_explain_says_why_an_allocation_of_the_input_is_not_in_the_arena(insitu, made, cause):
    text = f"""!M = memref<?xindex>
    func.func @main(%given: !M, %i: index) -> index {{
      %n = memref.load %given[%i] : !M
      %own = {made}
      %r = memref.load %own[%n] : !M
      memref.dealloc %own : !M
      return %r : index
    }}"""
    (stray,) = json.loads(insitu("explain", text, "--arena", "--json")[1])["not_in_arena"]
    assert (stray["line"], stray["cause"]) == (4, cause)


def test_the_manual_lists_each_reason_to_stay_out_of_the_arena():
    manual = (ROOT / "docs/explain.md").read_text()
    assert [why for why in Homeless if f"`{why.name.lower()}`" not in manual] == []


def test_explain_says_why_a_buffer_is_not_in_the_arena(insitu):
    _, out, _ = insitu("explain", SIZED_BY_DATA, "--arena")
    assert "in.mlir:4:8: remark: %u is not in the arena: its size does not follow from" in out
    assert "note: to plan its memory, bound the size with affine.min" in out
    (stray,) = json.loads(insitu("explain", SIZED_BY_DATA, "--arena", "--json")[1])["not_in_arena"]
    assert (stray["line"], stray["function"], stray["cause"]) == (4, "main", "size")
    assert "Not in the arena" in insitu("report", SIZED_BY_DATA, "--arena")[1]
    assert "arena" not in insitu("explain", SIZED_BY_DATA)[1]
    assert "not in the arena" not in insitu("explain", SPACES, "--arena")[1]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("%a = arith.addf %t, %t : !T\n return %a, %t", "it lies in the argument %t"),
        ("%a = arith.addf %t, %t : !T\n return %a, %k", "it lies in the constant %k"),
        ("%a = arith.addf %t, %t : !T\n return %a, %a", "its buffer may be another result too"),
    ],
)
def test_explain_says_why_a_result_is_copied_to_its_out_param(insitu, body, why):
    text = f"""!T = tensor<2xf32>
    func.func @main(%t: !T) -> (!T, !T) {{
      %k = arith.constant dense<[1.0, 2.0]> : !T
      {body} : !T, !T
    }}"""
    (copy,) = json.loads(insitu("explain", text, "--out-params", "--json")[1])["copies"]
    assert f"is not built in its out param: {why}" in copy["message"]


def test_the_report_shows_each_space_and_its_workspace(insitu):
    text = Page(insitu("report", SPACES, *NO_HEAP_FLAGS)[1]).text
    for words in (
        "1 @main %near (1.0 KiB), the workspace of @stage (1.0 KiB) 2.0 KiB",
        "Workspace in space 1",
        "%wide: tensor<512xf32>, 2.0 KiB at offset 0",
        "0 memref<256xf32> default %r 1.0 KiB",
        "returns #0: in an out param",
    ):
        assert words in text
    assert "would pack" not in text


def test_the_report_draws_a_dynamic_workspace(insitu):
    page = Page(insitu("report", DYNAMIC, *NO_HEAP_FLAGS)[1])
    assert "%wide: tensor<?xf32>, 256 B at offset 0" in page.text
    assert re.search(r"Its size in bytes .*%arg0\[0\]", page.text)


def test_the_name_of_a_space_stays_text(insitu):
    text = SPACES.replace("1 : i64", f'"{ATTACK}\\1B"')
    page = Page(insitu("report", text, "--workspace")[1])
    assert ATTACK in page.text and not {"script", "img"} & {tag for tag, _ in page.tags}
    assert "\x1b" not in insitu("explain", text, "--workspace")[1]


def require_peaks_to_add_up(path, **options):
    source = load(str(path))
    plan = make_plan(source.module.operation, Options(**options))
    for function, memory in measure(plan).memory.items():
        if memory.usage.peak:
            labels = Labels(plan.functions[function], Listing(source.origin))
            held = Peak(memory, tenants_of(plan, function, labels), labels).held()
            assert sum(each.size for each in held) == memory.usage.peak


@pytest.mark.parametrize("name", ["llama_step", "mlp_train"])
def test_buffers_side_by_side_in_out_params_add_up_to_the_peak(name):
    require_peaks_to_add_up(MODELS / f"{name}.mlir", **NO_HEAP)


def test_the_peak_is_named_while_it_lasts_though_more_is_in_use_later(insitu):
    text = """
    func.func @main(%t: tensor<256xf32>, %s: tensor<4xi64>, %i: index) -> tensor<256xf32> {
      %early = arith.addi %s, %s : tensor<4xi64>
      %n = tensor.extract %early[%i] : tensor<4xi64>
      %x = arith.sitofp %n : i64 to f32
      %r = tensor.insert %x into %t[%i] : tensor<256xf32>
      return %r : tensor<256xf32>
    }"""
    _, _, err = insitu("explain", text, "--out-params", "--max-peak", "0")
    assert "32 B: %early" in err
    assert "1.0 KiB: room kept for %r, in an out param" in err


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_is_accounted_for_and_drawn(insitu, seed):
    flags = [NO_HEAP_FLAGS, ["--arena", "--out-params"], ["--workspace=global"]][seed % 3]
    text = sample_from_seed(seed).text
    status, html, err = insitu("report", text, *flags)
    if status == 1:  # Not every program can do without the heap.
        flags = ["--arena"]
        status, html, err = insitu("report", text, *flags)
    assert status == 0, err
    for box in (found for tag, found in Page(html).tags if tag == "rect"):
        assert 0 <= float(box["y"]) <= 230 - float(box["height"])
    assert insitu("explain", text, *flags, "--max-peak", "default=0")[0] in (0, 1)
    require_peaks_to_add_up("in.mlir", arena=True, out_params="--out-params" in flags)
