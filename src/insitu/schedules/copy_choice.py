"""Hands the choice of a copy op to each of our passes that copies and names none itself.

The choice is that of `--copy-op`, until a pass of the pipeline makes another.
"""

import re

from insitu.schedules.syntax import Nest, Pass
from insitu.support.copy_ops import require_copy_op
from insitu.support.errors import InsituError, UsageError

_BUFFERIZING = ("one-shot-bufferize", "insitu-bufferize")
_OUT_PARAMS = "buffer-results-to-out-params"
_NAMED = re.compile(r"""(?:^|[\s{])copy-op=["'{]?([\w.]*)""")


def with_copy_op(pipeline: Nest, flag: str | None) -> Nest:
    latest = flag  # that of the last pass to bufferize, which later passes keep to

    def chosen(element: Pass | Nest) -> Pass | Nest:
        nonlocal latest
        if isinstance(element, Nest):
            return Nest(element.anchor, tuple(map(chosen, element.elements)))
        if element.name not in (*_BUFFERIZING, _OUT_PARAMS):
            return element
        named = _NAMED.findall(element.options)
        choice = named[-1] if named else latest if element.name == _OUT_PARAMS else flag
        if element.name in _BUFFERIZING:
            latest = choice
        if choice is None or named:
            return element
        return Pass(element.name, f"copy-op={choice} {element.options}".rstrip())

    try:
        require_copy_op("memref.copy" if flag is None else flag)
    except InsituError as error:
        raise UsageError(error.message, notes=error.notes) from None
    return Nest(pipeline.anchor, tuple(map(chosen, pipeline.elements)))
