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

Written = dict[tuple[str, str], int]
"""By the names of an op and a property, where in the text the pair first stands."""

# These only permit an optimisation, so the program is right without them.
_PERMISSIONS = {"fastmath", "nonNeg", "invariant"}

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ANY_PROPERTIES = re.compile(rb"<\s*+\{")
# Comments and strings are matched only to be skipped. The last group is short, flat properties.
_OP = re.compile(
    rb'//[^\n]*+|"([a-zA-Z_][\w.$]*+)"\s*+\([^()]*+\)\s*+(?:\[[^\]]*+\]\s*+)?<\s*+\{'
    rb'(?=((?:[^{}"/]|"\w{0,40}+"){0,400}+\})?)|' + _STRING
)
_TOKEN = re.compile(rb"//[^\n]*+|->|[<>]=|[<>(){}\[\],]|[a-zA-Z_][\w.$]*+|" + _STRING)


def written_properties(text: bytes | mmap) -> Written:
    written: Written = {}
    seen = set()
    for found in _OP.finditer(text) if _ANY_PROPERTIES.search(text) else ():
        name, flat = pair = found.groups()
        if name and (flat is None or pair not in seen):
            seen.add(pair)
            for key in _keys(text, found.end()):
                written.setdefault((name.decode(), key), found.start())
    return written


def first_lost(module: IrModule, written: Written) -> tuple[str, str] | None:
    """An op and a property that matters, which the text has and its parsed module has not."""
    context, ir = module.context, bindings_of(module)
    doubtful: dict[str, set[str]] = {}
    for name, key in written:
        may_be_lost = key not in _PERMISSIONS and context.is_registered_operation(name)
        if may_be_lost and not _checks_property(context, name, key):
            doubtful.setdefault(name, set()).add(key)

    def acquit(op: IrOperation) -> Any:
        if keys := doubtful.get(op.name):
            keys -= {key for key in keys if key in op.attributes}
            if not keys:
                del doubtful[op.name]
        return ir.WalkResult.ADVANCE if doubtful else ir.WalkResult.INTERRUPT

    if doubtful:  # A property that takes any attribute passes no check, but it shows on its op.
        module.operation.walk(acquit, ir.WalkOrder.PRE_ORDER)
    return next(((name, key) for name, key in written if key in doubtful.get(name, ())), None)


def _keys(text: bytes | mmap, start: int) -> Iterator[str]:
    """Those of the dictionary that opens just before `start`."""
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
    """Whether the op objects to a senseless value. The stray bracket keeps the verifier away."""
    ir = bindings_of(context)
    try:
        ir.Module.parse(f'"{name}"() <{{"{key}" = distinct[0]<>}}> : () -> () ]', context)
    except ir.MLIRError as error:
        return any("invalid properties" in each.message for each in error.error_diagnostics)
    return False
