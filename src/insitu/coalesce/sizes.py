"""Answers a `tensor.dim` from the sizes that its tensor was made with.

    %e = tensor.empty(%n)
    %size = tensor.dim %e, %c0    // is %n, so this alone does not make %e a buffer

The reader has found those ops. Here they lose their operand, so that no later stage sees a use.
"""

from dataclasses import replace

from insitu.analysis.dataflow import Dataflow
from insitu.support.options import Options


def fold_sizes(flow: Dataflow, options: Options) -> Dataflow:
    if not (options.recompute_fills and flow.function.size_queries):
        return flow
    value = dict(flow.value)
    asked = {value.pop(op.operands[0]) for op in flow.function.size_queries}
    uses = {tensor: [use for use in flow.uses[tensor] if use in value] for tensor in asked}
    return replace(flow, value=value, uses=flow.uses.plus(uses))
