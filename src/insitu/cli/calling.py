"""Which function `insitu run` and `insitu check --run` call, and on what."""

from argparse import ArgumentParser
from collections.abc import Collection
from typing import Any
from zipfile import BadZipFile
from zlib import error as zlib_error

from insitu.support.errors import InsituError, Note, SourceLocation


def add_calling_arguments(parser: ArgumentParser, default_entry: str) -> None:
    help_ = f"the public function to call (default: {default_entry})"
    parser.add_argument("--entry", metavar="NAME", help=help_)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--inputs", metavar="IN.npz", help="its arguments, as the arrays in0, in1, ...")
    add("--seed", type=int, metavar="N", help="seeds the arguments if none are given (default: 0)")


def choose_entry(names: Collection[str], wanted: str | None, file: str) -> str:
    """The function that the user names, else @main, else the only public one."""
    if wanted is None and len(names) == 1:
        return next(iter(names))
    name = "main" if wanted is None else wanted.removeprefix("@")
    if name in names:
        return name
    if not names:
        raise InsituError("the module has no public function to call", SourceLocation(file))
    choices = Note(f"name one with --entry: {', '.join(f'@{name}' for name in names)}")
    raise InsituError(f"the module has no public function @{name}", SourceLocation(file), [choices])


def load_inputs(path: str, name: str, count: int) -> list[Any]:
    """The first `count` arguments in an .npz file. Its other arrays are not read."""
    import numpy as np

    try:
        with open(path, "rb") as file:
            archive = np.load(file)
            if isinstance(archive, np.ndarray):
                raise _unusable(path, "it holds one array with no name")
            return [archive[_key_of(index, archive.files, path, name)] for index in range(count)]
    except OSError as error:
        raise _unusable(path, f"cannot read it: {error.strerror or error}") from None
    except (ValueError, EOFError, BadZipFile, zlib_error):
        raise _unusable(path, "it is not an .npz file of numeric arrays") from None


def _unusable(path: str, message: str, *notes: Note) -> InsituError:
    way_out = Note("write it with numpy.savez(file, in0=..., in1=...)")
    return InsituError(message, SourceLocation(path), [*notes, way_out])


def _key_of(index: int, keys: list[str], path: str, name: str) -> str:
    for key in (f"in{index}", f"arr_{index}"):
        if key in keys:
            return key
    found = Note(f"it has {', '.join(keys) or 'no arrays'}")
    raise _unusable(path, f"it has no array in{index}, for argument {index} of @{name}", found)


def as_tuple(returned: Any) -> tuple[Any, ...]:
    """What a compiled function returned, with one item for each result."""
    if returned is None:
        return ()
    return returned if isinstance(returned, tuple) else (returned,)
