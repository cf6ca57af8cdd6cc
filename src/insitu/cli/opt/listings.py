"""Answers `--show-dialects` and `--list-passes`. The bindings have a call for neither."""

import re
import sys

from insitu.source.builds import Build
from insitu.support.errors import InsituError, Note

# MLIR's own function prints to a C++ stream, which only a normal exit flushes. A command never
# exits so, hence a process of its own.
_PRINT_PASSES = """
import ctypes, importlib, sys
core = importlib.import_module(sys.argv[1] + "._mlir_libs._mlir")
ctypes.CDLL(core.__file__)._ZN4mlir21printRegisteredPassesEv()
"""
_OURS = (
    "  --insitu-bufferize  -   Bufferize with insitu's conventions; --help lists the options",
    "  --insitu-fit  -   Change a program on tensors until its peak fits a size",
)


def dialects_line(build: Build) -> str:
    """MLIR's parser lists the dialects in its error for one that it lacks."""
    ir = build.ir
    try:
        ir.Module.parse("no_such_dialect.op", build.new_context(load_on_create_dialects=[]))
    except ir.MLIRError as error:
        if found := re.search(r"(?:Available|Registered) dialects: ([\w, ]+)", str(error)):
            return f"Available Dialects: {found[1].replace(' ', '')}"
    raise _unlisted(build, "dialects")


def pass_lines(build: Build) -> list[str]:
    from subprocess import run

    command = [sys.executable, "-c", _PRINT_PASSES, build.package]
    done = run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode or not done.stdout:
        raise _unlisted(build, "passes")
    return [*done.stdout.splitlines(), *_OURS]


def _unlisted(build: Build, what: str) -> InsituError:
    way_out = Note("ask that project's own opt tool; --help lists insitu's passes")
    return InsituError(f"{build.title} has no way to list its {what}", notes=[way_out])
