"""Writes and reads mlir-opt's reproducers: a module, followed by the pipeline to run on it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from insitu.cli.opt.flags import Settings
from insitu.cli.output import copy_rest, is_stream, open_output, refusing_failed_writes, render
from insitu.schedules.copy_choice import with_copy_op
from insitu.schedules.syntax import Nest, parse_pipeline
from insitu.source import Input
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.errors import InsituError, Note, SourceLocation, UsageError

_TRAILER = """
{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: {pipeline},
      disable_threading: true,
      verify_each: {verify_each}
    }}
  }}
#-}}
"""
_WAY_OUT = "name a file that you may write, in a directory that exists"
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
# Comments are matched only to be skipped.
_RESOURCE = re.compile(rb'//[^\n]*+|mlir_reproducer\s*:\s*\{((?:[^"}]|%b)*+)\}' % _STRING)
_ENTRY = re.compile(rb"(\w+)\s*:\s*(%b|\w+)" % _STRING)


def write_reproducer(path: str, root: IrOperation, pipeline: str, settings: Settings) -> None:
    quoted = bindings_of(root).StringAttr.get(pipeline, root.context)
    trailer = _TRAILER.format(pipeline=quoted, verify_each=str(settings.verify_each).lower())
    kept = ("print_generic_op_form", "enable_debug_info")  # The rest may leave parts out.
    printing = {key: value for key, value in settings.printing.items() if key in kept}
    with render(root, **printing) as text, open_output(path, _WAY_OUT) as file:
        copy_rest(text, file)
        file.write(trailer.encode())


@contextmanager
def crash_reproducer(
    path: str, root: IrOperation, pipeline: str, settings: Settings
) -> Iterator[None]:
    """Leaves a reproducer at `path` unless the block succeeds.

    A pass that crashes takes the process with it. So the file is written first, and taken back.
    """
    with refusing_failed_writes(path, _WAY_OUT):
        if path == "-" or is_stream(path):
            way_out = Note("name a regular file")
            raise UsageError(f"a crash reproducer cannot go to {path}", notes=[way_out])
        old = None
        if os.path.exists(path):
            with open(path, "rb") as previous:
                old = previous.read()
    write_reproducer(path, root, pipeline, settings)
    try:
        yield
    except InsituError as error:
        error.notes += (Note(f"reproducer generated at `{path}`"),)
        raise
    if old is None:
        with refusing_failed_writes(path):
            os.unlink(os.path.realpath(path))
    else:
        with open_output(path) as file:
            file.write(old)


def with_stored_pipeline(settings: Settings, chunk: Input, context: Any) -> Settings:
    """As in mlir-opt, passes given as flags follow the stored ones, and `-p` replaces them."""
    if chunk.is_bytecode:
        way_out = Note("give the reproducer as text, or its pipeline with -p")
        raise InsituError(
            "cannot read a pipeline from bytecode", SourceLocation(chunk.name), [way_out]
        )
    bodies = (found[1] for found in _RESOURCE.finditer(chunk.data) if found[1])
    stored = {key: value for body in bodies for key, value in _ENTRY.findall(body)}
    if b"verify_each" in stored:
        settings = replace(settings, verify_each=stored[b"verify_each"] == b"true")
    if not (stored.get(b"pipeline", b"").startswith(b'"') and settings.nests_implicitly):
        return settings
    text = bindings_of(context).Attribute.parse(stored[b"pipeline"].decode(), context).value
    first = with_copy_op(parse_pipeline(text), settings.copy_op)
    pipeline = Nest("builtin.module", (*first.elements, *settings.pipeline.elements))
    return replace(settings, pipeline=pipeline)
