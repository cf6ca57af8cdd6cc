"""Shows on a terminal which stage a long run is in, and times the stages on request."""

import sys
import threading
import time
from itertools import pairwise

QUIET_SECONDS = 1.0  # A run shorter than this shows nothing.
CLEAR_LINE = "\r\033[K"


class Stages:
    """Call it with the name of each stage as that begins."""

    def __init__(self, *, timing: bool = False) -> None:
        self._timing = timing
        self._began: list[tuple[str, float]] = [("start", time.perf_counter())]
        self._done = threading.Event()
        self._display = threading.Thread(target=self._show, daemon=True)

    def __call__(self, stage: str) -> None:
        self._began.append((stage, time.perf_counter()))

    def __enter__(self) -> "Stages":
        if sys.stderr.isatty():
            self._display.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.hide()
        if self._timing and kind is None:
            self("end")
            for (stage, began), (_next, end) in pairwise(self._began[1:]):
                print(f"{stage} {end - began:.3f}", file=sys.stderr)

    def hide(self) -> None:
        """Takes the progress line away for good, before something else is printed."""
        self._done.set()
        if self._display.is_alive():
            self._display.join()

    def _show(self) -> None:
        if self._done.wait(QUIET_SECONDS):
            return
        while True:
            seconds = time.perf_counter() - self._began[0][1]
            _replace_line(f"{self._began[-1][0]}: {seconds:.0f} s")
            if self._done.wait(0.2):
                _replace_line("")
                return


def _replace_line(text: str) -> None:
    print(CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
