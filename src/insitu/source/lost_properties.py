"""Finds the properties in generic text that the parser would drop without a word.

    "arith.addf"(%a, %b) <{roundingmode = 1 : i32}> : (f32, f32) -> f32

MLIR 24 has that property. MLIR 22 knows the op, so it takes the properties that it expects and
ignores the rest: the sum would be rounded in another way.
"""

import re
from collections.abc import Iterator
from mmap import mmap
from typing import Any

from insitu.support.bindings import IrModule, IrOperation, bindings_of

Offsets = dict[tuple[str, str], int]
"""For each op name and property name in a text, the offset where the pair first stands."""

# These only permit an optimisation, so the program is right without them.
_PERMISSIONS = {"fastmath", "nonNeg", "invariant"}

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ANY_PROPERTIES = re.compile(rb"<\s*+\{")
# A generic op, up to the `<{` of its properties. Group 1 is its name. Group 2 is the text of the
# properties if they are short and hold no dictionary, so that a repeat need not be scanned again.
# Comments and strings are matched only to be skipped.
_OP = re.compile(
    rb'//[^\n]*+|"([a-zA-Z_][\w.$]*+)"\s*+\([^()]*+\)\s*+(?:\[[^\]]*+\]\s*+)?<\s*+\{'
    rb'(?=((?:[^{}"/]|"\w{0,40}+"){0,400}+\})?)|' + _STRING
)
_TOKEN = re.compile(rb"//[^\n]*+|->|[<>]=|[<>(){}\[\],]|[a-zA-Z_][\w.$]*+|" + _STRING)


def written_properties(text: bytes | mmap) -> Offsets:
    if not _ANY_PROPERTIES.search(text):
        return {}
    written: Offsets = {}
    seen = set()
    for found in _OP.finditer(text):
        name, flat = pair = found.groups()
        if name and (flat is None or pair not in seen):
            seen.add(pair)
            for key in _keys(text, found.end()):
                written.setdefault((name.decode(), key), found.start())
    return written


def first_lost(module: IrModule, written: Offsets) -> tuple[str, str] | None:
    """The first op name and property that the text has and the parsed module has lost."""
    context, ir = module.context, bindings_of(module)
    doubtful: dict[str, set[str]] = {}
    for name, key in written:
        may_be_lost = key not in _PERMISSIONS and context.is_registered_operation(name)
        if may_be_lost and not _checks_property(context, name, key):
            doubtful.setdefault(name, set()).add(key)

    def clear_doubts(op: IrOperation) -> Any:
        if keys := doubtful.get(op.name):
            keys -= {key for key in keys if key in op.attributes}
            if not keys:
                del doubtful[op.name]
        return ir.WalkResult.ADVANCE if doubtful else ir.WalkResult.INTERRUPT

    # A property that takes any attribute fails no probe, but then it is found on a parsed op.
    if doubtful:
        module.operation.walk(clear_doubts, ir.WalkOrder.PRE_ORDER)
    return next(((name, key) for name, key in written if key in doubtful.get(name, ())), None)


def _keys(text: bytes | mmap, start: int) -> Iterator[str]:
    """The keys of the dictionary that opens just before `start`."""
    depth, is_key = 0, True
    for found in _TOKEN.finditer(text, start):
        token = text[found.start() : min(found.end(), found.start() + 200)]
        if token.startswith(b"//"):
            continue
        if token in b"<({[":
            depth += 1
        elif token in b">)}]":
            depth -= 1
        elif is_key:
            yield token.strip(b'"').decode(errors="replace")
        if depth < 0:
            return
        is_key = token == b"," and depth == 0


def _checks_property(context: Any, name: str, key: str) -> bool:
    """Whether MLIR knows the property: if so, it objects to this probe's senseless value.

    The stray bracket makes the parse fail in any case, so that the verifier never runs.
    """
    ir = bindings_of(context)
    try:
        ir.Module.parse(f'"{name}"() <{{"{key}" = distinct[0]<>}}> : () -> () ]', context)
    except ir.MLIRError as error:
        return any("invalid properties" in each.message for each in error.error_diagnostics)
    return False
