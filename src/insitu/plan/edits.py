"""The edits that turn a function on tensors into one on memrefs.

Invariant: with no edit, an op works in the buffers of the values that it names, an edge lends what
it passes, and nothing is allocated, copied or freed. Each edit is one departure from that, `at` one
node.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, get_args, get_origin

from insitu.analysis.dataflow import Recipe
from insitu.coalesce.obstacles import Obstacle
from insitu.memory.lifetimes import Position
from insitu.memory.storage import (
    Deliver,
    Draw,
    Home,
    Lease,
    Lend,
    Pool,
    Pop,
    Slot,
    Storage,
    Supply,
)
from insitu.program import views
from insitu.program.formulas import Size
from insitu.program.nodes import Block, Buffer, Op, Operand, Order, Ownership, Reason, Splat, Value
from insitu.program.types import BufferType, TensorType
from insitu.support.bindings import IrValue


class Reorder(NamedTuple):
    """The block's ops get this order before any other edit. The Program was read in it."""

    at: Block
    order: Order


class Use(NamedTuple):
    """The operand takes the memref of `value`, and not that of the value which it names."""

    at: Operand
    value: Value
    is_candidate: bool  # Otherwise `value` has the same elements.
    ahead_of: Operand | None = None  # the destination that would be written only later


class Alloc(NamedTuple):
    """The operand gets a new buffer."""

    at: Operand
    tensor: TensorType
    type: BufferType
    reason: Reason | None  # None if the op needs a new buffer in any case
    part: Value | None  # The buffer is only for this window, which the op takes first.
    sizes: Sequence[IrValue] | None  # its dynamic sizes, unless the old memref tells them
    reuses: Buffer | None = None  # Its memory is that of this dead buffer,
    storage: Storage | None = None  # or lies in this,
    offset: Size = 0  # at so many bytes.


class Copy(NamedTuple):
    """The operand's new buffer gets the contents of its old one."""

    at: Operand
    tensor: TensorType
    reason: Reason | None


class CopyInto(NamedTuple):
    """The operand is copied to its window of the op's destination."""

    at: Operand
    tensor: TensorType
    obstacle: Obstacle  # why it was not built there
    reason: Reason | None  # why a candidate was refused, or an op on the way left its place


class Fill(NamedTuple):
    """The operand's buffer, or the window that it is inserted in, is filled with its scalar."""

    at: Operand
    splat: Splat


class Overwrite(NamedTuple):
    """A claim: the updates from here on have covered all of the tensor once they reach `last`."""

    at: Operand
    last: Value
    splat: Splat | None  # which is then this splat


class View(NamedTuple):
    """The op does not run. Its result is this view of its first operand."""

    at: Op
    view: views.View


class Fold(NamedTuple):
    """The op does not run. Its result is a new constant."""

    at: Op
    recipe: Recipe


class Free(NamedTuple):
    at: Position
    buffer: Buffer
    type: BufferType
    keeps_memory: bool  # The buffer ends, but its memory is in a storage or will be reused.


class Defer(NamedTuple):
    """A path may leave the buffer to the return, and its frees do nothing where it is gone."""

    at: Buffer
    type: BufferType
    is_on_heap: bool  # Otherwise it lies in a storage, and nothing needs doing.


class Move(NamedTuple):
    """An edge hands the operand's buffer on, and with it the duty to free that."""

    at: Operand
    buffer: Buffer


class CloneIfUnowned(NamedTuple):
    """A Move that passes a copy, of this type, if the buffer is not owned at run time."""

    at: Operand
    tensor: TensorType
    reason: Reason
    buffer: Buffer
    type: BufferType


class Own(NamedTuple):
    """The phi or call result owns its buffer: always, or whenever an i1 beside it says so."""

    at: Value
    ownership: Ownership


class Spare(NamedTuple):
    """An op that stays on tensors must leave the operand's buffer as it is."""

    at: Operand
    reason: Reason | None


class Drop(NamedTuple):
    """The operand needs no memref, since its op does not run or is answered without one."""

    at: Operand


class Omit(NamedTuple):
    """The op is left out, and its results get no buffer."""

    at: Op


class Skip(NamedTuple):
    """The op would only copy its operand onto itself, so it does not run."""

    at: Op


class FillBorder(NamedTuple):
    """A pad fills only around its source, which may lie in the result already."""

    at: Op


class AssertApart(NamedTuple):
    """A slice that is written in place tests at run time that no stride is 0."""

    at: Op


class Forgo(NamedTuple):
    """One of the input's frees is left out, since all that it may get has a lease."""

    at: Op


class Disown(NamedTuple):
    """Likewise, the exits do not release this memref of the input."""

    at: IrValue


OfInputs = Lease | Forgo | Disown
OfMemory = Storage | Use | Alloc | Copy | Fill | View | CopyInto | Move | CloneIfUnowned | Free
OfPools = Slot | Pool | Draw | Pop
OfCalls = Supply | Lend | Deliver
OfOps = Reorder | Omit | Skip | Fold | FillBorder | AssertApart
Edit = OfInputs | OfMemory | Defer | OfPools | OfCalls | OfOps | Overwrite | Own | Spare | Drop

_SEVERAL_AT_A_NODE = frozenset([Free, Storage, Slot, Pool, Lend, Lease])
_NONE: Mapping[Any, Any] = {}


class Edits:
    """A function's edits: each kind of them, by the node that it is at."""

    # Most functions have few kinds, so the tables of the others are shared.
    reorders: Mapping[Block, Reorder] = _NONE
    storages: Mapping[Op | Block | None, list[Storage]] = _NONE
    pops: Mapping[Block, Pop] = _NONE
    slots: Mapping[Block | Op, list[Slot]] = _NONE
    pools: Mapping[Block | Op, list[Pool]] = _NONE
    uses: Mapping[Operand, Use] = _NONE
    allocs: Mapping[Operand, Alloc] = _NONE
    supplies: Mapping[Value, Supply] = _NONE
    lends: Mapping[Op, list[Lend]] = _NONE
    leases: Mapping[Op | Operand, list[Lease]] = _NONE
    forgone: Mapping[Op, Forgo] = _NONE
    disowned: Mapping[IrValue, Disown] = _NONE
    draws: Mapping[Buffer, Draw] = _NONE
    copies: Mapping[Operand, Copy] = _NONE
    fills: Mapping[Operand, Fill] = _NONE
    overwrites: Mapping[Operand, Overwrite] = _NONE
    views: Mapping[Op, View] = _NONE
    folds: Mapping[Op, Fold] = _NONE
    insertions: Mapping[Operand, CopyInto] = _NONE
    deliveries: Mapping[Operand, Deliver] = _NONE
    moves: Mapping[Operand, Move] = _NONE
    clones: Mapping[Operand, CloneIfUnowned] = _NONE
    frees: Mapping[Position, list[Free]] = _NONE
    deferred: Mapping[Buffer, Defer] = _NONE
    owners: Mapping[Value, Own] = _NONE
    spared: Mapping[Operand, Spare] = _NONE
    dropped: Mapping[Operand, Drop] = _NONE
    omitted: Mapping[Op, Omit] = _NONE
    skipped: Mapping[Op, Skip] = _NONE
    borders: Mapping[Op, FillBorder] = _NONE
    assertions: Mapping[Op, AssertApart] = _NONE

    def __init__(self, edits: Iterable[Edit]) -> None:
        tables: defaultdict[type, dict[Any, Any]] = defaultdict(dict)
        for edit in edits:
            if type(edit) in _SEVERAL_AT_A_NODE:
                tables[type(edit)].setdefault(edit.at, []).append(edit)
            else:
                tables[type(edit)][edit.at] = edit
        for kind, table in tables.items():
            setattr(self, _TABLES[kind], table)

    def __iter__(self) -> Iterator[Edit]:
        for name in _TABLES.values():
            for found in getattr(self, name).values():
                yield from found if isinstance(found, list) else [found]

    @property
    def arenas(self) -> list[Storage]:
        """The rows of bytes that last for the whole function, one for each memory space."""
        return [s for s in self.storages.get(None, ()) if not s.is_result]

    @property
    def arena(self) -> Storage | None:
        """That of the default memory space."""
        return next((arena for arena in self.arenas if arena.type.space is None), None)

    @cached_property
    def pool_of(self) -> Mapping[Buffer, Pool]:
        pools = (pool for listed in self.pools.values() for pool in listed)
        return {member: pool for pool in pools for member in pool.members}

    def home_of(self, buffer: Buffer) -> Home | None:
        """Where it lies, if that is one place in a storage."""
        if not isinstance(buffer, Operand):
            return self.supplies[buffer].home if buffer in self.supplies else None
        alloc = self.allocs.get(buffer)
        return Home(alloc.storage, alloc.offset) if alloc and alloc.storage else None

    def value_of(self, operand: Operand) -> Value:
        """The value whose memref the operand works in, or is copied from."""
        use = self.uses.get(operand)
        return operand.value if use is None else use.value

    def is_in_place(self, operand: Operand) -> bool:
        return not (operand in self.allocs or operand in self.spared or operand in self.dropped)

    def keeps_buffer(self, operand: Operand) -> bool:
        """Whether it is in place in the buffer of the tensor that it names."""
        use = self.uses.get(operand)
        is_elsewhere = use is not None and (use.is_candidate or use.value.ir is None)
        return self.is_in_place(operand) and not is_elsewhere

    def ownership(self, buffer: Buffer) -> Ownership:
        if isinstance(buffer, Operand):
            return Ownership.ALWAYS
        return self.owners[buffer].ownership if buffer in self.owners else Ownership.NEVER


def _kind_in(table: Any) -> Any:
    _, entry = get_args(table)
    return get_args(entry)[0] if get_origin(entry) is list else entry


_TABLES = {_kind_in(table): name for name, table in Edits.__annotations__.items()}
