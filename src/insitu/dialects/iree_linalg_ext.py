"""iree_linalg_ext: the ops that IREE's front ends leave beside linalg."""

from insitu.dialects.foreign import destination_ops, is_scan_output, scalar_yield
from insitu.program.nodes import Operand


def sorts_inputs(output: Operand) -> bool:
    """Whether a sort has an input for each output. Older versions of IREE sort the outputs."""
    op = output.op
    return len(op.operands) == op.arity == 2 * len(op.results)


def has_no_mask(output: Operand) -> bool:
    """Where a gather's mask is off, the output keeps its elements."""
    return output.op.arity == 3


destination_ops("iree_linalg_ext.scatter iree_linalg_ext.map_store", writes=-1)
destination_ops("iree_linalg_ext.attention", writes=-1)
destination_ops("iree_linalg_ext.gather", writes=-1, overwrites=has_no_mask)
destination_ops("iree_linalg_ext.map_load", writes=-1, overwrites=lambda _: True)
destination_ops("iree_linalg_ext.sort", overwrites=sorts_inputs)
destination_ops("iree_linalg_ext.scan", overwrites=is_scan_output)
destination_ops("iree_linalg_ext.arg_compare iree_linalg_ext.fft iree_linalg_ext.topk")
scalar_yield("iree_linalg_ext.yield")
