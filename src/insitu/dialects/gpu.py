"""gpu: device functions, kernels and their launches."""

from insitu.calls.signatures import boundary_layout
from insitu.dialects.control_like import return_like
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.dialects.function_like import function_like, module_like
from insitu.program.marks import SEGMENTS
from insitu.program.nodes import HIDDEN
from insitu.program.side_effects import Writes
from insitu.program.traits import Timing
from insitu.support.bindings import IrOperation, items


def is_kernel(function: IrOperation) -> bool:
    return "gpu.kernel" in function.attributes or "kernel" in function.attributes


declare("gpu.block_dim gpu.block_id gpu.global_id gpu.grid_dim gpu.thread_id", Role.NONE)
declare("gpu.lane_id gpu.printf gpu.subgroup_id gpu.subgroup_size", Role.NONE)
declare("gpu.terminator gpu.yield", Role.TERMINATE)
declare("gpu.launch", timing=Timing.LAUNCH)
declare("gpu.wait", timing=Timing.JOINS)
declare("gpu.warp_execute_on_lane_0", timing=Timing.SYNCHRONOUS)
declare("gpu.module gpu.func gpu.launch gpu.warp_execute_on_lane_0", on_gpu=lambda op: True)
declare("gpu.launch gpu.warp_execute_on_lane_0", has_stack=True)
declare("gpu.func", is_kernel=is_kernel)
declare("gpu.launch_func", Role.UNKNOWN, Writes.ALL, may_stop=True, at_boundary=True, foreign=True)

module_like("gpu.module")
function_like("gpu.func", has_stack=True)
return_like("gpu.return")


def describe_launch(op: Op, reader: Reader) -> None:
    """A kernel only reads its tensors, and takes them as any public function does."""
    has_stream = items(op.anchor.attributes[SEGMENTS])[-1]
    if op.operands and (has_stream or len(op.anchor.results)):
        problem = "an asynchronous kernel may still be running when its tensors are freed"
        raise reader.error(op, problem, "launch it synchronously, or pass it memrefs")
    for operand in op.operands:
        operand.demand = boundary_layout(operand.value.type, reader.options)


@model("gpu.launch_func", describe=describe_launch)
def lower_launch(op: Op, b: Rewriter) -> None:
    for operand in op.operands:
        if operand.index != HIDDEN:
            op.anchor.operands[operand.index] = b.cast(b.buffer(operand), b.plan.demands[operand])
    b.keep()
