"""The Program: what the input says about its tensors, as functions, blocks, ops and values.

Invariant: only the reader writes to these nodes. Whatever planning works out or decides is kept in
tables beside them, so one Program can be planned many times, and the checker sees it as it was
read.

Time is counted in *program points*, which grow in the order of the text, or in an `Order` that the
reader was given.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple, TypeAlias

from insitu.program.indices import Index, Symbol
from insitu.program.iterations import Counter
from insitu.program.models import Model, traits_of
from insitu.program.releases import Exit, Flags, Receipt
from insitu.program.side_effects import Role, SideEffects
from insitu.program.types import BufferType, TensorType
from insitu.program.views import Memref, Permute, Slice, View
from insitu.program.windows import Trips
from insitu.support.bindings import IrAttribute, IrBlock, IrOperation, IrType, IrValue
from insitu.support.editing import terminator_of
from insitu.support.errors import SourceLocation, place_of
from insitu.support.limits import Reached

# Ops are this far apart, so that planning can put ops of its own between them.
POINTS_PER_OP = 4
HIDDEN = -1  # the index of an operand that the op does not have in MLIR


class Origin(Enum):
    """Where a value's buffer comes from."""

    OPERAND = auto()  # `source`: that operand's buffer, or a view of it
    PHI = auto()  # a block argument or result that one of `incoming` arrives in
    ARGUMENT = auto()
    CONSTANT = auto()
    MEMREF = auto()  # memory that the input itself manages
    RETURNED = auto()  # a callee's own buffer, or possibly that of one of `incoming`
    TENSOR = auto()  # stays a tensor, which may share memory with one of `incoming`


class Constraint(Enum):
    """What the program demands of an operand's buffer."""

    FREE = auto()  # that of its value if that is safe, and otherwise a new one
    IN_PLACE = auto()  # that of its value: a conflict is an error
    FRESH = auto()  # not that of its value, but any other will do
    OWN = auto()  # a new one, for the operand's `reason`


class Turn(IntEnum):
    """When a free operand is decided. Earlier ones are less likely to be copied."""

    EARLY = auto()
    EDGE = auto()
    NORMAL = auto()
    CANDIDATE = auto()  # planning's own idea, which must not cost any other operand its place
    UNBUFFERIZED = auto()  # of an op that stays on tensors


class Cause(Enum):
    CONFLICT = "conflict"
    READ_ONLY = "read-only"
    GLOBAL = "global in use"  # its old contents may be seen before it is stored to
    SHARED = "shared by iterations"
    LAYOUT = "layout"
    OWNERSHIP = "ownership"
    RESULT = "result"
    REQUESTED = "requested"
    LIFETIME = "lifetime"  # the input's memory that it lies in ends too soon
    LIMIT = "search limit"


class Reason(NamedTuple):
    """Why an operand is out of place."""

    cause: Cause
    value: Value | None = None  # the definition that would be lost, or the read-only value
    write: Operand | None = None
    read: Operand | None = None
    limit: str = ""  # the field of `limits.SEARCH` that was reached


class Ownership(Enum):
    """Whether the holder of a buffer has to free it."""

    NEVER = auto()
    ALWAYS = auto()
    SOMETIMES = auto()  # an i1 beside the buffer tells


class Flow(Enum):
    """How an op runs its regions."""

    BRANCH = auto()  # at most one of them, once
    LOOP = auto()  # again and again, in order
    BODY = auto()  # any number of times, perhaps in parallel, while the op's operands are in use


class Splat(NamedTuple):
    """The one scalar that a tensor consists of: a value, or else a constant attribute."""

    op: Op
    known_from: int  # the point at which the scalar is defined
    scalar: IrValue | None
    attribute: IrAttribute | None = None
    is_scheduled: bool = False  # The user's own loops or vector ops write it, so they always run.


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """A tensor. Without `ir` it is the input's own memory, or what a new tensor is made from."""

    ir: IrValue | None
    type: TensorType
    op: Op | None  # the op that it is a result of
    block: Block
    index: int
    point: int
    uses: list[Operand]
    origin: Origin = Origin.OPERAND
    source: Operand | None = None
    view: View | None = None  # None: all of the source, unchanged
    incoming: Sequence[Operand] = ()
    alias_group: Value | None = None  # the first of several results that may share memory
    mirrors: Operand | None = None  # a block argument that is this operand's buffer
    read_only: bool = False
    undefined: bool = False  # has no contents to keep
    escapes: bool = False  # its memref is out of sight, so it lives for ever
    splat: Splat | None = None
    sizes: Sequence[IrValue] | None = None  # its dynamic sizes, if known without its buffer
    extents: Sequence[Index] | None = None  # or all its sizes, for a result that is assembled

    @property
    def place(self) -> SourceLocation | None:
        return None if self.ir is None else place_of(self.ir.location)


@dataclass(slots=True, eq=False, repr=False)
class Operand:
    """One use of a tensor, and what its op does to it."""

    op: Op
    index: int
    value: Value
    reads: bool = True
    writes: bool = False
    targets: Sequence[Value] = ()  # the values that alias it, or may
    constraint: Constraint = Constraint.FREE
    turn: Turn = Turn.NORMAL
    reason: Reason | None = None
    window: View | None = None  # the part that is written, or else read; None is all
    skips: Sequence[View] = ()  # parts that are not read
    passes: bool = False  # it is read only to become part of the result
    inserted_at: View | None = None  # is copied to this part of the op's destination
    indexing: Hashable = None  # equal for operands that the op walks in step, element by element
    visits: int | None = None  # how often the op reads each element at most, if that is known
    demand: BufferType | None = None  # the layout that the op insists on
    like: Value | None = None  # a new buffer for it goes in this value's memory space
    on_memref: bool = False  # the op accesses the input's own memref
    read_only: bool = False  # that memref must not be written through the op's result
    unbufferized: bool = False  # the op stays on tensors, so it makes its own copy if it needs one

    def needs_own_buffer(self, cause: Cause) -> None:
        """For the reader, where the program rules out being in place."""
        self.constraint, self.reason = Constraint.OWN, Reason(cause)

    def is_inserted(self) -> bool:
        """Whether its op copies it to a window of a destination, if only to one with no name."""
        if self.op.model.traits.assembles:  # MLIR refuses an empty window at the very end.
            return self.index != HIDDEN and 0 not in (self.value.type.shape or ())
        return self.inserted_at is not None

    @property
    def key(self) -> Hashable:
        """Finds it again in another reading of the module. An op would be slow to hash."""
        op = self.op
        return self.value.ir, self.index, op.results[0].ir if op.results else op.block.ir

    @property
    def takes_tile(self) -> bool:
        """Whether it is a shared output, in which its op inserts an iteration's tile."""
        return self.op.destination is self and not self.op.results

    @property
    def narrowed_to(self) -> Value | None:
        """The window that its op takes. Out of place, only that needs to be copied."""
        for target in self.targets:
            if target.view is not None and target.view.narrows and target.source is self:
                return target
        return None

    @property
    def new_type(self) -> TensorType:
        """What a new buffer for this operand has to hold."""
        return (self.narrowed_to or self.value).type


# A buffer goes by what brings it into its function: the operand that it is allocated for, or else
# the argument, constant, phi or result that it arrives in.
Buffer: TypeAlias = Operand | Value


def op_of(node: Op | Operand) -> Op:
    return node if isinstance(node, Op) else node.op


def start_of(buffer: Buffer) -> int:
    return buffer.op.start if isinstance(buffer, Operand) else buffer.point


@dataclass(slots=True, eq=False, repr=False)
class Edge:
    """Operands that pass to phis together. Each operand has one target per destination."""

    operands: list[Operand]
    destinations: Sequence[Block | None]  # None: on after the op that holds the results
    span: range = range(0)  # the numbers of all operands that it passes, tensors or not
    exit: Exit | None = None  # what then happens to the input's abandoned memrefs


@dataclass(slots=True, eq=False, repr=False)
class Op:
    ir: IrOperation | None  # None for an op that planning added
    name: str
    model: Model
    block: Block
    start: int
    point: int  # when it accesses its operands
    end: int
    operands: list[Operand]  # the tensors among them, and hidden ones
    results: list[Value]  # the tensors among its results
    anchor: IrOperation  # its code goes before this op
    regions: Sequence[list[Block]] = ()
    flow: Flow = Flow.BODY
    edges: Sequence[Edge] = ()
    step: Index | None = None  # what each trip adds to the first argument of its body
    counters: Sequence[Counter] = ()  # of a loop that carries tensors, if its bounds are known
    sizes: Sequence[Sequence[Index | None]] = ()  # and those of each tensor that it carries
    stores: Splat | None = None  # the one scalar that it writes to its window
    may_skip: bool = True  # False if its edge straight to its results is never taken
    destination: Operand | None = None  # the operand that it writes, or inserts the others in
    is_seen: bool = False  # what it leaves in its destination counts, even if no tensor reads it
    may_forward: bool = True  # its operands may be built in its destination ahead of time
    permutes: Permute | None = None  # it only rearranges its first operand, in this way
    detail: Any = None  # for its model's own use
    receipts: Sequence[Receipt] = ()  # for the memrefs that a call may hand over

    @property
    def is_exit(self) -> bool:
        """Whether it only passes operands on, so that their buffers are made on its edges."""
        return bool(self.edges) and not self.regions

    @property
    def inputs(self) -> list[IrValue]:
        """All its operands in MLIR. Keeping their handles would take a third of the Program."""
        return [] if self.ir is None else list(self.ir.operands)

    @property
    def arity(self) -> int:
        return 0 if self.ir is None else len(self.ir.operands)

    @property
    def place(self) -> SourceLocation | None:
        return place_of((self.ir or self.anchor).location)


@dataclass(slots=True, eq=False, repr=False)
class Loop:
    """Points that may run again."""

    trips: Trips
    end: int
    parent: Loop | None
    depth: int
    jump: Loop | None  # a far ancestor, so that climbing takes logarithmic time
    parallel_from: int  # the start of the innermost parallel loop around it, or 0

    @property
    def start(self) -> int:
        return self.trips.start

    def outermost_after(self, point: int) -> Loop:
        """The outermost of this loop and those around it that starts after `point`."""
        loop = self
        while loop.parent is not None and loop.parent.trips.start > point:
            far = loop.jump
            loop = far if far is not None and far.trips.start > point else loop.parent
        return loop


@dataclass(slots=True, eq=False, repr=False)
class Block:
    ir: IrBlock
    parent: Op | None
    arguments: list[Value]  # the tensors among them
    ops: list[Op]
    start: int = 0
    end: int = 0
    depth: int = 0
    region: Sequence[Block] = ()  # the blocks that it stands among
    loop: Loop | None = None
    successors: Sequence[Block] = ()
    exits: Sequence[Block | None] | None = None  # where its terminator leads, by the parent's model

    def lasts_until(self, point: int, defined: int) -> int:
        """How long something defined at `defined` must last, for a use at `point` in this block."""
        loop = self.loop
        if loop is None or loop.trips.start <= defined:
            return point
        return loop.outermost_after(defined).end

    @property
    def is_dead_end(self) -> bool:
        """Whether nothing runs after it, so that it need free nothing. It must not be empty."""
        return not self.successors and traits_of(terminator_of(self.ir).name).never_returns

    @property
    def sees_shared_outputs(self) -> bool:
        """Whether it lies in the body of a parallel loop that has any."""
        block = self
        while block.parent is not None:
            if any(argument.mirrors for argument in block.arguments):
                return True
            block = block.parent.block
        return False


Callee: TypeAlias = str | tuple[IrType]  # its name, or for an indirect call its type


@dataclass(slots=True, eq=False, repr=False)
class Site:
    """An op of the input that may have a side effect, whether or not it touches a tensor."""

    ir: IrOperation
    effects: SideEffects
    point: int
    block: Block
    op: Op | None = None  # if it also has a node
    callee: Callee | None = None


class Doubt(Enum):
    """Why one of the input's allocations has to stay on the heap."""

    ESCAPES = auto()
    LENT = auto()
    MEMREF_RETURNED = auto()
    REALLOCATED = auto()
    CARRIED = auto()
    FREED_WITH_OTHERS = auto()
    TANGLED = auto()


@dataclass(slots=True, eq=False, repr=False)
class Tenure:
    """When the input's memrefs may touch the memory that an op allocates for them."""

    op: Op
    role: Role  # A call's memory is what its callee allocates and returns.
    first: int
    last: int
    type: BufferType | None = None  # of what the input allocates itself
    rivals: Sequence[IrValue] = ()  # block arguments that may hold what an earlier trip has made
    bridged: Sequence[IrValue] = ()  # the memrefs of it that tensors may lie in
    doubt: Doubt | None = None
    clan: Clan | None = None


@dataclass(slots=True, eq=False, repr=False)
class Clan:
    """Tenures that share frees. Those go only if none of the tenures lies on the heap."""

    tenures: Sequence[tuple[Function, Tenure]]
    frees: Sequence[tuple[Function, Op]]  # the input's
    owners: Sequence[tuple[Function, IrValue]]  # the memrefs that insitu would release


class Bridge(NamedTuple):
    """An op that takes a tensor from the input's memory, or copies one there."""

    operand: Operand  # hidden; it gets that memory as its value once the memrefs are followed
    memory: IrValue | str  # a memref, or the name of a global tensor
    view: Memref
    is_restrict: bool


class Order(NamedTuple):
    """All ops of a block, in the order that they are read in, where that is not the text's."""

    numbers: Sequence[int]  # for each position, where its op stands in the text
    moved: Sequence[int]  # the positions of those that have to move for it


class SharedOutput(NamedTuple):
    """A block argument of a parallel loop, in which each iteration inserts tiles."""

    phi: Value
    init: Operand
    tiles_meet: bool  # Two iterations are known to insert the same element.
    own_tile: Slice | None  # its only tile, if no other iteration has an element of that


@dataclass(slots=True, eq=False, repr=False)
class Function:
    """A function, or the ops of a module that stand outside any."""

    ir: IrOperation
    name: str
    module: IrOperation | None  # the symbol table that it is in
    scope: dict[str, Function]  # the functions that it can call, by name
    converts_signature: bool
    converts_calls: bool = False  # its callees' signatures are converted
    prefix: str = ""  # the names of the nested modules around it
    is_private: bool = False
    address_taken: bool = False
    has_unseen_callers: bool = False  # ops of the module that are not followed as its calls
    is_kernel: bool = False  # many threads run it on the same arguments
    ties: Mapping[int, int] = field(
        default_factory=dict
    )  # without a body: results that are arguments
    is_called: bool = False  # by a function of the module
    recursive: bool = False
    has_sweeps: bool = False  # some loop of it has `counters`
    parameters: Mapping[int, Parameter] = field(default_factory=dict)
    result_types: Mapping[int, TensorType] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)  # at any depth, in order of `start`
    values: list[Value] = field(default_factory=list)  # in order of `point`
    calls: list[Op] = field(default_factory=list)
    returns: list[Op] = field(default_factory=list)
    size_queries: Sequence[Op] = ()  # whose answers are known without a buffer
    # The dynamic sizes that tensors are made with, and the tensor and dimension behind a symbol.
    given_sizes: dict[Value, Sequence[Index]] = field(default_factory=dict)
    measured: Mapping[Symbol, tuple[Value, int]] = field(default_factory=dict)
    shared_outputs: Sequence[SharedOutput] = ()  # inner loops first
    callables: Sequence[IrValue] = ()  # function values that take tensors
    unreachable: Sequence[IrBlock] = ()
    orders: dict[Block, Order] = field(default_factory=dict)

    # Where tensors meet the input's own memory, as the reader finds it.
    sites: Sequence[Site] = ()  # every op, from the first memref on
    memrefs: Sequence[tuple[IrValue, Block]] = ()
    memrefs_from: int = 0  # the point at which the first of them is met
    pointers: Mapping[int, IrValue] = field(default_factory=dict)  # its `!llvm.ptr` arguments
    bridges: Sequence[Bridge] = ()
    exposed: Sequence[Value] = ()  # the results of `to_buffer`
    materializations: Sequence[Op] = ()  # those into a tensor
    # And as `insitu.read.memrefs` follows it over the module.
    stops: Sequence[int] = ()  # the points of ops that may stop the program
    memref_points: Sequence[int] = ()  # and of those that touch any memory
    restricted: Set[Value] = frozenset()  # memory whose accesses are all shown
    overlapping: Set[IrValue] = frozenset()  # memrefs that may overlap themselves
    transient: Set[Value] = frozenset()  # memory that may change after the return
    seen: Set[Value] = frozenset()  # tensors in memory that others look at
    # The operands that lead a materialization to its memory, and those that write just that part.
    pinned: Mapping[Operand, Op] = field(default_factory=dict)
    deposits: Set[Operand] = frozenset()
    abandoned: Sequence[tuple[IrValue, Block]] = ()  # memrefs to free
    tenures: Sequence[Tenure] = ()  # only where there may be an arena

    flags: Sequence[Flags] = ()
    # For the terminators that have no edges to hold their exits.
    exits: Sequence[tuple[IrOperation, Block, Exit]] = ()
    last_exit: Exit | None = None  # All returns share it, each after its own.
    limits_reached: Reached = field(default_factory=Reached)  # in reading it

    def is_writable(self, index: int, *, donate: bool) -> bool:
        """Whether callers give up this argument."""
        mark = self.parameters[index].attributes.get("writable")
        is_given = donate or self.is_private if mark is None else bool(mark.value)
        return is_given and not self.is_kernel

    def callee(self, call: Op) -> Function | None:
        """None for an indirect call."""
        return None if call.detail is None else self.scope.get(call.detail)

    @property
    def has_known_callers(self) -> bool:
        return self.is_private and not self.address_taken

    @property
    def type(self) -> IrType:
        return self.ir.attributes[self.type_attribute].value

    @property
    def type_attribute(self) -> str:
        return traits_of(self.ir.name).signature or "function_type"

    @property
    def path(self) -> str:
        return self.prefix + self.name

    @property
    def place(self) -> SourceLocation | None:
        return place_of(self.ir.location)


@dataclass(slots=True, eq=False, repr=False)
class Parameter:
    type: TensorType
    attributes: dict[str, IrAttribute]  # those of the bufferization dialect
    requested_layout: BufferType | None = None

    @property
    def declared_access(self) -> str:
        """What a function with no body does to it."""
        return str(self.attributes["access"].value) if "access" in self.attributes else "read-write"


class Program(NamedTuple):
    root: IrOperation
    functions: list[Function]  # in the order of the text
    groups: list[list[Function]]  # those that call each other together, and callees first
