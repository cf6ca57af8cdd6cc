"""Traits: what the core knows of a kind of op, in place of its name.

Each file in `insitu.dialects` declares the traits of its ops, whether or not they touch tensors.

Invariant: every default is the safe answer, so an op that nobody has declared is assumed the worst
of.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from insitu.program.side_effects import WORST, SideEffects
from insitu.program.size_terms import Told
from insitu.program.types import MixedLists
from insitu.support.bindings import IrOperation
from insitu.support.records import record


class Scalar(Enum):
    """What an op on integers computes."""

    CONSTANT = auto()
    SUM = auto()
    DIFFERENCE = auto()
    PRODUCT = auto()
    MIN = auto()
    MAX = auto()
    UNSIGNED_MIN = auto()
    UNSIGNED_MAX = auto()
    OR = auto()
    SELECT = auto()
    TOTAL = auto()  # anything else that is defined for every input, if only as poison
    QUOTIENT = auto()  # rounded down, where neither operand is negative
    QUOTIENT_UP = auto()
    REMAINDER = auto()
    UNSIGNED_REMAINDER = auto()
    APPLY = auto()  # the one result of its affine map
    OTHER = auto()  # nothing is known but that equal operands give equal results
    SIZE = auto()  # of a tensor or memref
    DELINEARIZE = auto()
    LINEARIZE = auto()


class Shows(Enum):
    """Which elements a view of a memref shows."""

    ANY = auto()  # of the whole allocation
    RESTRIDED = auto()  # likewise, by sizes and strides of its own
    WITHIN = auto()  # only those that its operand shows
    SLICE = auto()  # of those, a window with offsets, sizes and strides
    BYTES = auto()  # of those, the bytes from the offset that is its second operand


class Timing(Enum):
    """For an op with unknown side effects: when its regions run, or what it does with a token."""

    UNKNOWN = auto()  # its regions may run until its block ends
    SYNCHRONOUS = auto()  # they are done when it is
    DETACHED = auto()  # they run until its token is waited for
    CHAINED = auto()  # likewise, and begin only once the tokens that it takes are done
    LAUNCH = auto()  # detached if it gives a token, and otherwise synchronous
    WAITS = auto()
    JOINS = auto()  # waits, unless it gives a token of its own
    GROUPS = auto()  # adds a token to the group that is its second operand


@record
class Traits:
    side_effects: SideEffects = WORST  # its role there tells if it is return-like or allocates
    own_attributes: str = ""  # their names, with spaces between; any other attribute is a user's
    movable: bool = False  # unless it is given a memref, it does nothing but give its results
    foreign: bool = False  # another project's: it may be unregistered, and a user's model wins

    # For an op whose meaning depends on where it stands. From the op, its `Block` and whether
    # it gives tensors, to a word. Unless that is empty, the traits and model of "name#word" hold.
    variant: Callable[[IrOperation, Any, bool], str] | None = None

    # Functions and calls.
    module_like: bool = False  # holds functions, which call each other by name
    signature: str = ""  # the attribute with its type, if it is a function that can be converted
    ties: str = ""  # the attribute that lists for each result the operand whose memory it has
    is_kernel: Callable[[IrOperation], bool] | None = None  # many threads share its arguments
    call_like: bool = False
    callee: str = ""  # the attribute that names it; without one it is the first operand
    at_boundary: bool = False  # is bufferized only if the signatures of functions are

    # Regions and control flow.
    steers: bool = False  # shapes control flow, so it counts even without tensors
    never_returns: bool = False  # a terminator after which nothing runs
    segments: tuple[str, ...] = ()  # the attributes with the sizes of its last groups of operands
    chooses: bool = False  # takes its first edge if its first operand holds, else its second
    goes_on_if: bool = False  # it passes its other operands to the body only if its first holds
    misprints: bool = False  # what it passes to its first successor may not parse again
    scalar_body: bool = False  # its regions are implied by its name and hold no tensors
    element_body: bool = False  # its body computes one element from others
    closed_body: bool = False  # its region admits only certain ops, so new ones go before it
    parallel: bool = False  # its body runs once for each value of its counters, in any order
    # Of a loop that counts in signed indices: the lower bounds, upper bounds and steps.
    bounds: Callable[[IrOperation], MixedLists] | None = None
    has_stack: bool = False  # each run of its body is done when the op is, on one thread's stack
    on_gpu: Callable[[IrOperation], bool] | None = None  # whether its body is code of a kernel
    timing: Timing = Timing.UNKNOWN

    # Tensors.
    scalar: bool = False  # if it gives no tensor, it takes none
    pure: bool = False  # may be left out if nothing uses its results
    copies: bool = False  # its result has the elements of its first operand
    constant: bool = False  # its result is the attribute that is its `detail`
    # From the op to its `Rearrangement`, if it only moves the elements of its first operand.
    rearranges: Callable[[Any], Any] | None = None
    by_vectors: bool = False  # reads several elements at a time, if they are neighbours
    assembles: bool = False  # copies each other operand to some window of its destination
    fills_rest: bool = False  # and first fills that destination
    exposes: bool = False  # gives its operand's buffer as a memref

    # Memrefs and indices.
    shows: Shows = Shows.ANY
    copies_memref: bool = False  # from its first operand to its second
    computes: Scalar | None = None
    has_map: bool = False  # it computes that from the results of its affine `map`

    # What formulas of sizes are made from. Each must be exact: too small a size corrupts memory.
    arithmetic: Callable[..., Any] | None = None  # the function in `integers` that it computes
    is_unsigned: bool = False  # that takes a narrow operand without its sign
    predicate: Callable[[IrOperation], str] | None = None  # of a comparison, such as "eq" or "ult"
    result_size: Told | None = None  # a dynamic size of its one ranked result
    result_element: Told | None = None  # an integer in its result, or with 0 the result itself
