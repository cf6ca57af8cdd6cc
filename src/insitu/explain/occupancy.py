"""What each function holds in memory at each point, its callees included.

The peak is exact for straight-line code. Elsewhere it is an upper bound: every path counts.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import NamedTuple

from insitu.explain.allocations import allocated_bytes, cloned_in, sites_in
from insitu.memory.lifetimes import lifetimes
from insitu.program.nodes import Buffer, Function, Op, Origin, Transfer
from insitu.support.usage import Usage


class Holder(Enum):
    BUFFER = "buffer"
    IDLE = "kept for reuse"
    HOISTED = "hoisted out of a loop"
    ARENA = "in the arena"
    CALL = "call"
    UNFREED = "left to the input to free"


class Unknown(Enum):
    """Why a number of bytes cannot be told."""

    DYNAMIC = "a buffer has a dynamic size"
    ELEMENT = "the size of an element depends on the target"
    RECURSION = "a recursive function allocates"
    INDIRECT = "a call is indirect"
    UNFREED = "a loop leaves buffers for the input to free"


Size = int | Unknown


class Span(NamedTuple):
    """Bytes that are held over the points [start, end)."""

    start: int
    end: int
    size: Size
    holder: Holder
    buffer: Buffer | None = None
    op: Op | None = None  # the call, loop or edge, if no buffer stands for it


@dataclass(slots=True)
class Occupancy:
    spans: list[Span]
    results: dict[int, Size]  # the allocation behind each result that the caller comes to own
    usage: Usage = field(init=False)  # of the spans of known size
    unknown: Unknown | None = field(init=False)
    unfreed: Size = field(init=False)  # what stays allocated after a call, beside the results

    def __post_init__(self) -> None:
        spans = self.spans
        self.usage = Usage((s.start, s.end, s.size) for s in spans if isinstance(s.size, int))
        self.unknown = next((s.size for s in spans if isinstance(s.size, Unknown)), None)
        left = [span.size for span in spans if span.holder is Holder.UNFREED]
        known = [size for size in left if isinstance(size, int)]
        self.unfreed = sum(known) if len(known) == len(left) else max(left, key=_magnitude)

    @property
    def peak(self) -> int | None:
        return None if self.unknown else self.usage.peak


def occupancies(
    group: list[Function], callees: Mapping[Function, Occupancy]
) -> dict[Function, Occupancy]:
    """For a function, or several that call each other, once all their other callees are done."""
    found = {function: _occupancy(function, callees) for function in group}
    if group[0].recursive and any(each.peak != 0 for each in found.values()):
        for function, each in found.items():
            again = [
                Span(call.start, call.start + 1, Unknown.RECURSION, Holder.CALL, op=call)
                for call in function.calls
                if function.callee(call) in found
            ]
            found[function] = Occupancy(again + each.spans, each.results)
    return found


def _occupancy(function: Function, callees: Mapping[Function, Occupancy]) -> Occupancy:
    if not function.ops:
        return Occupancy([], {})
    end = function.blocks[-1].end
    sizes = _capacities(function, callees)
    spans = [*_buffers(function, sizes, end), *_calls(function, callees, sizes, end)]
    for operand in cloned_in(function):
        op, type_ = operand.op, operand.value.type
        size = _size(type_.bytes, type_.is_static)
        spans.append(Span(op.start, op.start + 1, size, Holder.BUFFER, op=op))
    for op in function.ops:
        for storage in op.storage:
            spans.append(Span(op.start, op.end + 1, storage.bytes or 0, Holder.HOISTED, op=op))
    if function.arena is not None:
        spans.append(Span(0, end, function.arena.bytes or 0, Holder.ARENA))
    results: dict[int, Size] = {}
    for operand in (operand for op in function.returns for operand in op.operands):
        handed = [results.get(operand.index, 0)]
        if operand.transfer is not Transfer.BORROW:
            home = operand.buffer.home
            handed.append(home.bytes or 0 if home else sizes.get(operand.buffer, 0))
        if operand.transfer is Transfer.CLONE_IF_UNOWNED:
            handed.append(_size(operand.value.type.bytes, operand.value.type.is_static))
        results[operand.index] = max(handed, key=_magnitude)
    return Occupancy(spans, results)


def _size(size: int | None, is_static: bool) -> Size:
    if size is not None:
        return size
    return Unknown.ELEMENT if is_static else Unknown.DYNAMIC


def _magnitude(size: Size) -> float:
    return size if isinstance(size, int) else inf


def _capacities(function: Function, callees: Mapping[Function, Occupancy]) -> dict[Buffer, Size]:
    """The largest allocation that each buffer may be. A phi's own type may be only a window."""
    sources = [
        (site.buffer, _size(allocated_bytes(site), site.new_type.is_static))
        for site in sites_in(function)
    ]
    for call in function.calls:
        callee = function.callee(call)
        handed = callees[callee].results if callee in callees and callee else {}
        for result in call.results:
            if result.origin is Origin.RETURNED:
                declared = _size(result.type.bytes, result.type.is_static)
                sources.append((result.buffer, handed.get(result.index, declared)))
    onward: dict[Buffer, list[Buffer]] = {}
    for operand in (o for op in function.ops for edge in op.edges for o in edge.operands):
        phis = [phi.buffer for phi in operand.targets]
        if operand.transfer is not Transfer.BORROW:
            onward.setdefault(operand.buffer, []).extend(phis)
        if operand.transfer is Transfer.CLONE_IF_UNOWNED:
            type_ = operand.value.type
            sources += [(phi, _size(type_.bytes, type_.is_static)) for phi in phis]
    if not onward:
        return dict(sources)
    sizes: dict[Buffer, Size] = {}
    # Largest first, so that the first size to reach a buffer is final.
    for first, size in sorted(sources, key=lambda source: -_magnitude(source[1])):
        pending = [first]
        while pending:
            buffer = pending.pop()
            if buffer not in sizes:
                sizes[buffer] = size
                pending += onward.get(buffer, ())
    return sizes


def _buffers(function: Function, sizes: dict[Buffer, Size], end: int) -> Iterator[Span]:
    lives = {life.buffer: life for life in lifetimes(function)}
    for buffer, life in lives.items():
        if buffer.home is None:
            size = sizes.get(buffer, 0)
            # Until the point after, a phi's memory counts under the edge or call that brings it.
            start = life.start + (buffer.site is None)
            yield Span(start, life.end, size, Holder.BUFFER, buffer)
            if buffer.reuses is not None:
                yield Span(lives[buffer.reuses].end, start, size, Holder.IDLE, buffer)
    for site in sites_in(function):
        if site.buffer not in lives:
            size = sizes[site.buffer] if site.op.block.loop is None else Unknown.UNFREED
            yield Span(site.op.start, end, size, Holder.UNFREED, site.buffer)


def _calls(
    function: Function, callees: Mapping[Function, Occupancy], sizes: dict[Buffer, Size], end: int
) -> Iterator[Span]:
    for call in function.calls:
        callee, during = function.callee(call), (call.start, call.start + 1)
        if callee is None:
            yield Span(*during, Unknown.INDIRECT, Holder.CALL, op=call)
        elif not callee.blocks:  # Of a callee that is out of sight, only the results are known.
            for result in call.results:
                yield Span(*during, sizes.get(result.buffer, 0), Holder.CALL, op=call)
        elif inside := callees.get(callee):
            yield Span(*during, inside.usage.peak, Holder.CALL, op=call)
            if inside.unknown:
                yield Span(*during, inside.unknown, Holder.CALL, op=call)
            if inside.unfreed:
                size = inside.unfreed if call.block.loop is None else Unknown.UNFREED
                yield Span(call.start + 1, end, size, Holder.UNFREED, op=call)
