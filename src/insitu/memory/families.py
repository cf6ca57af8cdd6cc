"""Groups buffers by the moves between them, and finds how many of a group are held at once.

    %r = scf.for ... iter_args(%a = %t) {
      %b = ...         // new, while %a is still held: so two slots
      scf.yield %b     // moved to %a and %r, so the three are one *family*
    }

Invariant: memory passes from one buffer to another only within a family.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from insitu.memory.lifetimes import Lifetime
from insitu.memory.ownership import Owners
from insitu.memory.storage import row_of_bytes
from insitu.program.dominance import Dominance
from insitu.program.lengths import Dim, Length, Lengths, tensor_in
from insitu.program.marks import marks_of
from insitu.program.nodes import Buffer, Operand, Origin, Value, start_of
from insitu.program.types import BufferType
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import Partition, grouped
from insitu.support.usage import Usage

Avoids = dict[Buffer, list[Buffer]]  # for each new buffer, the others that may be held then


class Need(NamedTuple):
    """What each slot of some buffers must be."""

    type: BufferType
    bytes: int | None
    sizes: tuple[Length, ...] = ()


def has_marks(operand: Operand) -> bool:
    """Whether the user's attributes are to go on its allocation."""
    return operand.reason is not None and operand.value.ir is None and bool(marks_of(operand.op))


class Families:
    """Those of one function. `moved` has the buffer that each operand hands on."""

    def __init__(
        self, owners: Owners, lives: Sequence[Lifetime], moved: Mapping[Operand, Buffer]
    ) -> None:
        self._assigned, self.lives = owners.assignment, {life.buffer: life for life in lives}
        self._lengths, self._dominance = Lengths(self._assigned.flow.function), Dominance()
        self.sharing: Partition[Buffer] = Partition()
        # These may come from elsewhere, go to another owner, or be left to the return.
        self._open: set[Buffer] = set(owners.deferred)
        self.returned: set[Buffer] = set()
        self._cloned: dict[Buffer, list[Operand]] = {}  # the edges that may copy each to a phi
        self._buffers = dict.fromkeys([*self.lives, *moved.values()])
        for operand, buffer in moved.items():
            for phi in operand.targets:
                self.sharing.join(buffer, phi)
                self._buffers[phi] = None
            if not operand.targets:
                self.returned.add(buffer)
            elif operand in owners.clones:
                self._cloned.setdefault(buffer, []).append(operand)
                start = operand.op.start
                self.lives[operand] = Lifetime(operand, operand.op.block, start, start + 1, None)
            if operand in owners.clones or not operand.targets:
                self._open.update([buffer, *operand.targets])
        # What an unknown terminator is given may be in use for ever.
        self._knows_all_paths = not any(
            op.operands[0].unbufferized and len(op.block.region) > 1 and op is op.block.ops[-1]
            for op in self._assigned.flow.ops
            if op.operands
        )

    @cached_property
    def all(self) -> Iterable[list[Buffer]]:
        """Each in the order of its members' starts."""
        return grouped(sorted(self._buffers, key=start_of), self.sharing.find).values()

    def can_pool(self, members: Sequence[Buffer]) -> bool:
        """Whether all their memory is allocated by the function, and freed by it."""
        return all(map(self._can_pool, members))

    def is_bounded(self, buffer: Buffer) -> bool:
        """Whether its lifetime tells where it ends on every path."""
        life = self.lives.get(buffer)
        return life is not None and (life.is_local or self._knows_all_paths)

    def with_clones(self, family: Sequence[Buffer]) -> Sequence[Buffer]:
        """Its members, and the edges that may make a copy for one of its phis."""
        clones = [edge for member in family for edge in self._cloned.get(member, ())]
        return sorted([*family, *clones], key=start_of) if clones else family

    def _can_pool(self, buffer: Buffer) -> bool:
        if buffer in self._open or not self.is_bounded(buffer):
            return False
        if isinstance(buffer, Value):
            return is_phi(buffer) and buffer.type.shape is not None
        type_ = self._assigned.new_type(buffer)
        return type_.strides is None and type_.shape is not None and not has_marks(buffer)

    def _tensor(self, buffer: Buffer) -> Value:
        if isinstance(buffer, Value):
            return buffer
        return tensor_in(buffer, self._assigned.part(buffer))

    def exact_need(self, buffers: Sequence[Buffer], point: int) -> Need | None:
        """If they all have one type, and the same sizes, which can be computed at `point`."""
        needs = set()
        for buffer in buffers:
            tensor = self._tensor(buffer)
            sizes = self._lengths.before(point, tensor)
            if sizes is None or not all(map(self._can_ask, sizes)):
                return None
            needs.add(Need(self._assigned.whole_type(buffer), tensor.type.bytes, sizes))
        return needs.pop() if len(needs) == 1 else None

    def _can_ask(self, length: Length) -> bool:
        """The size of a tensor can be taken only from a memref that exists."""
        if not isinstance(length.base, Dim):
            return True
        tensor = length.base.tensor
        return tensor.origin is not Origin.TENSOR and tensor.op not in self._assigned.omitted

    def bounded_need(self, allocations: Sequence[Operand]) -> Need | None:
        """If their sizes have a bound."""
        first, *others = dict.fromkeys(map(self._assigned.new_type, allocations))
        bounds = [self._lengths.most_bytes(self._tensor(each)) for each in allocations]
        if None in bounds or any(other.space != first.space for other in others):
            return None
        most = max(bound or 0 for bound in bounds)
        if not others and None not in (first.shape or ()):
            return Need(first, most)
        return Need(row_of_bytes(most, first.space, first.element), most)

    def avoids(self, members: Sequence[Buffer]) -> Avoids | None:
        """None if too many are held at once, or if one op makes two of them."""
        if self.is_crowded(members):
            give_up("pool_slots")
            return None
        found, _ = self.draws(members)
        return found if len({self.lives[made].start for made in found}) == len(found) else None

    def is_crowded(self, members: Sequence[Buffer]) -> bool:
        """Whether more are held at once than a pool is to have slots."""
        most, lives = max(SEARCH.pool_slots, 1), map(self.lives.__getitem__, members)
        return len(members) > most and Usage((e.start, e.end, 1) for e in lives).peak > most

    def draws(self, members: Sequence[Buffer]) -> tuple[Avoids, dict[Buffer, int]]:
        """For each new buffer, the members whose slots it must avoid, or the number of its slot.

        Two that are made at one point avoid each other, since either may be made first.

        To list a crowd for each new buffer would be quadratic. So while the slots of all that are
        held are known, it gets the number of a vacant one instead.
        """
        found: Avoids = {}
        numbers: dict[Buffer, int] = {}
        alive: dict[Buffer, Lifetime] = {}
        ends: list[tuple[int, int, Buffer]] = []  # a heap
        vacant = list(range(len(members)))  # a heap
        unnumbered = 0  # of those alive
        is_crowded, order = self.is_crowded(members), count()
        for start, together in grouped(members, lambda each: self.lives[each].start).items():
            while ends and ends[0][0] <= start:
                del alive[ended := heappop(ends)[2]]
                if ended in numbers:
                    heappush(vacant, numbers[ended])
                else:
                    unnumbered -= 1
            is_known = is_crowded and not unnumbered and all(map(_is_sure_to_be_made, together))
            for buffer in together:
                if is_known:
                    found[buffer], numbers[buffer] = [], heappop(vacant)
                elif not is_phi(buffer):
                    self._avoid(buffer, alive.values(), found)
                alive[buffer] = self.lives[buffer]
                heappush(ends, (alive[buffer].end, next(order), buffer))
                unnumbered += not is_known
        return found, numbers

    def _avoid(self, buffer: Buffer, alive: Iterable[Lifetime], found: Avoids) -> None:
        start = self.lives[buffer].start
        held = [each for each in alive if self._dominance.covers(each.block, start)]
        held = [each for each in held if not _are_on_other_edges(each.buffer, buffer)]
        found[buffer] = [each.buffer for each in held]
        for other in (each.buffer for each in held if each.start == start):
            found.get(other, []).append(buffer)


def is_phi(buffer: Buffer) -> bool:
    return isinstance(buffer, Value) and buffer.origin is Origin.PHI


def _is_sure_to_be_made(buffer: Buffer) -> bool:
    """One on an edge need not be, each time that its op runs."""
    return not (is_phi(buffer) or (isinstance(buffer, Operand) and buffer.op.is_exit))


def _are_on_other_edges(one: Buffer, other: Buffer) -> bool:
    """Whether one op makes them for two of its edges, of which it takes only one."""
    if not (isinstance(one, Operand) and isinstance(other, Operand) and one.op is other.op):
        return False
    edges = one.op.edges
    return bool(edges[1:]) and not any(one in e.operands and other in e.operands for e in edges)
