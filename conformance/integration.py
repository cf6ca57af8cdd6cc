"""`python -m conformance.integration`: LLVM's runnable tests, with insitu-opt bufferizing them."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from conformance.suite import DEFAULT_DIRECTORY, commands, is_ours, opt_arguments, stages
from insitu.cli.opt.flags import parse_flags
from insitu.schedules.syntax import Nest

_TOOLS = ("mlir-opt", "mlir-runner", "FileCheck")
_SUFFIX = "-22"
_PATIENCE_SECONDS = 120


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.integration", description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=DEFAULT_DIRECTORY)
    parser.add_argument("-k", "--only", default="", metavar="TEXT", help="only paths with TEXT")
    parser.add_argument(
        "--bufferizer",
        default=str(Path(sysconfig.get_path("scripts"), "insitu-opt")),
        metavar="PROGRAM",
        help="the program for the bufferization step (default: insitu-opt)",
    )
    arguments = parser.parse_args()
    root = arguments.directory.resolve() / "Integration"
    if not root.is_dir():
        print(f"skipped: {root} does not exist; name a copy of LLVM's mlir/test")
        return 0
    if not all(shutil.which(tool + _SUFFIX) for tool in _TOOLS):
        print("skipped: needs the tools of `apt-get install mlir-22-tools llvm-22-tools`")
        return 0
    paths = [path for path in sorted(root.rglob("*.mlir")) if arguments.only in str(path)]
    passed = 0
    for path in paths:
        failure = first_failure(path, arguments.bufferizer)
        passed += failure is None
        print(f"{'FAIL' if failure else 'pass'} {path.relative_to(root)}", flush=True)
        if failure:
            print(failure)
    print(f"{passed} of {len(paths)} programs pass")
    return int(passed < len(paths))


def first_failure(path: Path, bufferizer: str) -> str | None:
    with TemporaryDirectory() as scratch:
        substitutions = {"%s": path, "%t": Path(scratch, "t"), **_runner_libraries()}
        for command in commands(path.read_text()):
            for name, value in substitutions.items():
                command = command.replace(name, shlex.quote(str(value)))
            script = " | ".join(rewritten(stage, bufferizer) for stage in stages(command))
            shell = ["timeout", str(_PATIENCE_SECONDS), "bash", "-o", "pipefail", "-c", script]
            result = subprocess.run(shell, cwd=scratch, capture_output=True, text=True)
            if result.returncode:
                return f"$ {script}\n{result.stderr[:2000]}"
    return None


def rewritten(stage: str, bufferizer: str) -> str:
    """The stage in Debian's tool names, cut in parts if it holds both our passes and others."""
    arguments = opt_arguments(stage)
    if arguments is None:
        return re.sub(rf"^({'|'.join(_TOOLS)})(?!\S)", rf"\1{_SUFFIX}", stage)
    settings = parse_flags(arguments)
    parts = []
    for ours, elements in groupby(settings.pipeline.elements, is_ours):
        if settings.nests_implicitly:
            flags = [f"--{name}={options}".removesuffix("=") for name, options in elements]
        else:
            flags = [f"--pass-pipeline={Nest('builtin.module', tuple(elements))}"]
        flags += ["--allow-unregistered-dialect"] * settings.allow_unregistered
        parts.append([bufferizer if ours else f"mlir-opt{_SUFFIX}", *flags])
    for part in parts[:-1]:  # Run-time checks print locations, so these must cross each pipe.
        part.append("--mlir-print-debuginfo")
    parts[0].append(settings.input)
    parts[-1] += ["-o", settings.output or "-"]
    return " | ".join(map(shlex.join, parts))


def _runner_libraries() -> dict[str, Path]:
    runner = Path(shutil.which(f"mlir-runner{_SUFFIX}") or "").resolve()
    return {
        f"%{name}": next((runner.parents[1] / "lib").glob(f"lib{name}.so*"))
        for name in ("mlir_runner_utils", "mlir_c_runner_utils")
    }


if __name__ == "__main__":
    sys.exit(main())
