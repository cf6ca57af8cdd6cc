"""Loads users' op models: from installed packages, then from the files named with `--plugin`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from types import ModuleType

from insitu.support.blame import blame, raised_at
from insitu.support.errors import InsituError, Note, SourceLocation

GROUP = "insitu.plugins"


def load_plugins(paths: Sequence[str]) -> None:
    _load_installed()
    for path in {os.path.realpath(path): path for path in paths}.values():
        _run_file(path)


def _run_file(path: str) -> None:
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        way_out = Note("name a Python file that declares op models (docs/custom-ops.md)")
        message = f"cannot read it: {error.strerror}"
        raise InsituError(message, SourceLocation(path), [way_out]) from None
    module = ModuleType(f"insitu_plugin_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses look a class's module up by name.
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _failure("the plugin", error, path) from None


@cache
def _load_installed() -> None:
    """Imports each entry point of the group, and calls it if it is a function."""
    if not any(f"[{GROUP}]".encode() in text for text in _entry_point_files()):
        return  # Importing importlib.metadata costs ten times as much as this search.
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            loaded = entry.load()
            if callable(loaded):
                loaded()
        except (Exception, SystemExit) as error:
            file = _file_of(entry.module)
            failure = _failure(f"the plugin '{entry.name}'", error, file)
            owner = entry.dist.name if entry.dist else entry.module
            failure.notes += (Note(f"repair or uninstall {owner}, which names it in {GROUP}"),)
            raise failure from None


def _entry_point_files() -> Iterator[bytes]:
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    path = os.path.join(folder, name, "entry_points.txt")
                    with suppress(OSError), open(path, "rb") as file:
                        yield file.read()


def _file_of(module: str) -> str:
    from importlib.util import find_spec

    with suppress(Exception, SystemExit):  # This imports its package, which may fail again.
        spec = find_spec(module)
        if spec is not None and spec.origin:
            return spec.origin
    return module


def _failure(culprit: str, error: BaseException, file: str) -> InsituError:
    if isinstance(error, SyntaxError):
        place = SourceLocation(error.filename or file, error.lineno or 0, error.offset or 1)
        return InsituError(f"{culprit} is not valid Python: {error.msg}", place)
    place = raised_at(error, file) or SourceLocation(file)
    failure = blame(culprit, error, place)
    return failure if isinstance(error, InsituError) else InsituError(failure.message, place)
