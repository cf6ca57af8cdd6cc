"""What a function does to its arguments and hands back. It is all that its callers know of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from insitu.analysis.extensions import Extension
from insitu.calls.signatures import boundary_layout
from insitu.program.nodes import Function, Ownership
from insitu.program.types import BufferType, TensorType
from insitu.support.options import Options


class ResultSummary(NamedTuple):
    layout: BufferType
    equivalent: int | None = None  # the argument whose buffer it always is
    reshaped: bool = False  # that buffer in another shape
    aliases: frozenset[int] = frozenset()  # the arguments that it may share memory with
    alias_group: int | None = None  # the first of several results that may share memory
    read_only: bool = False  # it may be a constant, or other memory that must not be written
    may_be_new: bool = True  # it may be a buffer that the callee allocates
    ownership: Ownership = Ownership.NEVER  # whether the caller must free it


@lru_cache
def indices(*numbers: int) -> frozenset[int]:
    """Most functions have the same few sets, and a set is larger than the rest of a summary."""
    return frozenset(numbers)


def as_argument(layout: BufferType, argument: int, reshaped: bool = False) -> ResultSummary:
    return ResultSummary(layout, argument, reshaped, indices(argument), may_be_new=False)


@dataclass(frozen=True, slots=True)
class Summary:
    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    results: Mapping[int, ResultSummary] = field(default_factory=dict)

    def access(self, argument: int) -> str:
        """`read`, `write`, `read-write` or `none`."""
        kinds = (("read", self.reads), ("write", self.writes))
        return "-".join(name for name, indices in kinds if argument in indices) or "none"


class State(Enum):
    IN_PROGRESS = "in progress"
    ANALYSED = "analysed"


class FunctionSummaries(Extension):
    """The summary of each function. A recursive one is provisional while it is in progress."""

    def __init__(self) -> None:
        self.summaries: dict[Function, Summary] = {}
        self.states: dict[Function, State] = {}


def unseen_summary(
    accesses: Mapping[int, str], results: Mapping[int, TensorType], options: Options
) -> Summary:
    """For a callee whose body is out of sight. It keeps to the convention of a public function."""
    reads = frozenset(index for index, access in accesses.items() if "read" in access)
    writes = frozenset(index for index, access in accesses.items() if "write" in access)
    summaries = {}
    for index, type_ in results.items():
        result = ResultSummary(boundary_layout(type_, options), ownership=Ownership.ALWAYS)
        if not options.convention.hands_over_results:
            leader = min(results) if len(results) > 1 else None
            result = ResultSummary(result.layout, aliases=frozenset(accesses), alias_group=leader)
        summaries[index] = result
    return Summary(reads, writes, summaries)
