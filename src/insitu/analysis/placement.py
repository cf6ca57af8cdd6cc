"""The answer of the analysis: which operands get a new buffer, why, and with what contents.

Invariant: taking one more operand out of place is always safe, since a new buffer shares memory
with nothing. So a later stage may do that, on a copy, without asking the analysis again.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.problem import Problem
from insitu.program.nodes import Operand, Reason


class Start(Enum):
    """How a new buffer gets its contents, if it needs any."""

    COPY = auto()
    FILL = auto()


@dataclass
class Placement:
    problem: Problem
    flow: Dataflow  # the problem's, until candidates are withdrawn or ops are left out
    # The operands that are out of place. A refused candidate has the reason for its refusal.
    new: dict[Operand, Reason | None]
    starts: dict[Operand, Start | None]

    def copy(self) -> Self:
        """One that a later stage may change. It shares the problem and the dataflow."""
        copied = type(self)(**vars(self))
        copied.new, copied.starts = dict(self.new), dict(self.starts)
        return copied

    def leave_place(self, operand: Operand, reason: Reason | None) -> None:
        self.new[operand] = reason
        if operand not in self.flow.replaced:
            self.starts[operand] = start_for(operand, self.problem)
        elif operand in self.problem.contents.needed:  # It was to use a fill made ahead of time.
            self.starts[operand] = Start.FILL

    def allocates(self, operand: Operand) -> bool:
        """An op that stays on tensors is only told to leave its operand's buffer alone."""
        return operand in self.new and not operand.unbufferized

    def keeps_buffer(self, operand: Operand) -> bool:
        """Whether it is in place in the buffer of the value that it names."""
        return operand not in self.new and operand not in self.flow.replaced


def start_for(operand: Operand, problem: Problem) -> Start | None:
    """What a new buffer for the operand must start with. None if nothing looks at that.

    It speaks of this operand alone. To say that an op needs none of a tensor's contents, so that
    the views before it need no copy either, change `Dataflow.reads`.
    """
    value, contents, options = problem.flow.value[operand], problem.contents, problem.options
    is_early_copy = value.op is not None and value.op.ir is None and value.op.destination
    if operand.unbufferized or (value.ir is None and not (operand.on_memref or is_early_copy)):
        return None
    if options.private_copies:
        return Start.COPY
    if operand not in contents.needed or value in contents.undefined:
        return None
    if not options.recompute_fills:  # Upstream knows neither of the two savings below.
        return Start.COPY
    if operand.passes and operand.targets[0] not in contents.read:
        return None  # Its elements only become those of a result that nothing reads.
    return Start.FILL if value in contents.splats else Start.COPY
