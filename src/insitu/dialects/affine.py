"""affine: loops and branches that carry tensors."""

from insitu.dialects.common import (
    describe_counted_loop,
    describe_if,
    describe_yield,
    lower_region_op,
    lower_yield,
)
from insitu.dialects.declare import model
from insitu.program.nodes import Op
from insitu.read.reader import Reader


def describe_for(op: Op, reader: Reader) -> None:
    describe_counted_loop(op, reader)
    op.step = int(op.anchor.attributes["step"].value)


model("affine.for", describe=describe_for)(lower_region_op)
model("affine.if", describe=describe_if)(lower_region_op)
model("affine.yield", describe=describe_yield, steers=True)(lower_yield)
