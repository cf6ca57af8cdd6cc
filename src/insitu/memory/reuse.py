"""Saves allocations: reuses dead buffers, hoists them out of loops, or packs them in an arena."""

from bisect import bisect_left
from typing import Any

from insitu.memory.arena import dominant_result, pack_arena
from insitu.memory.layouts import new_type
from insitu.memory.lifetimes import Lifetime, lifetimes
from insitu.program.marks import marks_of
from insitu.program.nodes import Block, Buffer, Flow, Function, Op, Storage
from insitu.program.types import BufferType
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options
from insitu.support.usage import Usage


def save_allocations(function: Function, options: Options, ir: Any) -> None:
    if not options.reuse_buffers and not options.arena:
        return
    lives = lifetimes(function)
    types = {life: type_ for life in lives if (type_ := _fixed_type(life))}
    if not types:
        return
    packs = options.arena and bool(function.returns)
    host = dominant_result(function, lives, types) if packs else None
    if options.reuse_buffers and len(types) > 1:
        others = {life: type_ for life, type_ in types.items() if life is not host}
        _reuse(function, lives, others, only_into_results=packs)
    if packs:
        pack_arena(function, types, host, options.buffer_alignment, ir)
    if options.reuse_buffers:
        _hoist(types)


def _fixed_type(life: Lifetime) -> BufferType | None:
    site = life.buffer.site
    if site is None or life.bytes is None or (site.op.edges and not site.op.regions):
        return None
    if site.reason is not None and site.value.ir is None and marks_of(site.op):
        return None  # They are on its allocation.
    type_ = new_type(site)
    return type_ if type_.strides is None else None


def _reuse(
    function: Function,
    lives: list[Lifetime],
    types: dict[Lifetime, BufferType],
    *,
    only_into_results: bool,
) -> None:
    """Each buffer takes over the last one like it that died, if keeping that one costs no peak.

    Beside an arena, whatever a result can hold before its time makes the arena smaller.
    """
    usage = Usage((life.start, life.end, life.bytes or 0) for life in lives)
    # What calls and dynamic sizes need is unknown, so nothing is kept idle across them.
    barriers = [life.start for life in lives if life.bytes is None]
    barriers = sorted(barriers + [call.start for call in function.calls])
    dead: dict[tuple[Block, BufferType], list[Lifetime]] = {}
    for life, type_ in types.items():
        if life.is_local:
            dead.setdefault((life.block, type_), []).append(life)
    for life in sorted(types, key=lambda life: -life.start):
        if only_into_results and not (life.is_moved or life.buffer.is_reused):
            continue
        pool = dead.get((life.block, types[life]), [])
        while pool and pool[-1].end > life.start:
            pool.pop()
        if not pool:
            continue
        before = pool[-1]
        if not only_into_results:
            idle = slice(usage.position(before.end), usage.position(life.start))
            if idle.stop - idle.start > SEARCH.idle_allocations:
                give_up("idle_allocations")
                continue
            levels = [level + (life.bytes or 0) for level in usage.levels[idle]]
            crosses = bisect_left(barriers, before.end) < bisect_left(barriers, life.start)
            if crosses or max(levels, default=0) > usage.peak:
                continue
            usage.levels[idle] = levels
        life.buffer.reuses, before.buffer.is_reused = pool.pop().buffer, True


def _move_chain(last: Buffer, home: Storage) -> None:
    buffer: Buffer | None = last
    while buffer is not None:
        buffer.home, buffer.is_reused = home, False
        buffer.reuses, buffer = None, buffer.reuses


def _hoist(types: dict[Lifetime, BufferType]) -> None:
    outermost: dict[Block, Op | None] = {}
    for life, type_ in types.items():
        buffer = life.buffer
        if life.is_local and not buffer.is_reused and buffer.home is None:
            loop = _outermost_loop(life.block, outermost)
            if loop is not None:
                storage = Storage(type_, life.bytes)
                loop.storage = loop.storage or []
                assert isinstance(loop.storage, list)
                loop.storage.append(storage)
                _move_chain(buffer, storage)


def _outermost_loop(block: Block, known: dict[Block, Op | None]) -> Op | None:
    """The furthest loop op that runs `block` on each trip, in order."""
    if block not in known:
        parent = block.parent
        is_loop = parent is not None and parent.flow is Flow.LOOP
        known[block] = (
            (_outermost_loop(parent.block, known) or parent) if parent and is_loop else None
        )
    return known[block]
