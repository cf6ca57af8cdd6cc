"""Hands the choice of a copy op to each of our passes that copies and names none itself.

The choice is that of `--copy-op`, until a pass of the pipeline makes another.
"""

import re

from insitu.schedules.own_passes import CONVENTIONS
from insitu.schedules.syntax import Nest, Pass
from insitu.support.copy_ops import require_copy_op
from insitu.support.errors import InsituError, UsageError

_OUT_PARAMS = "buffer-results-to-out-params"
_NAMED = re.compile(r"""(?:^|[\s{])copy-op=["'{]?([\w.]*)""")


class CopyChoice:
    """Takes the passes in the order that they run."""

    def __init__(self, flag: str | None):
        self._flag = flag
        self._latest = flag  # that of the last pass to bufferize, which later passes keep to

    def chosen(self, written: Pass) -> Pass:
        if written.name not in (*CONVENTIONS, _OUT_PARAMS):
            return written
        named = _NAMED.findall(written.options)
        choice = named[-1] if named else self._latest if written.name == _OUT_PARAMS else self._flag
        if written.name in CONVENTIONS:
            self._latest = choice
        if choice is None or named:
            return written
        return Pass(written.name, f"copy-op={choice} {written.options}".rstrip())


def with_copy_op(pipeline: Nest, flag: str | None) -> Nest:
    choice = CopyChoice(flag)

    def chosen(element: Pass | Nest) -> Pass | Nest:
        if isinstance(element, Nest):
            return Nest(element.anchor, tuple(map(chosen, element.elements)))
        return choice.chosen(element)

    try:
        require_copy_op("memref.copy" if flag is None else flag)
    except InsituError as error:
        raise UsageError(error.message, notes=error.notes) from None
    return Nest(pipeline.anchor, tuple(map(chosen, pipeline.elements)))
