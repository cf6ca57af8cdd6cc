"""Declares the destination-passing ops of other projects' dialects, which have a form on memrefs.

Their dialect may be unregistered, so no model looks at a property, and no verifier has seen the op.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from insitu.dialects.common import retype
from insitu.dialects.declare import Op, Reader, Role, declare, model
from insitu.program.models import overwrite, update
from insitu.program.nodes import Operand
from insitu.program.side_effects import Writes

# Whether the op replaces every element of this output, and looks at no old one.
Overwrites = Callable[[Operand], bool]
_TRAITS: dict[str, Any] = {"foreign": True, "movable": True}


def destination_ops(
    names: str, writes: int | Writes = Writes.OUTS, overwrites: Overwrites = lambda _: False
) -> None:
    """Each result lies in one of the last tensor operands, in order. The others are only read.

    `writes` says which operands the form on memrefs writes.
    """
    describe = partial(_describe, overwrites)
    model(names, None, describe, role=Role.ACCESS, writes=writes, **_TRAITS)(retype)


def scalar_yield(name: str) -> None:
    """Declares the terminator of the bodies of such ops."""
    declare(name, Role.TERMINATE, **_TRAITS)


def is_scan_output(output: Operand) -> bool:
    """Whether it is a scan's output, which is overwritten, and not the accumulator after that.

    The accumulator may start the scan, and keeps its value along an axis of size 1.
    """
    return output.index == 1 and output.op.arity == 3


def _describe(overwrites: Overwrites, op: Op, reader: Reader) -> None:
    outputs = op.operands[-len(op.results) :] if op.results else []
    fits = [output.value.type.plain for output in outputs] == [r.type.plain for r in op.results]
    if not fits or any(region[0].arguments for region in op.regions):
        reader.leave_on_tensors(op)  # It is not the op that we know by this name.
        return
    for output, result in zip(outputs, op.results, strict=True):
        reader.apply_effect(output, (overwrite if overwrites(output) else update)(result.index))
