"""What each function holds on the heap at each point, its callees included.

The peak is exact for straight-line code. Elsewhere it is an upper bound: every path counts.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import NamedTuple

from insitu.memory.storage import Storage
from insitu.plan.edits import Alloc
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Block, Buffer, Function, Op, Operand
from insitu.program.strides import allocated_bytes
from insitu.program.types import TensorType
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
    OPAQUE = "a buffer has a dialect's own type"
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
    group: list[FunctionPlan], callees: Mapping[Function, Occupancy]
) -> dict[Function, Occupancy]:
    """For a function, or several that call each other, once all their other callees are done."""
    found = {plan.function: _occupancy(plan, callees) for plan in group}
    if group[0].function.recursive and any(each.peak != 0 for each in found.values()):
        for function, each in found.items():
            again = [
                Span(call.start, call.start + 1, Unknown.RECURSION, Holder.CALL, op=call)
                for call in function.calls
                if function.callee(call) in found
            ]
            found[function] = Occupancy(again + each.spans, each.results)
    return found


def _occupancy(plan: FunctionPlan, callees: Mapping[Function, Occupancy]) -> Occupancy:
    function, edits = plan.function, plan.edits
    if not function.ops:
        return Occupancy([], {})
    end = function.blocks[-1].end
    sizes = _capacities(plan, callees)
    spans = [*_buffers(plan, sizes, end), *_calls(plan, callees, sizes, end)]
    for at, clone in edits.clones.items():
        op = at.op
        spans.append(Span(op.start, op.start + 1, _size(clone.tensor), Holder.BUFFER, op=op))
    for loop, storages in edits.storages.items():
        if isinstance(loop, Block):
            continue  # It lies in one of the function's.
        held = (loop.start, loop.end + 1) if loop else (0, end)
        holder = Holder.HOISTED if loop else Holder.ARENA
        spans += [Span(*held, _bytes(storage), holder, op=loop) for storage in storages]
    spans += _slots(plan, sizes)
    results: dict[int, Size] = {}
    for operand in (operand for op in function.returns for operand in op.operands):
        handed = [results.get(operand.index, 0)]
        if move := edits.moves.get(operand) or edits.clones.get(operand):
            arena, size = edits.arena, sizes.get(move.buffer, 0)
            handed.append(_bytes(arena) if arena and arena.result is move.buffer else size)
        if operand in edits.clones:
            handed.append(_size(operand.value.type))
        results[operand.index] = max(handed, key=_magnitude)
    return Occupancy(spans, results)


def _slots(plan: FunctionPlan, sizes: dict[Buffer, Size]) -> Iterator[Span]:
    """What loops keep on the heap for their pools. An init counts by itself until it is moved."""
    for loop, slots in plan.edits.slots.items():
        if not isinstance(loop, Op):
            continue
        for slot in slots:
            size = (
                Unknown.DYNAMIC
                if slot.sizes
                else Unknown.ELEMENT
                if slot.bytes is None
                else slot.bytes
            )
            yield Span(loop.start + bool(slot.donor), loop.end + 1, size, Holder.HOISTED, op=loop)
        donors = {slot.donor for slot in slots}
        for init in (init for pool in plan.edits.pools[loop] for init in pool.entering):
            if init not in donors:
                size = sizes.get(plan.buffer_of(init), 0)
                yield Span(loop.start + 1, loop.end + 1, size, Holder.HOISTED, op=loop)


def _bytes(storage: Storage) -> Size:
    return storage.bytes if isinstance(storage.bytes, int) else Unknown.DYNAMIC


def _size(tensor: TensorType) -> Size:
    if tensor.bytes is not None:
        return tensor.bytes
    if tensor.plain.is_opaque:
        return Unknown.OPAQUE
    return Unknown.ELEMENT if tensor.is_static else Unknown.DYNAMIC


def _allocated_size(alloc: Alloc) -> Size:
    """More than the tensor's size, if the op insists on a layout with gaps."""
    type_ = alloc.type
    if alloc.tensor.bytes is None or type_.strides is None:
        return _size(alloc.tensor)
    return allocated_bytes(type_)


def _magnitude(size: Size) -> float:
    return size if isinstance(size, int) else inf


def _capacities(plan: FunctionPlan, callees: Mapping[Function, Occupancy]) -> dict[Buffer, Size]:
    """The largest allocation that each buffer may be. A phi's own type may be only a window."""
    function, edits = plan.function, plan.edits
    sources: list[tuple[Buffer, Size]] = [(a.at, _allocated_size(a)) for a in edits.allocs.values()]
    for call in function.calls:
        callee = function.callee(call)
        handed = callees[callee].results if callee in callees and callee else {}
        own = (result for result in call.results if plan.buffers[result] is result)
        sources += [(result, handed.get(result.index, _size(result.type))) for result in own]
    onward: dict[Buffer, list[Buffer]] = {}
    for operand in (*edits.moves, *edits.clones):
        onward.setdefault(plan.buffer_of(operand), []).extend(operand.targets)
    sources += [(phi, _size(phi.type)) for operand in edits.clones for phi in operand.targets]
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


def _buffers(plan: FunctionPlan, sizes: dict[Buffer, Size], end: int) -> Iterator[Span]:
    lives, allocs = {life.buffer: life for life in plan.lifetimes()}, plan.edits.allocs
    for buffer, life in lives.items():
        size = sizes.get(buffer, 0)
        if buffer in plan.edits.pool_of:
            continue
        if not isinstance(buffer, Operand):
            # Until the point after, a phi's memory counts under the edge or call that brings it.
            yield Span(life.start + 1, life.end, size, Holder.BUFFER, buffer)
        elif allocs[buffer].storage is None:
            yield Span(life.start, life.end, size, Holder.BUFFER, buffer)
            if before := allocs[buffer].reuses:
                yield Span(lives[before].end, life.start, size, Holder.IDLE, buffer)
    for at in (at for at in allocs if at not in lives):
        size = sizes[at] if at.op.block.loop is None else Unknown.UNFREED
        yield Span(at.op.start, end, size, Holder.UNFREED, at)


def _calls(
    plan: FunctionPlan, callees: Mapping[Function, Occupancy], sizes: dict[Buffer, Size], end: int
) -> Iterator[Span]:
    function = plan.function
    for call in function.calls:
        callee, during = function.callee(call), (call.start, call.start + 1)
        if callee is None:
            yield Span(*during, Unknown.INDIRECT, Holder.CALL, op=call)
        elif not callee.blocks:  # Of a callee that is out of sight, only the results are known.
            for result in call.results:
                yield Span(*during, sizes.get(result, 0), Holder.CALL, op=call)
        elif inside := callees.get(callee):
            yield Span(*during, inside.usage.peak, Holder.CALL, op=call)
            if inside.unknown:
                yield Span(*during, inside.unknown, Holder.CALL, op=call)
            if inside.unfreed:
                size = inside.unfreed if call.block.loop is None else Unknown.UNFREED
                yield Span(call.start + 1, end, size, Holder.UNFREED, op=call)
