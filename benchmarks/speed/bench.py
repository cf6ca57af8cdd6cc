"""What every report works with: the user's filters, generated inputs and measured runs."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from benchmarks.commands import INSITU, INSITU_OPT, Command
from benchmarks.speed.processes import Outcome, Run, fastest_run

_REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass
class Bench:
    """An empty filter leaves the choice to each report."""

    scratch: Path
    shapes: Sequence[str]
    sizes: Sequence[int]
    interfaces: Sequence[str]
    models: Sequence[str]
    steps: int | None
    weights: int
    repeats: int
    timeout: float
    failures: list[str] = field(default_factory=list)

    def generate(self, shape: str, size: int, *flags: str) -> Path:
        """Writes a module over the last one."""
        path = self.scratch / "input.mlir"
        with path.open("w") as file:
            self.run_module("benchmarks.shapes", shape, str(size), *flags, stdout=file)
        return path

    def run_module(self, *words: str, stdout: TextIO | None = None) -> None:
        """Does heavy work in another process, so that the measuring one stays small."""
        subprocess.run([sys.executable, "-m", *words], stdout=stdout, check=True, cwd=_REPOSITORY)

    def measure(self, command: Command, source: Path) -> Run:
        return self.measure_words(command(source, self.scratch / "output"))

    def measure_words(self, words: Sequence[str]) -> Run:
        run = fastest_run(words, self.repeats, self.timeout)
        # Upstream refuses some valid programs, which is a result and not a fault.
        if run.outcome is Outcome.FAILED and words[0] in (INSITU, INSITU_OPT, sys.executable):
            self.failures.append(f"{' '.join(words)}\n{run.stderr[:1000]}")
        return run
