"""What each function holds at each point, its callees included: on the heap, in its workspaces
and in its out params.

The peak is exact for straight-line code. Elsewhere it is an upper bound: every path counts.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import NamedTuple

from insitu.memory.storage import Slot, Source, Storage
from insitu.plan.edits import Alloc
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.nodes import Block, Buffer, Function, Op, Operand
from insitu.program.strides import allocated_bytes
from insitu.program.types import Mark, TensorType, element_bytes
from insitu.support.partition import grouped
from insitu.support.usage import Usage


class Holder(Enum):
    BUFFER = "buffer"
    IDLE = "kept for reuse"
    HOISTED = "hoisted out of a loop"
    ARENA = "in the arena"
    WORKSPACE = "in the workspace"
    GLOBAL = "in the global workspace"
    OUT_PARAM = "in an out param"
    RESULT = "in a result"
    STACK = "on the stack"
    CALL = "for a call"
    UNFREED = "left to the input to free"


_HOLDERS = {
    Source.HEAP: Holder.ARENA,
    Source.WORKSPACE: Holder.WORKSPACE,
    Source.GLOBAL: Holder.GLOBAL,
    Source.OUT_PARAM: Holder.OUT_PARAM,
    Source.RESULT: Holder.RESULT,
}
_FROM_CALLER = (Holder.WORKSPACE, Holder.OUT_PARAM)


class Scope(NamedTuple):
    """Counts only these memory spaces, with their stack slots and without callees' globals."""

    spaces: Collection[Mark | None]
    alignment: int  # of each stack slot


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
    storage: Storage | None = None  # if it is one that holds others


Placed = tuple[Mark | None, Span]  # with its memory space


@dataclass(slots=True)
class Occupancy:
    spans: list[Span]
    results: dict[int, Size]  # the allocation behind each result that the caller comes to own
    scope: Scope | None = None
    usage: Usage = field(init=False)  # of the spans of known size
    unknown: Unknown | None = field(init=False)
    unfreed: Size = field(init=False)  # what stays allocated after a call, beside the results
    added: list[Size] = field(init=False)  # what a call adds to its caller's bytes, at most

    def __post_init__(self) -> None:
        spans = self.spans
        self.usage, self.unknown = _summed(spans)
        left = [span.size for span in spans if span.holder is Holder.UNFREED]
        known = [size for size in left if isinstance(size, int)]
        self.unfreed = sum(known) if len(known) == len(left) else max(left, key=_magnitude)
        # A caller counts the workspace and the out params as its own memory.
        apart = (*_FROM_CALLER, Holder.GLOBAL) if self.scope else _FROM_CALLER
        own = [span for span in spans if span.holder not in apart]
        usage, unknown = (self.usage, self.unknown) if len(own) == len(spans) else _summed(own)
        self.added = [usage.peak, *filter(None, [unknown])]

    @property
    def peak(self) -> int | None:
        return None if self.unknown else self.usage.peak


def _summed(spans: list[Span]) -> tuple[Usage, Unknown | None]:
    usage = Usage((s.start, s.end, s.size) for s in spans if isinstance(s.size, int))
    return usage, next((s.size for s in spans if isinstance(s.size, Unknown)), None)


class Inventory:
    """What one function holds itself. It is listed once, however many scopes are then measured."""

    def __init__(self, plan: FunctionPlan, callees: Mapping[Function, Occupancy]) -> None:
        self.plan = plan
        self._placed: list[Placed] = []
        self._results: dict[int, Size] = {}
        self._by_space: dict[int, Mapping[Mark | None, list[tuple[int, Placed]]]] = {}
        if plan.function.ops:
            end, sizes = plan.function.blocks[-1].end, _capacities(plan, callees)
            placed = self._placed = [*_storages(plan, end), *_slots(plan, sizes)]
            placed += _for_edges_and_calls(plan, sizes)
            placed += ((_space_of(plan, span.buffer), span) for span in _buffers(plan, sizes, end))
            self._results = _results(plan, sizes)

    def occupancy(self, callees: Mapping[Function, Occupancy], scope: Scope | None) -> Occupancy:
        function = self.plan.function
        if not function.ops:
            return Occupancy([], {})
        spans = [span for _, span in (self._placed if scope is None else self._within(scope))]
        spans += _callees(self.plan, callees, function.blocks[-1].end)
        return Occupancy(spans, self._results, scope)

    def _within(self, scope: Scope) -> list[Placed]:
        if scope.alignment not in self._by_space:
            numbered = enumerate([*self._placed, *_stack(self.plan, scope.alignment)])
            self._by_space[scope.alignment] = grouped(numbered, lambda each: each[1][0])
        by_space = self._by_space[scope.alignment]
        found = dict(each for space in scope.spaces for each in by_space.get(space, ()))
        return [found[number] for number in sorted(found)]


Inventories = dict[Function, Inventory]


def occupancies(
    plan: Plan, scope: Scope | None = None, inventories: Inventories | None = None
) -> dict[Function, Occupancy]:
    """Callees before their callers. `inventories` keeps what another scope can use again."""
    found: dict[Function, Occupancy] = {}
    for group in plan.program.groups:
        known = {} if inventories is None else inventories
        known.update((f, Inventory(plan.functions[f], found)) for f in group if f not in known)
        found.update(of_group([known[each] for each in group], found, scope))
    return found


def of_group(
    group: list[Inventory], callees: Mapping[Function, Occupancy], scope: Scope | None
) -> dict[Function, Occupancy]:
    """For a function, or several that call each other, once all their other callees are done."""
    found = {each.plan.function: each.occupancy(callees, scope) for each in group}
    if group[0].plan.function.recursive and any(any(each.added) for each in found.values()):
        for function, each in found.items():
            again = [
                Span(call.start, call.start + 1, Unknown.RECURSION, Holder.CALL, op=call)
                for call in function.calls
                if function.callee(call) in found
            ]
            found[function] = Occupancy(again + each.spans, each.results, scope)
    return found


def _results(plan: FunctionPlan, sizes: dict[Buffer, Size]) -> dict[int, Size]:
    function, edits = plan.function, plan.edits
    results: dict[int, Size] = {}
    for operand in (operand for op in function.returns for operand in op.operands):
        handed = [results.get(operand.index, 0)]
        if move := edits.moves.get(operand) or edits.clones.get(operand):
            arena, size = edits.arena, sizes.get(move.buffer, 0)
            handed.append(storage_size(arena) if arena and arena.result is move.buffer else size)
        if operand in edits.clones:
            handed.append(_size(operand.value.type))
        if (deliver := edits.deliveries.get(operand)) and deliver.out.source is Source.RESULT:
            handed.append(storage_size(deliver.out))
        results[operand.index] = max(handed, key=_magnitude)
    return results


def _space_of(plan: FunctionPlan, buffer: Buffer | None) -> Mark | None:
    assert buffer is not None
    return (plan.type_of(buffer) if isinstance(buffer, Operand) else plan.types[buffer]).space


def _storages(plan: FunctionPlan, end: int) -> Iterator[Placed]:
    for loop, storages in plan.edits.storages.items():
        if isinstance(loop, Block):
            continue  # It lies in one of the function's.
        for each in storages:
            size = storage_size(each)
            if loop is None:
                yield each.type.space, Span(0, end, size, _HOLDERS[each.source], storage=each)
            else:
                yield each.type.space, Span(loop.start, loop.end + 1, size, Holder.HOISTED, op=loop)


def _slots(plan: FunctionPlan, sizes: dict[Buffer, Size]) -> Iterator[Placed]:
    """What loops keep on the heap for their pools. An init counts by itself until it is moved."""
    for loop, slots in plan.edits.slots.items():
        if not isinstance(loop, Op):
            continue
        for slot in slots:
            held = (loop.start + bool(slot.donor), loop.end + 1)
            yield slot.type.space, Span(*held, _slot_size(slot), Holder.HOISTED, op=loop)
        donors = {slot.donor for slot in slots}
        for init in (init for pool in plan.edits.pools[loop] for init in pool.entering):
            if init not in donors:
                size = sizes.get(plan.buffer_of(init), 0)
                span = Span(loop.start + 1, loop.end + 1, size, Holder.HOISTED, op=loop)
                yield _space_of(plan, init), span


def _stack(plan: FunctionPlan, alignment: int) -> Iterator[Placed]:
    for entry, slots in plan.edits.slots.items():
        for slot in slots:
            if isinstance(entry, Block) and slot.home is None:
                size = _slot_size(slot)
                size = size + -size % max(alignment, 1) if isinstance(size, int) else size
                span = Span(entry.start, entry.region[-1].end, size, Holder.STACK, op=entry.parent)
                yield slot.type.space, span


def _for_edges_and_calls(plan: FunctionPlan, sizes: dict[Buffer, Size]) -> Iterator[Placed]:
    """What is allocated at one op, and from then on counts under a phi or result, if at all."""
    function, edits = plan.function, plan.edits

    def during(op: Op, size: Size, holder: Holder) -> Span:
        return Span(op.start, op.start + 1, size, holder, op=op)

    for at, clone in edits.clones.items():
        if at not in edits.draws:
            yield clone.type.space, during(at.op, _size(clone.tensor), Holder.BUFFER)
    for call in function.calls:
        # Of a callee that is out of sight, only the results are known.
        is_opaque = (callee := function.callee(call)) is not None and not callee.blocks
        for result in call.results:
            is_housed = edits.home_of(result) or result in edits.draws
            if (is_opaque or result in edits.supplies) and not is_housed:
                yield plan.types[result].space, during(call, sizes.get(result, 0), Holder.CALL)
        for _, workspace, home, _ in edits.lends.get(call, ()):
            if home is None:
                yield workspace.type.space, during(call, storage_size(workspace), Holder.CALL)


def _slot_size(slot: Slot) -> Size:
    return Unknown.DYNAMIC if slot.sizes else Unknown.ELEMENT if slot.bytes is None else slot.bytes


def storage_size(storage: Storage) -> Size:
    if storage.is_result and element_bytes(storage.type.element) is None:
        return Unknown.OPAQUE if storage.type.is_opaque else Unknown.ELEMENT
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
        supplied = {result.index for result in call.results if result in edits.supplies}
        handed = callees[callee].results if callee in callees and callee else {}
        handed = {n: size for n, size in handed.items() if n not in supplied}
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
        if buffer in plan.edits.pool_of or plan.edits.home_of(buffer):
            continue
        if not isinstance(buffer, Operand):
            # Until the point after, a phi's memory counts under the edge or call that brings it.
            yield Span(life.start + 1, life.end, size, Holder.BUFFER, buffer)
        else:
            yield Span(life.start, life.end, size, Holder.BUFFER, buffer)
            if before := allocs[buffer].reuses:
                yield Span(lives[before].end, life.start, size, Holder.IDLE, buffer)
    for at in (at for at in allocs if at not in lives and at not in plan.edits.leases):
        size = sizes[at] if at.op.block.loop is None else Unknown.UNFREED
        yield Span(at.op.start, end, size, Holder.UNFREED, at)


def _callees(plan: FunctionPlan, callees: Mapping[Function, Occupancy], end: int) -> Iterator[Span]:
    function = plan.function
    for call in function.calls:
        callee, during = function.callee(call), (call.start, call.start + 1)
        if callee is None:
            yield Span(*during, Unknown.INDIRECT, Holder.CALL, op=call)
        elif inside := callees.get(callee):
            yield from (Span(*during, size, Holder.CALL, op=call) for size in inside.added)
            if inside.unfreed:
                size = inside.unfreed if call.block.loop is None else Unknown.UNFREED
                yield Span(call.start + 1, end, size, Holder.UNFREED, op=call)
