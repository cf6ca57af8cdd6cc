"""`--fit` on the commands of `insitu`."""

import json
from pathlib import Path

import pytest

from tests.fitting.programs import feed_forward

TEXT = feed_forward()


def test_it_says_what_it_did_and_what_that_costs(insitu):
    status, out, err = insitu("bufferize", TEXT, "--fit", "6000")
    assert status == 0 and "memref<15x64xf32>" in out and "tensor<" not in out
    remark, note = err.splitlines()
    assert remark.startswith("in.mlir: remark: the peak falls from ")
    assert remark.endswith("for no more arithmetic")
    assert note == (
        "in.mlir:14:10: note: runs this linalg.matmul and 2 ops before it "
        "in 2 strips of dimension 0"
    )


def test_the_figures_are_those_of_the_fitted_program(insitu):
    figures = json.loads(insitu("bufferize", TEXT, "--fit=4KiB", "--stats=json").err)
    assert figures["peak_bytes"] == figures["fit"]["peak_bytes"] <= 4096
    assert [change["kind"] for change in figures["fit"]["changes"]] == ["strips"]


def test_a_size_out_of_reach_writes_nothing(insitu):
    status, out, err = insitu("bufferize", TEXT, "--fit", "100", "-o", "out.mlir")
    assert (status, out) == (1, "") and not Path("out.mlir").exists()
    assert err.startswith("in.mlir: error: cannot fit in 100 B: the lowest peak that was found is")
    assert "in.mlir:14:10: note: 960 B: %out, tensor<30x8xf32>" in err


@pytest.mark.parametrize("size", ["2MB", "-1", "", "max", "1e6"])
def test_a_bad_size_is_a_wrong_command_line(insitu, size):
    status, _, err = insitu("bufferize", TEXT, f"--fit={size}")
    assert status == 2 and "expected a size such as 4096 or 2MiB, or 'min'" in err


@pytest.mark.parametrize("command", ["explain", "plan", "report -o out.html", "check --run"])
def test_other_commands_take_it(insitu, command):
    name, *rest = command.split()
    status, _, err = insitu(name, TEXT, "--fit", "4KiB", "--arena", *rest)
    assert status == 0 and "the peak falls" in err


def test_check_compares_with_the_original(insitu, monkeypatch):
    def at_the_start(self, strips):
        return 0

    monkeypatch.setattr("insitu.fitting.stripping._Strip.start", at_the_start)
    status, _, err = insitu("check", TEXT, "--fit", "6000", "--run")
    assert status == 1 and "result 0" in err
