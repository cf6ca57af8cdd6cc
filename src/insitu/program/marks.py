"""Marks: the attributes that a user has put on an op, for a later pass to find.

The bindings do not tell them from the op's own, so its traits list those. Any other is a mark.
"""

from insitu.program.models import traits_of
from insitu.program.nodes import Op
from insitu.support.bindings import IrAttribute

SEGMENTS = "operandSegmentSizes"


def marks_of(op: Op) -> dict[str, IrAttribute]:
    """A `library_call` is one too: it asks for another routine in the op's place."""
    if op.ir is None or not len(attributes := op.ir.attributes):
        return {}
    own = [SEGMENTS, *traits_of(op.name).own_attributes.split()]
    return {name: attributes[name] for name in attributes.keys() if name not in own}  # noqa: SIM118
