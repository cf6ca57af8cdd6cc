"""What an op does apart from its tensors: to memrefs, to other memory, and to the run itself.

The dialects declare this for the ops that are known. Any other may read, write, keep and free
whatever memory it can reach, and may stop the program.
"""

from enum import Enum, auto
from typing import NamedTuple

from insitu.support.bindings import IrOperation


class Role(Enum):
    """What an op does with addresses. One that its role does not account for escapes."""

    NONE = auto()
    INSPECT = auto()  # looks at sizes or addresses, and at no element
    COMPUTE = auto()  # each result may be any operand, or an address computed from it
    VIEW = auto()  # each result shows the operand of its number, under the same base pointer
    SHIFT = auto()  # likewise, but perhaps under another base pointer
    POINTER = auto()  # gives a memref's address as a number
    ACCESS = auto()  # reads its memrefs, and writes those in `SideEffects.writes`
    DEREFERENCE = auto()  # reads or writes through the pointer that is its last operand
    ALLOCATE = auto()  # on the heap
    REALLOCATE = auto()
    STACK = auto()
    FREE = auto()
    DECLARE = auto()  # a global
    GLOBAL = auto()  # gives a global's memref
    VARIABLE = auto()  # loads or stores a global tensor
    EXPOSE = auto()  # gives a tensor's buffer as a memref
    BORROW = auto()  # takes a tensor from a memref, or puts one there
    CONTROL = auto()  # passes its operands along the edges that its model gives it
    TERMINATE = auto()  # likewise, and ends its block
    RETURN = auto()
    CALL = auto()
    UNKNOWN = auto()


class Writes(Enum):
    OUTS = auto()  # the operands after the first segment
    ALL = auto()


class SideEffects(NamedTuple):
    role: Role
    writes: int | Writes | None = None  # which operand; -1 is the last
    may_stop: bool = False  # what comes after it may never run


WORST = SideEffects(Role.UNKNOWN, Writes.ALL, may_stop=True)
# Of an op that only a user's model describes. It touches no memory that it is not given.
DECLARED = SideEffects(Role.ACCESS, Writes.ALL)


_NEED_NO_ADDRESS = (Role.UNKNOWN, Role.CALL, Role.DEREFERENCE, Role.VARIABLE, Role.DECLARE)


def acts_unaided(effects: SideEffects) -> bool:
    """Whether the op has an effect even if it is given no memref."""
    return effects.may_stop or effects.role in _NEED_NO_ADDRESS


def is_written(op: IrOperation, effects: SideEffects, operand: int) -> bool:
    """Whether the op may write the memref that is this operand."""
    writes, attributes = effects.writes, op.attributes
    if effects.role is Role.BORROW and "writable" in attributes:
        return True  # Ops on the tensor may write it.
    if writes is Writes.OUTS and "operandSegmentSizes" in attributes:
        return bool(operand >= attributes["operandSegmentSizes"][0])
    if isinstance(writes, int) and writes < 0:
        writes += len(op.operands)
    return isinstance(writes, Writes) or operand == writes
