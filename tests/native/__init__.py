"""Lowers and runs a memref program with upstream's tools, which share no code with insitu."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

LOWER = """
--expand-realloc --convert-bufferization-to-memref --scf-forall-to-for --convert-linalg-to-loops
--lower-vector-mask --convert-vector-to-scf --expand-strided-metadata --lower-affine
--convert-scf-to-cf --convert-vector-to-llvm --convert-math-to-llvm --convert-math-to-libm
--finalize-memref-to-llvm=use-generic-functions --convert-arith-to-llvm --convert-index-to-llvm
--convert-func-to-llvm --convert-cf-to-llvm --convert-ub-to-llvm --reconcile-unrealized-casts
""".split()  # noqa: SIM905

needs_mlir_opt = pytest.mark.skipif(
    not shutil.which("mlir-opt-22"), reason="needs `apt-get install mlir-22-tools`"
)
needs_upstream = pytest.mark.skipif(
    not all(map(shutil.which, ("mlir-opt-22", "mlir-runner-22", "FileCheck-22", "gcc"))),
    reason="needs `apt-get install mlir-22-tools llvm-22-tools gcc`",
)


class Run(NamedTuple):
    printed: list[str]
    leaks: int = 0
    faults: int = 0  # bad frees and overruns


def llvm_directory():
    return Path(shutil.which("mlir-runner-22")).resolve().parents[1]


def pipe(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def run_natively(text):
    """Calls @main on the checking allocator of heap.c."""
    lowered = pipe(["mlir-opt-22", *LOWER], text).stdout
    libraries = [Path(_built_heap().name, "heap.so")]
    libraries += sorted((llvm_directory() / "lib").glob("libmlir_*runner_utils.so.*"))
    flags = ["--entry-point-result=void", f"--shared-libs={','.join(map(str, libraries))}"]
    done = pipe(["mlir-runner-22", "-e=main", *flags], lowered)
    leaks, faults = re.search(r"HEAP leaks=(\d+) faults=(\d+)", done.stderr).groups()
    return Run(done.stdout.split(), int(leaks), int(faults))


@cache
def _built_heap():
    directory = TemporaryDirectory()  # Removed when the process ends.
    source = Path(__file__).with_name("heap.c")
    pipe(["gcc", "-O1", "-shared", "-fPIC", source, "-o", Path(directory.name, "heap.so")], "")
    return directory
