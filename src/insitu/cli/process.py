"""How a command starts and ends: its messages, its exit status, its signals.

However a command fails, the user sees a message and a status, and never a traceback.
"""

import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn, TextIO

from insitu.cli.output import refusing_failed_writes
from insitu.source.builds import describe_build
from insitu.support.errors import InsituError, Note, UsageError

Command = Callable[[Sequence[str]], int | None]
"""Takes the arguments after the program's name. Returning nothing means success."""

INTERNAL_ERROR = 70  # EX_SOFTWARE of sysexits.h
_LONGEST_CAUSE = 200
_COLOURS = {"error": 31, "warning": 35, "remark": 34, "note": 36}


def run_command(command: Command) -> NoReturn:
    """Runs the command as the whole process. Tests call `exit_status` instead."""
    # A run builds millions of objects that live to its end: collecting would only rescan them.
    gc.disable()
    # Python's own handlers wait for a native call to return, and then print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.stderr is None:  # It is closed, and `print` would fall back on standard output.
        sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may lie outside its encoding.
    status = exit_status(command, sys.argv[1:])
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # Tearing down a large module takes seconds.


def exit_status(command: Command, arguments: Sequence[str]) -> int:
    """Runs the command and reports its error.

    The status is 1 for refused input, 2 for a wrong command line, and 70 for a fault of our own.
    """
    try:
        try:
            return command(arguments) or 0
        finally:
            if sys.stdout:
                with refusing_failed_writes():
                    sys.stdout.flush()
    except InsituError as error:
        report(error)
        return 2 if isinstance(error, UsageError) else 1
    except SystemExit as request:  # From argparse.
        return int(request.code or 0)
    except Exception as error:
        report(_internal_error(error))
        return INTERNAL_ERROR


def _internal_error(error: Exception) -> InsituError:
    """Says what went wrong and in which line of Python, which is enough for a bug report."""
    from traceback import clear_frames, walk_tb

    *_, (frame, line) = walk_tb(error.__traceback__)
    where = f"{frame.f_globals.get('__name__')}, line {line}"
    clear_frames(error.__traceback__)  # After a MemoryError, this makes room for the message.
    what = ": ".join([type(error).__name__, *str(error).splitlines()[:1]])[:_LONGEST_CAUSE]
    way_out = Note("this is a fault in insitu or a plugin: please report it, with the input")
    return InsituError(f"internal fault in insitu: {what} ({where})", notes=[way_out])


def report(diagnostic: object) -> None:
    """Prints an error, warning or remark on standard error."""
    text = str(diagnostic)
    if wants_colour(sys.stderr):
        text = re.sub(
            rf"(?m)^(.*?: )??({'|'.join(_COLOURS)}):",
            lambda found: f"\033[1m{found[1] or ''}\033[{_COLOURS[found[2]]}m{found[2]}:\033[0m",
            text,
        )
    print(text, file=sys.stderr)


def wants_colour(stream: TextIO | None) -> bool:
    """Whether it is a terminal, and `NO_COLOR` is not set. A closed stream is None."""
    return stream is not None and stream.isatty() and not os.environ.get("NO_COLOR")


def version_text(program: str, bindings: str | None) -> str:
    """The answer to `--version`. Looking it up is slow, so call this only when asked."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        number = version("insitu")
    except PackageNotFoundError:  # It runs from a checkout, beside another project's bindings.
        number = "from source"
    return f"{program} {number} ({describe_build(bindings)})"
