"""Every copy that insitu emits is spelled as `copy_op` says, wherever that op can spell it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import insitu
from insitu import passes
from tests.support import Compiled, bufferized, ops_in, parse

PATCH = """
func.func @main(%t: tensor<4xi32>, %x: i32, %i: index) -> tensor<4xi32> {
  %r = tensor.insert %x into %t[%i] : tensor<4xi32>
  return %r : tensor<4xi32>
}"""
OUT_PARAMS = "--buffer-results-to-out-params=modify-public-functions"


def counts(module):
    ops = ops_in(module)
    return ops["memref.copy"], ops["linalg.copy"]


def command(name, *arguments):
    line = [Path(sys.executable).parent / name, *arguments]
    return subprocess.run(line, input=PATCH, capture_output=True, text=True, check=False)


def test_the_copy_runs():
    assert counts(bufferized(PATCH, copy_op="linalg.copy")) == (0, 1)
    assert Compiled(PATCH, copy_op="linalg.copy")([1, 2, 3, 4], 9, 1) == [1, 9, 3, 4]


@pytest.mark.parametrize(
    ("type_", "is_linalg"),
    [
        *((f"2x{element}", True) for element in ("i1", "ui8", "index", "complex<f32>", "f8E5M2")),
        *((type_, True) for type_ in ("2xvector<4xf32>", "f32", "0x3xf32", "?x0xf32")),
        ("*xf32", False),
        ("2x!ptr.ptr<#ptr.generic_space>", False),
    ],
)
def test_any_type_is_copied_in_text_that_reads_back(type_, is_linalg):
    text = f"func.func @f(%t: tensor<{type_}>) -> tensor<{type_}> {{ return %t : tensor<{type_}> }}"
    module = parse(str(bufferized(text, copy_op="linalg.copy")))
    assert counts(module) == (not is_linalg, is_linalg)


def test_out_params_obey_it():
    module = bufferized(PATCH, copy_op="linalg.copy")
    passes.buffer_results_to_out_params(module, modify_public_functions=True, copy_op="linalg.copy")
    assert counts(module) == (0, 2)


def test_another_op_is_refused():
    for step in (insitu.bufferize, passes.buffer_results_to_out_params):
        with pytest.raises(insitu.InsituError, match="'memcpy' is not a value of copy-op"):
            step(parse(PATCH), copy_op="memcpy")
    done = command("insitu-opt", "--copy-op=memcpy")
    assert (done.returncode, "choose from memref.copy" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--insitu-bufferize", OUT_PARAMS, "--copy-op", "linalg.copy"], (0, 2)),
        (["--insitu-bufferize=copy-op=linalg.copy", OUT_PARAMS], (0, 2)),
        (["--copy-op=linalg.copy", "--insitu-bufferize=copy-op=memref.copy"], (1, 0)),
        (["--copy-op=linalg.copy", "-p", "builtin.module(one-shot-bufferize)"], (0, 1)),
    ],
)
def test_the_drop_in_takes_it(flags, expected):
    assert counts(parse(command("insitu-opt", *flags).stdout)) == expected


def test_the_figures_count_it():
    done = command("insitu", "bufferize", "-", "--copy-op=linalg.copy", "--stats=json")
    assert counts(parse(done.stdout)) == (0, 1)
    assert json.loads(done.stderr)["copies"] == 1
