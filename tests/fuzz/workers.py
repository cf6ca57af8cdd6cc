"""Runs trials in other processes, so that a crash or a hang is one more outcome."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from queue import SimpleQueue

from .trials import Outcome, run

PATIENCE = 60  # seconds for one trial
# An MLIR context never gives back its types and constants.
TRIALS_PER_PROCESS = 1000


def _serve(connection):
    while trial := connection.recv():
        connection.send(run(trial))


class Worker:
    """One process, which is replaced when it dies or may have had its memory damaged."""

    def __init__(self):
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def judge(self, trial):
        """Blames a pass if its output is just as wrong with a private copy for every operand."""
        verdict = self._run(trial)
        # A pass may put an index out of bounds, but it cannot make insitu leak or free wrongly.
        only_overruns = "leaked_bytes=0, bad_frees=0, writes_after_free=0" in verdict[1]
        if trial.has_pass and (verdict[0] in (Outcome.WRONG, Outcome.CRASH) or only_overruns):
            reference = replace(trial, is_reference=True)
            before = replace(reference, skips_pass=True)
            if self._run(reference)[0] == verdict[0] and self._run(before)[0] != verdict[0]:
                return Outcome.PASS_CHANGED, verdict[1]
        return verdict

    def _run(self, trial):
        if self._process is None:
            self._start()
        self._served += 1
        try:
            self._connection.send(trial)
            has_answered = self._connection.poll(PATIENCE)
            verdict = self._connection.recv() if has_answered else (Outcome.HANG, f"{PATIENCE} s")
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            verdict = Outcome.CRASH, signal.strsignal(-code) if code < 0 else f"exit status {code}"
        is_suspect = verdict[0] in (Outcome.WRONG, Outcome.CRASH, Outcome.HANG)
        if is_suspect or self._served == TRIALS_PER_PROCESS:
            self._stop()
        return verdict

    def _start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._served = 0

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None


def verdicts(trials, jobs):
    """Yields each trial with its outcome and message, in order."""
    workers, idle = [Worker() for _ in range(jobs)], SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def judge(trial):
        worker = idle.get()
        try:
            return trial, *worker.judge(trial)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for worker in workers:
            stack.enter_context(worker)
        yield from stack.enter_context(ThreadPoolExecutor(jobs)).map(judge, trials)
