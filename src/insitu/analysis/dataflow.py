"""Which value lies in which operand's buffer, as planning sees a function.

The Program says that for each op alone. Planning knows more: what a call does, or that a transpose
may be a view. It keeps all that here, in tables that are named after the fields of the nodes.

Invariant: past this point, stages ask these tables and not the nodes. A stage that changes one
returns a new Dataflow, with a copy of that table.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.program.chains import Step
from insitu.program.nodes import Block, Function, Op, Operand, Origin, Ownership, Value
from insitu.program.types import BufferType
from insitu.program.views import View
from insitu.support.options import Options


class Handed(NamedTuple):
    """What a callee promises of a result that is not just one of its arguments."""

    type: BufferType
    ownership: Ownership
    may_be_new: bool  # it may be a buffer that the callee allocates


@dataclass(frozen=True, slots=True)
class Dataflow:
    function: Function
    ops: Sequence[Op]  # in order of `start`, with those that planning adds
    values: Sequence[Value]  # in order of `point`
    # The value whose buffer each operand uses if it is in place. One that needs none is left out.
    value: Mapping[Operand, Value]
    targets: Mapping[Operand, Sequence[Value]]
    uses: Mapping[Value, Sequence[Operand]]
    source: Mapping[Value, Operand | None]
    view: Mapping[Value, View | None]
    reads: Set[Operand]
    writes: Set[Operand]
    read_only: Set[Value]
    # These have an entry only where there is something to say.
    incoming: Mapping[Value, Sequence[Operand]]
    alias_group: Mapping[Value, Value]
    demand: Mapping[Operand, BufferType]
    pinned: Mapping[Operand, Op]
    handed: Mapping[Value, Handed] = field(default_factory=dict)
    # Where coalescing has pointed an operand at other memory, the value that it had before.
    replaced: Mapping[Operand, Value] = field(default_factory=dict)
    blocks: Mapping[Block, Sequence[Op]] = field(default_factory=dict)  # those that have added ops

    def named(self, operand: Operand) -> Value:
        """The value whose contents the operand stands for."""
        return self.replaced.get(operand) or self.value[operand]

    def links(self, through: Callable[[Value, Operand], bool]) -> Step:
        """From a value to the one that it lies in, wherever `through` allows that."""

        def step(value: Value) -> Value | None:
            source = self.source.get(value)
            return self.value[source] if source and through(value, source) else None

        return step


def as_read(
    function: Function, ops: Sequence[Op], values: Sequence[Value], options: Options
) -> Dataflow:
    """The tables say just what the nodes do."""
    operands = [operand for op in ops for operand in op.operands]
    read_only = {value for value in values if value.read_only}
    for argument in function.blocks[0].arguments if function.blocks else ():
        is_parameter = argument.origin is Origin.ARGUMENT
        if is_parameter and not function.is_writable(argument.index, donate=options.donate):
            read_only.add(argument)
    return Dataflow(
        function,
        ops,
        values,
        value={operand: operand.value for operand in operands},
        targets={operand: operand.targets for operand in operands},
        uses={value: value.uses for value in values},
        source={value: value.source for value in values},
        view={value: value.view for value in values},
        reads={operand for operand in operands if operand.reads},
        writes={operand for operand in operands if operand.writes},
        read_only=read_only,
        incoming={value: value.incoming for value in values if value.incoming},
        alias_group={value: value.alias_group for value in values if value.alias_group},
        demand={operand: operand.demand for operand in operands if operand.demand},
        pinned=function.pinned,
    )
