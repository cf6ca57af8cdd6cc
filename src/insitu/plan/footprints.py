"""The bytes that a plan's buffers take over time, whatever memory they are put in.

Invariant: a size is exact if its type is static. Any other is taken at a *probe*: a guess at the
sizes of the arguments.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from insitu.memory.capacities import Capacities
from insitu.memory.lifetimes import Lifetime
from insitu.plan.result import FunctionPlan
from insitu.program.formulas import Input, Size, evaluate, inputs_of
from insitu.program.lengths import tensor_in
from insitu.program.nodes import Function, Operand, Value
from insitu.program.types import estimated_bytes
from insitu.support.usage import Usage

SMALL, LARGE = 4, 4096  # what else a dimension of unknown size counts as, beside `USUAL`
PROBED_INPUTS = 8


class Probe(NamedTuple):
    size: int
    large: Input | None = None  # the one size that is `LARGE` instead


def tensor_of(life: Lifetime, plan: FunctionPlan) -> Value:
    buffer = life.buffer
    if not isinstance(buffer, Operand):
        return buffer
    return tensor_in(buffer, plan.edits.allocs[buffer].part)


def sizes_of(lives: Sequence[Lifetime], plan: FunctionPlan) -> list[int]:
    return [life.bytes or estimated_bytes(tensor_of(life, plan).type) for life in lives]


def spans_of(
    function: Function,
    lives: Sequence[Lifetime],
    sizes: Sequence[int],
    callees: Mapping[Function | None, int],
) -> Iterator[tuple[int, int, int]]:
    """As `Usage` takes them. `callees` has their peaks."""
    for life, size in zip(lives, sizes, strict=True):
        # Until the point after, a phi's memory counts under the edge or call that brings it.
        yield life.start + (not isinstance(life.buffer, Operand)), life.end, size
    for call in function.calls:
        yield call.start, call.start + 1, callees.get(function.callee(call), 0)


def usage_of(
    function: Function,
    lives: Sequence[Lifetime],
    sizes: Sequence[int],
    callees: Mapping[Function | None, int],
) -> Usage:
    return Usage(spans_of(function, lives, sizes, callees))


def probed_peaks(
    planned: FunctionPlan,
    capacities: Capacities,
    callees: Mapping[int, Mapping[Function | None, int]],
) -> dict[Probe, int]:
    """With all sizes alike, and with each alone large. `callees` has their peaks at each size."""
    function, lives = planned.function, planned.lifetimes()
    tensors = [tensor_of(life, planned) for life in lives]
    formulas = [capacities.most_bytes(tensor) for tensor in tensors]
    arenas = [arena.bytes for arena in planned.edits.arenas]
    inputs = inputs_of([*filter(None, formulas), *arenas])
    probes = [*map(Probe, callees), *(Probe(SMALL, each) for each in inputs[:PROBED_INPUTS])]
    peaks = {}
    for probe in probes:
        given = {each: LARGE if each == probe.large else probe.size for each in inputs}
        sizes: list[Size] = [
            estimated_bytes(tensor.type, probe.size) if formula is None else formula
            for tensor, formula in zip(tensors, formulas, strict=True)
        ]
        live = usage_of(function, lives, evaluate(sizes, given), callees[probe.size]).peak
        peaks[probe] = max(live, sum(evaluate(arenas, given)))
    return peaks
