"""Which value lies in which operand's buffer, as planning sees a function.

The Program says that for each op alone. Planning knows more: what a call does, or that a transpose
may be a view. It keeps all that here, in tables that are named after the fields of the nodes.

Invariant: past this point, stages ask these tables and not the nodes. A stage that changes one
returns a new Dataflow, with a copy of that table.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import field
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from insitu.program.chains import Step
from insitu.program.nodes import Block, Function, Op, Operand, Ownership, Value
from insitu.program.rearrangements import Rearrangement
from insitu.program.types import BufferType
from insitu.program.views import View
from insitu.support.records import record

Node = TypeVar("Node")
Item = TypeVar("Item")


class Overlay(dict[Node, Item]):
    """One field of the nodes, as planning has changed it. It holds only the changes.

    Index it, and never use `get` or `in`: only indexing falls back on the node.
    """

    __slots__ = ("__missing__",)
    __missing__: Callable[[Node], Item]

    @staticmethod
    def of(field_name: str) -> "Overlay[Any, Any]":
        empty: Overlay[Any, Any] = Overlay()
        empty.__missing__ = attrgetter(field_name)
        return empty

    def plus(self, changes: Mapping[Node, Item]) -> "Overlay[Node, Item]":
        changed = Overlay({**self, **changes})
        changed.__missing__ = self.__missing__
        return changed


class Handed(NamedTuple):
    """What a callee promises of a result that is not just one of its arguments."""

    type: BufferType
    ownership: Ownership
    may_be_new: bool  # it may be a buffer that the callee allocates


class Recipe(NamedTuple):
    """How a new constant is made from one of the input's."""

    constant: Op
    steps: tuple[Rearrangement, ...]

    def key(self, folded: Op) -> Hashable:
        """Equal for two ops whose new constants are."""
        return self.constant.detail, self.steps, folded.results[0].type


@record
class Dataflow:
    function: Function
    ops: Sequence[Op]  # in order of `start`, with those that planning adds
    values: Sequence[Value]  # in order of `point`
    # The value whose buffer each operand uses if it is in place. One that needs none is left out.
    value: Mapping[Operand, Value]
    targets: Overlay[Operand, Sequence[Value]]
    uses: Overlay[Value, Sequence[Operand]]
    source: Overlay[Value, Operand | None]
    view: Overlay[Value, View | None]
    reads: Overlay[Operand, bool]
    writes: Set[Operand]
    read_only: Set[Value]
    # These have an entry only where there is something to say.
    incoming: Mapping[Value, Sequence[Operand]]
    alias_group: Mapping[Value, Value]
    demand: Mapping[Operand, BufferType]
    pinned: Mapping[Operand, Op]
    handed: Mapping[Value, Handed]
    # Where coalescing has pointed an operand at other memory, the value that it had before.
    replaced: Mapping[Operand, Value]
    added: Sequence[Op] = ()  # each after those that it uses
    blocks: Mapping[Block, Sequence[Op]] = field(default_factory=dict)  # those that have added ops
    # The ops that run at compile time. Those with a recipe give a constant, and the others nothing.
    folded: Mapping[Op, Recipe | None] = field(default_factory=dict)

    def named(self, operand: Operand) -> Value:
        """The value whose contents the operand stands for."""
        return self.replaced.get(operand) or self.value[operand]

    def links(self, through: Callable[[Value, Operand], bool]) -> Step:
        """From a value to the one that it lies in, wherever `through` allows that."""

        def step(value: Value) -> Value | None:
            source = self.source[value]
            return self.value[source] if source and through(value, source) else None

        return step
