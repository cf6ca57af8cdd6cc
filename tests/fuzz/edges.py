"""Values that cross an edge: a yield, a branch, a call or a return.

A *slot* is the type of one such value. Any tensor that fits may be sent: the block's own argument,
another slot's, an outer value, a view, a constant. An i32 slot carries a digest of the block.
"""

from dataclasses import replace

from .checksums import digest, leftovers, with_leftovers
from .memrefs import any_slot, memref_for
from .rules import add_statements, updated
from .scalars import MAX_TRIPS, condition, index, scalar
from .tensors import any_shape, cast, spelled_as, tensor_of
from .values import I1, I32, Extent, Index, Memref, Tensor, fits, high, low


def choose_slots(b):
    slots = []
    for _ in range(b.pick((1, 1, 2) if b.is_small else (1, 2, 1, 2, 3))):
        slots.append(slots[-1] if slots and b.chance(0.6) else _tensor_slot(b))
    if b.maybe("carried_memrefs", 0.5):
        slots += [any_slot(b)] * b.pick((1, 1, 2))
    return slots + [I32] * b.chance(0.3 if b.is_small else 0.7)


def _tensor_slot(b):
    shape = any_shape(b)
    if shape and b.maybe("dynamic_shapes", 0.15):
        shape = (Extent(min(1, low(shape[0])), max(4, high(shape[0]))), *shape[1:])
    return Tensor(shape, defined=not b.chance(0.06), ranked=not b.maybe("unranked", 0.05))


def operands_for(b, slots):
    """Values that enter a loop or a callee."""
    values = []
    for slot in slots:
        if isinstance(slot, Tensor):
            values.append(_tensor_for(b, slot, values))
        elif isinstance(slot, Memref):
            values.append(memref_for(b, slot, values))
        elif isinstance(slot, Index):
            values.append(index(b, min(slot.high, MAX_TRIPS), varying=0.7))
        else:
            values.append(condition(b) if slot == I1 else scalar(b))
    return values


def _tensor_for(b, slot, earlier):
    twins = [
        value
        for value in earlier
        if str(value.type) == str(slot)
        and fits(value.shape, slot.shape)
        and value.defined >= slot.defined
    ]
    if twins and b.chance(0.15):
        return b.pick(twins)
    tensor = tensor_of(b, slot.shape, defined=slot.defined)
    return spelled_as(b, tensor, slot)


def receive(b, values):
    """What other ops can use of the values that came over an edge."""
    return [
        cast(b, value, replace(value.type, ranked=True))
        if isinstance(value.type, Tensor) and not value.type.ranked
        else value
        for value in values
    ]


def results_for(b, slots, carried=()):
    """Values that leave a block. `carried` are the ones that entered a loop's body."""
    carried = list(carried)
    if carried and len(slots) > 1 and slots[0] == slots[1] and b.chance(0.3):
        carried[:2] = carried[1], carried[0]
    values = []
    for position, slot in enumerate(slots):
        if slot == I32:
            values.append(digest(b, *leftovers(b)))
        elif isinstance(slot, Memref):
            # Any that came in may go on, so that a loop can swap two.
            own = [value for value in carried if value.type == slot]
            values.append(b.pick(own) if own and b.chance(0.5) else memref_for(b, slot, values))
        elif carried and not b.chance(0.45):
            own = carried[position]
            own.used = True
            values.append(spelled_as(b, own if b.chance(0.25) else updated(b, own), slot))
        elif b.chance(0.3):
            dest = tensor_of(b, slot.shape, defined=False)
            values.append(spelled_as(b, updated(b, dest), slot))
        else:
            values.append(_tensor_for(b, slot, values))
    if I32 not in slots and slots[0].ranked and b.chance(0.6):
        values[0] = with_leftovers(b, values[0])
    return values


def fill_block(b, slots, arguments=(), loops=False):
    """Fills the open block with statements, and returns the values that it sends on."""
    received = receive(b, arguments)
    b.publish(*received)
    add_statements(b)
    return results_for(b, slots, received if loops else ())


def yielding_region(b, slots, terminator="scf.yield"):
    with b.region() as block:
        b.terminate(terminator, fill_block(b, slots))
    return block


def shuffle_blocks(b):
    """Reorders the open region's blocks, so that the text need not follow dominance."""
    blocks = [[]]
    for line in b.scope.block.lines:
        if line.startswith("^"):
            blocks.append([])
        blocks[-1].append(line)
    if len(blocks) > 2 and b.chance(0.5):
        order = [blocks[0], *b.shuffled(blocks[1:])]
        b.scope.block.lines = [line for lines in order for line in lines]
