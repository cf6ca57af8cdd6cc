"""What needs a home in memory that is made beforehand, how much, and from when to when.

A *lodger* is one buffer, a family that takes turns in a few slots, the workspace of a call, or
an allocation of the input.

Invariant: a lodger's slots cover each of its members on every path. Where that cannot be shown,
`Lodgers.homeless` has the reason, and the members stay on the heap.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from insitu.memory.capacities import Capacities
from insitu.memory.families import Avoids, Families, has_marks, is_phi
from insitu.memory.frames import Frame, Frames
from insitu.memory.lifetimes import Lifetime
from insitu.memory.ownership import Owners
from insitu.memory.provisions import Provided
from insitu.memory.storage import (
    Draw,
    Home,
    Homeless,
    Homes,
    Lease,
    Lend,
    Pool,
    Slot,
    Span,
    Storage,
    alignment_of,
)
from insitu.program.formulas import Size, largest, product, total
from insitu.program.lengths import tensor_in
from insitu.program.nodes import Buffer, Op, Operand, Value, start_of
from insitu.program.strides import allocated_bytes, flat_type
from insitu.program.types import BufferType, Mark, element_count, footprint, most_element_bytes
from insitu.support.limits import give_up


@dataclass(slots=True, eq=False)
class Lodger:
    members: Sequence[Buffer]  # none for a call's workspace, or for a lease
    frame: Frame
    space: Mark | None
    bytes: Size  # of each slot
    spans: list[Span]  # for each slot
    avoids: Avoids = field(default_factory=dict)
    numbers: Mapping[Buffer, int] = field(default_factory=dict)  # of the slots that are known
    needs_flags: bool = False
    lent: tuple[Op, Storage] | None = None  # the call, and its callee's parameter
    lease: Lease | None = None  # all but its homes
    homes: list[Home] = field(default_factory=list)  # of the first slots


class Lodgers:
    """Those of one function."""

    def __init__(
        self,
        owners: Owners,
        families: Families,
        frames: Frames,
        sizes: Capacities,
        provided: Provided,
    ) -> None:
        self.homeless: dict[Buffer | Op, Homeless] = {}
        self.sizes, self._families, self._frames = sizes, families, frames
        self._assigned, self._provided, self._clones = owners.assignment, provided, owners.clones
        self._function = function = self._assigned.flow.function
        self._options = self._assigned.problem.options
        self.supplied: dict[Buffer, BufferType] = {
            result: out.type
            for call in function.calls
            for result in call.results
            if (out := provided.at(call, function).outs.get(result.index))
        }

    def type_of(self, made: Buffer) -> BufferType:
        """Of a member that is no phi."""
        if made in self._clones and isinstance(made, Operand):
            return self._assigned.clone_type(made, self._assigned.types[made.targets[0]])
        return self._assigned.new_type(made) if isinstance(made, Operand) else self.supplied[made]

    def tensor_of(self, made: Buffer) -> Value:
        if isinstance(made, Value):
            return made
        return made.value if made in self._clones else tensor_in(made, self._assigned.part(made))

    def of_family(self, family: Sequence[Buffer], *, is_result: bool = False) -> Lodger | None:
        """None if it has to stay on the heap. Then `homeless` has the reason."""
        is_optional = not (self._options.workspace or is_result)
        members, lives = self._families.with_clones(family), self._families.lives
        made = [each for each in members if not is_phi(each)]
        sizes = [
            self._why_open(each)
            or (0 if is_phi(each) else self.bytes_of(each, is_optional=is_optional))
            for each in members
        ]
        why = next((size for size in sizes if isinstance(size, Homeless)), None)
        if why is None and len({self.type_of(each).space for each in made}) != 1:
            why = Homeless.TYPE
        if why is None and not self._options.workspace and self._families.is_crowded(members):
            give_up("pool_slots")
            why = Homeless.CROWDED
        if why is not None:
            self.homeless.update(dict.fromkeys(made, why))
            return None
        avoids, numbers = self._families.draws(members) if members[1:] else ({}, {})
        first, end = lives[members[0]], max(lives[each].end for each in members)
        reaches = {each: numbers.get(each, len(held)) for each, held in avoids.items()}
        spans = [(start, end) for start in _first_uses(first.start, reaches, lives)]
        most = largest(*(size for size in sizes if not isinstance(size, Homeless)))
        space, frame = self.type_of(made[0]).space, self._frames.of(first.block)
        return Lodger(
            members, frame, space, most, spans, avoids, numbers, len(members) > len(family)
        )

    def _why_open(self, buffer: Buffer) -> Homeless | None:
        """Whether its memory may come from elsewhere, or go to another owner."""
        if buffer in self._families.returned:
            return Homeless.RETURNED
        if isinstance(buffer, Value) and not is_phi(buffer) and buffer not in self.supplied:
            return Homeless.CALLED
        return None if self._families.is_bounded(buffer) else Homeless.UNENDING

    def bytes_of(self, made: Buffer, *, is_optional: bool) -> Size | Homeless:
        """A home `is_optional` if the heap will do too. A doubtful buffer is then left there."""
        type_, tensor = self.type_of(made), self.tensor_of(made)
        unit = footprint(type_.element)
        if unit is None or type_.shape is None or not type_.is_strided:
            return Homeless.TYPE
        if unit[1] > alignment_of(self._options):
            return Homeless.ALIGNMENT
        if is_optional and isinstance(made, Operand) and has_marks(made):
            return Homeless.MARKED
        if is_optional and not tensor.type.is_static and self.sizes.is_speculative(tensor):
            return Homeless.GUARDED
        most = bytes_for(type_, tensor, self.sizes)
        is_bound = None in type_.shape and (isinstance(most, int) or not self.sizes.shape(tensor))
        return Homeless.SIZE if most is None or (is_bound and self.sizes.is_absurd(most)) else most

    def of_calls(self) -> Iterator[Lodger]:
        """One for each workspace that a callee needs, for the time of its call."""
        function = self._function
        for call in function.calls:
            for workspace in self._provided.at(call, function).workspaces:
                size = self.sizes.at_call(call, workspace.bytes)
                if workspace.bytes == 0:
                    continue
                if size is None:
                    self.homeless[call] = Homeless.SIZE
                elif not self._options.workspace and self.sizes.is_speculative_at(call, size):
                    self.homeless[call] = Homeless.GUARDED
                else:
                    frame, span = self._frames.of(call.block), (call.start, call.start + 1)
                    yield Lodger(
                        (), frame, workspace.type.space, size, [span], lent=(call, workspace)
                    )

    def guard(self, lodger: Lodger) -> None:
        """In an arena, it takes no room for a member that the arguments keep from being made."""
        if lodger.members and not isinstance(lodger.bytes, int):
            rooms = []
            for made in (each for each in lodger.members if not is_phi(each)):
                size = bytes_for(self.type_of(made), self.tensor_of(made), self.sizes)
                assert made.op is not None and size is not None
                rooms.append(self.sizes.where_run(made.op.block, size))
            lodger.bytes = largest(*rooms)

    def turn_away(self, lodger: Lodger, why: Homeless) -> None:
        nodes: Sequence[Buffer | Op] = lodger.lent[:1] if lodger.lent else lodger.members
        self.homeless.update(dict.fromkeys([lodger.lease.at] if lodger.lease else nodes, why))

    def settle(self, lodger: Lodger, homes: Homes) -> None:
        """Notes the homes that each of its slots has been given."""
        if lodger.lease is not None:
            homes.leases.append(lodger.lease._replace(homes=lodger.homes))
        if lodger.lent is not None:
            homes.lends[lodger.lent] = Lend(*lodger.lent, lodger.homes[0], lodger.bytes)
        elif not lodger.members[1:]:
            homes.inside.update(dict.fromkeys(lodger.members, lodger.homes[0]))
        else:
            at = lodger.frame.entry
            slots = [
                Slot(at, home.storage.type, None, home=home, room=lodger.bytes, span=span)
                for home, span in zip(lodger.homes, lodger.spans, strict=True)
            ]
            pool = Pool(at, lodger.members, slots, needs_flags=lodger.needs_flags)
            homes.pooled.update(lodger.members)
            homes.pooling.extend([*slots, pool])
            for made, held in lodger.avoids.items():
                homes.pooling.append(Draw(made, pool, held, lodger.numbers.get(made)))


def _first_uses(
    start: int, reaches: Mapping[Buffer, int], lives: Mapping[Buffer, Lifetime]
) -> list[int]:
    """For each slot. `reaches` has the last one that each new buffer may take."""
    starts = [start]
    for made, reach in reaches.items():
        loop = lives[made].block.loop  # It may be carried back to the start of any around it.
        first = max(start, loop.outermost_after(0).start) if loop else start_of(made)
        starts += [first] * (reach + 1 - len(starts))
    return starts


def bytes_for(type_: BufferType, tensor: Value, sizes: Capacities) -> Size | None:
    """The most that such a buffer takes. With strides, as `Builder.allocate` lays it out."""
    if None not in (type_.shape or ()):
        return allocated_bytes(type_)
    if type_.strides is None:
        return sizes.most_bytes(tensor)
    if (shape := sizes.shape(tensor)) is None:
        return None
    return product(most_element_bytes(type_.element) or 0, elements_in(type_, shape))


def elements_in(type_: BufferType, shape: Sequence[Size]) -> Size:
    """Of a buffer with these sizes, with the gaps between its strides."""
    if type_.strides is None:
        return product(*shape)
    if None not in (type_.shape or ()):
        return element_count(flat_type(type_).shape or ()) or 0
    pairs = list(zip(shape, type_.explicit_strides(), strict=True))
    reach = total(1, *(product(size, abs(stride)) for size, stride in pairs if stride))
    extent = product(reach, *(size for size, stride in pairs if stride is None))
    goes_back = type_.offset is None and any(stride and stride < 0 for _, stride in pairs)
    return total(extent, reach if goes_back else type_.offset or 0)
