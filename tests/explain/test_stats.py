"""The figures of --stats, against the rewritten module and against the heap at run time."""

import json
import re

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import linalg

from benchmarks import footprint
from insitu.api.compiling import compile_module
from insitu.api.steps import carry_out, make_plan
from insitu.cli.main import run
from insitu.cli.process import exit_status
from insitu.explain.stats import measure
from insitu.runtime.heap import CheckingHeap
from insitu.support.options import Options
from tests.fuzz.generator import FEATURES, sample_from_seed
from tests.support import ROOT

MODELS = ROOT / "examples" / "models"
SETTINGS = [{}, {"donate": True}, {"arena": True}, {"strided_views": False, "reuse_buffers": False}]
T = "tensor<256xf32>"  # 1 KiB


def figures_and_output(text, **options):
    with ir.Context():
        module = ir.Module.parse(text)
        plan = make_plan(module.operation, Options(**options))
        figures = json.loads(json.dumps(measure(plan).as_json()))
        carry_out(plan)
        return figures, str(module)


def figures_of(text, **options):
    return figures_and_output(text, **options)[0]


def heap_peak(text, runs, entry="main", **options):
    heap = CheckingHeap()
    with ir.Context():
        program = compile_module(ir.Module.parse(text), Options(**options), heap=heap, opt_level=0)
        for inputs in runs:
            program[entry](*(np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs))
    return heap.report().peak_bytes


def count_copies(text):
    """memref.copy, and linalg ops on memrefs that pass each element on to the same position."""
    found = []

    def visit(op):
        if op.name in ("memref.copy", "linalg.copy") or is_copy_in_disguise(op):
            found.append(op.name)
        return ir.WalkResult.ADVANCE

    with ir.Context():
        module = ir.Module.parse(text)
        module.operation.walk(visit)
    return len(found)


def is_copy_in_disguise(op):
    if not op.name.startswith("linalg.") or not op.regions or len(op.operands) != 2:
        return False
    body = op.regions[0].blocks[0]
    if len(body.operations) != 1 or list(body.operations[0].operands) != [body.arguments[0]]:
        return False
    if not all(isinstance(operand.type, ir.MemRefType) for operand in op.operands):
        return False
    source, target = (
        [str(index) for index, size in zip(m.value.results, o.type.shape, strict=True) if size != 1]
        for m, o in zip(linalg.get_indexing_maps(op), op.operands, strict=True)
    )
    return source == target and 0 not in op.operands[1].type.shape


def count_allocations(text):
    return len(re.findall(r"memref\.alloc\(", text))


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("name", ["bert", "llama_step", "mlp_train", "resnet"])
def test_a_model_has_the_figures_of_its_rewrite(name, options):
    figures, output = figures_and_output((MODELS / f"{name}.mlir").read_text(), **options)
    seen = footprint.measure(output)
    assert figures["allocations"] == seen.allocations
    assert figures["copies"] == seen.copies
    assert figures["bytes_copied"] == seen.bytes_copied
    assert figures["peak_bytes"] == seen.peak_bytes


@pytest.mark.parametrize("options", SETTINGS[:3], ids=str)
def test_the_peak_of_straight_line_code_is_that_of_the_heap(options):
    text, arrays = (MODELS / "mlp_train.mlir").read_text(), np.load(MODELS / "mlp_train.npz")
    inputs = [arrays[f"in{n}"] for n in range(sum(key.startswith("in") for key in arrays))]
    peak = heap_peak(text, [inputs], "forward", **options)
    assert figures_of(text, **options)["peak_bytes"] == peak


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_has_the_counts_of_its_rewrite(seed):
    text = sample_from_seed(seed).text
    figures, output = figures_and_output(text, **SETTINGS[seed % len(SETTINGS)])
    assert figures["allocations"] == count_allocations(output) - count_allocations(text)
    assert figures["copies"] == count_copies(output) - text.count("memref.copy")


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_random_programs_stay_within_their_peaks(options):
    compared = 0
    for seed in range(10):
        sample = sample_from_seed(seed, features=FEATURES - {"dynamic_shapes"})
        peak = figures_of(sample.text, **options)["peak_bytes"]
        if peak is not None and "memref.alloc(" not in sample.text:  # The input's own do not count.
            runs = [inputs for inputs, _ in sample.runs]
            assert heap_peak(sample.text, runs, **options) <= peak, f"seed {seed}"
            compared += 1
    assert compared >= 3


def test_a_callee_counts_at_its_call():
    text = f"""
    func.func private @inner(%a: {T}) -> {T} {{
      %wide = tensor.concat dim(0) %a, %a : ({T}, {T}) -> tensor<512xf32>
      %half = tensor.extract_slice %wide[100] [256] [1] : tensor<512xf32> to {T}
      return %half : {T}
    }}
    func.func @main(%a: {T}) -> ({T}, {T}) {{
      %b = arith.addf %a, %a : {T}
      %c = call @inner(%a) : ({T}) -> {T}
      return %b, %c : {T}, {T}
    }}"""
    figures = figures_of(text)
    # The window that @inner hands back keeps all of its allocation, until @main has copied it.
    assert figures["peak_bytes"] == heap_peak(text, [[np.ones(256, np.float32)]]) == 4096
    peaks = {each["name"]: each["peak_bytes"] for each in figures["functions"]}
    assert peaks == {"inner": 2048, "main": 4096}


def test_a_hoisted_buffer_counts_once():
    text = f"""
    func.func @main(%a: {T}, %n: index) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zero) -> f32 {{
        %b = tensor.insert %s into %a[%i] : {T}
        %x = tensor.extract %b[%c0] : {T}
        scf.yield %x : f32
      }}
      return %sum : f32
    }}"""
    figures, runs = figures_of(text, stack_limit=0), [[np.ones(256, np.float32), 5]]
    assert (figures["allocations"], figures["copies"], figures["bytes_copied"]) == (1, 1, 1024)
    assert figures["peak_bytes"] == heap_peak(text, runs, stack_limit=0) == 1024
    figures = figures_of(text)
    assert (figures["allocations"], figures["peak_bytes"], figures["stack_bytes"]) == (0, 0, 1024)


def test_dynamic_sizes_are_unknown_and_not_zero():
    text = "func.func @main(%a: tensor<?xf32>) -> tensor<?xf32> { return %a : tensor<?xf32> }"
    figures = figures_of(text)
    assert (figures["allocations"], figures["copies"]) == (1, 1)
    assert figures["bytes_copied"] is figures["peak_bytes"] is None
    assert "dynamic" in figures["peak_unknown_because"]
    assert figures_of(text, donate=True)["peak_bytes"] == 0


@pytest.mark.parametrize(("passed", "peak"), [("%a", 0), ("%b", None)])
def test_recursion_makes_the_peak_unknown_only_if_it_allocates(passed, peak):
    made = f"%b = bufferization.alloc_tensor() copy(%a) : {T}" if passed == "%b" else ""
    text = f"""
    func.func @main(%a: {T}) {{
      {made}
      call @main({passed}) : ({T}) -> ()
      return
    }}"""
    assert figures_of(text)["peak_bytes"] == peak


def test_the_command_prints_figures_on_standard_error(tmp_path, capsys):
    path = tmp_path / "in.mlir"
    path.write_text(
        f'func.func @f(%a: {T}) -> {T} {{ return %a : {T} }}\nfunc.func @"\\1B[2J"() {{ return }}'
    )
    arguments = ["bufferize", str(path), "-o", str(tmp_path / "out.mlir")]
    assert exit_status(run, [*arguments, "--stats"]) == 0
    text = capsys.readouterr().err
    assert re.search(r"peak bytes: +1\.0 KiB \(1,024 bytes\)", text)
    assert "@f " in text and "\x1b" not in text
    assert exit_status(run, [*arguments, "--stats=json"]) == 0
    assert json.loads(capsys.readouterr().err)["bytes_copied"] == 1024
