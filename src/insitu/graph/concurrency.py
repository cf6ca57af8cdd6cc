"""Regions that go on running after their op is done, and the tensors that they capture."""

from bisect import bisect_right

from insitu.errors import InsituError, Note
from insitu.graph.nodes import HIDDEN, Function, Op, Operand

DETACHED = ("async.execute", "omp.task", "omp.taskloop")
WAITS = ("async.await", "gpu.wait")


def hold_captured_tensors(function: Function, *, must_free: bool) -> None:
    """Such a region may read until it is waited for, so its captures last to the block's end."""
    for op in function.ops:
        if op.name not in DETACHED and not (op.name == "gpu.launch" and len(op.anchor.results)):
            continue
        first, end = (
            bisect_right(function.ops, t, key=lambda o: o.start) for t in (op.start, op.end)
        )
        inner = (operand for nested in function.ops[first:end] for operand in nested.operands)
        captured = {o.value: None for o in inner if o.value.tick < op.start and o.index != HIDDEN}
        last = op.block.ops[-1]
        for value in captured:
            if last.edges and not last.regions and not last.results and _is_waited_for(op):
                last.operands.append(held := Operand(last, HIDDEN, value))
                value.uses.append(held)
            elif must_free:
                raise InsituError(
                    f"'{op.name}' captures a tensor and may still be running when that is freed",
                    op.place,
                    [Note("wait for it in the same block, or pass it a memref")],
                )
            else:
                value.escapes = True


def _is_waited_for(op: Op) -> bool:
    users = (use.owner.operation for result in op.anchor.results for use in result.uses)
    return any(
        user.name in WAITS
        and user.block == op.block.ir
        and (user.name != "gpu.wait" or not len(user.results))
        for user in users
    )
