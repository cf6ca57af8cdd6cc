"""From the keywords of a call to `Options`, refusing unknown names and wrong types."""

from dataclasses import fields
from typing import Any

from insitu.analysis.extensions import Extension
from insitu.support.errors import InsituError, Note
from insitu.support.hooks import Hooks
from insitu.support.options import Options

_DEFAULTS = {field.name: field.default for field in fields(Options)}


def options_of(keywords: dict[str, Any]) -> Options:
    return Options(**{name: _checked(name, value) for name, value in keywords.items()})


def _checked(name: str, value: Any) -> Any:
    """The value, with a tuple for a list. The option's default tells what type it has."""
    if name not in _DEFAULTS:
        way_out = Note(f"the options are {', '.join(_DEFAULTS)}")
        raise InsituError(f"unknown option '{name}'", notes=[way_out])
    default, is_list = _DEFAULTS[name], isinstance(value, tuple | list)
    if name == "hooks":
        wanted, fits = "an insitu.Hooks", isinstance(value, Hooks | None)
    elif name == "extensions":
        wanted = "a list of subclasses of insitu.Extension"
        fits = is_list and all(isinstance(x, type) and issubclass(x, Extension) for x in value)
    elif name == "workspace":
        wanted, fits = 'True, False or "global"', isinstance(value, bool | str)
    elif isinstance(default, tuple):
        wanted, fits = "a list of names", is_list and all(isinstance(x, str) for x in value)
    else:
        kinds: dict[type, str] = {bool: "True or False", int: "an integer", str: "a string"}
        wanted, fits = kinds[type(default)], type(value) is type(default)
    if not fits:
        raise InsituError(f"{name} must be {wanted}, not {value!r}")
    return tuple(value) if is_list else value
