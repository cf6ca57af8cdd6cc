"""The command lines that are measured: insitu's interfaces and upstream's `mlir-opt`."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

MLIR_OPT = "mlir-opt-22"
INSITU = str(Path(sys.executable).with_name("insitu"))
INSITU_OPT = str(Path(sys.executable).with_name("insitu-opt"))

Command: TypeAlias = Callable[[Path, Path], list[str]]
"""Gives the command line for an input file and an output file."""

ONE_SHOT = "--one-shot-bufferize=bufferize-function-boundaries"
_API_SCRIPT = """
import sys
import insitu
from mlir import ir
with ir.Context(), open(sys.argv[2], "w") as output:
    module = ir.Module.parseFile(sys.argv[1])
    insitu.bufferize(module)
    module.operation.print(file=output)
"""


def writing(*words: str) -> Command:
    return lambda source, output: [*words, str(source), "-o", str(output)]


def printing(*words: str) -> Command:
    return lambda source, _: [*words, str(source)]


INTERFACES: dict[str, Command] = {
    "bufferize": writing(INSITU, "bufferize"),
    "arena": writing(INSITU, "bufferize", "--arena"),
    "workspace": writing(INSITU, "bufferize", "--out-params", "--workspace"),
    "verify": writing(INSITU, "bufferize", "--verify"),
    "opt": writing(INSITU_OPT, ONE_SHOT),
    "check": printing(INSITU, "check"),
    "explain": printing(INSITU, "explain"),
    "report": writing(INSITU, "report"),
    "api": lambda source, output: [sys.executable, "-c", _API_SCRIPT, str(source), str(output)],
}

FLOOR = writing(MLIR_OPT)
UPSTREAM = writing(MLIR_OPT, ONE_SHOT)


def require_upstream() -> None:
    if shutil.which(MLIR_OPT) is None:
        sys.exit(f"{MLIR_OPT} is not on PATH; on Debian, install mlir-22-tools")


def _finished(words: list[str], text: str | None = None) -> subprocess.CompletedProcess[str]:
    process = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"failed: {' '.join(words)}\n{process.stderr}")
    return process


def piped(text: str, *flags: str) -> str:
    """What upstream's `mlir-opt` makes of a module."""
    return _finished([MLIR_OPT, *flags], text).stdout


def run(command: Command, source: Path) -> tuple[str, str]:
    """What the command writes to its output file, and to stderr."""
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "output.mlir")
        process = _finished(command(source, output))
        return output.read_text(), process.stderr


def output_of(command: Command, source: Path) -> str:
    return run(command, source)[0]
