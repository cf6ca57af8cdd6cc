"""What housing decides: memory that serves several buffers, one after another or side by side.

A buffer lies in a `Storage` at a fixed offset, its `Home`; or it takes turns with others in the
`Slot`s of a `Pool`; or it is allocated on its own. Most of these records become edits as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from insitu.program.formula_nodes import Size
from insitu.program.lengths import Length
from insitu.program.nodes import Block, Buffer, Op, Operand, Value
from insitu.program.types import BufferType, Mark
from insitu.support.bindings import IrOperation, IrType, IrValue, bindings_of
from insitu.support.options import Options
from insitu.support.records import record

Span = tuple[int, int]  # the points [start, end)

MIN_ALIGNMENT = 16  # enough for any scalar, whatever the options say


def alignment_of(options: Options) -> int:
    return max(options.buffer_alignment, MIN_ALIGNMENT)


def row_of_bytes(size: Size, space: Mark | None, beside: IrType | IrOperation) -> BufferType:
    """`beside` is anything of the same MLIR context."""
    byte = bindings_of(beside).IntegerType.get_signless(8, beside.context)
    return BufferType((size if isinstance(size, int) else None,), byte, space)


class Source(Enum):
    """Where a storage's memory comes from."""

    HEAP = auto()
    WORKSPACE = auto()  # a parameter
    OUT_PARAM = auto()
    RESULT = auto()  # like an out param, but allocated on entry and returned
    GLOBAL = auto()
    ITERATION = auto()  # each iteration of a parallel loop has its own part of `home`


@record
class Storage:
    """Memory that outlives the buffers in it."""

    # It is allocated before this loop and freed after it; or it lasts for one run of this body, or
    # for the whole function.
    at: Op | Block | None
    type: BufferType
    bytes: Size
    result: Buffer | None = None  # lies at the arena's start, so the caller frees the arena
    source: Source = Source.HEAP
    sizes: tuple[Size, ...] = ()  # an out param's shape, or the most trips of each counter
    home: "Home | None" = None

    @property
    def is_result(self) -> bool:
        """Whether it has a result's type, and is no row of bytes."""
        return self.source in (Source.OUT_PARAM, Source.RESULT)


class Homeless(Enum):
    """Why a buffer stays on the heap, and the way out."""

    SIZE = (
        "its size does not follow from the sizes of the arguments",
        "bound the size with affine.min, or use a tensor of the largest size",
    )
    GUARDED = ("a branch or assertion may be what keeps its size sensible", "use --workspace")
    TYPE = (
        "no bytes can be viewed as its type",
        "give it a ranked, strided type of plain elements",
    )
    ALIGNMENT = (
        "its vectors need more alignment than the arena has",
        "use shorter vectors, or raise buffer-alignment to the bytes of their last dimension",
    )
    UNENDING = (
        "nothing tells when it ends",
        "use it only in ops that insitu knows, and let no memref of it escape",
    )
    RETURNED = (
        "it may be returned as a new buffer",
        "use --out-params on functions that can take them",
    )
    UNSIZED = (
        "it is returned, and its exact sizes do not follow from the arguments",
        "inline the function, or return a tensor of the largest size and the sizes in use",
    )
    CALLED = (
        "it may be a buffer that a callee allocates",
        "call a function that can take out params",
    )
    CONCURRENT = (
        "its region may run many times at once, and nothing tells how many",
        "use an scf loop with bounds that follow from the arguments, "
        "or for a tensor raise --stack-limit",
    )
    MARKED = ("its allocation has your attributes", "use --workspace")
    FIXED = (
        "its function can take no workspace",
        "call that function only by name, and launch no kernel that needs a buffer",
    )
    RECURSIVE = ("its function is recursive", "turn the recursion into a loop")
    CROWDED = ("too many buffers take turns in its loop", "use --workspace")
    LARGE = ("no index can hold the size of all buffers together", "use smaller tensors")
    # Of the input's own memrefs. Each `Doubt` has one of its name.
    ESCAPES = (
        "its address gets out of sight, so nothing tells when it ends",
        "free it in the block that makes it, or use it only in ops that insitu knows",
    )
    LENT = ("a function with no body may free it", "free it in the block that makes it")
    MEMREF_RETURNED = (
        "it may be returned",
        "return a tensor under --out-params, or let the caller pass the memref in",
    )
    REALLOCATED = ("it is reallocated", "allocate its largest size once, and take views of that")
    CARRIED = (
        "nothing tells how many trips of its loop use it",
        "pass the memref itself from trip to trip, or allocate it before the loop",
    )
    FREED_WITH_OTHERS = (
        "its free may also get memory that stays on the heap",
        "free it on its own, with a memref.dealloc in the block that makes it",
    )
    TANGLED = ("too many memrefs may be the same memory", "free it in the block that makes it")
    CALLERS = ("a caller may have no room for it", "use --out-params too")


class Home(NamedTuple):
    storage: Storage
    offset: Size  # in bytes


class Supply(NamedTuple):
    """The call's result lies in a buffer that the caller makes, and passes as an out param."""

    at: Value
    out: Storage  # the callee's parameter
    home: Home | None  # With none, it is drawn from a pool or allocated.


class Lend(NamedTuple):
    """The call passes its callee a workspace."""

    at: Op
    workspace: Storage  # the callee's parameter
    home: Home | None = None  # With none, it is allocated for the call, unless it is empty.
    bytes: Size = 0  # that it has there


class Lease(NamedTuple):
    """Memory that the input is to hold lies in a slot into which none of `rivals` points.

    It is the op's own allocation, the operand's new buffer, or the call's `workspace`.
    """

    at: Op | Operand
    homes: Sequence[Home]  # of the slots, all in one storage
    room: Size  # the bytes of each
    span: Span  # for which it has them
    rivals: Sequence[IrValue]
    type: BufferType | None = None
    alignment: int = 0  # It starts at the first address of its slot that is a multiple of this.
    workspace: Storage | None = None  # the callee's parameter


class Delivery(Enum):
    THERE = auto()
    COPY = auto()
    COPY_UNLESS_THERE = auto()  # as the addresses tell at run time


class Detour(Enum):
    """Why a result may not be built in its out param, and the way out."""

    GIVEN = (
        "it lies in memory that the function does not make",
        "let the caller use that memory directly, without having it returned",
    )
    WINDOW = (
        "it is only a window of a buffer, or has another layout",
        "return the whole tensor, or compute only the part that is returned",
    )
    TWICE = ("its buffer may be another result too", "return each buffer once")
    TURNS = (
        "a loop or branch keeps it in several buffers, and it may end in any",
        "update it in place, with no read of the old contents after the write",
    )
    BORROWED = (
        "on some path it may lie in a buffer that was there before",
        "compute it anew on every path, or donate the argument that it starts from",
    )
    UNPLANNED = (
        "it may lie in a buffer that only the heap can hold",
        "compute it in this function, from tensors whose sizes follow from the arguments",
    )
    MISFIT = (
        "a buffer that it may lie in has another type, or may be larger",
        "give it the result's type and sizes on every path",
    )
    TAKEN = (
        "another return needs that memory meanwhile",
        "return in one place, or compute the result just before its return",
    )


class Deliver(NamedTuple):
    """The operand of a return gets to its out param, before the edge frees anything."""

    at: Operand
    out: Storage
    delivery: Delivery
    detour: Detour | None = None  # unless it is there


@dataclass(slots=True, eq=False)
class Slot:
    """Memory for one buffer at a time: of its own type, or of any if that is a row of bytes."""

    at: Block | Op  # on the stack while this block's region runs, or on the heap for this loop
    type: BufferType
    bytes: int | None
    sizes: Sequence[Length] = ()  # the dynamic ones of `type`
    donor: Operand | None = None  # the loop's init whose buffer it is, whenever that is owned
    home: Home | None = None  # With one, it takes no memory of its own and has no use for a type.
    room: Size = 0  # the bytes that it has there
    span: Span = (0, 0)  # for which it has them


@record
class Pool:
    """Buffers that take turns in a few slots. The free of a member only makes its slot vacant.

    A loop frees its slots when it ends, and the inits that were moved into it, except for those
    that it hands on to its results.
    """

    at: Block | Op  # as that of its slots
    members: Sequence[Buffer]  # new buffers, and the phis that they are moved to
    slots: Sequence[Slot]
    entering: Sequence[Operand] = ()
    leaving: Sequence[Value] = ()
    needs_flags: bool = False  # An edge clones into it, unless the flag of a phi says not to.


class Draw(NamedTuple):
    """A new buffer, a clone or a call's result takes a slot in which none of `avoids` lies."""

    at: Buffer
    pool: Pool
    avoids: Sequence[Buffer]
    slot: int | None = None  # It takes the slot of this number, and so has none to avoid.

    @property
    def reach(self) -> int:
        """The number of the last slot that it may take."""
        return len(self.avoids) if self.slot is None else self.slot


class Pop(NamedTuple):
    """The stack is put back each time the block's region ends, whatever that is lowered to."""

    at: Block


@record
class Homes:
    """Where the buffers lie that are not allocated on their own."""

    storages: list[Storage] = field(default_factory=list)
    inside: dict[Buffer, Home] = field(default_factory=dict)
    supplies: list[Supply] = field(default_factory=list)
    lends: dict[tuple[Op, Storage], Lend] = field(default_factory=dict)
    leases: list[Lease] = field(default_factory=list)
    deliveries: list[Deliver] = field(default_factory=list)
    reuses: dict[Buffer, Buffer] = field(default_factory=dict)  # the dead one that each takes over
    reused: set[Buffer] = field(default_factory=set)  # those dead ones; their frees emit nothing
    pooling: list[Slot | Pool | Draw | Pop] = field(default_factory=list)
    pooled: set[Buffer] = field(default_factory=set)  # the members of the pools
    homeless: dict[Buffer | Op, Homeless] = field(default_factory=dict)  # in spite of an arena
