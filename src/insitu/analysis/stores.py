"""Keeps ops on tensors from overwriting contents that the input's own memrefs still stand for.

`to_tensor writable` lets an op overwrite the contents that its tensor shows, once it is done with
them. That leaves some cases, which the conflict test cannot see since no tensor is read too late.

    %t = bufferization.to_tensor %m restrict writable
    memref.store %x, %m[%i]
    %zeros = linalg.fill ... outs(%t)                    // would overwrite the later store

    bufferization.materialize_in_destination %t in writable %m
    %u = tensor.insert %x into %t[%i]                    // likewise: that store is of %t itself

    %r = linalg.generic ... outs(%t) { memref.load %m }  // would load what it has written itself
"""

from bisect import bisect_left, bisect_right

from insitu.analysis.conflicts import written_location
from insitu.program.chains import Heads
from insitu.program.memory_regions import Location, Root, are_disjoint
from insitu.program.nodes import Cause, Function, Operand, Origin, Priority, Reason
from insitu.support.limits import SEARCH, give_up

UNDECIDED = (Priority.PREFERRED, Priority.EDGE, Priority.NORMAL)


class _Accesses:
    """In program order, by the root that they touch."""

    def __init__(self, operands: list[Operand]) -> None:
        self._all = sorted(operands, key=_point)
        self._by_root: dict[Root, list[Operand]] = {}
        for operand in self._all:
            self._by_root.setdefault(operand.location.root, []).append(operand)
        self._is_exact = not any(root.may_be_any for root in self._by_root)

    def near(self, root: Root | None) -> list[Operand]:
        if root is None or root.may_be_any or not self._is_exact:
            return self._all
        return self._by_root.get(root, [])


def keep_memref_contents(function: Function) -> bool:
    """Gives such ops a new buffer. Tells whether there were any."""
    if not function.seen:
        return False
    operands = [operand for op in function.ops for operand in op.operands]
    own = [o for o in operands if o.on_memref and o.value.origin is Origin.MEMREF]
    stores = _Accesses([o for o in (*own, *function.pinned) if o.writes])
    # Any other store destroys the tensor, so the conflict test sees an op that reads it afterwards.
    put_backs = _Accesses([store for store in stores.near(None) if _puts_back(store)])
    loads = _Accesses([operand for operand in own if operand.needed])
    # The tensor whose contents each view shows.
    shown = Heads(lambda _, source: not source.writes and not source.on_memref)
    returns = set(function.returns if function.is_called else ())  # A caller may update those.
    changed = False
    for use in operands:
        if use.value not in function.seen or use.priority not in UNDECIDED:
            continue
        root = use.location.root
        load = _load_meanwhile(use, loads.near(root)) if use.writes else None
        is_passed_on = bool(use.op.edges and use.targets) or use.op in returns
        may_change = not _puts_back(use) if use.writes else is_passed_on
        earlier = (put_backs if use.needed else stores).near(root)
        if load or (may_change and _hits_store(use, shown[use.value].point, earlier)):
            use.priority, changed = Priority.NEVER, True
            if load is not None:
                use.reason = Reason(Cause.CONFLICT, use.value, use, load)
            elif (
                use.needed or not use.value.type.is_static
            ):  # It needs its tensor, so it stays put.
                use.reason = Reason(Cause.LIFETIME)
    return changed


def _point(operand: Operand) -> int:
    return operand.op.point


def _puts_back(write: Operand) -> bool:
    """Whether the op only copies a tensor to where that lies already."""
    if write.on_memref and write.indexing is not None:
        return True  # a memref.copy from the tensor's buffer
    return write.op.destination is write and write.op.operands[0].is_settled


def _load_meanwhile(write: Operand, loads: list[Operand]) -> Operand | None:
    position = bisect_left(loads, write.op.start, key=_point)
    is_meanwhile = position < len(loads) and _point(loads[position]) <= write.op.end
    return loads[position] if is_meanwhile else None


def _hits_store(use: Operand, since: int, stores: list[Operand]) -> bool:
    """Whether anything may have been stored in the operand's window after the point `since`."""
    until = use.op.block.lasts_until(use.op.start, since)
    first, end = (bisect_right(stores, point, key=_point) for point in (since, until))
    if end - first > SEARCH.stores_compared:
        give_up("stores_compared")
        return True
    written = written_location(use)
    return any(
        not are_disjoint(written, stored) or _varies(written, use) or _varies(stored, use)
        for stored in map(written_location, stores[first:end])
    )


def _varies(location: Location, use: Operand) -> bool:
    """Whether the window may be another on each trip of a loop around `use`."""
    loop = use.op.block.loop
    return loop is not None and location.known_from >= loop.outermost_after(0).start
