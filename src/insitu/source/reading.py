"""From a path to a parsed module.

A plain file is mapped here and parsed by MLIR from its path, so its weights never become Python
objects. Anything else (a pipe, a chunk, text behind a byte-order mark) is parsed from bytes. MLIR
calls those bytes `-`, so their locations are renamed afterwards.
"""

import os
import stat
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from mmap import ACCESS_READ, MADV_DONTNEED, mmap
from typing import Any, BinaryIO

from insitu.source.builds import Build, load_build
from insitu.source.diagnostics import InvalidIr, from_mlir
from insitu.source.lost_properties import first_lost, written_properties
from insitu.source.masks import WRONG_SIZE, spell_out_masks
from insitu.source.nesting import find_too_deep, leaves_braces_open
from insitu.support.bindings import IrLocation, IrModule, bindings_of
from insitu.support.editing import blocks_of
from insitu.support.errors import (
    Diagnostic,
    InsituError,
    Note,
    SourceLocation,
    is_file_location,
    place_of,
)
from insitu.support.limits import FLATTEN

_BYTECODE_MAGIC = b"ML\xefR"
_NAME_OF_BYTES = "-"
_MAX_LINE_BYTES = 4096

_OTHER_BUILD = "name its own build of MLIR with --bindings (docs/other-versions.md)"
_OTHER_VERSION = f"If it is from another MLIR, print it in generic form there, or {_OTHER_BUILD}"
_WAYS_OUT = {
    "does not reference a valid": "define that symbol in this file, or declare it: "
    "func.func private @name(...)",
    "unregistered dialect": "pass --allow-unregistered-dialect to accept ops that MLIR lacks",
    "not found for custom op": "write ops of other dialects in generic form, and pass "
    "--allow-unregistered-dialect",
}


@dataclass(frozen=True)
class Input:
    """The bytes of a file, or of one chunk of it, and where in the file they start."""

    name: str
    data: bytes | mmap
    line: int = 1
    column: int = 1

    @property
    def is_bytecode(self) -> bool:
        return self.data[:4] == _BYTECODE_MAGIC

    def place(self, line: int, column: int) -> SourceLocation:
        """The place in the file of a position that is counted from the start of `data`."""
        if line == 0:
            return SourceLocation(self.name)
        shift = self.column - 1 if line == 1 else 0
        return SourceLocation(self.name, self.line + line - 1, column + shift)

    def place_at(self, offset: int) -> SourceLocation:
        before = self.data[:offset]
        return self.place(before.count(b"\n") + 1, offset - before.rfind(b"\n"))

    def split(self, marker: bytes) -> Iterator["Input"]:
        """The chunks between the markers. Each knows where in the file it starts."""
        if self.is_bytecode:
            yield self
            return
        line, column = self.line, self.column
        for data in self.data[:].split(marker):
            chunk = Input(self.name, data, line, column)
            yield chunk
            _, line, column = chunk.place_at(len(data))
            column += len(marker)

    @cached_property
    def lines(self) -> list[str]:
        """The text, or nothing for bytecode. Lines that hold weights are cut short."""
        if self.is_bytecode:
            return []
        lines: list[str] = []
        start, size = 0, len(self.data)
        while start < size:
            end = self.data.find(b"\n", start)
            end = size if end < 0 else end
            line = self.data[start : min(end, start + _MAX_LINE_BYTES)]
            lines.append(line.decode(errors="replace").removesuffix("\r"))
            start = end + 1
        return lines


@dataclass(frozen=True)
class Source:
    """A module and the input that it was parsed from."""

    module: IrModule
    origin: Input

    @property
    def name(self) -> str:
        return self.origin.name


def load(path: str, *, allow_unregistered: bool = False, build: Build | None = None) -> Source:
    """Parses and verifies a file of MLIR text or bytecode. `-` is standard input."""
    origin = read_input(path)
    module = parse(origin, allow_unregistered=allow_unregistered, build=build)
    keep_until_exit(module)
    return Source(module, origin)


def keep_until_exit(large: object) -> None:
    """Spares a command the seconds that freeing a large object takes.

    The commands run without the cyclic collector, so a cycle lasts as long as they do. Any other
    caller's collector frees it as usual.
    """
    cycle = [large]
    cycle.append(cycle)


def read_input(path: str) -> Input:
    name = "<stdin>" if path == "-" else os.fsencode(path).decode(errors="replace")
    try:
        if path == "-":
            data: bytes | mmap = sys.stdin.buffer.read() if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                # MLIR can open a file by itself only if the path is valid UTF-8.
                data = _contents(file) if name == path else file.read()
    except OSError as error:
        way_out = Note("name a file of MLIR text or bytecode, or - for standard input")
        message = f"cannot read it: {error.strerror}"
        raise InsituError(message, SourceLocation(name), [way_out]) from None
    return Input(name, data[len(BOM_UTF8) :] if data[: len(BOM_UTF8)] == BOM_UTF8 else data)


def parse(
    origin: Input, *, allow_unregistered: bool = False, build: Build | None = None
) -> IrModule:
    """Parses and verifies the input, in a context of its own."""
    build = build or load_build()
    if origin.is_bytecode:
        return _parse(origin, build, allow_unregistered)
    _check_text(origin)
    written = written_properties(origin.data)
    try:
        module = _parse(origin, build, allow_unregistered)
    except InvalidIr as error:
        if WRONG_SIZE not in error.message:
            raise
        respelled = replace(origin, data=spell_out_masks(origin.data))
        module = _parse(respelled, build, allow_unregistered)
    if lost := first_lost(module, written):
        op_name, property_name = lost
        message = f"in {build.title}, '{op_name}' has no property '{property_name}'"
        way_out = Note(f"it would be lost: remove it, or {_OTHER_BUILD}")
        raise InsituError(message, origin.place_at(written[lost]), [way_out])
    return module


def _parse(origin: Input, build: Build, allow_unregistered: bool) -> IrModule:
    ir = build.ir
    context = build.new_context()
    # With threads, every type and attribute that Python asks for takes a lock.
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = allow_unregistered
    try:
        if isinstance(origin.data, mmap):
            origin.data.madvise(MADV_DONTNEED)  # The scan is done, and MLIR maps the file itself.
            return ir.Module.parseFile(origin.name, context)
        module = ir.Module.parse(origin.data, context)
    except ir.MLIRError as error:
        raise _refusal(origin, build, error.error_diagnostics) from None
    if not origin.is_bytecode:
        _rename_locations(module, origin)
    return module


def _contents(file: BinaryIO) -> bytes | mmap:
    status = os.fstat(file.fileno())
    if stat.S_ISREG(status.st_mode) and status.st_size:
        return mmap(file.fileno(), 0, access=ACCESS_READ)
    return file.read()


def _check_text(origin: Input) -> None:
    # MLIR's lexer takes NUL for a space, and would read a file of zeros as an empty module.
    if b"\0" in origin.data[:_MAX_LINE_BYTES]:
        way_out = Note("give MLIR text in UTF-8, or MLIR bytecode")
        raise InsituError("this is a binary file, not MLIR", SourceLocation(origin.name), [way_out])
    if too_deep := find_too_deep(origin.data):
        raise InsituError(too_deep.message, origin.place_at(too_deep.offset), [Note(FLATTEN)])


def _refusal(origin: Input, build: Build, mlir_diagnostics: list[Any]) -> InvalidIr:
    def locate(location: IrLocation) -> SourceLocation | None:
        place = place_of(location) or SourceLocation(origin.name)
        return origin.place(place.line, place.column) if place.file == _NAME_OF_BYTES else place

    diagnostics = [from_mlir(diagnostic, locate) for diagnostic in mlir_diagnostics]
    unexplained = Diagnostic("error", "MLIR cannot read it", SourceLocation(origin.name))
    diagnostics = diagnostics or [unexplained]
    return InvalidIr(diagnostics, _way_out(origin, build, diagnostics[0].message))


def _way_out(origin: Input, build: Build, message: str) -> str:
    for symptom, way_out in _WAYS_OUT.items():
        if symptom in message:
            return way_out
    if origin.is_bytecode:
        return f"the bytecode may be cut off: write it again, or as text. {_OTHER_VERSION}"
    if leaves_braces_open(origin.data):
        return "a '{' is never closed: if the file was cut off, write it again"
    return f"correct the input: it must be valid for {build.title}. {_OTHER_VERSION}"


def _rename_locations(module: IrModule, origin: Input) -> None:
    ir = bindings_of(module)
    context = module.context

    def renamed(location: IrLocation) -> IrLocation:
        if not is_file_location(location) or location.filename != _NAME_OF_BYTES:
            return location
        return ir.Location.file(*origin.place(location.start_line, location.start_col), context)

    def rename(op: Any) -> Any:
        op.location = renamed(op.location)
        for block in blocks_of(op):
            for argument in block.arguments:
                argument.set_location(renamed(argument.location))
        return ir.WalkResult.ADVANCE

    module.operation.walk(rename)
