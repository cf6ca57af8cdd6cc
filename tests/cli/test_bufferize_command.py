"""`insitu bufferize` as a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

INSITU = Path(sys.executable).with_name("insitu")
MODEL = ROOT / "examples/models/mlp_train.mlir"


def insitu(*arguments, **keywords):
    return subprocess.run([INSITU, *arguments], capture_output=True, check=False, **keywords)


def test_files_pipes_and_hash_seeds_give_the_same_bytes(tmp_path):
    out = tmp_path / "résumé.mlir"
    assert insitu("bufferize", MODEL, "--verify", "-o", out).returncode == 0
    saved_on_windows = b"\xef\xbb\xbf" + MODEL.read_bytes().replace(b"\n", b"\r\n")
    piped = insitu(
        "bufferize", "-", input=saved_on_windows, env={**os.environ, "PYTHONHASHSEED": "7"}
    )
    assert (piped.stdout, piped.stderr) == (out.read_bytes(), b"")
    assert b"memref.dealloc" in piped.stdout and b"tensor.empty" not in piped.stdout


def test_an_op_with_no_model_is_refused_and_the_output_is_untouched(tmp_path):
    source, out = tmp_path / "in.mlir", tmp_path / "out.mlir"
    source.write_text(
        "func.func @f(%t: tensor<4xf32>) -> tensor<4xf32> {\n  %r = tosa.abs %t : (tensor<4xf32>) -> tensor<4xf32>\n  return %r : tensor<4xf32>\n}"
    )
    out.write_text("precious")
    done = insitu("bufferize", source, "-o", out, text=True)
    assert (done.returncode, out.read_text()) == (1, "precious")
    assert done.stderr.startswith(
        f"{source}:2:8: error: no bufferization model for 'tosa.abs'\nnote: "
    )


@pytest.mark.parametrize(
    "arguments", [[], ["frobnicate"], ["bufferize"], ["bufferize", "x", "--donut"]], ids=str
)
def test_a_wrong_command_line_exits_with_2(arguments):
    done = insitu(*arguments, text=True, input="")
    assert done.returncode == 2
    assert done.stderr.startswith("error: ") and "--help" in done.stderr


def test_help_has_examples_and_the_version_names_mlir():
    assert b"examples:" in insitu("--help").stdout
    assert b"examples:" in insitu("bufferize", "--help").stdout
    assert b"MLIR 22.1.8" in insitu("--version").stdout
