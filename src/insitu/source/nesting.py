"""Refuses text whose nesting would overflow the stack of MLIR's recursive parser.

Nearly all text is cleared by an estimate that runs at the speed of `bytes.translate`. Only text
that comes close to a limit is read token by token.
"""

import re
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from insitu.support.limits import MAX_NESTING, TOO_DEEP

# The innermost op may add attribute dictionaries; the Program's reader holds the exact limit.
_MAX_BRACES = MAX_NESTING + 16
# Generic form opens a parenthesis for each region, which leaves as many again for types.
_MAX_OTHER_BRACKETS = 2 * MAX_NESTING

_BLOCK_SIZE = 1 << 20
_STRIDE = 256
_COMMENT = b"\x01"
# Pairs of bytes that look like a quote or a bracket but are none, or that start a comment.
_DIGRAPHS = {b"\\\\": b"", b'\\"': b"", b"//": _COMMENT, b"->": b"", b"<=": b""}
_FILLER = bytes(set(range(256)) - set(b'{}()[]<>"\n' + _COMMENT))
_ALL_AS_PARENTHESES = bytes.maketrans(b"[<]>", b"(())")
_QUOTED = rb'"[^"\n]*"|\x01[^\n]*'
_TOKEN = rb'"(?:[^"\\\n]++|\\.)*+"|//[^\n]*|->|<=|([{}()\[\]<>])'


class TooDeep(NamedTuple):
    offset: int
    message: str


def find_too_deep(text: bytes | mmap) -> TooDeep | None:
    """The first bracket that passes a limit."""
    if not _may_be_too_deep(_brackets(text)):
        return None
    braces = others = 0
    for token in re.finditer(_TOKEN, text):
        bracket = token[1]
        if bracket is None:
            continue
        step = 1 if bracket in b"{([<" else -1
        if bracket in b"{}":
            braces = max(braces + step, 0)
        else:
            others = max(others + step, 0)
        if braces > _MAX_BRACES:
            return TooDeep(token.start(), TOO_DEEP)
        if others > _MAX_OTHER_BRACKETS:
            message = f"brackets are nested more than {_MAX_OTHER_BRACKETS} deep"
            return TooDeep(token.start(), message)
    return None


def leaves_braces_open(text: bytes | mmap) -> bool:
    brackets = _brackets(text)
    return brackets.count(b"{") > brackets.count(b"}")


def _may_be_too_deep(brackets: bytes) -> bool:
    """An upper bound on the depth: within each run, all opening brackets are taken first."""
    braces = others = 0
    for start in range(0, len(brackets), _STRIDE):
        run = brackets[start : start + _STRIDE]
        braces += run.count(b"{")
        others += run.count(b"(")
        if braces > _MAX_BRACES or others > _MAX_OTHER_BRACKETS:
            return True
        braces = max(braces - run.count(b"}"), 0)
        others = max(others - run.count(b")"), 0)
    return False


def _brackets(text: bytes | mmap) -> bytes:
    """The brackets outside strings and comments, as braces and parentheses."""
    skeleton = []
    for block in _blocks(text):
        for digraph, replacement in _DIGRAPHS.items():
            # Looking for one byte is ten times faster than looking for two.
            if digraph[0] in block and digraph[1] in block:
                block = block.replace(digraph, replacement)
        skeleton.append(block.translate(None, _FILLER))
    unquoted = re.sub(_QUOTED, b"", b"".join(skeleton))
    return unquoted.translate(_ALL_AS_PARENTHESES, b'\n"')


def _blocks(text: bytes | mmap) -> Iterator[bytes]:
    """The text in pieces, so that weights are never held whole. No cut splits a digraph."""
    start = 0
    while start < len(text):
        end = start + _BLOCK_SIZE
        while end < len(text) and text[end - 1] in b"\\/-<":
            end += 1
        yield text[start:end]
        start = end
