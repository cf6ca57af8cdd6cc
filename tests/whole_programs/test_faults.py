"""Each program in faults/ is a trap where tensors meet memory, side effects or other passes.

EXPECT:      what @main prints, with a clean heap
FLAGS:       more options for `insitu bufferize`
RUN:         commands to run instead, as in lit. `%run` runs the memref program on its input against
             EXPECT, `%values` allows leaks, and `%lower` is the flags that lower to LLVM.
OR-REFUSED   a clear error is right too, from the first command only
"""

import os
import re
import shlex
import subprocess
import sysconfig

import pytest

from conformance.suite import commands
from insitu.cli import main
from insitu.cli.process import exit_status
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from tests.native import LOWER, Run, llvm_directory, needs_upstream, run_natively
from tests.support import ROOT, parse

FOLDER = ROOT / "tests/faults"
CASES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.mlir"))}
SCRIPTED = [name for name, text in CASES.items() if "// RUN:" in text]
PLAIN = [name for name in CASES if name not in SCRIPTED]


def expected(name):
    return re.search("// EXPECT:(.*)", CASES[name])[1].split()


def assert_rightly_refused(name, status, errors):
    assert "// OR-REFUSED" in CASES[name], errors
    assert status == 1, errors
    assert re.search(r"(?m)^\S+: error: ", errors), errors
    assert not re.search("Traceback|fault in insitu", errors), errors


def run_on_own_jit(text):
    heap, printed = CheckingHeap(), []
    Program(parse(text), heap=heap, on_print=printed.append, opt_level=0).main()
    assert heap.report().is_clean, heap.report()
    return Run("".join(printed).split())


@pytest.mark.parametrize("run", [run_on_own_jit, pytest.param(run_natively, marks=needs_upstream)])
@pytest.mark.parametrize("name", PLAIN)
def test_prints_what_it_should_and_frees_everything(name, run, capfd):
    flags = " ".join(re.findall("// FLAGS:(.*)", CASES[name])).split()
    status = exit_status(main.run, ["bufferize", str(FOLDER / f"{name}.mlir"), "--verify", *flags])
    output, errors = capfd.readouterr()
    if status:
        assert_rightly_refused(name, status, errors)
    elif "// EXPECT:" in CASES[name]:
        assert run(output) == Run(expected(name))
    else:
        assert "tensor." not in output


@needs_upstream
@pytest.mark.parametrize("name", SCRIPTED)
def test_its_commands_succeed(name, tmp_path):
    program = tmp_path / "program.mlir"
    paths = {"%s": FOLDER / f"{name}.mlir", "%S": FOLDER, "%t": tmp_path / "t"}
    words = {word: shlex.quote(str(path)) for word, path in paths.items()}
    words |= dict.fromkeys(("%run", "%values"), f"cat > {shlex.quote(str(program))}")
    words["%lower"] = " ".join(LOWER)
    search = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}:{llvm_directory() / 'bin'}"
    for number, command in enumerate(commands(CASES[name])):
        script = re.sub("|".join(words), lambda word: words[word[0]], command)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", script],
            capture_output=True,
            text=True,
            env=os.environ | {"PATH": search},
            timeout=120,
        )
        if done.returncode:
            assert number == 0, done.stderr
            assert_rightly_refused(name, done.returncode, done.stderr)
            return
        if "%run" in command:
            assert run_natively(program.read_text()) == Run(expected(name))
        if "%values" in command:
            assert run_natively(program.read_text())._replace(leaks=0) == Run(expected(name))
