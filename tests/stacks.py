"""Runs code on other projects' bindings, each time in its own process: two builds may clash."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

REQUIRED = "INSITU_REQUIRE_STACKS"  # CI sets it, so that a missing package fails its tests.


def _needs(package):
    is_excused = not os.environ.get(REQUIRED) and not find_spec(package)
    return pytest.mark.skipif(is_excused, reason="needs the extra 'stacks'")


needs_torch_mlir, needs_iree, needs_xdsl = map(_needs, ["torch_mlir", "iree", "xdsl"])
needs_pytorch = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("torch_mlir")), reason="needs the extra 'torch'"
)
each_stack = pytest.mark.parametrize(
    "package",
    [
        pytest.param("torch_mlir", marks=needs_torch_mlir),
        pytest.param("iree.compiler", marks=needs_iree),
    ],
)


def run(command, text=""):
    return subprocess.run(command, input=text, capture_output=True, text=True)


def in_stack(package, text, code, *, with_tm_tensor=True):
    """Runs `code` with `module` parsed from `text`."""
    start = f"""import sys, insitu
from {package} import ir, passmanager
context = ir.Context()
context.allow_unregistered_dialects = True
{"insitu.load_tm_tensor(context)" * with_tm_tensor}
module = ir.Module.parse(sys.stdin.read(), context)
"""
    return run([sys.executable, "-c", f"{start}{code}\nassert 'mlir' not in sys.modules"], text)


def printed(done):
    assert done.returncode == 0, done.stderr
    return done.stdout
