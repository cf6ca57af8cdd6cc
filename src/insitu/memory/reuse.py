"""Saves allocations: reuses dead buffers, hoists them out of loops, or packs them in an arena."""

from bisect import bisect_left
from typing import Any

from insitu.graph.nodes import Block, Buffer, Flow, Function, Op, Storage
from insitu.graph.types import BufferType
from insitu.memory.layouts import new_type
from insitu.memory.lifetimes import Lifetime, Usage, lifetimes
from insitu.options import Options

# A buffer is not kept idle across more allocations than this.
MAX_IDLE = 64
MIN_ALIGNMENT = 16  # enough for any element, whatever the options say


def save_allocations(function: Function, options: Options, ir: Any) -> None:
    if not options.reuse_buffers and not options.arena:
        return
    lives = lifetimes(function)
    types = {life: type_ for life in lives if (type_ := _fixed_type(life))}
    if not types:
        return
    packs = options.arena and bool(function.returns)
    if options.reuse_buffers and len(types) > 1:
        _reuse(function, lives, types, only_into_results=packs)
    if packs:
        _pack(function, types, options.buffer_alignment, ir)
    if options.reuse_buffers:
        _hoist(types)


def _fixed_type(life: Lifetime) -> BufferType | None:
    site = life.buffer.site
    if site is None or life.bytes is None or (site.op.edges and not site.op.regions):
        return None
    type_ = new_type(site)
    return type_ if type_.strides is None else None


def _block_of(buffer: Buffer) -> Block:
    assert buffer.site is not None
    return buffer.site.op.block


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
            dead.setdefault((_block_of(life.buffer), type_), []).append(life)
    for life in sorted(types, key=lambda life: -life.start):
        if only_into_results and not (life.is_moved or life.buffer.is_reused):
            continue
        pool = dead.get((_block_of(life.buffer), types[life]), [])
        while pool and pool[-1].end > life.start:
            pool.pop()
        if not pool:
            continue
        before = pool[-1]
        if not only_into_results:
            idle = slice(usage.position(before.end), usage.position(life.start))
            if idle.stop - idle.start > MAX_IDLE:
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
            loop = _outermost_loop(_block_of(buffer), outermost)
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


def _pack(function: Function, types: dict[Lifetime, BufferType], alignment: int, ir: Any) -> None:
    from insitu.memory import packing

    tenants = [life for life, type_ in types.items() if type_.space is None and _can_pack(life)]
    if not tenants:
        return
    blocks = [packing.Block(life.start, life.end, life.bytes or 0) for life in tenants]
    packed = packing.pack(blocks, max(alignment, MIN_ALIGNMENT))
    byte = ir.IntegerType.get_signless(8, function.ir.context)
    function.arena = Storage(BufferType((packed.size,), byte), packed.size, is_arena=True)
    for life, offset in zip(tenants, packed.offsets, strict=True):
        life.buffer.home, life.buffer.offset = function.arena, offset


def _can_pack(life: Lifetime) -> bool:
    loop = _block_of(life.buffer).loop
    is_parallel = loop is not None and loop.parallel_from > 0
    return not (life.is_moved or life.buffer.is_reused or life.buffer.reuses or is_parallel)
