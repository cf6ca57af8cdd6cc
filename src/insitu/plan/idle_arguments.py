"""Why no result lies in a donated argument."""

from enum import Enum, auto
from typing import NamedTuple

from insitu.program.nodes import Op, Operand, Value


class Why(Enum):
    SWITCHED_OFF = auto()
    CONVENTION = auto()  # The function is recursive, or its address is taken.
    CALLERS = auto()  # One of them needs it afterwards.
    SEEN = auto()  # A tensor is materialized in it.
    DYNAMIC = auto()
    NO_RESULT = auto()  # None has its element type and count.
    LAYOUT = auto()  # or memory space
    TAKEN = auto()  # Each such result lies in another argument, as `result` does in `value`.
    FIXED = auto()  # `result` lies in `value`, which no op could put elsewhere.
    IN_USE = auto()  # by `use`, when `result` is made
    SWAPPED = auto()  # A loop reads the last `result`, by `use`, while it makes the next.
    STOP = auto()  # The program may stop after `result` is made.
    REFUSED = auto()  # by the conflict test or a layout, for the sake of `use` if that is known
    COSTS = auto()  # The plan would copy more, or peak higher.
    LIMIT = auto()  # `result` was not tried there.


class Idle(NamedTuple):
    why: Why
    result: int | None = None  # the one that came closest
    made_by: Op | None = None  # the last op at which that could have moved
    use: Operand | None = None
    value: Value | None = None
