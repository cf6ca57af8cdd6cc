"""Lists a function's copies: the plan's edits that copy, and the ops that are copies themselves."""

from typing import NamedTuple

from insitu.memory.storage import Deliver, Delivery
from insitu.plan import edits
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Op, Operand
from insitu.program.types import TensorType


class Spelled(NamedTuple):
    """An op of the input that only copies this operand."""

    at: Operand
    tensor: TensorType


class Delivered(NamedTuple):
    """A result that has to be copied to its out param."""

    at: Operand
    tensor: TensorType
    edit: Deliver


Copy = edits.Copy | edits.CloneIfUnowned | edits.CopyInto | Spelled | Delivered


def condition_of(copy: Copy) -> str | None:
    """What decides at run time whether it is made."""
    if isinstance(copy, Delivered) and copy.edit.delivery is Delivery.COPY_UNLESS_THERE:
        return "unless it is there already"
    return "if not owned at run time" if isinstance(copy, edits.CloneIfUnowned) else None


def operand_of(copy: Copy) -> Operand:
    return own_operand(copy.at)


def own_operand(at: Operand) -> Operand:
    """The program's own operand that an added op works for, ahead of its turn."""
    uses = at.op.results[0].uses if at.op.ir is None else ()
    return uses[0] if uses else at


def copies_in(plan: FunctionPlan) -> list[Copy]:
    """In program order."""
    kinds = (plan.edits.copies, plan.edits.clones, plan.edits.insertions)
    idle = (plan.edits.views, plan.edits.skipped, plan.edits.folds, plan.edits.omitted)
    copies: list[Copy] = []
    for op in plan.ops:
        copies += [kind[operand] for operand in op.operands for kind in kinds if operand in kind]
        if _is_copy(op) and not any(op in kind for kind in idle):
            copies.append(Spelled(op.operands[0], op.results[0].type))
        for deliver in filter(None, map(plan.edits.deliveries.get, op.operands)):
            if deliver.delivery is not Delivery.THERE:
                copies.append(Delivered(deliver.at, deliver.at.value.type, deliver))
    return copies


def _is_copy(op: Op) -> bool:
    if op.permutes is None:
        return op.model.traits.copies and op.destination is not None
    return op.operands[0].indexing == op.operands[1].indexing
