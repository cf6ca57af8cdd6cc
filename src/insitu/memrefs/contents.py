"""Keeps what was stored in the input's memory from being overwritten through an older tensor.

    %t = bufferization.to_tensor %m restrict writable
    memref.store %x, %m[%i]
    %zeros = linalg.fill ... outs(%t)    // must not work in %m

`writable` lets ops overwrite the contents that %t shows, and not those that came later. An op that
also reads %t is caught by the conflict test. This is for the others.
"""

from bisect import bisect_right

from insitu.analysis.conflicts import written_location
from insitu.graph.chains import Heads
from insitu.graph.locations import Location, Root, are_disjoint
from insitu.graph.nodes import Function, Operand, Priority
from insitu.limits import SEARCH


def keep_stores(function: Function) -> bool:
    """Gives such ops a new buffer. Tells whether there were any."""
    if not function.seen:
        return False
    stores: dict[Root | None, list[Operand]] = {None: []}  # None: all of them
    for op in function.ops:
        for operand in op.operands:
            if operand.writes and (operand.on_memref or operand in function.pinned):
                stores[None].append(operand)
                stores.setdefault(operand.location.root, []).append(operand)
    is_exact = not any(root and root.may_be_any for root in stores)
    for listed in stores.values():
        listed.sort(key=_tick)
    # The tensor whose contents each view shows.
    shown = Heads(lambda _, source: not source.writes and not source.on_memref)
    changed = False
    for op in function.ops if stores[None] else ():
        for use in op.operands:
            if use.needed or not (use.writes or op.edges) or use.value not in function.seen:
                continue
            if use.priority not in (Priority.NORMAL, Priority.EDGE, Priority.PREFERRED):
                continue
            root, since = use.location.root, shown[use.value].tick
            near = stores.get(root if is_exact and not root.may_be_any else None, [])
            until = op.block.lasts_until(op.start, since)
            first, end = (bisect_right(near, tick, key=_tick) for tick in (since, until))
            if first < end and not _misses(use, near, first, end):
                use.priority, changed = Priority.NEVER, True
    return changed


def _tick(operand: Operand) -> int:
    return operand.op.tick


def _misses(use: Operand, stores: list[Operand], first: int, end: int) -> bool:
    written: Location = written_location(use)
    if end - first > SEARCH.stores_compared or _varies(written, use):
        return False
    others = [written_location(store) for store in stores[first:end]]
    return all(are_disjoint(written, other) and not _varies(other, use) for other in others)


def _varies(location: Location, use: Operand) -> bool:
    """Whether the window may be another on each trip of a loop around `use`."""
    loop = use.op.block.loop
    return loop is not None and location.known_from >= loop.outermost_after(0).start
