"""Each example runs as its docstring says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stacks import needs_pytorch
from tests.support import ROOT

INSITU = Path(sys.executable).with_name("insitu")


def output_of(*command):
    done = subprocess.run(command, cwd=ROOT / "examples", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_custom_ops():
    printed = output_of(INSITU, "run", "custom_ops.mlir", "--plugin", "custom_ops.py", "--verify")
    assert "( 10, 9, 7, 4 )" in printed


def test_encodings_as_layouts():
    files = ("encodings_as_layouts.mlir", "--plugin", "encodings_as_layouts.py")
    assert output_of(INSITU, "run", *files, "--verify", "--heap").split()[0] == "8"
    printed = output_of(INSITU.with_name("insitu-opt"), *files, "--insitu-bufferize")
    marks = ("dense<[1, 4, 2, 5, 3, 6]>", "strided<[8, 1]>", "floordiv", "memref<2x3xi32, 3>")
    assert all(mark in printed for mark in marks)


def test_own_tensor_type():
    files = ("own_tensor_type.mlir", "--plugin", "own_tensor_type.py")
    printed = output_of(INSITU, "bufferize", *files, "--verify")
    assert re.findall(r'"mylib.(\w+)"', printed) == ["add", "alloc", "copy", "sum", "free"]
    assert "mylib.tensor" not in printed


def test_analysis_extension():
    printed = output_of(sys.executable, "analysis_extension.py", "models/mlp_train.mlir")
    assert re.search(r"(?m)^linalg.matmul: \d+ in place, \d+ out of place$", printed)


def test_analysis_extension_needs_no_argument_and_names_a_bad_one():
    assert "linalg.matmul" in output_of(sys.executable, "analysis_extension.py")
    command = [sys.executable, ROOT / "examples/analysis_extension.py", "absent.mlir"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("cannot analyze absent.mlir")


def test_allocation_hooks():
    printed = output_of(sys.executable, "allocation_hooks.py")
    assert "result: 42.0" in printed
    steps = re.findall(r"alignment = \d+|\w+\.(?:copy|fill|dealloc)", printed)
    assert steps == ["alignment = 4096", "linalg.copy", "linalg.fill", "memref.dealloc"]


@pytest.mark.stacks
@needs_pytorch
def test_pytorch_model():
    printed = output_of(sys.executable, "pytorch_model.py")
    assert re.fullmatch(r"matches PyTorch: \d+ allocations, 0 leaks\n", printed)


@pytest.mark.stacks
@needs_pytorch
def test_decode_step():
    printed = output_of(sys.executable, "decode_step.py")
    assert printed == "matches PyTorch with its caches updated in place: 0 leaks\n"
