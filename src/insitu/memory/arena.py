"""Packs a function's fixed-size temporaries into one allocation."""

from typing import Any

from insitu.memory.buffers import Assignment
from insitu.memory.lifetimes import Lifetime
from insitu.memory.storage import Homes, Storage
from insitu.program.indices import MAX_INDEX
from insitu.program.nodes import Function
from insitu.program.types import BufferType
from insitu.support.bindings import bindings_of
from insitu.support.usage import Usage

MIN_ALIGNMENT = 16  # enough for any element, whatever the options say
# A result takes the temporaries in if it is this much of the peak, and they are more than the rest.
DOMINANT = 0.5
WORTH_SAVING = 0.05


def dominant_result(
    assigned: Assignment, lives: list[Lifetime], types: dict[Lifetime, BufferType]
) -> Lifetime | None:
    """A result so large that an arena beside it would mostly be waste.

    A network's logits are made last, when the layers' temporaries are dead. Those fit where the
    logits will be.
    """
    function = assigned.flow.function
    if len(function.returns) != 1:
        return None
    returned = set(map(assigned.buffer_of, function.returns[0].operands))
    results = [life for life in types if life.buffer in returned and life.is_moved]
    results = [life for life in results if types[life].space is None and life.block.loop is None]
    results = [life for life in results if types[life].strides is None]
    largest = max(results, key=lambda life: life.bytes or 0, default=None)
    if largest is None:
        return None
    peak = _peak(lives)
    temporaries = [life for life in types if not life.is_moved]
    beside = _peak(temporaries) + sum(result.bytes or 0 for result in results)
    is_dominant = (largest.bytes or 0) >= DOMINANT * peak and len(function.blocks) == 1
    return largest if is_dominant and beside > (1 + WORTH_SAVING) * peak else None


def _peak(lives: list[Lifetime]) -> int:
    return Usage((life.start, life.end, life.bytes or 0) for life in lives).peak


def pack_arena(
    function: Function,
    types: dict[Lifetime, BufferType],
    result: Lifetime | None,
    homes: Homes,
    alignment: int,
) -> None:
    from insitu.memory import packing

    tenants = [life for life in types if types[life].space is None and _can_pack(life, homes)]
    tenants = [life for life in tenants if types[life].is_static]
    alignment = max(alignment, MIN_ALIGNMENT)
    tenants = _addressable(tenants, MAX_INDEX - (result.bytes or 0 if result else 0), alignment)
    if not tenants:
        return
    blocks = [packing.Block(life.start, life.end, life.bytes or 0) for life in tenants]
    if result is None:
        packed = packing.pack(blocks, alignment)
        offsets, size = list(packed.offsets), packed.size
    else:
        offsets, size = _pack_above(result, blocks, alignment)
    byte = bindings_of(function.ir).IntegerType.get_signless(8, function.ir.context)
    arena = Storage(None, BufferType((size,), byte), size, result.buffer if result else None)
    homes.storages.append(arena)
    for life, offset in zip(tenants, offsets, strict=True):
        homes.inside[life.buffer] = (arena, offset)
    if result is not None:
        homes.inside[result.buffer] = (arena, 0)


def _addressable(lives: list[Lifetime], room: int, alignment: int) -> list[Lifetime]:
    """The arena's size must be an index. Buffers that could take it past that stay outside."""
    kept = []
    for life in lives:
        if (needed := (life.bytes or 0) + 2 * alignment) <= room:
            kept.append(life)
            room -= needed
    return kept


def _pack_above(result: Lifetime, blocks: list[Any], alignment: int) -> tuple[list[int], int]:
    """The result lies at offset 0, and whatever is live beside it lies above all the rest."""
    from insitu.memory import packing

    early = packing.pack([block for block in blocks if block.end <= result.start], alignment)
    late = packing.pack([block for block in blocks if block.end > result.start], alignment)
    floor = -(-max(early.size, result.bytes or 0) // alignment) * alignment
    below, above = iter(early.offsets), iter(late.offsets)
    offsets = [next(below) if b.end <= result.start else floor + next(above) for b in blocks]
    return offsets, floor + late.size


def _can_pack(life: Lifetime, homes: Homes) -> bool:
    loop = life.block.loop
    is_parallel = loop is not None and loop.parallel_from > 0
    is_shared = life.buffer in homes.reused or life.buffer in homes.reuses
    return not (life.is_moved or is_shared or is_parallel)
