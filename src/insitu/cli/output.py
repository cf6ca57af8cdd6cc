"""Writes results. A file holds either its old contents or all of the new, never a part."""

import errno
import os
import signal
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from mmap import ACCESS_READ, mmap
from typing import Any, BinaryIO

from insitu.source.diagnostics import InvalidIr, from_mlir
from insitu.source.masks import has_hex_masks, spell_out_masks
from insitu.support.bindings import IrModule, IrOperation, bindings_of
from insitu.support.errors import InsituError, Note, SourceLocation
from insitu.support.verifying import verify_op

_WAYS_OUT = {
    errno.EBADF: "leave standard output open, or send it to a file",
    errno.ENOENT: "create its directory first, or name another output with -o",
    errno.EISDIR: "name a file, not a directory, with -o",
    errno.ENOSPC: "free some space, or name another output with -o",
}


def write_module(
    module: IrModule, path: str | None, *, bytecode: bool = False, **printing: Any
) -> None:
    """Verifies and writes the module. `printing` holds keywords of `Operation.print`."""
    verify(module.operation)
    with render(module.operation, bytecode=bytecode, **printing) as text, open_output(path) as out:
        copy_rest(text, out)


def write_lines(lines: Iterable[str]) -> None:
    """Writes to standard output. Unlike `print`, it refuses cleanly where that fails."""
    with open_output(None) as out:
        out.writelines(f"{line}\n".encode() for line in lines)


def copy_rest(source: BinaryIO, target: BinaryIO) -> None:
    # As shutil.copyfileobj, whose import brings in three compression libraries.
    while block := source.read(1 << 20):
        target.write(block)


def verify(op: IrOperation) -> None:
    try:
        verify_op(op)
    except bindings_of(op).MLIRError as error:
        diagnostics = [from_mlir(diagnostic) for diagnostic in error.error_diagnostics]
        way_out = "the input was valid, so this is a fault in insitu or a plugin: please report it"
        raise InvalidIr(diagnostics, way_out) from None


@contextmanager
def render(op: IrOperation, *, bytecode: bool = False, **printing: Any) -> Iterator[BinaryIO]:
    """A verified op, printed into a nameless file that is ready to be read.

    MLIR prints to a path three times faster than to a Python object, but ends the process when
    such a write fails. So it prints to memory, and Python does the writes that can fail.
    """
    with _nameless_file() as scratch:
        path = f"/dev/fd/{scratch.fileno()}"
        if bytecode:
            op.write_bytecode(path, **printing)
        else:
            op.print(file=path, assume_verified=True, **printing)
            if printing.get("print_generic_op_form"):
                _make_portable(scratch)
        scratch.seek(0)
        yield scratch


@contextmanager
def open_output(path: str | None, way_out: str = "") -> Iterator[BinaryIO]:
    """A binary stream whose contents replace `path` if the block ends without an exception.

    `None` and `-` are standard output. Devices and pipes are written to directly.
    """
    with refusing_failed_writes(path, way_out):
        if path is None or path == "-":
            if not sys.stdout:
                raise OSError(errno.EBADF, "it is closed")
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with open(path, "ab") if is_stream(path) else _replacing(path) as stream:
                yield stream


@contextmanager
def refusing_failed_writes(path: str | None = None, way_out: str = "") -> Iterator[None]:
    """Turns an OSError into an error about the output `path`."""
    try:
        yield
    except OSError as error:
        usual = _WAYS_OUT.get(error.errno or 0, "name an output that you may write with -o")
        place = SourceLocation("<stdout>" if path is None or path == "-" else path)
        notes = [Note(way_out or usual)]
        raise InsituError(f"cannot write it: {error.strerror}", place, notes) from None


def _make_portable(scratch: BinaryIO) -> None:
    """Respells `i1` constants, since generic form is meant for other versions of MLIR to read."""
    with mmap(scratch.fileno(), 0, access=ACCESS_READ) as text:
        if not has_hex_masks(text):
            return
        respelled = spell_out_masks(text)
    scratch.seek(0)
    scratch.write(respelled)
    scratch.truncate()


def _nameless_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):  # Not on macOS, nor in conda's Python for Linux.
        return open(os.memfd_create("insitu"), "r+b")
    from tempfile import TemporaryFile

    return TemporaryFile()


def is_stream(path: str) -> bool:
    """Whether the path names something that a renamed file must not take the place of."""
    # These may lead to a regular file, which the shell has open and may be appending to.
    if path.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return not os.path.basename(path)


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """Writes a draft beside the file, and renames it once it is whole."""
    path = os.path.realpath(path)
    exists = os.path.exists(path)
    if exists and not os.access(path, os.W_OK):  # Renaming would get around its permissions.
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = os.path.join(os.path.dirname(path), f".insitu-{os.urandom(6).hex()}")
    with _removed_afterwards(draft):
        with open(draft, "xb") as stream:
            if exists:
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            yield stream
        os.replace(draft, path)


@contextmanager
def _removed_afterwards(path: str) -> Iterator[None]:
    """Removes the file when the block ends, even by a signal that kills the process."""

    def remove() -> None:
        with suppress(OSError):
            os.unlink(path)

    def remove_and_die(number: int, _frame: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    deadly = [number for number in stops if signal.getsignal(number) is signal.SIG_DFL]
    for number in deadly:
        signal.signal(number, remove_and_die)
    try:
        yield
    finally:
        remove()
        for number in deadly:
            signal.signal(number, signal.SIG_DFL)
