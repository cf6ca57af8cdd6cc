"""`--out-params` and `--workspace` mean the same in each command, in the pass and in the API."""

import sys
from pathlib import Path

import numpy as np
import pytest

from insitu.cli.main import run
from tests import stacks
from tests.support import bufferized

BIN = Path(sys.executable).parent
SQUARE = """func.func @main(%t: tensor<4xi32>) -> tensor<4xi64> {
  %squares = arith.muli %t, %t : tensor<4xi32>
  %r = arith.extsi %squares : tensor<4xi32> to tensor<4xi64>
  func.return %r : tensor<4xi64>
}"""
# xDSL has no integer arithmetic on tensors.
FOR_XDSL = """func.func @main(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %a = tensor.insert %x into %t[%i] : tensor<4xf32>
  %y = tensor.extract %a[%i] : tensor<4xf32>
  %r = tensor.insert %y into %t[%i] : tensor<4xf32>
  %n = tensor.extract %r[%i] : tensor<4xf32>
  %b = tensor.insert %n into %a[%i] : tensor<4xf32>
  %z = tensor.extract %b[%i] : tensor<4xf32>
  %s = tensor.insert %z into %r[%i] : tensor<4xf32>
  func.return %s : tensor<4xf32>
}"""
OPTIONS = {
    "out-params": {"out_params": True},
    "workspace": {"workspace": True},
    "workspace=global": {"workspace": "global"},
    "out-params workspace": {"out_params": True, "workspace": True},
    "out-params workspace=global": {"out_params": True, "workspace": "global"},
}
each_choice = pytest.mark.parametrize("choice", OPTIONS)


def flags(choice):
    return [f"--{word}" for word in choice.split()]


def allocations(choice):
    return ("out-params" not in choice) + ("workspace" not in choice)


def assert_has_its_form(text, choice):
    assert ("bufferize.result" in text) == ("out-params" in choice)
    assert ("insitu.workspace" in text) == ("workspace" in choice)
    assert ("memref.global" in text) == ("global" in choice)
    assert text.count("memref.alloc") == allocations(choice)


@each_choice
def test_the_command_the_pass_and_the_api_agree(insitu, choice):
    expected = str(bufferized(SQUARE, **OPTIONS[choice])).strip()
    assert_has_its_form(expected, choice)
    assert insitu("bufferize", SQUARE, *flags(choice)).out.strip() == expected
    done = stacks.run([BIN / "insitu-opt", f"--insitu-bufferize={choice}"], SQUARE)
    assert stacks.printed(done).strip() == expected


@each_choice
@pytest.mark.parametrize("more", [[], ["--run"]], ids=["proof", "run"])
def test_check_takes_them(insitu, choice, more):
    done = insitu("check", SQUARE, *flags(choice), *more)
    assert done.status == 0, done.err
    assert ("private copies" in done.out) == bool(more)


@each_choice
def test_run_takes_them(insitu, choice):
    np.savez("in.npz", np.arange(4, dtype=np.int32))
    done = insitu("run", SQUARE, *flags(choice), "--inputs", "in.npz", "--heap")
    assert (done.status, done.out) == (0, "out0 = [0 1 4 9]\n")
    assert f"allocations: {allocations(choice)}\n" in done.err


def test_run_and_check_size_the_buffers_of_a_dynamic_function(insitu):
    text, both = SQUARE.replace("<4x", "<?x"), flags("out-params workspace")
    np.savez("in.npz", np.arange(3, dtype=np.int32))
    assert insitu("run", text, *both, "--inputs", "in.npz").out == "out0 = [0 1 4]\n"
    assert insitu("check", text, *both, "--run").status == 0
    np.savez("in.npz", np.int64(3))
    sizes = insitu("run", text, *both, "--entry", "main_result_sizes", "--inputs", "in.npz")
    assert sizes.out == "out0 = 3\n"


def test_a_refusal_names_its_op_and_writes_nothing(insitu):
    done = insitu("bufferize", SQUARE.replace("<4x", "<?x"), "--workspace=global", "-o", "out.mlir")
    assert done.status == 1 and not Path("out.mlir").exists()
    assert done.err.startswith("in.mlir:2:14: error: a global workspace cannot hold")


def test_another_kind_of_workspace_is_a_wrong_command_line(insitu):
    done = insitu("bufferize", SQUARE, "--workspace=stack")
    assert done.status == 2 and "'stack' is not a value of --workspace" in done.err
    assert "write --workspace or --workspace=global" in done.err
    done = insitu("bufferize", SQUARE, "--workspace", "global")
    assert done.status == 2 and "write --workspace=global" in done.err
    done = stacks.run([BIN / "insitu-opt", "--insitu-bufferize=workspace=stack"], SQUARE)
    assert done.returncode == 2 and "choose from true, false, global" in done.stderr


@pytest.mark.parametrize("name", ["model.mlir", "global"])
def test_a_file_may_follow_the_flag(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(SQUARE)
    assert run(["bufferize", "--workspace", name]) == 0
    assert_has_its_form(capsys.readouterr().out, "workspace")


@pytest.mark.stacks
@stacks.needs_xdsl
@each_choice
def test_the_xdsl_pass_takes_them(choice):
    options = " ".join(f"{name}={str(value).lower()}" for name, value in OPTIONS[choice].items())
    done = stacks.run([BIN / "xdsl-opt", "-p", f"insitu-bufferize{{{options}}}"], FOR_XDSL)
    assert_has_its_form(stacks.printed(done), choice)


@pytest.mark.stacks
@stacks.needs_xdsl
def test_xdsl_reads_the_companions_and_the_trap():
    options = [
        "--allow-unregistered-dialect",
        "-p",
        "insitu-bufferize{out_params=true workspace=true}",
    ]
    text = stacks.printed(stacks.run([BIN / "xdsl-opt", *options], FOR_XDSL.replace("<4x", "<?x")))
    assert "func.func @main_workspace_size" in text and "llvm.intr.trap" in text


def test_a_negative_stack_limit_is_a_wrong_command_line_whatever_the_input(insitu):
    done = insitu("bufferize", "no MLIR", "--stack-limit", "-1")
    assert done.status == 2 and "-1 is not a value of stack-limit" in done.err
