"""Measures one command's wall time and peak memory.

A child's peak memory starts from its parent's, so the measuring process must stay small.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

# A run this long is not repeated: noise is small beside it.
_ENOUGH_SECONDS = 3.0
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Outcome(Enum):
    FINISHED = auto()
    CUT_SHORT = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    seconds: float
    peak_bytes: int
    stderr: str

    @property
    def finished(self) -> bool:
        return self.outcome is Outcome.FINISHED

    def show(self, figure: str) -> str:
        """Marks a figure that grows with this run, since a run cut short gives a lower bound."""
        if self.outcome is Outcome.FAILED:
            return "failed"
        return figure if self.finished else f"> {figure}"

    @property
    def time(self) -> str:
        return self.show(f"{self.seconds:.2f} s" if self.seconds < 10 else f"{self.seconds:.0f} s")

    @property
    def memory(self) -> str:
        return self.show(f"{self.peak_bytes / 2**20:,.0f} MiB")

    def time_over(self, other: "Run") -> str:
        return self.show(f"{self.seconds / other.seconds:.1f}x") if other.finished else "-"

    def memory_over(self, other: "Run") -> str:
        return self.show(f"{self.peak_bytes / other.peak_bytes:.1f}x") if other.finished else "-"


def fastest_run(command: Sequence[str], repeats: int, timeout: float) -> Run:
    runs = [_run(command, timeout)]
    while runs[-1].finished and len(runs) < repeats and runs[-1].seconds < _ENOUGH_SECONDS:
        runs.append(_run(command, timeout))
    if runs[-1].outcome is Outcome.FAILED:
        return runs[-1]
    return min(runs, key=lambda run: run.seconds)


def _run(command: Sequence[str], timeout: float) -> Run:
    with tempfile.TemporaryFile("w+", errors="replace") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr)
        timer = threading.Timer(timeout, os.kill, (process.pid, signal.SIGKILL))
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            timer.cancel()
            # Does nothing unless the wait was interrupted.
            process.kill()
        if process.returncode == 0:
            outcome = Outcome.FINISHED
        else:
            outcome = Outcome.CUT_SHORT if seconds >= timeout else Outcome.FAILED
        stderr.seek(0)
        return Run(outcome, seconds, usage.ru_maxrss * _BYTES_PER_RSS_UNIT, stderr.read(2**16))
