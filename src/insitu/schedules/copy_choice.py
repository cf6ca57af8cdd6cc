"""Gives a `copy-op` option to each of our passes that makes copies and has none.

A bufferize pass gets that of `--copy-op`. The pass on out params gets that of the last bufferize
pass before it, so that one module has one kind of copy.
"""

import re

from insitu.schedules.own_passes import CONVENTIONS
from insitu.schedules.syntax import Nest, Pass
from insitu.support.copy_ops import require_copy_op
from insitu.support.errors import as_usage_errors

_OUT_PARAMS = "buffer-results-to-out-params"
_NAMED = re.compile(r"""(?:^|[\s{])copy-op=["'{]?([\w.]*)""")


class CopyChoice:
    """Takes the passes in the order that they run."""

    def __init__(self, flag: str | None):
        self._flag = flag
        self._latest = flag  # the choice of the last bufferize pass

    def chosen(self, written: Pass) -> Pass:
        """The pass with its `copy-op`."""
        if written.name not in (*CONVENTIONS, _OUT_PARAMS):
            return written
        named = _NAMED.findall(written.options)
        if written.name in CONVENTIONS:
            self._latest = named[-1] if named else self._flag
        if named or self._latest is None:
            return written
        return Pass(written.name, f"copy-op={self._latest} {written.options}".rstrip())


def with_copy_op(pipeline: Nest, flag: str | None) -> Nest:
    choice = CopyChoice(flag)

    def chosen(element: Pass | Nest) -> Pass | Nest:
        if isinstance(element, Nest):
            return Nest(element.anchor, tuple(map(chosen, element.elements)))
        return choice.chosen(element)

    if flag is not None:
        with as_usage_errors():
            require_copy_op(flag)
    return Nest(pipeline.anchor, tuple(map(chosen, pipeline.elements)))
