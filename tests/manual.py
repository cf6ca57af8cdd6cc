"""Finds and runs the commands and snippets of the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(command, folder):
    """In a folder of its own, which sees the examples and takes the output."""
    for name in ("examples", "tests"):
        if not (folder / name).exists():
            (folder / name).symlink_to(ROOT / name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_script(script, folder):
    return run(["bash", "-euo", "pipefail", "-c", script], folder)
