"""MLIR's spelling of pass pipelines and of pass options, as in:

builtin.module(func.func(cse), one-shot-bufferize{allow-unknown-ops dialect-filter=scf,tensor})
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from insitu.support.errors import Note, UsageError

_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "'": "'"}
TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}
_EXAMPLE = Note("a pipeline reads: builtin.module(func.func(cse),one-shot-bufferize{a b=1})")


class Pass(NamedTuple):
    name: str
    options: str = ""

    def __str__(self) -> str:
        return f"{self.name}{{{self.options}}}" if self.options else self.name


class Nest(NamedTuple):
    """Passes to run on each op of one name."""

    anchor: str
    elements: "tuple[Pass | Nest, ...]"

    def __str__(self) -> str:
        return f"{self.anchor}({','.join(map(str, self.elements))})"


def parse_pipeline(text: str) -> Nest:
    pipeline = _parse_element(text)
    if not isinstance(pipeline, Nest) or pipeline.anchor not in ("builtin.module", "any"):
        raise UsageError("the pipeline must be wrapped in builtin.module(...)", notes=[_EXAMPLE])
    return pipeline


def parse_options(written: Pass, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The pass's options as Python keywords, each of the type of its default."""
    keywords: dict[str, Any] = {}
    for option in _split(written.options, " \t\r\n"):
        name, _, value = option.partition("=")
        keyword = name.replace("-", "_")
        if keyword not in defaults:
            known = ", ".join(sorted(defaults)).replace("_", "-")
            way_out = Note(f"its options are {known}" if known else "it takes no options")
            raise UsageError(f"{written.name} has no option '{name}'", notes=[way_out])
        default, value = defaults[keyword], _unwrap(value)
        if isinstance(default, bool | None):
            keywords[keyword] = parse_bool(name, value)
        elif isinstance(default, int):
            keywords[keyword] = parse_count(name, value)
        elif isinstance(default, tuple):
            keywords[keyword] = (*keywords.get(keyword, ()), *map(_unwrap, _split(value, ",")))
        else:
            keywords[keyword] = value
    return keywords


def parse_bool(name: str, value: str) -> bool:
    if value.lower() not in TRUTHS:
        raise UsageError(f"'{value}' is not a value of {name}", notes=[Note("give true or false")])
    return TRUTHS[value.lower()]


def parse_count(name: str, value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}|0x[0-9a-fA-F]{1,15}", value):
        way_out = Note(f"give a whole number, as in {name}=64")
        raise UsageError(f"'{value}' is not a value of {name}", notes=[way_out])
    return int(value, 16 if value.startswith("0x") else 10)


def _parse_element(text: str) -> Pass | Nest:
    found = re.fullmatch(r"\s*([\w.-]+)\s*(?:\{(.*)\}|\((.*)\))?\s*", text, re.DOTALL)
    if not found:
        raise UsageError(f"cannot read '{text.strip()}' as a pass", notes=[_EXAMPLE])
    name, options, inner = found.groups()
    if inner is None:
        return Pass(name, options or "")
    return Nest(name, tuple(map(_parse_element, _split(inner, ","))))


def _split(text: str, separators: str) -> list[str]:
    """The non-empty parts between separators that are outside all brackets and quotes."""
    parts, start = [], 0
    awaited: list[str] = []
    for position, character in enumerate(text):
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif character in _CLOSERS and not (awaited and awaited[-1] in "\"'"):
            awaited.append(_CLOSERS[character])
        elif character in separators and not awaited:
            parts.append(text[start:position])
            start = position + 1
    if awaited:
        raise UsageError(f"a {awaited[-1]} is missing in '{text}'", notes=[_EXAMPLE])
    return [part.strip() for part in [*parts, text[start:]] if part.strip()]


def _unwrap(value: str) -> str:
    """The value without the quotes or braces that enclose all of it."""
    is_wrapped = len(value) > 1 and value[0] in "{\"'" and value[-1] == _CLOSERS[value[0]]
    return value[1:-1].strip() if is_wrapped and len(_split(value, ",")) == 1 else value
