"""Keeps ops on tensors from overwriting contents that the input's own memrefs still stand for.

`to_tensor writable` lets an op overwrite the contents that its tensor shows, once it is done with
them. That leaves some cases, which the conflict test cannot see since no tensor is read too late.

    %t = bufferization.to_tensor %m restrict writable
    memref.store %x, %m[%i]
    %zeros = linalg.fill ... outs(%t)                    // would overwrite the later store

    bufferization.materialize_in_destination %t in writable %m
    %u = tensor.insert %x into %t[%i]                    // likewise: that store is of %t itself

    %r = linalg.generic ... outs(%t) { memref.load %m }  // would load what it has written itself

Invariant: no later decision makes a write that is let through here harmful. So an op that only puts
a window back counts as writing it: its source may yet be moved to a copy.
"""

from bisect import bisect_left, bisect_right

from insitu.analysis.problem import Problem
from insitu.program.chains import Heads
from insitu.program.memory_regions import MemoryRegion, Regions, Root, are_disjoint
from insitu.program.nodes import Cause, Operand, Origin, Reason, Turn
from insitu.support.limits import SEARCH, give_up

_OPEN_TURNS = (Turn.EARLY, Turn.EDGE, Turn.NORMAL)


class _Accesses:
    """In program order, by the root that they touch."""

    def __init__(self, operands: list[Operand], regions: Regions) -> None:
        self.all = sorted(operands, key=_point)
        self._by_root: dict[Root, list[Operand]] = {}
        for operand in self.all:
            self._by_root.setdefault(regions[operand].root, []).append(operand)
        self._is_exact = not any(root.may_be_any for root in self._by_root)

    def near(self, root: Root) -> list[Operand]:
        return self._by_root.get(root, []) if self._is_exact and not root.may_be_any else self.all


def keep_memref_contents(problem: Problem) -> Problem:
    """Gives such ops a new buffer."""
    flow, function, needed = problem.flow, problem.flow.function, problem.contents.needed
    if not function.seen:
        return problem
    regions = problem.regions
    own = [o for o in flow.value if o.on_memref and o.value.origin is Origin.MEMREF]
    stores = _Accesses([o for o in (*own, *flow.pinned) if o in flow.writes], regions)
    # Any other store destroys the tensor, so the conflict test sees an op that reads it afterwards.
    put_backs = _Accesses([store for store in stores.all if _puts_back(store, problem)], regions)
    loads = _Accesses([operand for operand in own if operand in needed], regions)
    # The tensor whose contents each view shows.
    shown = Heads(flow.links(lambda _, source: source not in flow.writes and not source.on_memref))
    returns = set(function.returns if function.is_called else ())  # A caller may update those.
    new: dict[Operand, Reason | None] = {}
    for use, value in flow.value.items():
        if value not in function.seen or problem.turn(use) not in _OPEN_TURNS:
            continue
        root, writes = regions[use].root, use in flow.writes
        is_passed_on = bool(use.op.edges and use.targets) or use.op in returns
        earlier = (put_backs if use in needed else stores).near(root)
        if writes and (load := _load_meanwhile(use, loads.near(root))):
            new[use] = Reason(Cause.CONFLICT, value, use, load)
        elif (writes or is_passed_on) and _hits_store(use, shown[value].point, earlier, problem):
            # One that needs nothing of its tensor may be built anywhere else.
            is_tied = use in needed or not value.type.is_static
            new[use] = Reason(Cause.LIFETIME) if is_tied else None
    return problem.with_new(new)


def _point(operand: Operand) -> int:
    return operand.op.point


def _puts_back(write: Operand, problem: Problem) -> bool:
    """Whether the op only copies a tensor to where that lies already."""
    if write.on_memref and write.indexing is not None:
        return True  # a memref.copy from the tensor's buffer
    return write.op.destination is write and problem.is_settled(write.op.operands[0])


def _load_meanwhile(write: Operand, loads: list[Operand]) -> Operand | None:
    position = bisect_left(loads, write.op.start, key=_point)
    is_meanwhile = position < len(loads) and _point(loads[position]) <= write.op.end
    return loads[position] if is_meanwhile else None


def _hits_store(use: Operand, since: int, stores: list[Operand], problem: Problem) -> bool:
    """Whether anything may have been stored in the operand's window after the point `since`."""
    until = use.op.block.lasts_until(use.op.start, since)
    first, end = (bisect_right(stores, point, key=_point) for point in (since, until))
    if end - first > SEARCH.stores_compared:
        give_up("stores_compared")
        return True
    written = problem.written(use)
    return any(
        not are_disjoint(written, stored) or _varies(written, use) or _varies(stored, use)
        for stored in map(problem.written, stores[first:end])
    )


def _varies(region: MemoryRegion, use: Operand) -> bool:
    """Whether the window may be another on each trip of a loop around `use`."""
    loop = use.op.block.loop
    return loop is not None and region.known_from >= loop.outermost_after(0).start
