"""Ops that stay on tensors."""

from insitu.dialects.declare import Op, Rewriter, model
from insitu.program.models import UNKNOWN
from insitu.program.nodes import HIDDEN, Origin


@model(UNKNOWN)
def lower_unknown(op: Op, b: Rewriter) -> None:
    b.keep()
    assert op.ir is not None
    shown = {o.value: o for o in op.operands if o.index == HIDDEN and o in b.edits.allocs}
    for operand in op.operands:
        value = operand.value
        if operand.index == HIDDEN or (value.origin is Origin.TENSOR and value not in shown):
            continue
        memref = b.buffer(shown.get(value, operand))
        op.ir.operands[operand.index] = b.value("bufferization.to_tensor", value.type.ir, memref)
