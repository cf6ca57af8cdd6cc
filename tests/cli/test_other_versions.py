"""The commands beside another version of MLIR: through a pipe, and on its bindings."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from insitu import InsituError
from insitu.cli.main import COMMANDS, run
from insitu.cli.process import exit_status
from insitu.support.editing import run_passes
from insitu.support.op_builder import OpBuilder
from tests.stacks import needs_iree, needs_torch_mlir
from tests.support import ROOT, parse

IREE_OPT = Path(sys.executable).with_name("iree-opt")
GENERIC = "--mlir-print-op-generic"
MODEL = ROOT / "examples/models/mlp_train.mlir"
PROGRAMS = sorted([*ROOT.glob("examples/models/*.mlir"), *ROOT.glob("tests/cases/*.mlir")])


OWN_DIALECT = """\
func.func @f(%t: tensor<4xf32>, %s: !my.state<3>, %i: index) -> tensor<4xf32> attributes {my.a = #my.hint<x>} {
  %x = "my.next"(%s) <{step = #my.step<2>}> : (!my.state<3>) -> f32
  %u = tensor.insert %x into %t[%i] : tensor<4xf32>
  return %u : tensor<4xf32>
}"""
SUM = """func.func @f(%a: f32) -> f32 {{
  // "arith.addf"(%a, %a) <{{commented = 1}}>
  %b = "arith.addf"(%a, %a) <{{fastmath = #arith.fastmath<nnan,ninf>}}> : (f32, f32) -> f32
  %c = "arith.addf"(%a, %b) <{{{}}}> : (f32, f32) -> f32
  return %c : f32
}}"""
MASK = np.random.default_rng(0).random((11, 13)) < 0.5
MASKED = """func.func @main() -> tensor<11x13xi1> {{
  %c = arith.constant dense<{}> : tensor<11x13xi1>
  return %c : tensor<11x13xi1>
}}"""
LISTED = str(MASK.tolist()).lower()


def process(module, *arguments, data=b"", **environment):
    command = [sys.executable, "-c", f"from insitu.cli.{module} import main; main()", *arguments]
    return subprocess.run(command, input=data, capture_output=True, env=os.environ | environment)


def iree_opt(text, *flags):
    command = [IREE_OPT, "--allow-unregistered-dialect", *flags]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def bufferize(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def bufferize(text, *flags):
        Path("in.mlir").write_text(text)
        return exit_status(run, ["bufferize", "in.mlir", GENERIC, *flags]), *capfd.readouterr()

    return bufferize


def test_the_output_can_be_generic(bufferize):
    status, out, _ = bufferize((ROOT / "tests/cli/cases/generic-form-out.mlir").read_text())
    assert status == 0
    assert '"func.func"' in out and "tensor<" not in out
    assert parse(out).operation.verify()


def test_a_pipe_needs_no_file_and_keeps_a_users_dialect():
    flags = GENERIC, "--allow-unregistered-dialect"
    out = process("main", "bufferize", *flags, data=OWN_DIALECT.encode()).stdout.decode()
    for kept in ("!my.state<3>", "#my.hint<x>", "<{step = #my.step<2>}>", '"memref.store"'):
        assert kept in out


@pytest.mark.parametrize(
    "properties",
    [
        "roundingmode = 1 : i32",
        '"roundingmode"',
        "fastmath = #arith.fastmath<none>, // why not\n roundingmode = {a = [1, 2]}",
    ],
)
def test_a_property_that_the_parser_would_drop_is_refused(bufferize, properties):
    status, out, err = bufferize(SUM.format(properties))
    assert (status, out) == (1, "")
    assert err.startswith("in.mlir:4:8: error: in MLIR 22, 'arith.addf' has no property 'round")
    assert "--bindings" in err


def test_a_permission_may_be_dropped(bufferize):
    assert bufferize(SUM.format("nonNeg"))[0] == 0


@pytest.mark.parametrize("path", PROGRAMS[::7], ids=lambda path: path.stem)
def test_no_property_of_our_own_output_is_taken_for_lost(bufferize, path):
    status, _, err = bufferize(bufferize(path.read_text())[1])
    assert (status, err) == (0, "")


def test_a_newer_op_points_to_the_bindings(bufferize):
    status, _, err = bufferize('%0 = "arith.newer"() : () -> f32', "--allow-unregistered-dialect")
    assert status == 1 and "--bindings" in err


@pytest.mark.parametrize("data", [MASK, np.packbits(MASK, bitorder="little")], ids=["24", "22"])
def test_a_mask_is_read_in_either_hex_and_printed_as_a_list(bufferize, data):
    assert f"dense<{LISTED}>" in bufferize(MASKED.format(f'"0x{data.tobytes().hex()}"'))[1]


def test_a_mask_of_the_wrong_size_is_still_refused(bufferize):
    status, _, err = bufferize(MASKED.format('"0x0101"'))
    assert status == 1 and err.startswith("in.mlir:2:")


@pytest.mark.parametrize("command", COMMANDS)
def test_missing_bindings_are_named(command, capfd):
    file = [] if command == "ops" else [str(MODEL)]
    assert exit_status(run, [command, *file, "--bindings", "no_such.build"]) == 1
    assert capfd.readouterr().err.startswith("error: cannot load the MLIR bindings 'no_such.build'")


@pytest.mark.parametrize("name", ["json", ".", "a/b"])
def test_the_option_overrides_the_environment(bufferize, monkeypatch, name):
    monkeypatch.setenv("INSITU_BINDINGS", name)
    status, _, err = bufferize("")
    assert status == 1 and "INSITU_BINDINGS" in err
    assert bufferize("", "--bindings=mlir")[0] == 0


def test_a_dialect_or_pass_that_a_build_lacks_is_named():
    module = parse("")
    with pytest.raises(InsituError, match="mlir lacks the dialect 'absent'"):
        OpBuilder(module.context).load_dialects("absent")
    with pytest.raises(InsituError, match=r"mlir lacks a pass.*'absent'"):
        run_passes(module.operation, "cse, absent")


@pytest.mark.stacks
@needs_iree
class TestIreeOpt:
    @pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
    def test_both_directions(self, bufferize, path):
        module = parse(path.read_text())
        if any(f"linalg.{name} " in path.read_text() for name in ("add", "mul")):
            run_passes(module.operation, "linalg-generalize-named-ops")
        newer = iree_opt(module.operation.get_asm(print_generic_op_form=True), GENERIC)
        status, out, err = bufferize(newer.decode(), "--verify")
        assert status == 0, err
        assert b"memref" in iree_opt(out)

    def test_a_mask_and_a_users_dialect_come_back(self, bufferize):
        for text, kept in (
            (MASKED.format(LISTED), MASK.tobytes().hex()),
            (OWN_DIALECT, "#my.step"),
        ):
            _, out, _ = bufferize(iree_opt(text, GENERIC).decode(), "--allow-unregistered-dialect")
            assert kept in iree_opt(out).decode()

    def test_its_bindings_read_its_bytecode_and_keep_its_properties(self):
        bytecode = iree_opt(SUM.format("roundingmode = 1 : i32"), "--emit-bytecode")
        done = process("main", "--bindings", "iree.compiler", "bufferize", data=bytecode)
        assert b"downward" in done.stdout

    def test_its_bindings_cannot_run(self):
        done = process("main", "run", MODEL, INSITU_BINDINGS="iree.compiler")
        assert done.returncode == 1 and b"no execution engine" in done.stderr


@pytest.mark.stacks
@pytest.mark.parametrize(
    ("package", "dialect"),
    [
        pytest.param("iree.compiler", b",flow,", marks=needs_iree),
        pytest.param("torch_mlir", b",tm_tensor,torch,", marks=needs_torch_mlir),
    ],
)
def test_insitu_opt_runs_on_another_build(package, dialect):
    flags = "--canonicalize", "--insitu-bufferize", "--mlir-print-debuginfo"
    done = process("opt", *flags, data=MODEL.read_bytes(), INSITU_BINDINGS=package)
    assert b"memref.dealloc" in done.stdout and b'"<stdin>"' in done.stdout
    assert dialect in process("opt", "--bindings", package, "--show-dialects").stdout
    refused = process("opt", "--bindings", package, data=b"\n  retrun")
    assert refused.stderr.startswith(b"<stdin>:2:3: error: ")


@pytest.mark.stacks
@needs_torch_mlir
def test_a_program_runs_on_torch_mlirs_build():
    done = process("main", "check", MODEL, "--run", "--bindings", "torch_mlir")
    assert b"runs as with private copies" in done.stdout
