"""What one attempt at placing a function has taught the next. `insitu.plan` finds them.

Coalescing runs before the conflict test, so it cannot know which operands will leave their place:

    %patched = tensor.insert %x into %constant[%i]            // turns out to need a copy
    tensor.insert_slice %patched into %t[4] [4] [1]           // which could go straight to %t

Nor can it know when each buffer will be in use, or what the peak will be.

Invariant: a lesson only changes what is proposed. Each proposal is tested like any other.
"""

from collections.abc import Mapping
from typing import NamedTuple

from insitu.program.nodes import Operand, Reason, Value


class Gift(NamedTuple):
    """A donated argument, for an operand on the way to a result to work in."""

    argument: Value
    result: int
    reason: Reason | None  # why the operand has to leave its place in any case


class Lessons(NamedTuple):
    # Operands to treat as fresh: those that had to leave their place, each with its reason, and
    # destinations that nothing reads, whose place is worth less than another.
    movable: Mapping[Operand, Reason | None] = {}
    stays: frozenset[Operand] = frozenset()  # such destinations for which no other place was found
    refused: Mapping[Operand, Reason] = {}  # the tensors that could not be built where they go
    copied: frozenset[Operand] = frozenset()  # and those that would raise the peak there
    gifts: Mapping[Operand, Gift] = {}
    reserved: frozenset[Value] = frozenset()  # the arguments that no temporary is to take
