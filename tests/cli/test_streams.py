"""The commands on terminals, and on standard streams that are closed, full or narrow."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from insitu.cli.stages import CLEAR_LINE

LARGE = "func.func @f(%t: tensor<999xf64>) -> tensor<999xf64> { return %t : tensor<999xf64> }"
TALKATIVE = f'func.func @main() {{ vector.print str "{"x" * 20_000}"\n return }}'
# A model whose lowering takes longer than a run that shows nothing.
SLOW_PLUGIN = """
import time
import insitu

@insitu.model("my.slow")
def lower(op, b):
    time.sleep(1.5)
"""
SLOW = 'func.func @f(%t: tensor<4xf32>) { "my.slow"(%t) : (tensor<4xf32>) -> ()\n return }'


@pytest.fixture(autouse=True)
def in_a_folder_with_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("é.mlir").write_text(LARGE)


def shell(command, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(command, shell=True, text=True, check=False, **streams)


def on_a_terminal(command):
    """What the command shows on standard error."""
    screen, terminal = pty.openpty()
    assert shell(command, stderr=terminal).returncode == 0
    os.set_blocking(screen, False)
    shown = b""
    with suppress(BlockingIOError):
        shown = os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    return shown.decode()


@pytest.mark.parametrize(
    "command", ["insitu bufferize", "insitu-opt --allow-unregistered-dialect --insitu-bufferize"]
)
def test_a_long_run_shows_its_stage_only_on_a_terminal(command):
    Path("slow.py").write_text(SLOW_PLUGIN)
    Path("slow.mlir").write_text(SLOW)
    command += " slow.mlir --plugin slow.py"
    assert on_a_terminal(command).endswith(f" s{CLEAR_LINE}")
    assert shell(command).stderr == ""


def test_a_closed_standard_error_changes_nothing_on_standard_output():
    done = shell("insitu bufferize é.mlir --stats 2>&-")
    assert (done.returncode, done.stdout) == (0, shell("insitu bufferize é.mlir").stdout)


@pytest.mark.parametrize("command", ["explain", "plan"])
def test_a_closed_standard_output_is_an_error(command):
    done = shell(f"insitu {command} é.mlir >&-")
    assert done.returncode == 1
    assert "<stdout>: error: cannot write it" in done.stderr and " -o" not in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "command", ["insitu ops", "insitu run é.mlir", "insitu run talkative.mlir", "insitu-opt --help"]
)
def test_a_full_standard_output_is_an_error(command):
    Path("talkative.mlir").write_text(TALKATIVE)
    done = shell(f"{command} >/dev/full")
    assert done.returncode == 1
    assert "<stdout>: error: cannot write it" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_name_outside_the_encoding_of_standard_output_is_escaped():
    assert shell("PYTHONIOENCODING=ascii insitu check é.mlir").stdout.startswith(r"\xe9.mlir: ok")
